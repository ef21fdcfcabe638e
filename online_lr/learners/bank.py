"""A bank of models, one for each key."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np

from online_lr.learners import base, loop, scores
from online_lr.learners.state import LAST, MODEL, PENDING, RANGES, SCORE_FIELDS, Memory, parameters
from online_lr.schema.results import OnlineModel, Theta, tabulate
from online_lr.schema.steps import STEP, Flag
from online_lr.settings import Settings
from online_lr.utils.arrays import Array, Arrays, Floats, copied, fields, fill, grown, under, zeros
from online_lr.utils.errors import Diverged, UsageError
from online_lr.utils.vectors import padded

MAX_FEATURES = 4096
MANY_KEYS = 100
"""More models than this do not stay in the cache, so each is given all its records at once."""
EMPTY = np.zeros(0, np.int64)

_entry_points: dict[tuple[Any, str], Callable[..., float]] = {}


class Bank:
    """Owns the models' arrays, and keeps them fit for a kernel that checks no bounds."""

    def __init__(self, settings: Settings, width: int, lags: int = 0) -> None:
        """For `width` features, among which there are so many distinct `lags`."""
        if width > MAX_FEATURES:
            raise UsageError(f"There are {width:,} features. The limit is {MAX_FEATURES:,}.")
        self.settings, self.width, self.lags, self.keys = settings, width, lags, 0
        self.learner = base.find(settings.learner)(settings, width)
        row = padded(width + 1)
        self._memory = Memory(
            parameters(settings, lags),
            zeros((0,), MODEL),
            zeros((0, len(RANGES), row)),
            self.learner.allocate(),
            zeros((0,), PENDING),
            zeros((loop.STAGED + width + 12, row)),
        )

    @property
    def models(self) -> Array:
        return self._memory.models[: self.keys]

    @property
    def last(self) -> Floats:
        """Each key's latest features and target."""
        return self._memory.ranges[: self.keys, LAST, : self.width + 1]

    def _map(self, change: Callable[[Array], Array]) -> Memory:
        """The memory, with `change` applied to every array that has a key axis."""
        old = self._memory
        state = old.state._make(map(change, old.state))
        return old._replace(models=change(old.models), ranges=change(old.ranges), state=state)

    def _named(self, memory: Memory) -> dict[str, Array]:
        ranges = {f"range.{n}": memory.ranges[:, i, : self.width + 1] for i, n in enumerate(RANGES)}
        own = {f"learner.{name}": view for name, view in self.learner.views(memory.state).items()}
        return fields(memory.models, "model.") | ranges | own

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
        if keys > self.keys:
            self._memory = self._map(lambda array: grown(array, keys))
            first, self.keys = self.keys, keys
            self.models["quantile"][first:] = NormalDist().inv_cdf((1 + self.settings.coverage) / 2)
            new = self._memory.state._make(array[first:keys] for array in self._memory.state)
            self.learner.initialise(self.learner.views(new))

    def bind(self, steps: Array, x: Floats, order: Array = EMPTY) -> Callable[[], float]:
        """A call that carries out `steps` as they then stand. `reserve` makes it stale."""
        if steps.dtype != STEP or not steps.flags.c_contiguous:
            raise TypeError("steps must be a contiguous array of STEP")
        return self._call(loop.run, x, self._memory, order, steps)

    def run(self, steps: Array, x: Floats) -> None:
        """Carry out `steps`, whose keys and slots are reserved, and fill in their answers."""
        keys = steps["key"].astype(np.min_scalar_type(self.keys)) if self.keys > MANY_KEYS else None
        if np.isinf(self.bind(steps, x, EMPTY if keys is None else keys.argsort(kind="stable"))()):
            self.check(steps, x)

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
        return partial(_entry_points[key], module, *arguments, x)

    def theta(self, views: Arrays) -> Theta:
        with np.errstate(all="ignore"):
            return self.learner.theta(under("learner.", views), under("model.", views))

    def results(
        self, features: Sequence[str], keys: Sequence[str], most: int | None = None
    ) -> list[OnlineModel]:
        """Each key's θ and scores, or only those of the `most` that have learned most."""
        chosen = (-self.models["learned"]).argsort(kind="stable")[:most]
        memory = self._map(lambda array: array.take(chosen, axis=0))
        models, views = memory.models, self._named(memory)
        others: dict[str, Any] = {"key": [keys[k] if keys else None for k in chosen.tolist()]}
        others |= {"learned": models["learned"], "jumps": models["jumps"]}
        others["noise"] = np.where(models["calibrated"] > 0, np.sqrt(models["variance"]), np.nan)
        return tabulate(OnlineModel, features, self.theta(views), others | scores.figures(models))

    def save(self, slots: Array = EMPTY) -> dict[str, Array]:
        """A copy of everything learned, and of the pending forecasts in these slots."""
        copy = self._map(lambda array: copied(array[: self.keys]))
        return self._named(copy) | self._pending(self._memory.pending[slots])

    def restore(self, saved: Arrays, keys: int) -> None:
        """Take over what `save` gave. Its pending forecasts take the first slots, in order."""
        self.reserve(keys, slots := len(saved["pending.prediction"]))
        fill(self.views() | self._pending(self._memory.pending[:slots]), saved)

    def freeze(self) -> None:
        """From now on only predict, and keep new scores."""
        self._memory.parameters["frozen"] = True
        self.models[[*SCORE_FIELDS, "held"]] = 0
        self.last[:, -1] = self._memory.pending["baseline"] = np.nan

    def only(self, key: int, settings: Settings) -> "Bank":
        """A bank with a copy of one key's model."""
        bank = Bank(settings, self.width)
        bank.reserve(1)
        fill(bank.views(), self.views(slice(key, key + 1)))
        return bank

    def warm_started(self, settings: Settings, fit: base.LeastSquares) -> "Bank":
        """A bank with this one's scores and guard, whose learner starts from `fit`."""
        bank = Bank(settings, self.width, self.lags)
        bank.reserve(self.keys, slots := len(self._memory.pending))
        views = bank.views()
        kept = [name for name in views if not name.startswith(("learner.", "model.quantile"))]
        fill({name: views[name] for name in kept}, self.views())
        bank.models["weight"] = fit.weight
        bank._memory.pending[:slots] = self._memory.pending
        bank._memory.pending["baseline"] = np.nan  # The fit made no forecasts to score.
        bank.learner.warm_start(under("learner.", views), fit)
        return bank

    def widened(self, values: Sequence[float]) -> "Bank":
        """This bank with more features, as if they had had these `values` so far."""
        wider, d = Bank(self.settings, self.width + len(values), self.lags), self.width
        wider.reserve(self.keys)
        if not self.models["learned"].any():
            return wider
        old, new = self.views(), wider.views()
        for name in old.keys() & new.keys():
            # Along an axis that has grown, the features come first and any target stays last.
            sizes = zip(old[name].shape, new[name].shape, strict=True)
            places = [range(a) if a in (b, d) else [*range(d), b - 1] for a, b in sizes]
            new[name][np.ix_(*places)] = old[name]
        for feature, value in enumerate(values, start=d):
            for name in ("range.last", "range.low", "range.high"):
                new[name][:, feature] = value
            if self.settings.intercept:
                wider.learner.add_feature(under("learner.", new), feature, value)
        return wider

    def merged(self) -> "Bank":
        """One model that has learned the records of all this bank's, which forget nothing."""
        if (used := self.models["learned"] > 0).sum() < 2:
            return self.only(int(used.argmax()), self.settings)
        whole = Bank(self.settings, self.width)
        whole.reserve(1)
        views, parts = whole.views(), {name: view[used] for name, view in self.views().items()}
        weights = parts["model.weight"]
        for name, values in under("model.", parts).items():
            if name.startswith("recent_") or name in ("variance", "typical_error"):
                whole.models[name] = np.average(values, weights=weights)
            elif name in (*SCORE_FIELDS, "learned", "weight", "calibrated"):
                whole.models[name] = values.sum()
        views["range.last"][0] = parts["range.last"][0]
        views["range.low"][0] = parts["range.low"].min(axis=0)
        views["range.high"][0] = parts["range.high"].max(axis=0)
        self.learner.merge(under("learner.", views), under("learner.", parts), weights)
        return whole
