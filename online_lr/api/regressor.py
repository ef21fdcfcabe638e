"""The learners as a river regressor."""

import os
import struct
import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
from river.base import Regressor

from online_lr.api import frames
from online_lr.api.names import FeatureNames
from online_lr.arrays import LARGEST, Floats
from online_lr.checkpoint import folder, format
from online_lr.errors import Mistake, listed
from online_lr.flow import HELD_BACK, Columns, Counts, Reason
from online_lr.learners.bank import Bank
from online_lr.learners.state import LAST, STEP, Action, Flag
from online_lr.recipe import recipe
from online_lr.settings.options import Settings, from_python
from online_lr.snapshots.snapshot import Snapshot, State, saved_settings

CHUNK = 4096
"""Records in one call of the kernel: few enough for their results to stay in the cache."""
VALUES_FOR_A_THREAD = 500_000
SUSPECT = 20
"""So many records with a missing value get a warning, if they are the majority."""

_UNUSABLE = {Flag.MISSING: Reason.MISSING_VALUE, Flag.INFINITE: Reason.INFINITE_VALUE}
_SKIPS = {int(flag): reason.text for flag, reason in (HELD_BACK | _UNUSABLE).items()}
_Y, _FLAG = (STEP.fields[name][1] for name in ("y", "flag"))  # type: ignore[index]


class OnlineRegressor(Regressor):
    """A linear regressor that needs no scaling and no tuning.

    A record with a missing or infinite value teaches nothing and is counted in `skipped`. In a
    prediction, the feature's last value stands in. A new feature can appear at any time.

    Parameters
    ----------
    learner
        `sgd` tunes itself and follows drift. `rls` is exact least squares. `lms` is the textbook
        gradient step.
    learning_rate
        The step of `lms`; 0.01 by default.
    half_life
        For `sgd` and `rls`, the number of records after which a record's weight has halved.
    fit_intercept
        Whether θ has a constant term.
    guard
        Whether to hold back absurd ticks and stuck feeds.
    coverage
        The share of targets that `predict_interval_one` aims to hold.

    Examples
    --------
    >>> model = OnlineRegressor(learner="rls")
    >>> for x, y in [(1, 3), (2, 5), (3, 7)]:
    ...     model.learn_one({"x": x}, y)
    >>> model.intercept, model.coefficients
    (1.0, {'x': 2.0})
    >>> model.predict_one({"x": 10})
    21.0
    """

    def __init__(
        self,
        learner: str = "sgd",
        learning_rate: float | None = None,
        half_life: float | None = None,
        fit_intercept: bool = True,
        guard: bool = True,
        coverage: float = 0.9,
    ) -> None:
        self.learner, self.learning_rate, self.half_life = learner, learning_rate, half_life
        self.fit_intercept, self.guard, self.coverage = fit_intercept, guard, coverage
        self._skipped = Counts()
        self._adopt(FeatureNames(), Bank(recipe(self._settings(), Columns("y", [], ["y"])), 0))

    def _settings(self) -> Settings:
        names = ("learner", "learning_rate", "half_life", "guard", "coverage")
        given = {name: getattr(self, name) for name in names} | {"intercept": self.fit_intercept}
        if (chosen := from_python(given | {"target": "y"})).timed:
            raise ValueError("half_life is a count of records here: the model is given no times")
        return chosen

    def _adopt(self, features: FeatureNames, bank: Bank) -> None:
        """Lay out one record so that Python can fill it in and learn it with very few calls."""
        bank.reserve(1)
        names = features.known
        self._names, self._bank, self._width = features, bank, len(names)
        self._memory = bytearray(STEP.itemsize + 8 * len(names))
        self._x = np.frombuffer(self._memory, np.float64, offset=STEP.itemsize).reshape(1, -1)
        self._asking = np.zeros(1, STEP)
        self._asking["action"] = Action.PREDICT
        self._predict = bank.bind(self._asking, self._x)
        self._learn = bank.bind(np.frombuffer(self._memory, STEP, 1), self._x)
        self._put = partial(struct.Struct(f"{len(names)}d").pack_into, self._memory, STEP.itemsize)
        self._y = memoryview(self._memory)[_Y : _Y + 8].cast("d")
        self._values: Callable[[Any], Sequence[Any]] = (
            itemgetter(*names) if len(names) > 1 else lambda x: [x[name] for name in names]
        )

    def predict_one(self, x: Mapping[Any, Any]) -> float:
        try:
            self._put(*self._values(x))
        except (KeyError, struct.error, OverflowError):
            self._names.check(x)
            self._x[0] = [frames.number(x.get(name)) for name in self._names.known]
        return self._predict()

    def predict_interval_one(self, x: Mapping[Any, Any]) -> tuple[float, float]:
        """Bounds that hold `coverage` of the targets. NaN until there have been errors to go by."""
        prediction, margin = self.predict_one(x), float(self._asking["margin"][0])
        return prediction - margin, prediction + margin

    def learn_one(self, x: Mapping[Any, Any], y: Any) -> None:
        try:
            if len(x) != self._width or self._names.absent:
                raise KeyError
            self._put(*self._values(x))
            self._y[0] = y
        except (KeyError, TypeError, ValueError, OverflowError, struct.error):
            self._widen(x)
            given = [frames.number(value) for value in x.values()]
            self._x[:] = self._arrange(list(x), np.array([given]))
            self._y[0] = frames.number(y)
        self._learn()
        if flag := self._memory[_FLAG]:
            self._count(flag, self._x)

    def learn_many(self, X: Any, y: Any) -> Floats:
        """Predict and then learn each row, exactly as `predict_one` and `learn_one` would.

        Returns the predictions. The columns of an array are the model's features in order; a new
        model names them 0, 1, 2 and so on.
        """
        names, x = self._names.of_table(X)
        y = frames.targets(y, len(x))
        predictions, start = np.empty(len(x)), 0
        if len(x) and not (self._names.known or self.learned):
            self._widen(dict.fromkeys(names, 0.0))
        while start < len(x) and not set(names) <= set(self._names.known):
            record = dict(zip(names, x[start].tolist(), strict=True))
            predictions[start] = self.predict_one(record)
            self.learn_one(record, y[start])
            start += 1
        self._run(self._arrange(names, x[start:]), y[start:], predictions[start:])
        return predictions

    def predict_many(self, X: Any) -> Any:
        """Predictions that change nothing: an array for an array, a series for a frame."""
        names, x = self._names.of_table(X)
        self._names.check(names)
        x, predictions = self._names.arrange(names, x), np.empty(len(x))
        if (threads := min(x.size // VALUES_FOR_A_THREAD, os.cpu_count() or 1)) > 1:
            with ThreadPoolExecutor(threads) as pool:
                parts = (np.array_split(each, threads) for each in (x, predictions))
                list(pool.map(self._bank.predict, *parts))
        else:
            self._bank.predict(x, predictions)
        if not hasattr(X, "columns"):
            return predictions
        import narwhals

        frame = narwhals.from_native(X, eager_only=True)
        series = narwhals.new_series("y", predictions, backend=frame.implementation).to_native()
        if (index := narwhals.maybe_get_index(frame)) is not None:
            series.index = index
        return series

    def _arrange(self, names: list[Hashable], x: Floats) -> Floats:
        return self._names.arrange_to_learn(names, x, self._bank.padded_columns[0, LAST])

    def _run(self, x: Floats, y: Floats, predictions: Floats) -> None:
        buffer = np.zeros(min(len(x), CHUNK), STEP)
        for start in range(0, len(x), CHUNK):
            rows = slice(start, start + CHUNK)
            steps = buffer[: len(x[rows])]
            steps["y"] = y[rows]
            self._bank.bind(steps, x[rows])()
            predictions[rows], flags = steps["prediction"], steps["flag"].copy()
            if flags.any():
                for flag in np.unique(flags[flags != Flag.NONE]).tolist():
                    self._count(flag, x[rows][flags == flag])
                steps["flag"] = Flag.NONE  # The steps after a divergence are left as they were.

    def _widen(self, x: Mapping[Any, Any]) -> None:
        """Take in new features. A model that has begun waits for a usable value of each."""
        known, fresh = set(self._names.known), not self.learned
        new = {name: frames.number(value) for name, value in x.items() if name not in known}
        if new := {name: value for name, value in new.items() if fresh or abs(value) <= LARGEST}:
            bank = self._bank.widened(self._width + len(new))
            for place, value in enumerate(new.values() if not fresh else (), start=self._width):
                bank.assume(place, value)
            self._adopt(FeatureNames([*self._names.known, *new], self._names.absent), bank)

    def _count(self, flag: int, x: Floats) -> None:
        """Count records that the kernel has given this flag."""
        if flag == Flag.DIVERGED:
            raise self._bank.divergence(x[0])
        if reason := _SKIPS.get(flag):
            self._skipped.skip(reason, len(x))
        if flag == Flag.MISSING:
            missing = self._skipped.skipped[_SKIPS[flag]]
            if missing - len(x) < SUSPECT <= missing and self.learned < missing:
                gaps = np.flatnonzero(np.isnan(x).any(axis=0))
                lacking = [self._names.known[place] for place in gaps] or ["y"]
                message = f"Most records teach nothing, for want of a number in: {listed(lacking)}"
                warnings.warn(message, stacklevel=3)

    @property
    def intercept(self) -> float:
        return float(self._bank.estimates().intercept[0])

    @property
    def coefficients(self) -> dict[Any, float]:
        """In the data's own units: `intercept + Σ coefficient·x` is the next prediction."""
        values = self._bank.estimates().coefficients[0].tolist()
        return dict(zip(self._names.known, values, strict=True))

    @property
    def standard_errors(self) -> dict[Any, float] | None:
        """Of the coefficients. Only `rls` has them."""
        if (errors := self._bank.estimates().standard_errors) is None:
            return None
        return dict(zip(self._names.known, errors[0, :-1].tolist(), strict=True))

    @property
    def scores(self) -> dict[str, float]:
        """`rmse`, `mae` and `baseline_rmse` over the model's life, and each as `recent_…`."""
        return {name: each[0].item() for name, each in self._bank.estimates().figures.items()}

    @property
    def learned(self) -> int:
        return int(self._bank.models["learned"][0])

    @property
    def skipped(self) -> dict[str, int]:
        return dict(self._skipped.skipped)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a checkpoint, atomically. `online-lr inspect` and `predict` read it too."""
        for name in self._names.known:
            if not isinstance(name, str | int | np.integer):
                raise TypeError(f"only names that are strings or integers can be saved: {name!r}")
        folder.write_file(Path(path), self._snapshot().checkpoint())

    @classmethod
    def load(cls, path: str | os.PathLike[str], key: str | None = None) -> "OnlineRegressor":
        """Read a checkpoint file, or a state folder's newest. `key` picks one of its models."""
        model = cls()
        model._restore(Snapshot.of(folder.read(Path(path))[1]), key)
        return model

    def _snapshot(self) -> Snapshot:
        names, skipped = self._names.known, self.skipped
        features = [str(name) for name in names]
        target = "y" if "y" not in features else "target"
        counts = Counts(self.learned + sum(skipped.values()), self.learned, skipped)
        extra = {
            "numbered": [i for i, name in enumerate(names) if isinstance(name, int | np.integer)],
            "absent": [self._names.absent.get(name, 0) for name in names],
        }
        chosen = saved_settings(self._settings()) | {"target": target, "features": features}
        columns = Columns(target, features, [*features, target])
        state = State(chosen, columns, counts=counts, origin="python", extra=extra)
        return Snapshot(state, self._bank.snapshot())

    def _restore(self, saved: Snapshot, key: str | None, names: Sequence[Hashable] = ()) -> None:
        old, state, bank = saved.settings, saved.state, saved.bank()
        assert state.columns
        if key not in state.keys if state.keys else key is not None:
            raise Mistake(f"Choose a model with key=. The keys are: {listed(state.keys)}.")
        if old.half_life and old.half_life.micros:
            raise Mistake("This model forgets by the clock, and OnlineRegressor is given no times.")
        self.learner, self.learning_rate = old.learner, old.learning_rate
        self.half_life = old.half_life.records if old.half_life else None
        self.fit_intercept, self.guard, self.coverage = old.intercept, old.guard, old.coverage
        numbered = set(state.extra.get("numbered", ()))
        texts = enumerate(state.columns.features)
        names = names or [int(text) if place in numbered else text for place, text in texts]
        absences = zip(names, state.extra.get("absent", ()), strict=False)
        features = FeatureNames(list(names), {name: count for name, count in absences if count})
        self._skipped = Counts(skipped={} if state.keys else state.counts.skipped)
        self._adopt(features, bank if key is None else bank.only(state.keys.index(key)))

    def __getstate__(self) -> tuple[list[Hashable], bytes]:
        """For `copy.deepcopy` and river's own tools, which cannot copy a compiled call."""
        snapshot = self._snapshot()
        snapshot.state.saved_at = datetime.min  # Equal models give equal bytes.
        return self._names.known, b"".join(format.encode(snapshot.checkpoint()))

    def __setstate__(self, state: tuple[list[Hashable], bytes]) -> None:
        self._restore(Snapshot.of(format.decode(state[1])), None, names=state[0])
