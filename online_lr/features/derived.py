"""Compute the target and the features from the input columns, for each key apart."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from online_lr.features.expressions import Call, Expression, Formula, walk
from online_lr.features.functions import FUNCTIONS
from online_lr.features.windows import Window, dense
from online_lr.utils.arrays import Array, Floats, is_usable


class Computed(NamedTuple):
    x: Floats
    y: Floats
    weights: Floats | None
    early: Array
    """The rows for which some window has no value yet."""


class Derived:
    def __init__(
        self, inputs: Sequence[str], formula: Formula, guard: bool, leader: "Derived | None"
    ) -> None:
        """A `leader` has the same features, and is given the same rows first."""
        self._inputs, self._formula, self._leader = list(inputs), formula, leader
        self.computes = formula.features != self._inputs[: len(formula.features)]
        """False where the features are simply the first inputs."""
        self._shared = set(walk(*formula.needed)) if leader else set()
        self.windows: dict[Call, Window] = {
            call: leader.windows[call] if leader and call in self._shared else window(call.n, guard)
            for call in formula.calls
            if (window := FUNCTIONS[call.function].window) and call.n
        }
        self._known: dict[Expression, Floats] = {}

    @np.errstate(all="ignore")
    def __call__(self, values: Floats, keys: Array, times: Array, peek: bool = False) -> Computed:
        """To `peek` is to take each row as its key's next, and to remember none."""
        self._known = dict(zip(self._inputs, values.T, strict=True))
        known = self._known
        early, formula = np.zeros(len(keys), bool), self._formula

        def value(part: Expression) -> Floats:
            """A name that is not among the inputs is missing throughout."""
            constant = part if isinstance(part, float) else np.nan
            return known[part] if part in known else np.full(len(keys), constant)

        for call in formula.calls:
            arguments = list(map(value, call.arguments))
            if self._leader and call in self._shared:
                known[call] = self._leader._known[call]
            elif compute := FUNCTIONS[call.function].compute:
                known[call] = compute(*arguments)
            else:
                known[call], window = np.empty(len(keys)), self.windows[call]
                (window.peek if peek else window)(
                    dense(arguments[0]), keys, dense(times), known[call]
                )
            if call.n:
                early |= np.isnan(known[call]) & (call.function == "lag" or is_usable(arguments[0]))
        features = formula.features
        x = np.array(list(map(value, features))).T if self.computes else values[:, : len(features)]
        weights = None if formula.weight is None else value(formula.weight)
        return Computed(x, value(formula.target), weights, early)
