"""The loop: records in, predictions and checkpoints out."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from typing import Protocol

import numpy as np

from online_lr.arrays import Array, Floats
from online_lr.errors import Mistake
from online_lr.features.stage import Features
from online_lr.flow import Columns, Examples, Records, is_bad
from online_lr.learners.state import Estimates
from online_lr.outputs.rows import predictions, rejects
from online_lr.outputs.sink import Sink
from online_lr.records.dialect import Dialect
from online_lr.result import Result, summarise
from online_lr.settings import Settings
from online_lr.snapshots.saver import Saver
from online_lr.snapshots.snapshot import Snapshot, State, fitting, saved_settings
from online_lr.tally import Tally, describe


class Learner(Protocol):
    """A `Bank`, or what stands in for one in `refit`, `compare` and `predict`."""

    def reserve(self, keys: int, tickets: int = 0) -> None: ...
    def run(self, steps: Array, x: Floats) -> None: ...
    def estimates(self) -> Estimates: ...
    def snapshot(self) -> dict[str, Array]: ...


class Pipeline:
    def __init__(
        self,
        settings: Settings,
        saved: Snapshot,
        new_learner: Callable[[Columns], Learner],
        sinks: Mapping[str, Sink],
        saver: Saver | None,
    ) -> None:
        self.settings, self._saved, self._new_learner = settings, saved, new_learner
        self._sinks, self._saver = sinks, saver
        self.counts = copy.copy(saved.state.counts)
        is_under_way = saved.state.dialects and self.counts.learned
        self.tally = Tally(self.counts, judge_first=not (is_under_way or settings.lenient))
        self.columns = saved.state.columns
        self.features: Features | None = None
        self.learner: Learner | None = None
        self._last: Records | None = None
        if self.columns:
            self._build(self.columns)

    def run(self, feed: Iterable[Records | None], go_on: Callable[[], bool]) -> None:
        """Learn until the feed ends or `go_on` says no. Whatever is whole then is checkpointed."""
        saver, whole = self._saver, True
        try:
            for records in self._pieces(feed):
                if records is not None:
                    whole = False  # Until every stage has taken in these records.
                    self._learn(records)
                    whole = True
                if saver and saver.is_due(self.counts.records):
                    saver.save(self.snapshot)
                if not go_on():
                    break
        finally:
            if saver:
                with closing(saver):
                    if saver.dirty and whole:
                        saver.save(self.snapshot)

    def _learn(self, records: Records) -> None:
        features, learner = self._build(records.columns)
        examples = features(records)
        learner.reserve(examples.keys, examples.tickets)
        learner.run(examples.steps, examples.x)
        self._write(records, examples)
        self.tally.add(records, examples)
        self._last = records
        if self._saver:
            self._saver.moved(len(records))

    def _build(self, columns: Columns) -> tuple[Features, Learner]:
        """The stages, which can be made only once the columns are known."""
        if not (self.features and self.learner):
            self.columns = columns
            self.features = Features(self.settings, columns, self._saved.state.keys)
            self.learner = self._new_learner(columns)
            if self._saved.arrays:
                with fitting():
                    self.features.restore(self._saved.arrays)
                self._saved = Snapshot(self._saved.state, {})
        return self.features, self.learner

    def _pieces(self, feed: Iterable[Records | None]) -> Iterator[Records | None]:
        """Cut records where a checkpoint falls due, and under `--strict` before a bad one."""
        saver = self._saver
        for records in feed:
            while records:
                size = (saver and saver.room(self.counts.records)) or len(records)
                if self.settings.strict:
                    size = min(size, max(good := records.before_first_fault(), 1))
                    if saver and saver.dirty and not good:
                        saver.save(self.snapshot)
                if size >= len(records):
                    break
                piece, records = records.split(size)
                yield piece
            yield records

    def _write(self, records: Records, examples: Examples) -> None:
        settings = self.settings
        if (settings.strict or settings.rejects) and is_bad(examples.reasons).any():
            bad = np.flatnonzero(is_bad(examples.reasons))
            if settings.strict:
                raise Mistake(f"Stopped by --strict at {describe(records, examples, bad[0])}")
            rows = rejects(records, examples, bad)
            self._sinks["rejects"].write(rows, records, records.lines[bad])
        if sinks := [sink for role, sink in self._sinks.items() if role != "rejects"]:
            rows, sources = predictions(settings, records, examples)
            for sink in sinks:
                sink.write(rows, records, records.lines[sources])

    @property
    def keys(self) -> list[str]:
        return self.features.keys if self.features else []

    @property
    def dialects(self) -> dict[int, Dialect]:
        return self._saved.state.dialects if self._last is None else self._last.dialects

    def result(self, most: int | None = None) -> Result:
        estimates = self.learner.estimates() if self.learner and most != 0 else None
        return summarise(self.counts, self.columns, self.keys, estimates, most)

    def snapshot(self) -> Snapshot:
        """A copy of all the state, at the position after the last record that was learned."""
        before, last = self._saved.state, self._last
        # An old file in a new output's place stays whole until a record has come.
        ours = [role for role in self._sinks if last is not None or role in before.outputs]
        written = {role: self._sinks[role].written() for role in ours}
        state = State(
            saved_settings(self.settings),
            self.columns,
            self.keys,
            copy.copy(self.counts),
            before.position if last is None else last.block.position(last.end),
            self.dialects,
            before.outputs | {role: length for role, length in written.items() if length},
        )
        if not (self.features and self.learner):
            return Snapshot(state, {})
        return Snapshot(state, self.features.snapshot() | self.learner.snapshot())
