"""The loop: records in, predictions and checkpoints out."""

import copy
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol

import numpy as np

from consumers.source import Position
from online_lr import outputs
from online_lr.errors import Mistake
from online_lr.features.stage import Features
from online_lr.flow import Columns, Examples, Records, is_bad
from online_lr.learners.state import Array, Estimates, Floats
from online_lr.result import Result, summarise
from online_lr.settings import Settings
from online_lr.snapshot import Counts, Snapshot, State, fitting, saved_settings
from online_lr.tally import Tally, describe

IDLE_SECONDS = 5
"""A quiet feed is checkpointed after this long, even where checkpoints go by count."""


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
        sinks: Mapping[str, outputs.Sink],
        save: Callable[[Snapshot], object] | None = None,
        overlaps: bool = True,
    ) -> None:
        self.settings, self._sinks, self._new_learner = settings, sinks, new_learner
        self._saved, self._save, self._overlaps = saved, save, overlaps
        self.tally = Tally(
            copy.copy(saved.state.counts), not (saved.state.dialects or settings.lenient)
        )
        self.columns = saved.state.columns
        self.features: Features | None = None
        self.learner: Learner | None = None
        self._last: Records | None = None
        self._torn = False  # Whether some stages have taken in records that others have not.
        self.unsaved = 0
        self.saved_at = self._taken_at = time.monotonic()
        self._writer, self._writing = ThreadPoolExecutor(1, "checkpoint"), Future[None]()
        self._writing.set_result(None)
        if self.columns:
            self._build(self.columns)

    def run(self, feed: Iterable[Records | None], go_on: Callable[[], bool]) -> None:
        """Learn until the feed ends or `go_on` says no. Whatever is whole then is checkpointed."""
        try:
            for records in self._pieces(feed):
                if records is not None:
                    self._learn(records)
                if self._checkpoint_is_due(records):
                    self.checkpoint()
                if not go_on():
                    break
        finally:
            self.close()

    def _learn(self, records: Records) -> None:
        if self.settings.strict and self.unsaved and not records.before_first_fault():
            self.checkpoint()
        self._torn = True
        features, learner = self._build(records.columns)
        examples = features(records)
        learner.reserve(examples.keys, examples.tickets)
        learner.run(examples.steps, examples.x)
        self._write(records, examples)
        self.tally.add(records, examples)
        self._last, self._taken_at = records, time.monotonic()
        self.unsaved += len(records)
        self._torn = False

    @property
    def counts(self) -> Counts:
        return self.tally.counts

    def _build(self, columns: Columns) -> tuple[Features, Learner]:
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
        every = int(self.settings.checkpoint_every.records) if self._save else 0
        for records in feed:
            while records:
                size = every - self.counts.records % every if every else len(records)
                if self.settings.strict:
                    size = min(size, max(records.before_first_fault(), 1))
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
            rows = outputs.rejects(records, examples, bad)
            self._sinks["rejects"].write(rows, records, records.lines[bad])
        if sinks := [sink for role, sink in self._sinks.items() if role != "rejects"]:
            rows, sources = outputs.predictions(settings, records, examples)
            for sink in sinks:
                sink.write(rows, records, records.lines[sources])

    def _checkpoint_is_due(self, records: Records | None) -> bool:
        every, now = self.settings.checkpoint_every, time.monotonic()
        if every.records and records and self.counts.records % every.records == 0:
            return True
        if not self._writing.done():
            return False
        self._writing.result()  # A write that failed stops the run.
        if every.records:
            return self.unsaved > 0 and now - self._taken_at >= IDLE_SECONDS
        return self.unsaved > 0 and now - self.saved_at >= every.micros / 1e6

    def checkpoint(self) -> None:
        """Copy the state, and write it while learning goes on."""
        if self._save:
            self._writing.result()
            self._writing = self._writer.submit(self._commit, self._save, self.snapshot())
            self.unsaved, self.saved_at = 0, time.monotonic()
            if not self._overlaps:
                self._writing.result()

    def _commit(self, save: Callable[[Snapshot], object], snapshot: Snapshot) -> None:
        # A checkpoint must never claim rows that a crash could still take from the outputs.
        for sink in self._sinks.values():
            sink.sync()
        save(snapshot)

    def close(self) -> None:
        with self._writer:
            if self.unsaved and not self._torn:
                self.checkpoint()
            self._writing.result()

    def finish_outputs(self) -> None:
        for sink in self._sinks.values():
            sink.finish()

    def result(self, most: int | None = None) -> Result:
        estimates = self.learner.estimates() if self.learner and most != 0 else None
        return summarise(self.counts, self.columns, self.keys, estimates, most)

    @property
    def keys(self) -> list[str]:
        return self.features.keys if self.features else []

    @property
    def position(self) -> Position | None:
        last = self._last
        return self._saved.state.position if last is None else last.block.position(last.end)

    def snapshot(self) -> Snapshot:
        before = self._saved.state
        written = {role: sink.written() for role, sink in self._sinks.items()}
        state = State(
            saved_settings(self.settings),
            self.columns,
            self.keys,
            copy.copy(self.counts),
            self.position,
            before.dialects if self._last is None else self._last.dialects,
            before.outputs | {role: length for role, length in written.items() if length},
        )
        if not (self.features and self.learner):
            return Snapshot(state, {})
        return Snapshot(state, self.features.snapshot() | self.learner.snapshot())
