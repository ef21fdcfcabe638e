"""The loop: batches in, predictions and checkpoints out."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

import numpy as np
from msgspec.structs import replace

from online_lr.checkpoint.contents import Checkpoint
from online_lr.features.expressions import needs_order
from online_lr.inputs.batch import Batch, Within
from online_lr.inputs.checks import FileChecks
from online_lr.inputs.prefetch import Prefetcher
from online_lr.outputs.sink import Sink
from online_lr.outputs.table import Table
from online_lr.pipeline.accounting import Accounting, rejects, stop_at_fault, worst
from online_lr.pipeline.checkpointer import Checkpointer
from online_lr.pipeline.job import Health, Job, Notifier
from online_lr.pipeline.model import Estimator, Model, Place, together
from online_lr.pipeline.overlap import History, Overlap
from online_lr.pipeline.recent import Recent
from online_lr.pipeline.rows import Rows
from online_lr.schema.counts import Counts, is_bad
from online_lr.schema.dialect import Dialect
from online_lr.schema.records import Examples
from online_lr.schema.results import Result


class Loop[E: Estimator]:
    def __init__(
        self,
        job: Job,
        saved: Checkpoint,
        build: Callable[[Checkpoint], E],
        feed: Prefetcher[Batch],
        sinks: Mapping[str, Sink],
        checkpointer: Checkpointer | None,
    ) -> None:
        self._job, self._build, self._settings = job, build, saved.settings
        self.feed, self._sinks, self._checkpointer = feed, sinks, checkpointer
        self.checkpoints = checkpointer.log if checkpointer else None
        self.recent = Recent() if self._settings.serve is not None else None
        self._free_at = time.monotonic()
        """When it was last seen not to be blocked."""
        self._heard_at: float | None = None
        self._notify, self._is_whole = Notifier(job.observers), True
        """False from when a batch is begun until every stage has taken it in."""
        self._is_live = job.source.is_live
        is_under_way = saved.dialects and saved.counts.learned
        self._accounting = Accounting(judge_first=not (is_under_way or self._settings.lenient))
        self.model = Model(saved, build) if saved.columns else None
        """It can be made only once the columns are known."""
        self._saved = saved.replace(arrays={}) if self.model else saved
        self._last: Batch | None = None
        self._rows: Rows | None = None
        seam = Overlap if job.source.is_live else History
        self._within: Within = (saved.position or {}).get("within", {})
        self._check = (
            None if job.source.is_live else FileChecks(self._settings, needs_order(self._settings))
        )
        self._seam = seam(saved.history_ends, self._settings.dates)

    @property
    def counts(self) -> Counts:
        return (self.model or self._saved).counts

    def run(self) -> None:
        """Learn until the feed ends or the job is stopped. Then checkpoint, unless in mid-batch."""
        checkpointer = self._checkpointer
        self._notify(self.result, self)
        try:
            self.feed.run(self._take)
            if checkpointer and self._settings.amend:  # The feed has not belied the new settings.
                checkpointer.moved(0)
        finally:
            if checkpointer:
                with closing(checkpointer):
                    if checkpointer.dirty and self._is_whole:
                        checkpointer.save(self.checkpoint)

    def finish(self, must_learn: bool = True) -> None:
        """After `run`: fail if a whole feed has taught nothing, and settle the outputs."""
        if must_learn and self.feed.ended:
            self._accounting.conclude(self.model)
        for sink in self._sinks.values():
            sink.finish()

    def _take(self, batch: Batch | None) -> bool:
        """Return whether to go on."""
        if batch is None:
            return self._keep_house()
        self.model = self.model or Model(self._saved.replace(columns=batch.columns), self._build)
        if batch and self._check:
            self._check(batch)
        rest: Batch | None = batch.after(self._within) if self._within else batch
        while rest is not None:
            piece, rest = rest.split(self._room(self.model, rest))
            will_stop = self._settings.strict and piece and not piece.before_first_fault()
            if will_stop and self._checkpointer and self._checkpointer.dirty:
                self._checkpointer.save(self.checkpoint)
            self._is_whole = False
            self._learn(self.model, piece)
            self._is_whole = True
            if not self._keep_house():
                return False
        return True

    def _room(self, model: Model[E], batch: Batch) -> int:
        """A batch is cut where the model needs that, and where a checkpoint or a sample is due."""
        room = model.room(batch)
        if self._checkpointer:
            room = min(room, self._checkpointer.room(model.counts.records) or room)
        return min(room, self.recent.room(model, len(batch))) if self.recent else room

    def _keep_house(self) -> bool:
        """Between batches. Return whether to go on."""
        checkpointer, counts = self._checkpointer, self.counts
        has_moved = sum(sink.reopen() for sink in self._sinks.values())
        if checkpointer and (has_moved or checkpointer.is_due(counts.records)):
            checkpointer.save(self.checkpoint)
        elif checkpointer:
            checkpointer.publish_if_due()
        if self._is_live:
            self._accounting.watch(counts)
        self._free_at = time.monotonic()
        self._notify(self.result, self)
        return not self._job.stop.is_set()

    def _learn(self, model: Model[E], batch: Batch) -> None:
        keeps_state = self._is_live or self._settings.state
        records = self._seam(batch.records) if keeps_state else batch.records
        self._free_at = math.inf  # Arithmetic may be slow, but it waits for nothing.
        with model.lock:
            examples = model.update(records)
        self._free_at = time.monotonic()
        self._heard_at = self._free_at if batch else self._heard_at
        if self._checkpointer:
            self._checkpointer.moved(len(batch))
        faults = worst(examples)
        self._write(model, batch, examples, faults)
        if self._checkpointer:
            self._checkpointer.written(len(batch))
        self._accounting.add(batch, faults)
        if self.recent:
            self.recent.add(model, batch, examples, faults)
        self._last, self._within = batch, batch.within(self._within)

    def _write(
        self, model: Model[E], batch: Batch, examples: list[Examples], faults: Examples
    ) -> None:
        settings, sinks = self._settings, self._sinks
        if settings.strict:
            stop_at_fault(batch, faults, "--strict")
        if settings.rejects and len(bad := np.flatnonzero(is_bad(faults.reasons))):
            sinks["rejects"].write(Table.of(rejects(batch, faults, bad)))
        if settings.output or settings.output_topic:
            self._rows = self._rows or Rows(settings, model.columns)
            rows, records = self._rows.to_write(batch.records, examples)
            if settings.output:
                sinks["output"].write(rows)
            if settings.output_topic:
                places = batch.block.locate(messages := batch.messages[records])
                if self._job.among_topics:
                    places = {"topic": np.full(len(records), batch.block.name)} | places
                places |= {} if batch.items is None else {"item": batch.items[records]}
                sinks["topic"].write(rows.beside(places, batch.block.epochs(messages)))

    def result(self, most: int | None = None) -> Result[Any]:
        return self.model.result(most) if self.model else self._saved.result()

    def health(self) -> Health:
        source, size, checkpointer = self.feed.source, self._job.source.size(), self._checkpointer
        keys = self.model.features.key_count if self.model and self._settings.key else 0
        unsaved, age = (checkpointer.unsaved, checkpointer.age) if checkpointer else (0, None)
        progress = min(source.bytes_read / size, 1) if size else None
        now, feed = time.monotonic(), self.feed
        pauses = max(now - self._free_at, 0), self._heard_at and now - self._heard_at
        trouble = feed.doubt or self._accounting.trouble
        return Health(keys, feed.lag(), feed.is_up, unsaved, age, *pauses, trouble, progress)

    @property
    def dialects(self) -> dict[int, Dialect]:
        return (self._saved if self._last is None else self._last).dialects

    def loops(self) -> dict[str, Loop[E]]:
        return {"": self}

    def models(self) -> list[Model[E]]:
        return [self.model] if self.model else []

    def whole_result(self) -> Result[Any]:
        return together([self.model]) if self.model else self._saved.result()

    def place(self) -> Place:
        """Where the feed and the outputs stand, after the last record that was learned."""
        before, last = self._saved, self._last
        ours = [role for role, sink in self._sinks.items() if last is not None or not sink.is_stale]
        written = {role: length for role in ours if (length := self._sinks[role].written())}
        read = before if last is None else last
        position = read.position
        if last is not None and position and self._within:
            position = position | {"within": self._within}
        return {
            "position": position,
            "dialects": read.dialects,
            "expected": before.expected if last is None else None,
            "outputs": before.outputs | written,
            "history_ends": self._seam.ends(),
        }

    def checkpoint(self) -> Checkpoint:
        state = self.model.checkpoint() if self.model else Checkpoint(self._settings)
        if state.columns and self._last:  # Another source may have another name for the time.
            state = state.replace(columns=replace(state.columns, time=self._last.columns.time))
        return state.replace(**self.place())
