"""A model: records in, rows out. It does no input or output."""

import copy
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol, cast

import numpy as np

from online_lr.checkpoint.contents import Checkpoint, checking_contents
from online_lr.checkpoint.keys import without
from online_lr.features.stage import Features
from online_lr.inputs.batch import Batch
from online_lr.learners.bank import Bank
from online_lr.schema.counts import Counts, Reason
from online_lr.schema.records import Columns, Examples, Records
from online_lr.schema.results import Result, combined
from online_lr.schema.steps import Action
from online_lr.utils.arrays import Array, Floats
from online_lr.utils.threads import in_parallel

MANY_RECORDS = 1000
"""Enough to give each target a thread."""
_FORECAST = np.uint8(Action.FORECAST)


class Estimator(Protocol):
    """A `Bank`, or what stands in for one in `refit`, `compare` and `predict`."""

    def reserve(self, keys: int, slots: int) -> None: ...
    def run(self, steps: Array, x: Floats, with_thetas: bool) -> Floats | None: ...
    def results(self, columns: Columns, keys: Sequence[str], most: int | None) -> list[Any]: ...
    def save(self, slots: Array) -> dict[str, Array]: ...


class Target[E: Estimator]:
    """One target's features, its estimator with the scores, and its counts."""

    def __init__(self, saved: Checkpoint, estimator: E, leader: Features | None) -> None:
        assert saved.columns
        self.settings, self.columns, self.estimator = saved.settings, saved.columns, estimator
        self.counts = copy.copy(saved.counts)
        self.features = Features(self.settings, self.columns, saved.keys, leader)
        if saved.arrays:
            with checking_contents():
                self.features.restore(saved.arrays)
        self._reserve()

    def _reserve(self) -> None:
        self.estimator.reserve(self.features.key_count, self.features.slot_count)

    def learn(self, examples: Examples) -> Examples:
        self._reserve()
        steps = examples.steps
        thetas = self.estimator.run(steps, examples.x, self.settings.theta)
        flags = (
            steps["flag"][steps["action"] != _FORECAST] if self.settings.horizon else steps["flag"]
        )
        self.counts.records += len(examples.reasons)
        self.counts.add_flags(flags)
        for reason, count in examples.dropped.items():
            self.counts.skip(reason.text, count)
        if np.count_nonzero(examples.reasons):
            for code, count in enumerate(np.bincount(examples.reasons)[1:], start=1):
                self.counts.skip(Reason(code).text, count)
        return examples if thetas is None else replace(examples, thetas=thetas)

    def result(self, most: int | None = None, key: str | None = None) -> Result[Any]:
        if key is None:
            models = (
                [] if most == 0 else self.estimator.results(self.columns, self.features.keys, most)
            )
        elif (number := self.features.number(key)) is None:
            models = []
        else:
            models = cast(Bank, self.estimator).results_of(self.columns, [key], np.array([number]))
        return Result.of(self.counts, self.columns.target, models, self.settings.learner)

    def checkpoint(self) -> Checkpoint:
        arrays = self.features.save() | self.estimator.save(self.features.waiting_slots())
        counts = copy.copy(self.counts)
        return Checkpoint(self.settings, self.columns, self.features.keys, counts, arrays=arrays)


class Model[E: Estimator]:
    """Its targets share the records, the keys and the features. Each ends as it would alone."""

    def __init__(self, saved: Checkpoint, build: Callable[[Checkpoint], E]) -> None:
        """`saved` has at least settings and columns. `build` makes a target's estimator from its
        part of that, as `Checkpoint.bank` does."""
        assert saved.columns
        self.settings, self.columns, self._build = saved.settings, saved.columns, build
        self.lock = threading.RLock()
        """Held by a loop while it updates the model, and by any other thread that reads it."""
        self._restore(saved)

    def _restore(self, saved: Checkpoint) -> None:
        self.targets: list[Target[E]] = []
        for part in saved.parts():
            leader = self.features if self.targets else None
            self.targets.append(Target(part, self._build(part), leader))

    @property
    def features(self) -> Features:
        """The first target's, and so are the `counts`."""
        return self.targets[0].features

    @property
    def counts(self) -> Counts:
        return self.targets[0].counts

    def room(self, batch: Batch) -> int:
        """How many of these records may go in one `update`. After that keys may expire, or under
        `--strict` a bad one is next."""
        expiry, times = self.features.expiry, batch.records.times
        room = expiry.room(times) if expiry and times is not None else len(batch)
        return min(room, max(batch.before_first_fault(), 1)) if self.settings.strict else room

    def update(self, records: Records) -> list[Examples]:
        """Predict and then learn each record. Return what became of them, for each target."""
        return self.learn(self.prepare(records))

    def prepare(self, records: Records) -> list[Examples]:
        """The first half of that. Unless keys expire, it may run ahead on another thread."""
        return [each.features(records) for each in self.targets]

    def learn(self, examples: list[Examples]) -> list[Examples]:
        pairs = zip(self.targets, examples, strict=True)
        if len(examples[0].reasons) < MANY_RECORDS:
            done = [each.learn(its) for each, its in pairs]
        else:
            done = in_parallel([partial(each.learn, its) for each, its in pairs])
        if self.features.expiry and (gone := self.features.expiry.expired()).any():
            self._restore(without(self.checkpoint(), gone, "expired"))
        return done

    def result(self, most: int | None = None) -> Result[Any]:
        """With the models of all keys, or only of the `most` busiest."""
        return combined([each.result(most) for each in self.targets])

    def checkpoint(self) -> Checkpoint:
        """Its arrays are views, which hold until the next `update`."""
        return Checkpoint.whole([each.checkpoint() for each in self.targets])


def together(models: Sequence[Model[Any]], key: str | None = None) -> Result[Any]:
    """The result of models that have no key in common, while they learn. Or only one key's."""
    results = []
    for model in models:
        with model.lock:
            results.append([each.result(key=key) for each in model.targets])
    return combined(
        [
            Result.of(
                sum((part.counts for part in parts), Counts()),
                parts[0].target,
                [each for part in parts for each in part.models],
                models[0].settings.learner,
            )
            for parts in zip(*results, strict=True)
        ]
    )


type Place = dict[str, Any]
"""The fields of a checkpoint that a model knows nothing of."""


class ReadWhole(Protocol):
    """Runs a model over all of some data."""

    def __call__[E: Estimator](
        self, saved: Checkpoint, build: Callable[[Checkpoint], E], /
    ) -> tuple[Model[E], Place]: ...
