"""Frames as a feed. They are read by the same rules and code as a file's blocks."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl

from online_lr.checkpoint.contents import Checkpoint
from online_lr.features.expressions import needs_order
from online_lr.inputs.batch import Batch
from online_lr.inputs.checks import FileChecks
from online_lr.inputs.formats.sniffer import Sniffer
from online_lr.inputs.parser import Parser
from online_lr.pipeline import columns
from online_lr.pipeline.accounting import Accounting, stop_at_fault, worst
from online_lr.pipeline.model import Estimator, Model, Place
from online_lr.pipeline.overlap import History, Overlap
from online_lr.pipeline.rows import Rows
from online_lr.schema.records import Columns, Examples
from online_lr.utils.arrays import Array
from online_lr.utils.memory import keep_freed_blocks
from online_lr.utils.threads import in_parallel

VALUES_AT_A_TIME = 1 << 20
"""A quarter of it with keys, whose models need their share of the cache."""
keep_freed_blocks()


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


class _Piece(NamedTuple):
    start: int
    """The row at which its block begins."""
    batch: Batch
    examples: list[Examples]


class Feed[E: Estimator]:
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
        self.overlap: Overlap | None = None
        self.accounting = Accounting(
            judge_first=not (saved.counts.learned or saved.settings.lenient)
        )
        self._check = FileChecks(saved.settings, needs_order(saved.settings))
        self._schema: pl.Schema | None = None
        self._may_fall = False

    def __call__(self, frame: pl.DataFrame, with_rows: bool) -> list[tuple[pl.DataFrame, Array]]:
        """The rows in parts, each with the row of the frame that it is for."""
        order = self._prepare(frame)
        assert self.model
        model, rows, made = self.model, Rows(self._settings, self.model.columns), []
        values = VALUES_AT_A_TIME // (4 if self._settings.key else 1)
        size = max(values // (len(self._parse.used) + 8), 1000)
        pieces = self._pieces(model, frame if order is None else frame[order], order, size)

        def go_on(done: _Piece | None) -> _Piece | None:
            """Finish with a piece that has been learned, and prepare the next."""
            if done:
                self._account(done.batch, done.examples)
                if with_rows:
                    table, records = rows(done.batch.records, done.examples, every=True)
                    places = done.start + done.batch.messages[records]
                    made.append((table, places if order is None else order[places]))
            return next(pieces, None)

        piece, done = go_on(None), None
        runs_ahead = len(frame) > size and not (self._settings.expire or self._settings.strict)
        while piece:
            learn: Callable[[], Any] = partial(model.learn, piece.examples)
            if runs_ahead:
                both: list[Any] = [learn, partial(go_on, done)]
                examples, following = in_parallel(both)
                piece, done = following, piece._replace(examples=examples)
            else:
                piece = go_on(piece._replace(examples=learn()))
        go_on(done)
        return made

    def _pieces(
        self, model: Model[E], frame: pl.DataFrame, order: Array | None, size: int
    ) -> Iterator[_Piece]:
        for start in range(0, max(len(frame), 1), size):
            numbers = range(start, start + size) if order is None else order[start:]
            block = _Block(frame.slice(start, size), numbers.__getitem__)
            batch: Batch | None = self._parse(
                cast(Any, block), block.content, 0, {0: self._parse.dialect}
            )
            assert batch is not None
            self._check(batch)
            batch = replace(batch, records=self.overlap(batch.records)) if self.overlap else batch
            self.history(batch.records)
            while batch is not None:
                part, batch = batch.split(model.room(batch))
                yield _Piece(start, part, model.prepare(part.records))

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

    def _account(self, batch: Batch, examples: list[Examples]) -> None:
        faults = worst(examples)
        if self._settings.strict:
            stop_at_fault(batch, faults, "strict")
        self.accounting.add(batch, faults)


def read_whole[E: Estimator](
    frame: pl.DataFrame, saved: Checkpoint, build: Callable[[Checkpoint], E]
) -> tuple[Model[E], Place]:
    feed = Feed(saved, build)
    feed(frame, with_rows=False)
    feed.accounting.conclude(feed.model)
    assert feed.model
    return feed.model, {"history_ends": feed.history.ends()}
