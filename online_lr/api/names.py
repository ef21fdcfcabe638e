"""The features of a model that is fed by name, where they may come, go, or change their order."""

import math
import warnings
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from online_lr.api import frames
from online_lr.utils.arrays import Floats
from online_lr.utils.errors import listed

ABSENCES = 10
"""A feature that is absent from more records in a row is held at its last value."""


@dataclass
class FeatureNames:
    known: list[Hashable] = field(default_factory=list)
    absent: dict[Hashable, int] = field(default_factory=dict)
    """For how many records in a row some have been absent."""

    def of_table(self, table: Any) -> tuple[list[Hashable], Floats]:
        """A table's names and values. Where either side has only numbers, they go by order."""
        (names, x), width = frames.features(table), len(self.known)
        is_numbered = x.shape[1] == width and self.known == list(range(width))
        if names is not None and not (is_numbered and set(names).isdisjoint(self.known)):
            return names, x
        if self.known and x.shape[1] != width:
            raise ValueError(f"X has {x.shape[1]} columns, and the model {width} features")
        return self.known or list(range(x.shape[1])), x

    def check(self, given: Collection[Hashable]) -> None:
        if given and self.known and set(given).isdisjoint(self.known):
            message = f"None of the model's features is given: {listed(self.known)}"
            warnings.warn(message, stacklevel=3)

    def arrange(self, names: list[Hashable], x: Floats) -> Floats:
        """The known columns of `x`, in order. Absent ones are NaN."""
        if names == self.known:
            return x
        places = {name: place for place, name in enumerate(names)}
        arranged = np.full((len(x), len(self.known)), math.nan, order="F")
        for column, name in enumerate(self.known):
            if name in places:
                arranged[:, column] = x[:, places[name]]
        return arranged

    def arrange_to_learn(self, names: list[Hashable], x: Floats, last: Floats) -> Floats:
        """The same, but a feature that has been absent for long has its `last` value."""
        arranged, given, before = self.arrange(names, x), set(names), self.absent
        if len(x):
            self.absent = {}
            for column, name in enumerate(self.known):
                if name not in given:
                    self.absent[name] = before.get(name, 0) + len(x)
                    arranged[max(ABSENCES - before.get(name, 0), 0) :, column] = last[column]
        return arranged
