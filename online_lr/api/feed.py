"""Frames as a feed. They are read by the same rules and code as a file's blocks."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Generic, cast

import numpy as np
import polars as pl

from online_lr.checkpoint.contents import Checkpoint
from online_lr.features.expressions import needs_order
from online_lr.inputs.batch import Batch
from online_lr.inputs.checks import FileChecks
from online_lr.inputs.formats.sniffer import Sniffer
from online_lr.inputs.parser import Parser
from online_lr.pipeline import columns
from online_lr.pipeline.accounting import Accounting, describe, worst
from online_lr.pipeline.model import E, Model, Place
from online_lr.pipeline.overlap import History
from online_lr.pipeline.rows import Rows
from online_lr.schema.counts import is_bad
from online_lr.schema.records import Columns, Examples
from online_lr.utils.arrays import Array
from online_lr.utils.errors import UsageError
from online_lr.utils.threads import in_parallel

VALUES_AT_A_TIME = 1 << 19


class _Block:
    """What a `Parser` needs of some rows of a frame."""

    name, stream, are_messages = "the frame", 0, False

    def __init__(self, frame: pl.DataFrame, number: Callable[[int], int]) -> None:
        self.content, self.count, self._number = frame, len(frame), number

    def fields(self) -> list[str]:
        return []

    def has_field(self, name: str) -> bool:
        return False

    def line(self, index: int) -> bytes:
        return str(self.content.row(int(index), named=True)).encode()

    def place(self, index: int) -> str:
        return f"row {self._number(index)}"


class Feed(Generic[E]):
    """Takes one frame after another through a model, which is made at the first."""

    def __init__(
        self,
        saved: Checkpoint,
        build: Callable[[Checkpoint], E],
        choose: Callable[[Sniffer, bool], Columns] | None = None,
    ) -> None:
        self._saved, self._build, self._settings = saved, build, saved.settings
        self._choose = choose or partial(columns.choose, saved.settings)
        self.model = Model(saved, build) if saved.columns else None
        self.history = History(saved.history_ends, saved.settings.dates)
        self.accounting = Accounting(
            judge_first=not (saved.counts.learned or saved.settings.lenient)
        )
        self._check = FileChecks(saved.settings, needs_order(saved.settings))
        self._schema: pl.Schema | None = None
        self._may_fall = False

    def __call__(
        self, frame: pl.DataFrame, with_rows: bool
    ) -> Iterator[tuple[pl.DataFrame, Array]]:
        """The rows in parts, each with the row of the frame that it is for."""
        order = self._prepare(frame)
        assert self.model
        model, rows = self.model, Rows(self._settings, self.model.columns)
        frame = frame if order is None else frame[order]
        size = max(VALUES_AT_A_TIME // (len(self._parse.used) + 8 * len(model.targets)), 1000)

        def parse(start: int) -> Batch | None:
            if start >= max(len(frame), 1):
                return None
            block = _Block(
                frame.slice(start, size),
                lambda at: start + at if order is None else order[start + at],
            )
            batch = self._parse(cast(Any, block), block.content, 0, {0: self._parse.dialect})
            self._check(batch)
            self.history(batch.records)
            return batch

        def finish(start: int, learned: list[tuple[Batch, list[Examples]]]) -> Any:
            """What can go on beside the learning: the last part's rows, and the next's records."""
            made = []
            for batch, examples in learned if with_rows else ():
                table, records = rows(batch.records, examples, every=True)
                places = start - size + batch.messages[records]
                made.append((table, places if order is None else order[places]))
            return made, parse(start + size)

        batch, start, learned = parse(0), 0, list[Any]()
        while batch is not None or learned:
            calls = [partial(self._learn, model, batch), partial(finish, start, learned)]
            learned, (made, batch) = (
                in_parallel(calls) if len(frame) > size else [c() for c in calls]
            )
            start += size
            yield from made

    def _prepare(self, frame: pl.DataFrame) -> Array | None:
        """Settle how the frame is read. Return the order of its rows, unless that is their own."""
        if frame.schema == self._schema and not self._may_fall:
            return None
        sniffer = Sniffer(frame, self._settings)
        chosen = self.model.columns if self.model else self._choose(sniffer, True)
        chosen = sniffer.with_its_time(chosen)
        self._parse = Parser(
            sniffer.conclude(chosen), chosen, self._settings, cast(Any, _Block(frame, int))
        )
        self.model = self.model or Model(self._saved.replace(columns=chosen), self._build)
        self._schema, self._may_fall = frame.schema if len(frame) else None, True
        if self._settings.order == "time":
            return sniffer.in_time(frame)
        self._may_fall = sniffer.direction() < 0
        return np.arange(len(frame))[::-1] if self._may_fall else None

    def _learn(self, model: Model[E], batch: Batch | None) -> list[tuple[Batch, list[Examples]]]:
        learned = []
        while batch is not None:
            size = model.room(batch.records)
            if self._settings.strict:
                size = min(size, max(batch.before_first_fault(), 1))
            part, batch = batch.split(size) if size < len(batch) else (batch, None)
            faults = worst(examples := model.update(part.records))
            for row in np.flatnonzero(is_bad(faults.reasons))[:1] if self._settings.strict else ():
                raise UsageError(f"Stopped by strict at {describe(part, faults, row)}")
            self.accounting.add(part, faults)
            learned.append((part, examples))
        return learned


def read_whole(
    frame: pl.DataFrame, saved: Checkpoint, build: Callable[[Checkpoint], E]
) -> tuple[Model[E], Place]:
    feed = Feed(saved, build)
    list(feed(frame, with_rows=False))
    feed.accounting.conclude(feed.model)
    assert feed.model
    return feed.model, {"history_ends": feed.history.ends()}
