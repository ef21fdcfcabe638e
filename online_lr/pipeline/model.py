"""A model: records in, rows out. It does no input or output."""

import copy
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

import numpy as np

from online_lr.checkpoint.contents import Checkpoint, checking_contents
from online_lr.checkpoint.keys import without
from online_lr.features.stage import Features
from online_lr.schema.counts import Reason
from online_lr.schema.records import Columns, Examples, Records
from online_lr.schema.results import Result
from online_lr.schema.steps import Action
from online_lr.utils.arrays import Array, Floats

if TYPE_CHECKING:
    import polars as pl


class Estimator(Protocol):
    """A `Bank`, or what stands in for one in `refit`, `compare` and `predict`."""

    def reserve(self, keys: int, slots: int) -> None: ...
    def run(self, steps: Array, x: Floats) -> None: ...
    def results(self, columns: Columns, keys: Sequence[str], most: int | None) -> list[Any]: ...
    def save(self, slots: Array) -> dict[str, Array]: ...


E = TypeVar("E", bound=Estimator)


class Model(Generic[E]):
    """Features, an estimator with its scores, and counts."""

    def __init__(self, saved: Checkpoint, build: Callable[[Checkpoint], E]) -> None:
        """`saved` has at least settings and columns. `build` makes the estimator from it, as
        `Checkpoint.bank` does."""
        self._build = build
        self._restore(saved)

    def _restore(self, saved: Checkpoint) -> None:
        assert saved.columns
        self.settings, self.columns = saved.settings, saved.columns
        self.counts = copy.copy(saved.counts)
        self.features = Features(self.settings, self.columns, saved.keys)
        self.estimator = self._build(saved)
        if saved.arrays:
            with checking_contents():
                self.features.restore(saved.arrays)
        self._reserve()

    def _reserve(self) -> None:
        self.estimator.reserve(self.features.key_count, self.features.slot_count)

    def room(self, records: Records) -> int:
        """How many of these may go in one `update`. After that, keys may expire."""
        expiry = self.features.expiry
        return expiry.room(records.times) if expiry and records.times is not None else len(records)

    def update(self, records: Records) -> Examples:
        """Predict and then learn each record. Return what became of them."""
        examples = self.features(records)
        self._reserve()
        self.estimator.run(examples.steps, examples.x)
        steps = examples.steps
        labels = steps["action"] != Action.FORECAST if self.settings.horizon else slice(None)
        self.counts.records += len(records)
        self.counts.add_flags(steps["flag"][labels])
        for reason, count in examples.dropped.items():
            self.counts.skip(reason.text, count)
        if examples.reasons.any():
            for code, count in enumerate(np.bincount(examples.reasons)[1:], start=1):
                self.counts.skip(Reason(code).text, count)
        if self.features.expiry and (gone := self.features.expiry.expired()).any():
            self._restore(without(self.checkpoint(), gone, "expired"))
        return examples

    def rows(self, records: Records, examples: Examples) -> tuple["pl.DataFrame", Array]:
        """The predictions of an `update` as a table, and the record behind each row."""
        from online_lr.pipeline.rows import predictions  # Only this needs polars.

        return predictions(self.settings, records, examples)

    def result(self, most: int | None = None) -> Result[Any]:
        """With the models of all keys, or only of the `most` busiest."""
        models = [] if most == 0 else self.estimator.results(self.columns, self.features.keys, most)
        return Result.of(self.counts, self.columns.target, models, self.settings.learner)

    def checkpoint(self) -> Checkpoint:
        """Its arrays are views, which hold until the next `update`."""
        arrays = self.features.save() | self.estimator.save(self.features.waiting_slots())
        counts = copy.copy(self.counts)
        return Checkpoint(self.settings, self.columns, self.features.keys, counts, arrays=arrays)
