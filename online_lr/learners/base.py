"""What a learner must offer.

A learner is a module of this package, named in `settings.options.LEARNERS`. It has a subclass of
`Learner` that is named after it, and four `@inline` functions that the loop is compiled with:

- `predict(context)` returns the prediction, and a vector as a memo for `learn`.
- `coefficients(context, theta)` writes θ, the intercept first.
- `diverges(context, error)` says whether learning this record would blow θ up.
- `learn(context, update)` takes the record in.
"""

from abc import ABC, abstractmethod
from importlib import import_module
from typing import Any

import numpy as np

from online_lr.learners.least_squares import LeastSquares
from online_lr.schema.results import Theta
from online_lr.settings import Settings
from online_lr.settings.options import LEARNERS
from online_lr.utils.arrays import Array, Arrays
from online_lr.utils.errors import UsageError

SPECIAL = {"learning_rate": "A learning rate", "half_life": "A half-life"}
SPECIAL |= {name: f"A {name}" for name in ("window", "ridge", "weight")}
"""Options that not every learner takes."""


class Learner(ABC):
    """The side of a learner that is not compiled. `own` is always what `views` returned."""

    options: tuple[str, ...] = ()
    """Which it takes of the `SPECIAL` options."""
    keeps_memo = False
    """Whether a forecast's memo matters, and so belongs in a checkpoint."""

    def __init__(self, settings: Settings, width: int) -> None:
        self.settings, self.width = settings, width

    @abstractmethod
    def allocate(self) -> Any:
        """Its state, with no keys yet: a named tuple of arrays whose first axis is the key."""

    @abstractmethod
    def views(self, state: Any) -> dict[str, Array]:
        """Views of all that the state holds, with no padding, by their names in a checkpoint."""

    @abstractmethod
    def theta(self, own: Arrays, model: Arrays) -> Theta:
        """`model` holds the fields of `state.MODEL`."""

    @abstractmethod
    def warm_start(self, own: Arrays, fit: LeastSquares, shared: Arrays) -> None:
        """`shared` holds the bank's other arrays, with the fit's own errors as the scores."""

    def guessing(self, fit: LeastSquares, shared: Arrays) -> Array:
        """For how many records each key should keep slopes that have no records behind them. Least
        squares on the first few would swing wildly."""
        memory = self.settings.window or self.settings.half_life
        records = max(10 * (self.width + 1), memory.records // 2 if memory else 0)
        records = (
            min(records, self.settings.window.records or records)
            if self.settings.window
            else records
        )
        return np.where((fit.weight == 0) & (shared["model.learned"] > 0), records, 0)

    def least_squares(self, own: Arrays, model: Arrays) -> LeastSquares | None:
        """Of the records that it has learned, if it keeps their sums."""
        return None

    def initialise(self, own: Arrays) -> None:  # noqa: B027
        """Set up new keys, whose state is all zeros."""

    def add_feature(self, own: Arrays, feature: int, value: float) -> None:  # noqa: B027
        """Take a new feature, whose state is all zeros, to have had this value so far."""

    def merge(self, own: Arrays, parts: Arrays) -> None:
        """Make `own`, of one key, the model of all the records that the rows of `parts` learned."""
        raise NotImplementedError

    @classmethod
    def can_merge(cls) -> bool:
        return cls.merge is not Learner.merge


def of(settings: Settings) -> type[Learner]:
    """`rls` can neither take a record out again, nor keep a ridge while it forgets."""
    return find(
        "windowed"
        if settings.learner == "rls" and (settings.window or settings.ridge)
        else settings.learner
    )


def find(name: str) -> type[Learner]:
    kind: type[Learner] = getattr(import_module(f"{__package__}.{name}"), name.capitalize())
    return kind


def check_options(settings: Settings) -> None:
    """Refuse an option that the chosen learner would ignore."""
    for option, name in SPECIAL.items():
        if getattr(settings, option) and option not in find(settings.learner).options:
            others = " and ".join(each for each in LEARNERS if option in find(each).options)
            raise UsageError(f"{name} is for {others}, not for {settings.learner}.")
