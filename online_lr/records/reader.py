"""One reader for every source and command: blocks in, `Records` out."""

import logging
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np
import polars as pl

from consumers.source import Block
from online_lr.errors import Mistake
from online_lr.flow import Columns, Reason, Records
from online_lr.learners.state import LARGEST, Array, Floats
from online_lr.records import messages, numbers, parquet, table, times
from online_lr.records.dialect import Dialect, Undecided, find
from online_lr.records.survey import HEAD_BYTES, HEAD_LINES, Survey, conditions, head_of, satisfies
from online_lr.settings import Settings

log = logging.getLogger(__name__)

Chooser: TypeAlias = Callable[[Survey, bool], Columns]
"""Settles the columns from a survey, and from whether that is all there will be to go on."""


class Reader:
    def __init__(
        self,
        settings: Settings,
        choose: Chooser,
        columns: Columns | None,
        dialects: dict[int, Dialect],
        encoding: str | None = None,
    ) -> None:
        self._settings, self._choose, self._encoding = settings, choose, encoding
        self._columns, self._dialects = columns, dialects
        self._where = conditions(settings)
        self._held: list[Block] = []
        self.doubt: str | None = None
        """Why records are being held back, if they are."""
        self._said = ""
        self._found: dict[tuple[int, str], str] = {}

    def read(self, block: Block) -> Iterator[Records]:
        """The block's records. Blocks are held back until their file's dialect is decided."""
        if self._held and self._held[0].stream != block.stream:
            yield from self.finish()
        if block.stream in self._dialects:
            if not block.sample:
                yield self._parse(block, 0)
            return
        self._held.append(block)
        enough = sum(each.count for each in self._held) >= HEAD_LINES
        try:
            self._decide(final=enough)
        except Undecided as doubt:
            if enough or sum(len(each.data) for each in self._held) > HEAD_BYTES:
                raise
            self.doubt = str(doubt) if sum(each.count for each in self._held) > 1 else None
            return
        yield from self._release()

    def finish(self) -> Iterator[Records]:
        """No more of this file will come: make the best of what is held."""
        if self._held:
            try:
                self._decide(final=True)
            except Undecided:
                if self._columns is None or sum(each.count for each in self._held) > 1:
                    raise
                self._held.clear()  # A later file that has only its header.
            yield from self._release()

    def _survey(self, final: bool) -> tuple[Columns, Dialect]:
        first = self._held[0]
        before = self._dialects[max(self._dialects)] if self._dialects else None
        try:
            if isinstance(first, parquet.FrameBlock):
                survey = parquet.survey(first, self._settings, before)
            else:
                head = head_of(b"".join(map(self._text, self._held)))
                survey = Survey.of_text(head, self._settings, before)
            survey.fields = first.fields
            columns = self._columns or self._choose(survey, final)
            return columns, survey.conclude(columns)
        except Mistake as mistake:
            raise type(mistake)(f"{first.name}: {mistake}") from None

    def _decide(self, final: bool) -> None:
        self._columns, dialect = self._survey(final)
        # Records already handed on keep the dialects as they were.
        latest = dict(sorted(self._dialects.items())[-2:])
        self._dialects = latest | {self._held[0].stream: dialect}
        self._found.clear()
        if (facts := dialect.describe()) != self._said:
            self._said = facts
            log.info("Reading %s: %s.", self._held[0].name, facts)

    def _release(self) -> Iterator[Records]:
        held, self._held, self.doubt = self._held, [], None
        skip = self._dialects[held[0].stream].skip if held else 0
        for block in held:
            if not block.sample:
                yield self._parse(block, min(skip, block.count))
            skip = max(skip - block.count, 0)

    def _text(self, block: Block) -> bytes:
        return (
            block.data.decode(self._encoding, "replace").encode() if self._encoding else block.data
        )

    def _find(self, block: Block, name: str) -> str:
        if (block.stream, name) not in self._found:
            known = [*self._dialects[block.stream].names, *block.fields]
            self._found[block.stream, name] = find(name, known)
        return self._found[block.stream, name]

    def _parse(self, block: Block, skip: int) -> Records:
        columns, dialect = self._columns, self._dialects[block.stream]
        assert columns
        asked = [name for name in (columns.key, *columns.time, *self._where) if name]
        named = {name: self._find(block, name) for name in asked}
        cells = _Cells(block, dialect, [self._find(block, name) for name in columns.present])
        where = {named[name]: allowed for name, allowed in self._where.items()}
        cells.read(self._text(block), list(dict.fromkeys(named.values())), where, skip)

        keys = stamps = clock = None
        if columns.key:
            keys = cells.texts[named[columns.key]].str.strip_chars()
            cells.reject((keys.fill_null("") == "").to_numpy(), Reason.MISSING_VALUE)
        if columns.time:
            stamps = times.join([cells.texts[named[name]] for name in columns.time])
            if dialect.time:
                clock = times.parse(stamps, dialect.time)
                cells.reject(clock == times.NO_TIME, Reason.BAD_TIME)
            else:  # A row of totals has a word where the time belongs.
                worded = stamps.str.contains(r"^[^0-9]*\p{L}{4}[^0-9]*$").fill_null(False)
                cells.reject(worded.to_numpy(), Reason.BAD_TIME)

        lines = np.flatnonzero(cells.reasons != Reason.NOT_A_RECORD)
        parts = [cells.values, cells.faults, cells.reasons, keys, stamps, clock]
        if len(lines) < block.count:
            unbroken = len(lines) == block.count - skip
            rows = slice(skip, None) if unbroken else lines
            parts = [part if part is None else part[rows] for part in parts]
        return Records(block, lines, block.count, columns, self._dialects, *parts)  # type: ignore[arg-type]


class _Cells:
    """The wanted cells of every line in a block."""

    def __init__(self, block: Block, dialect: Dialect, inputs: list[str]) -> None:
        self._block, self._dialect, self._inputs = block, dialect, inputs
        self.reasons = np.zeros(block.count, np.uint8)
        self.values: Floats
        self.faults: Array | None = None
        self.texts: dict[str, pl.Series] = {}

    def read(self, data: bytes, texts: list[str], where: dict[str, list[str]], skip: int) -> None:
        written = [name for name in texts if name not in self._block.fields]
        doubtful = self._read_quickly(data, written)
        for name in set(texts) - set(written):
            field = self._block.field(name)
            text = table.split_lines(field) if isinstance(field, bytes) else pl.Series(field)
            self.texts[name] = text.cast(pl.String)
        for name in texts:
            if self.texts[name].has_nulls() and self._dialect.format == "json":
                doubtful |= self.texts[name].is_null().to_numpy()
        if self._dialect.format == "json":  # Most of a mixed feed needs no second look.
            for name, allowed in where.items():
                doubtful &= (
                    satisfies(self.texts[name], allowed) | self.texts[name].is_null().to_numpy()
                )
        doubtful[:skip] = False
        if doubtful.any():
            self._read_carefully(data, written, np.flatnonzero(doubtful))
        if self._block.fields:
            self.reasons[np.diff(self._block.bounds) == 1] = Reason.EMPTY_MESSAGE
        self.reasons[:skip] = Reason.NOT_A_RECORD
        for name, allowed in where.items():
            self.reject(~satisfies(self.texts[name], allowed), Reason.FILTERED_OUT)

    def reject(self, lines: Array, reason: Reason) -> None:
        self.reasons[lines & (self.reasons == Reason.NONE)] = reason

    def _read_quickly(self, data: bytes, texts: list[str]) -> Array:
        """Read all lines as if they were clean, and say which are in doubt."""
        block, width = self._block, len(self._inputs)
        try:
            if isinstance(block, parquet.FrameBlock):
                read, doubtful = parquet.quick(block, self._dialect, self._inputs, texts)
            else:
                form = messages if self._dialect.format == "json" else table
                read, doubtful = form.quick(data, block.count, self._dialect, self._inputs, texts)
        except pl.exceptions.PolarsError:
            kinds = [pl.Float64] * width + [pl.String] * len(texts)
            read = [pl.Series(dtype=kind).clear(block.count) for kind in kinds]
            doubtful = np.ones(block.count, bool)
        frame = pl.DataFrame({str(index): cells for index, cells in enumerate(read[:width])})
        self.values = frame.to_numpy(order="fortran")
        self.texts = dict(zip(texts, read[width:], strict=True))
        if not -LARGEST <= self.values.min(initial=0) <= self.values.max(initial=0) <= LARGEST:
            doubtful |= ~(np.abs(self.values) <= LARGEST).all(axis=1)
        return doubtful

    def _read_carefully(self, data: bytes, texts: list[str], lines: Array) -> None:
        block, dialect, names = self._block, self._dialect, [*self._inputs, *texts]
        if isinstance(block, parquet.FrameBlock):
            read = parquet.careful(block, lines, dialect, names)
        else:
            if data is block.data and len(lines) < block.count // 16:
                text = table.split_lines(b"".join(block.line(line) + b"\n" for line in lines))
            else:
                text = table.split_lines(data).gather(lines)
            form = messages if dialect.format == "json" else table
            read, self.reasons[lines] = form.careful(text, dialect, names)

        cells = [
            numbers.flags_as_numbers(column) if name in dialect.flags else column
            for name, column in zip(self._inputs, read, strict=False)
        ]
        values, faults = numbers.parse(pl.concat(cells), dialect.decimal)
        self.values = np.require(self.values, requirements="W")
        self.values[lines] = values.reshape(len(cells), -1).T
        if faults.any():
            self.faults = np.zeros(self.values.shape, np.uint8, order="F")
            self.faults[lines] = faults.reshape(len(cells), -1).T
        order = np.arange(block.count)
        order[lines] = block.count + np.arange(len(lines))
        for name, column in zip(texts, read[len(cells) :], strict=True):
            self.texts[name] = pl.concat([self.texts[name], column]).gather(order)
