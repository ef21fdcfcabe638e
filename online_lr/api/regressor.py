"""The learners as a river regressor."""

import os
import struct
import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any, Self

import numpy as np
from river.base import Regressor

from online_lr.api import frames
from online_lr.api.names import FeatureNames
from online_lr.checkpoint import folder
from online_lr.checkpoint.contents import Checkpoint
from online_lr.learners.bank import Bank
from online_lr.learners.base import check_options
from online_lr.learners.state import NO_COLUMN
from online_lr.schema.counts import HELD_BACK, UNUSABLE, Counts, Reason
from online_lr.schema.records import Columns
from online_lr.schema.results import OnlineModel, last_move
from online_lr.schema.steps import STEP, Action, Flag
from online_lr.settings import Settings
from online_lr.settings.options import from_python
from online_lr.utils.arrays import LARGEST, Array, Floats
from online_lr.utils.errors import UsageError, listed
from online_lr.utils.threads import THREADS, in_parallel

CHUNK = 4096
"""Records in one call of the kernel: few enough for their results to stay in the cache."""
VALUES_FOR_A_THREAD = 500_000
SUSPECT = 20
"""So many records with a missing value get a warning, if they are the majority."""

_OPTIONS = {name: name for name in ("learner", "learning_rate", "half_life", "guard", "coverage")}
_OPTIONS["fit_intercept"] = "intercept"
"""The option behind each parameter."""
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
        The fraction of targets that `predict_interval_one` aims to hold.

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
        self._adopt(FeatureNames(), Bank(self._settings(), 0), Counts())

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _OPTIONS and hasattr(self, "_bank"):
            raise AttributeError(f"{name} is fixed. For a new model, use clone({{{name!r}: …}}).")
        super().__setattr__(name, value)

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """A new model with the same parameters, or with `include_attributes` a copy of this one."""
        new = super().clone(new_params)
        if include_attributes:
            if new._get_params() != self._get_params():
                raise ValueError("what a model has learned cannot be copied under other parameters")
            new.__setstate__(self.__getstate__())
        return new

    def _settings(self) -> Settings:
        settings = from_python({option: getattr(self, name) for name, option in _OPTIONS.items()})
        if settings.timed:
            raise ValueError("half_life is a count of records here: the model is given no times")
        check_options(settings)
        return settings

    def _adopt(self, features: FeatureNames, bank: Bank, counts: Counts) -> None:
        """Lay out one record so that Python can fill it in and learn it with very few calls."""
        bank.reserve(1)
        names = features.known
        self._names, self._bank, self._counts, self._width = features, bank, counts, len(names)
        self._memory = bytearray(STEP.itemsize + 8 * len(names))
        self._x = np.frombuffer(self._memory, np.float64, offset=STEP.itemsize).reshape(1, -1)
        self._asking = np.zeros(1, STEP)
        self._asking["action"] = Action.PREDICT
        self._predict = bank.bind(self._asking, self._x)
        self._step = np.frombuffer(self._memory, STEP, 1)
        self._learn = bank.bind(self._step, self._x)
        self._put = partial(struct.Struct(f"{len(names)}d").pack_into, self._memory, STEP.itemsize)
        self._y = memoryview(self._memory)[_Y : _Y + 8].cast("d")
        self._values: Callable[[Any], Sequence[Any]] = (
            itemgetter(*names) if len(names) > 1 else lambda x: [x[name] for name in names]
        )

    def predict_one(self, x: Mapping[Any, Any]) -> float:
        try:
            self._put(*self._values(x))
        except KeyError, struct.error, OverflowError:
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
        except KeyError, TypeError, ValueError, OverflowError, struct.error:
            self._widen(x)
            given = [frames.number(value) for value in x.values()]
            self._x[:] = self._arrange(list(x), np.array([given]))
            self._y[0] = frames.number(y)
        self._learn()
        if self._memory[_FLAG]:
            self._count(self._step, self._x)

    def learn_many(self, X: Any, y: Any) -> Floats:
        """Predict and then learn each row, exactly as `predict_one` and `learn_one` would.

        Returns the predictions. The columns of an array are the model's features in order; a new
        model names them 0, 1, 2 and so on.
        """
        names, x = self._names.of_table(X)
        y = frames.targets(y, len(x), X)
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
        if (threads := min(x.size // VALUES_FOR_A_THREAD, THREADS)) > 1:
            parts = zip(*(np.array_split(each, threads) for each in (x, predictions)), strict=True)
            in_parallel([partial(self._bank.predict, *part) for part in parts])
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
        return self._names.arrange_to_learn(names, x, self._bank.last[0])

    def _run(self, x: Floats, y: Floats, predictions: Floats) -> None:
        buffer = np.zeros(min(len(x), CHUNK), STEP)
        for start in range(0, len(x), CHUNK):
            rows = slice(start, start + CHUNK)
            steps = buffer[: len(x[rows])]
            steps["y"] = y[rows]
            self._bank.bind(steps, x[rows])()
            predictions[rows] = steps["prediction"]
            if steps["flag"].any():
                self._count(steps, x[rows])

    def _widen(self, x: Mapping[Any, Any]) -> None:
        """Take in new features. A model that has begun waits for a usable value of each."""
        known, fresh = set(self._names.known), not self.learned
        new = {name: frames.number(value) for name, value in x.items() if name not in known}
        if new := {name: value for name, value in new.items() if fresh or abs(value) <= LARGEST}:
            features = FeatureNames([*self._names.known, *new], self._names.absent)
            self._adopt(features, self._bank.widened(list(new.values())), self._counts)

    def _count(self, steps: Array, x: Floats) -> None:
        """Account for skipped records. The bank counts the learned ones itself."""
        flags, before = steps["flag"], self.skipped.get(Reason.MISSING_VALUE.text, 0)
        done = int(flags.argmax()) if flags.max() == Flag.DIVERGED else len(flags)
        self._counts.add_flags(flags[:done], HELD_BACK | UNUSABLE)
        if done < len(flags):
            self._bank.check(steps, x)
        missing = self.skipped.get(Reason.MISSING_VALUE.text, 0)
        if before < SUSPECT <= missing and self.learned < missing:
            lacking = [self._names.known[at] for at in np.flatnonzero(np.isnan(x).any(axis=0))]
            message = (
                f"Most records teach nothing, for want of a number in: {listed(lacking or 'y')}"
            )
            warnings.warn(message, stacklevel=3)

    def _result(self) -> OnlineModel:
        return self._bank.results(Columns("y", self._names.known, []), ())[0]  # type: ignore[arg-type]

    @property
    def intercept(self) -> float:
        return self._result().intercept

    @property
    def coefficients(self) -> dict[Any, float]:
        """In the data's own units: `intercept + Σ coefficient·x` is the next prediction."""
        return self._result().coefficients

    @property
    def standard_errors(self) -> dict[Any, float] | None:
        """Of the coefficients. Only `rls` has them."""
        return self._result().standard_errors

    @property
    def scores(self) -> dict[str, float]:
        """The errors over the model's life and each as `recent_…`, the noise and the jumps."""
        result = self._result()
        names = [name for name in result.__struct_fields__ if name.endswith(("rmse", "mae"))]
        return {name: getattr(result, name) for name in (*names, "noise", "jumps")}

    @property
    def learned(self) -> int:
        return int(self._bank.models["learned"][0])

    @property
    def skipped(self) -> dict[str, int]:
        return dict(self._counts.skipped)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a checkpoint, atomically. `online-lr inspect` and `predict` read it too."""
        for name in self._names.known:
            if not isinstance(name, str | int | np.integer):
                raise TypeError(f"only names that are strings or integers can be saved: {name!r}")
        folder.write_file(Path(path), self._checkpoint())

    @classmethod
    def load(cls, path: str | os.PathLike[str], key: str | None = None) -> OnlineRegressor:
        """Read a checkpoint file, or a state folder's newest. `key` picks one of its models."""
        model = cls.__new__(cls)
        model._restore(folder.read(Path(path))[1], key)
        return model

    def _checkpoint(self) -> Checkpoint:
        names = self._names.known
        numbered = [i for i, name in enumerate(names) if isinstance(name, int | np.integer)]
        extra = {"numbered": numbered, "absent": [self._names.absent.get(n, 0) for n in names]}
        columns, skipped = frames.columns(names), self.skipped
        settings = replace(
            self._bank.settings, target=columns.target, features=(*columns.features,)
        )
        counts = Counts(self.learned + sum(skipped.values()), self.learned, skipped)
        return Checkpoint(
            settings, columns, [], counts, origin="python", extra=extra, arrays=self._bank.save()
        )

    def _restore(self, saved: Checkpoint, key: str | None, names: Sequence[Hashable] = ()) -> None:
        old, bank = saved.settings, saved.bank()
        assert saved.columns
        if old.window or old.ridge or old.weight or saved.columns.targets:
            raise UsageError("For a window, a ridge, weights or several targets, use Model.load.")
        if key not in saved.keys if saved.keys or old.key else key is not None:
            raise UsageError(f"Choose a model with key=. The keys are: {listed(saved.keys)}.")
        if old.half_life and old.half_life.micros:
            raise UsageError(
                "This model forgets by the clock, and OnlineRegressor is given no times."
            )
        vars(self).update({name: getattr(old, option) for name, option in _OPTIONS.items()})
        vars(self)["half_life"] = old.half_life.records if old.half_life else None
        numbered = set(saved.extra.get("numbered", ()))
        texts = enumerate(saved.columns.features)
        names = names or [int(text) if place in numbered else text for place, text in texts]
        absences = zip(names, saved.extra.get("absent", ()), strict=False)
        features = FeatureNames(list(names), {name: count for name, count in absences if count})
        own = bank.only(saved.keys.index(key) if key is not None else 0, self._settings())
        if own.models["anchor"][0] != NO_COLUMN:
            own, more = _with_every_term(own, saved.columns)
            features.known.extend(more)
        self._adopt(features, own, Counts(skipped={} if saved.keys else saved.counts.skipped))

    def __getstate__(self) -> tuple[list[Hashable], bytes]:
        """For `copy.deepcopy` and river's own tools, which cannot copy a compiled call."""
        timeless = self._checkpoint().replace(saved_at=datetime.min)  # Equal models, equal bytes.
        return self._names.known, b"".join(timeless.encode())

    def __setstate__(self, state: tuple[list[Hashable], bytes]) -> None:
        self._restore(Checkpoint.decode(state[1]), None, names=state[0])


def _with_every_term(bank: Bank, columns: Columns) -> tuple[Bank, list[str]]:
    """Make features of what else a forecast leans on, and give their names."""
    model, terms = bank.models[0], {}
    is_naive = model["learner_weight"] < 1
    if model["anchor"] == bank.width:
        if is_naive:
            terms[columns.target] = float(bank.scores["last"][0])
        else:
            model["anchor"] = NO_COLUMN
    if is_naive and model["bounce_weight"] and model["move_at"] == NO_COLUMN:
        terms[last_move(columns.target)] = 0.0
        model["move_at"] = bank.width + len(terms) - 1
    return bank.widened(list(terms.values())) if terms else bank, list(terms)
