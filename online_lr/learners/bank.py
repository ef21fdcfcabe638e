"""A bank of models, one for each key."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from statistics import NormalDist
from typing import Any

import numpy as np

from online_lr.arrays import Array, Floats, fill, grown, zeros
from online_lr.errors import Diverged, Mistake
from online_lr.learners import estimates, state
from online_lr.learners.state import LANES, Column, Estimates, Flag

DEFAULT_LEARNING_RATE = 0.01
_BY_KEY = ("models", "padded_columns", "members", "matrices")
_IN_TURN = np.zeros(0, np.int64)
MANY_KEYS = 100
"""More models than this do not stay in the cache, so each is given all its records at once."""


@dataclass(frozen=True)
class Recipe:
    """How a bank learns."""

    learner: str = "sgd"
    learning_rate: float | None = None
    half_life_records: float = 0
    half_life_micros: float = 0
    intercept: bool = True
    guard: bool = True
    coverage: float = 0.9
    forecasts: bool = False
    echoes: int = 0
    """In how many later records a bad tick shows again, as a lag."""

    def options(self) -> Array:
        """As the kernel takes it."""
        options = np.zeros(1, state.OPTIONS)
        options["learning_rate"] = self.learning_rate or DEFAULT_LEARNING_RATE
        options["decay"] = 0.5 ** (1 / self.half_life_records) if self.half_life_records else 1
        options["half_life"] = self.half_life_micros
        options["miss_rate"] = 1 - self.coverage
        options["patience"] = 3 + self.echoes
        options["intercept"], options["guard"] = self.intercept, self.guard
        return options


class Bank:
    """Owns the learners' arrays, and keeps them fit for a kernel that checks no bounds."""

    def __init__(self, recipe: Recipe, width: int) -> None:
        if width > state.MAX_FEATURES:
            raise Mistake(f"There are {width:,} features. The limit is {state.MAX_FEATURES:,}.")
        self.recipe, self.width, self.keys = recipe, width, 0
        self.learner = recipe.learner
        self.options = recipe.options()
        is_sgd, row = self.learner == "sgd", state.padded(width + 1)
        solves = is_sgd and width <= state.MAX_SOLVED
        matrices = 2 if solves else int(self.learner == "rls")
        self.models = zeros((0,), state.MODEL)
        self.padded_columns = zeros((0, len(Column), row))
        self.members = zeros((0, width + 1 if is_sgd else 0), state.MEMBERS)
        self.matrices = zeros((0, matrices, width, row))
        self.tickets = zeros((0,), state.TICKET)
        self._scratch = zeros((state.STAGED + state.WORK_ROWS + max(LANES, width * solves), row))

    @property
    def columns(self) -> dict[str, Floats]:
        """Each `Column` by its name in lower case, as a view with a row for each key."""
        return _named(self.padded_columns[: self.keys], self.width)

    def reserve(self, keys: int, tickets: int = 0) -> None:
        """Make room for this many keys and tickets."""
        self.tickets = grown(self.tickets, tickets)
        if keys > self.keys:
            for name in _BY_KEY:
                setattr(self, name, grown(getattr(self, name), keys))
            new = self.models[self.keys : keys]
            # Until labels say otherwise, a forecast leans on the member nearest to "no change".
            leaning = 0.6 * self.recipe.forecasts
            new["trust"] = (1 - leaning) / LANES + leaning * (np.arange(LANES) == state.CHANGES)
            new["quantile"] = NormalDist().inv_cdf((1 + self.recipe.coverage) / 2)
            self.keys = keys

    def bind(self, steps: Array, x: Floats, order: Array = _IN_TURN) -> Callable[[], float]:
        """A call that carries out `steps` as they then stand. `reserve` makes it stale."""
        if steps.dtype != state.STEP or not steps.flags.c_contiguous:
            raise TypeError("steps must be a contiguous array of STEP")
        self._check(x, len(steps))
        arrays = (*self._state(), self.tickets, self._scratch, order, steps)
        return partial(_compiled("run", self.learner), *arrays, x)

    def _state(self) -> tuple[Array, ...]:
        return self.options, self.models, self.padded_columns, self.members, self.matrices

    def predict(self, x: Floats, predictions: Floats) -> None:
        """Fill in the first key's predictions. Several threads may do so at once."""
        self._check(x, len(predictions))
        scratch = zeros((state.STAGED + state.WORK_ROWS, self._scratch.shape[1]))
        _compiled("predict", self.learner)(*self._state(), scratch, predictions, x)

    def _check(self, x: Floats, count: int) -> None:
        if x.dtype != np.float64 or x.shape != (count, self.width):
            raise TypeError(f"x must be float64, of shape {(count, self.width)}")

    def run(self, steps: Array, x: Floats) -> None:
        """Carry out `steps`, whose keys and tickets are reserved, and fill in their results."""
        keys = steps["key"].astype(np.min_scalar_type(self.keys)) if self.keys > MANY_KEYS else None
        self.bind(steps, x, _IN_TURN if keys is None else keys.argsort(kind="stable"))()
        if self.learner == "lms" and (steps["flag"] == Flag.DIVERGED).any():
            raise self.divergence(x[np.argmax(steps["flag"] == Flag.DIVERGED)])

    def divergence(self, x: Floats) -> Diverged:
        rate, limit = self.options["learning_rate"][0], 1 / (1 + float(x @ x))
        return Diverged(
            f"lms diverges at a learning rate of {rate:g}. Features of this size need a learning "
            f"rate under about {limit:.1g}. Or use the default learner, sgd, which needs none."
        )

    def estimates(self) -> Estimates:
        arrays = (each[: self.keys] for each in (self.models, self.members, self.matrices))
        return estimates.of(self.learner, self.recipe.intercept, self.columns, *arrays)

    def _saved(self, take: Callable[[Array], Array]) -> dict[str, Array]:
        arrays = {name: take(getattr(self, name)[: self.keys]) for name in _BY_KEY}
        columns = _named(arrays.pop("padded_columns"), self.width)
        return arrays | {f"columns.{name}": view for name, view in columns.items()}

    def snapshot(self) -> dict[str, Array]:
        """A copy of everything learned."""
        numbers = np.flatnonzero(self.tickets["open"])
        return self._saved(_copy) | {"ticket_numbers": numbers, "tickets": self.tickets[numbers]}

    def restore(self, arrays: Mapping[str, Array], keys: int) -> None:
        """Take over a snapshot of a bank of the same recipe and width."""
        numbers = arrays["ticket_numbers"]
        self.reserve(keys, int(numbers.max(initial=-1)) + 1)
        for name, view in self._saved(lambda array: array).items():
            fill(view, arrays, name)
        fill(tickets := np.zeros(len(numbers), state.TICKET), arrays, "tickets")
        self.tickets[numbers] = tickets

    def only(self, key: int) -> "Bank":
        """A bank that holds a copy of this one key's model."""
        bank = Bank(self.recipe, self.width)
        bank.reserve(1)
        for name in _BY_KEY:
            getattr(bank, name)[0] = getattr(self, name)[key]
        return bank

    def widened(self, width: int) -> "Bank":
        """This bank with more features, as if they had been constant so far."""
        wider, d = Bank(self.recipe, width), self.width
        wider.reserve(self.keys)
        wider.models[: self.keys] = self.models[: self.keys]
        places = np.r_[:d, width]
        wider.padded_columns[: self.keys, :, places] = self.padded_columns[: self.keys, :, : d + 1]
        if self.learner == "sgd":
            wider.members[: self.keys, places] = self.members[: self.keys]
        if wider.matrices.size:
            wider.matrices[: self.keys, :, :d, places] = self.matrices[: self.keys, :, :, : d + 1]
        return wider

    def assume(self, feature: int, value: float) -> None:
        """Give a feature that `widened` added the value that it has had so far."""
        for field in ("last", "low", "high"):
            self.columns[field][:, feature] = value
        if self.recipe.intercept:
            self.columns["mean"][:, feature] = value
            self.members["centre"][:, feature : feature + 1] = value


def _named(columns: Floats, width: int) -> dict[str, Floats]:
    return {each.name.lower(): columns[:, each, : width + 1] for each in Column}


def _copy(array: Array) -> Array:
    """As bytes, which numpy copies many times faster than fields."""
    return array.reshape(-1).view(np.uint8).copy().view(array.dtype).reshape(array.shape)


@cache
def _compiled(kernel: str, learner: str) -> Callable[..., float]:
    """A kernel's entry point. It skips numba's dispatch, which costs more than a record."""
    from numba import from_dtype, types

    from online_lr.learners import loop

    def array(dtype: Any, axes: int) -> Any:
        return types.Array(from_dtype(np.dtype(dtype)), axes, "C")

    kept = (state.OPTIONS, 1), (state.MODEL, 1), ("f8", 3), (state.MEMBERS, 2), ("f8", 4)
    others = {
        "run": ((state.TICKET, 1), ("f8", 2), ("i8", 1), (state.STEP, 1)),
        "predict": (("f8", 2), ("f8", 1)),
    }[kernel]
    x = types.Array(types.float64, 2, "A", readonly=True)
    module = import_module(f"online_lr.learners.{learner}")
    signature = types.Module(module), *(array(*each) for each in kept + others), x
    return partial(getattr(loop, kernel).compile(signature), module)
