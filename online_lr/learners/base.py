"""What a learner must offer.

A learner is a module of this package, named in `settings.options.LEARNERS`. It has a subclass of
`Learner` that is named after it, and three `@inline` functions that the loop is compiled with:

- `predict(context)` returns the prediction, and a vector as a memo for `learn`.
- `diverges(context, error)` says whether learning this record would blow θ up.
- `learn(context, update)` takes the record in.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from online_lr.schema.results import Theta
from online_lr.settings import Settings
from online_lr.settings.options import LEARNERS
from online_lr.utils.arrays import Array, Arrays, Floats
from online_lr.utils.errors import UsageError


@dataclass(frozen=True)
class LeastSquares:
    """A least-squares fit for a learner to start from. Each array has a row for each key."""

    theta: Theta
    weight: Floats
    means: Floats
    squares: Floats
    """Each column's mean, and its sum of squares about that."""
    factor: Floats
    pivots: Floats
    """The centred sums of products are RᵀDR. These are R, unit upper triangular, and D."""


class Learner(ABC):
    """The side of a learner that is not compiled. `own` is always what `views` returned."""

    options: tuple[str, ...] = ()
    """Which it takes of `learning_rate` and `half_life`."""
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

    def initialise(self, own: Arrays) -> None:  # noqa: B027
        """Set up new keys, whose state is all zeros."""

    def add_feature(self, own: Arrays, feature: int, value: float) -> None:  # noqa: B027
        """Take a new feature, whose state is all zeros, to have had this value so far."""

    def merge(self, own: Arrays, parts: Arrays, weights: Floats) -> None:
        """Make `own`, of one key, the model of all the records that the rows of `parts` learned."""
        raise NotImplementedError

    @classmethod
    def can_merge(cls) -> bool:
        return cls.merge is not Learner.merge


def find(name: str) -> type[Learner]:
    kind: type[Learner] = getattr(import_module(f"{__package__}.{name}"), name.capitalize())
    return kind


def check_options(settings: Settings) -> None:
    """Refuse an option that the chosen learner would ignore."""
    for option in ("learning_rate", "half_life"):
        if getattr(settings, option) and option not in find(settings.learner).options:
            others = " and ".join(name for name in LEARNERS if option in find(name).options)
            name = "A learning rate" if option == "learning_rate" else "A half-life"
            raise UsageError(f"{name} is for {others}, not for {settings.learner}.")
