"""A bank of models, one for each key."""

import math
import sys
from collections.abc import Callable, Sequence
from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np

from online_lr.learners import base, loop, scores, shrinkage
from online_lr.learners.least_squares import LeastSquares
from online_lr.learners.state import (
    LAST,
    MODEL,
    NO_COLUMN,
    PENDING,
    RANGES,
    SCORE,
    SUMS,
    Memory,
    has_spare,
    parameters,
)
from online_lr.learners.windowed import Windowed
from online_lr.schema.records import Columns
from online_lr.schema.results import OnlineModel, Standings, Theta, Unshrunk, tabulate
from online_lr.schema.steps import STEP, Flag
from online_lr.settings import Settings
from online_lr.utils.arrays import (
    Array,
    Arrays,
    Floats,
    copied,
    fields,
    fill,
    grown,
    move,
    sparse_zeros,
    under,
    zeros,
)
from online_lr.utils.errors import Diverged, UsageError
from online_lr.utils.memory import afford
from online_lr.utils.rings import UNBOUNDED, Rings
from online_lr.utils.vectors import padded

MAX_FEATURES = 4096
MANY_KEYS = 100
"""More models than this do not stay in the cache, so each is given several records at once."""
MOST_COPIED = 4 << 20
"""Bytes at a time, to `peek`."""
EMPTY, NO_THETAS = np.zeros(0, np.int64), np.zeros((0, 1))

_ADDED_UP = [f"score.{name}" for name in ("scored", "targets", "filling", *SUMS)]
_ADDED_UP += [f"score.filling_{name}" for name in SUMS]
_ADDED_UP += [f"model.{name}" for name in ("learned", "weight", "age", "calibrated")]
_AVERAGED = [
    *(f"score.full_{name}" for name in SUMS),
    "score.mean",
    "model.variance",
    "model.typical_error",
]

_entry_points: dict[tuple[Any, str], Callable[..., float]] = {}


class Bank:
    """Owns the models' arrays, and keeps them fit for a kernel that checks no bounds."""

    def __init__(
        self, settings: Settings, width: int, lags: int = 0, anchor: int = NO_COLUMN
    ) -> None:
        """For `width` features, among which there are so many distinct `lags`. Forecasts are shrunk
        towards the column `anchor`, which holds the target's current value."""
        check_width(width)
        self.settings, self.width, self._lags, self._anchor = settings, width, lags, anchor
        self.learner, self.keys = base.of(settings)(settings, width), 0
        row, window = padded(width + 1), settings.window
        self.history = None
        if isinstance(self.learner, Windowed):
            self.history = Rings(width + 4, int(window.records) or UNBOUNDED if window else 0)
        self._memory = Memory(
            parameters(settings, lags),
            zeros((0,), MODEL),
            zeros((0,), SCORE),
            zeros((0, len(RANGES), row)),
            self.learner.allocate(),
            zeros((0,), PENDING),
            zeros((loop.STAGED + width + 12, row)),
            (),
        )
        arrays = self._memory.models, self._memory.scores, self._memory.ranges, *self._memory.state
        self._key_bytes = sum(each.itemsize * math.prod(each.shape[1:]) for each in arrays)

    @property
    def models(self) -> Array:
        return self._memory.models[: self.keys]

    @property
    def scores(self) -> Array:
        return self._memory.scores[: self.keys]

    @property
    def spare_scores(self) -> Array:
        return self._memory.scores[self._capacity :][: self.keys]

    @property
    def last(self) -> Floats:
        """Each key's latest features and target."""
        return self._memory.ranges[: self.keys, LAST, : self.width + 1]

    @property
    def _capacity(self) -> int:
        return len(self._memory.models) // 2

    def _with_spares(self) -> Array:
        return np.flatnonzero(has_spare(self.models))

    def _map(self, change: Callable[[Array], Array]) -> Memory:
        """The memory, with `change` applied to every array that has a key axis."""
        old = self._memory
        shared = {name: change(getattr(old, name)) for name in ("models", "scores", "ranges")}
        return old._replace(**shared, state=old.state._make(map(change, old.state)))

    def _named(self, memory: Memory) -> dict[str, Array]:
        ranges = {f"range.{n}": memory.ranges[:, i, : self.width + 1] for i, n in enumerate(RANGES)}
        own = {f"learner.{name}": view for name, view in self.learner.views(memory.state).items()}
        return fields(memory.models, "model.") | fields(memory.scores, "score.") | ranges | own

    def views(self, keys: slice = slice(None)) -> dict[str, Array]:
        """All that these keys have learned, by its names in a checkpoint."""
        return self._named(self._map(lambda array: array[: self.keys][keys]))

    def _pending(self, pending: Array) -> dict[str, Array]:
        named = fields(pending, "pending.")
        return {n: a for n, a in named.items() if n != "pending.memo" or self.learner.keeps_memo}

    def reserve(self, keys: int, slots: int = 0) -> None:
        """Make room for this many keys and pending forecasts."""
        if slots > len(self._memory.pending):
            self._memory = self._memory._replace(pending=grown(self._memory.pending, slots))
        if keys > self.keys and keys > 1:
            sizes = (keys - self.keys) * self._key_bytes, keys * self._key_bytes
            afford(*sizes, f"The models of {keys:,} keys", "Check --key, or use --expire.")
        if keys > self._capacity:
            self._grow(2 * keys - 1)
        if self.history:
            self.history.reserve(keys)
        if keys > self.keys:
            first, self.keys, state = self.keys, keys, self._memory.state
            self.models["quantile"][first:] = NormalDist().inv_cdf((1 + self.settings.coverage) / 2)
            self.models[["anchor", "move_at"]][first:] = self._anchor, NO_COLUMN
            self.learner.initialise(self.learner.views(state._make(a[first:keys] for a in state)))

    def _grow(self, capacity: int) -> None:
        old, spares = self._capacity, self._with_spares()

        def grow(array: Array) -> Array:
            larger = sparse_zeros((2 * capacity, *array.shape[1:]), array.dtype)
            larger[capacity + spares] = array[old + spares]
            move(array[:old], larger)
            return larger

        self._memory = self._map(grow)

    def bind(
        self, steps: Array, x: Floats, order: Array = EMPTY, thetas: Floats = NO_THETAS
    ) -> Callable[[], float]:
        """A call that carries out `steps` as they then stand. `reserve` makes it stale."""
        if steps.dtype != STEP or not steps.flags.c_contiguous:
            raise TypeError("steps must be a contiguous array of STEP")
        memory = self._memory
        if self.history:
            self.history.expect(len(steps))
            memory = memory._replace(history=self.history.pool)
        return self._call(loop.run, x, memory, order, thetas, steps)

    def run(self, steps: Array, x: Floats, with_thetas: bool = False) -> Floats | None:
        """Carry out `steps`, whose keys and slots are reserved, and fill in their answers.

        On request, return the θ behind each prediction, with a row for each term: the intercept,
        the features, and for a forecast the target's current value and its last move.
        """
        terms = self.width + 1 + 2 * (self._anchor != NO_COLUMN)
        thetas = np.empty((terms, len(steps))) if with_thetas else NO_THETAS
        if math.isinf(self.bind(steps, x, self._order(steps), thetas)()):
            self.check(steps, x)
        return thetas if with_thetas else None

    def _order(self, steps: Array) -> Array:
        """By key, within runs of steps that are few enough to stay in the cache themselves."""
        if self.keys <= MANY_KEYS or len(steps) < MANY_KEYS:
            return EMPTY
        keys, size = steps["key"].astype(np.min_scalar_type(self.keys)), max(16 * self.keys, 4096)
        runs = range(0, len(steps), size)
        return np.concatenate([at + keys[at : at + size].argsort(kind="stable") for at in runs])

    def check(self, steps: Array, x: Floats) -> None:
        """Raise the error for a step that would have blown θ up, if there is one."""
        for row in x[steps["flag"] == Flag.DIVERGED][:1]:
            rate, limit = self._memory.parameters["learning_rate"][0], 1 / (1 + float(row @ row))
            raise Diverged(
                f"{self.settings.learner} diverges at a learning rate of {rate:g}. Features of "
                f"this size need a learning rate under about {limit:.1g}. "
                "Or use the default learner, sgd, which needs none."
            )

    def predict(self, x: Floats, predictions: Floats) -> None:
        """Fill in the first key's predictions. Several threads may do so at once."""
        scratch = zeros((loop.STAGED + 4, self._memory.scratch.shape[1]))
        self._call(loop.predict, x, self._memory._replace(scratch=scratch), predictions)()

    def _call(self, kernel: Any, x: Floats, *arguments: Any) -> Callable[[], float]:
        if x.dtype != np.float64 or x.shape != (shape := (len(arguments[-1]), self.width)):
            raise TypeError(f"x must be float64, of shape {shape}")
        module = sys.modules[self.learner.__module__]
        if (key := (kernel, module.__name__)) not in _entry_points:
            from online_lr.utils.compiler import entry_point

            _entry_points[key] = entry_point(kernel, module, *arguments)
        entry, bound = _entry_points[key], (module, *arguments, x)
        # river measures a model by walking its objects. A function keeps that walk out of numba.
        return lambda: entry(*bound)

    @np.errstate(all="ignore")
    def theta(self, views: Arrays) -> tuple[Theta, Theta]:
        """The θ that predicts, and the learner's own. Only in a forecast do they differ."""
        own = self.learner.theta(under("learner.", views), model := under("model.", views))
        return shrinkage.shrunk(own, model), own

    def results(
        self, columns: Columns, keys: Sequence[str], most: int | None = None
    ) -> list[OnlineModel]:
        """Each key's θ and scores, or only those of the `most` that have learned most."""
        chosen = (-self.models["learned"]).argsort(kind="stable")[:most]
        if len(chosen) == self.keys:  # Then nothing need be copied.
            return self.results_of(columns, keys, slice(self.keys))
        return self.results_of(columns, [keys[k] for k in chosen.tolist()], chosen)

    def results_of(
        self, columns: Columns, names: Sequence[str], chosen: Array | slice
    ) -> list[OnlineModel]:
        memory = self._map(
            lambda array: array[chosen] if isinstance(chosen, slice) else array.take(chosen, axis=0)
        )
        theta, own = self.theta(self._named(memory))
        others: dict[str, Any] = {
            "key": [*names] or [None] * len(memory.models),
            **_figures(memory),
        }
        if theta is not own:
            weights = {"weight": memory.models["learner_weight"]}
            others["unshrunk"] = tabulate(Unshrunk, columns, own, weights)
        return tabulate(OnlineModel, columns, theta, others)

    def standings(self, columns: Columns, keys: Sequence[str]) -> Standings:
        """A copy of the results of all keys, with no object for each."""
        memory = self._map(lambda array: array[: self.keys])
        theta = Theta(*(a if a is None else a.copy() for a in self.theta(self._named(memory))[0]))  # type: ignore[arg-type]
        figures = {name: column.copy() for name, column in _figures(memory).items()}
        return Standings(columns, [*keys] or [None] * self.keys, theta, figures)

    def peek(self, steps: Array, x: Floats) -> None:
        """Answer steps that predict or forecast, and change nothing."""
        if not self.settings.horizon:
            self.bind(steps, x)()
            return
        # A forecast moves the baselines, so each is made by its own copy of its key's model.
        size = max(MOST_COPIED // self._key_bytes, 1)
        for at in range(0, len(steps), size):
            part = steps[at : at + size]
            rows = np.concatenate([part["key"], part["key"] + self._capacity])
            copy = self._map(partial(np.take, indices=rows, axis=0))
            part["key"] = part["slot"] = np.arange(len(part))
            copy = copy._replace(pending=np.empty(len(part), PENDING))
            copy = copy._replace(history=self.history.pool) if self.history else copy
            self._call(loop.run, x[at : at + size], copy, EMPTY, NO_THETAS, part)()

    def save(self, slots: Array = EMPTY) -> dict[str, Array]:
        """Views of everything learned, and the pending forecasts in these slots."""
        saved = self.views()
        if len(keys := self._with_spares()):
            spares = self._named(self._map(lambda array: array[self._capacity + keys]))
            saved |= {f"spare.{name}": array for name, array in spares.items()}
        if self.history:
            saved |= {f"history.{n}": a for n, a in self.history.save(self.keys).items()}
        return saved | self._pending(self._memory.pending[slots])

    def restore(self, saved: Arrays, keys: int) -> None:
        """Take over what `save` gave. Its pending forecasts take the first slots, in order."""
        self.reserve(keys, slots := len(saved["pending.prediction"]))
        fill(self.views() | self._pending(self._memory.pending[:slots]), saved)
        if self.history:
            self.history.restore(under("history.", saved), keys)
        columns = [self.models["anchor"], self.models["move_at"]]
        if not np.isin(columns, range(NO_COLUMN, self.width + 1)).all():
            raise ValueError("an anchor is no column")
        if len(spares := self._with_spares()):
            for name, view in self._named(self._map(lambda array: array[self._capacity :])).items():
                view[spares] = saved[f"spare.{name}"]

    def freeze(self, keeps_baselines: bool) -> None:
        """From now on only predict, and keep new scores. Records that have no baseline yet are
        scored apart, in the `spare_scores`."""
        self._memory.parameters["frozen"], self.spare_scores[:] = True, 0
        self.models[["in_doubt", "held"]] = 0
        kept = ("targets", "last", "mean") if keeps_baselines else ()
        self.scores[[name for name in fields(self.scores) if name not in kept]] = 0
        self._memory.pending["baseline"] = np.nan

    def only(self, key: int, settings: Settings) -> Bank:
        """A bank with a copy of one key's model."""
        bank = Bank(settings, self.width)
        bank.keys, rows = 1, [key, self._capacity + key]
        bank._memory = self._map(lambda array: copied(array[rows]))._replace(
            parameters=bank._memory.parameters,
            pending=bank._memory.pending,
            scratch=bank._memory.scratch,
        )
        return bank

    def like(self, settings: Settings) -> Bank:
        """An empty bank for the same columns."""
        return Bank(settings, self.width, self._lags, self._anchor)

    def least_squares(self) -> LeastSquares | None:
        return self.learner.least_squares(
            under("learner.", views := self.views()), under("model.", views)
        )

    def warm_started(
        self, bank: Bank, fit: LeastSquares, sources: Sequence[int] | None = None
    ) -> Bank:
        """Give a new `bank` this one's scores and guard, and start its learner from `fit`. Its
        features are these `sources` among this bank's."""
        bank.reserve(self.keys, slots := len(self._memory.pending))
        views, models, old = bank.views(), bank.models, self.views()
        columns = [*(range(self.width) if sources is None else sources), self.width]
        old |= {name: array[:, columns] for name, array in old.items() if name.startswith("range.")}
        own = (
            "learner.",
            "model.quantile",
            "model.anchor",
            *["model.move_at"] * (sources is not None),
        )
        fill({name: view for name, view in views.items() if not name.startswith(own)}, old)
        models["weight"], models["age"], models["level"] = (
            fit.weight,
            models["learned"],
            fit.means[:, -1],
        )
        models[["probation", "in_doubt", "held", "learner_weight", "learner_evidence"]] = 0
        bank._memory.pending[:slots] = self._memory.pending
        bank._memory.pending["prediction"] = np.nan  # The fit has made no forecasts to judge.
        bank.learner.warm_start(under("learner.", views), fit, views)
        return bank

    def widened(self, values: Sequence[float]) -> Bank:
        """This bank with more features, as if they had had these `values` so far."""
        wider, d = Bank(self.settings, self.width + len(values), self._lags), self.width
        wider.reserve(self.keys)
        if not (self.models["learned"].any() or (self.models["anchor"] != NO_COLUMN).any()):
            return wider
        old, new = self.views(), wider.views()
        for name in old.keys() & new.keys():
            # Along an axis that has grown, the features come first and any target stays last.
            sizes = zip(old[name].shape, new[name].shape, strict=True)
            places = [range(a) if a in (b, d) else [*range(d), b - 1] for a, b in sizes]
            new[name][np.ix_(*places)] = old[name]
        wider.models[["probation", "in_doubt"]] = 0
        for feature, value in enumerate(values, start=d):
            for name in set(RANGES) - {"leap"}:
                new[f"range.{name}"][:, feature] = value
            if self.settings.intercept:
                wider.learner.add_feature(under("learner.", new), feature, value)
        return wider

    def merged(self) -> Bank:
        """One model that has learned the records of all this bank's, which forget nothing."""
        used = self.models["learned"] > 0
        whole = self.only(int(used.argmax()), self.settings)
        if used.sum() < 2:
            return whole
        views, parts = whole.views(), {name: view[used] for name, view in self.views().items()}
        weights = parts["model.weight"]
        for name in _ADDED_UP:
            views[name][0] = parts[name].sum()
        for name in _AVERAGED:
            views[name][0] = np.average(parts[name], weights=weights)
        views["range.low"][0], views["range.high"][0] = (
            parts["range.low"].min(axis=0),
            parts["range.high"].max(axis=0),
        )
        self.learner.merge(under("learner.", views), under("learner.", parts))
        return whole


def check_width(width: int) -> None:
    if width > MAX_FEATURES:
        raise UsageError(f"There are {width:,} features. The limit is {MAX_FEATURES:,}.")


def _figures(memory: Memory) -> dict[str, Array]:
    """The fields of an `OnlineModel` that are plain numbers, besides θ."""
    models = memory.models
    noise = np.where(models["calibrated"] > 0, np.sqrt(models["variance"]), np.nan)
    counts = {"learned": models["learned"], "jumps": models["jumps"]}
    return (
        counts | {"scored": memory.scores["scored"], "noise": noise} | scores.figures(memory.scores)
    )
