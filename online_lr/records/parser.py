"""Turn a block into records, once its file's dialect is known. Blocks can go in parallel."""

import numpy as np
import polars as pl

from consumers.source import Block
from online_lr.flow import Columns, Reason, Records
from online_lr.learners.state import LARGEST, Array, Floats, is_usable
from online_lr.records import messages, numbers, parquet, table, times
from online_lr.records.dialect import Dialect, Names
from online_lr.records.survey import satisfies

MAX_TEXT_BYTES = 1000
"""Of a key or a time."""


class Parser:
    def __init__(
        self,
        dialect: Dialect,
        columns: Columns,
        where: dict[str, list[str]],
        fields: tuple[str, ...],
    ) -> None:
        """`fields` are what blocks know besides their text, such as a message's key."""
        find = Names([*dialect.names, *fields]).find
        self.dialect, self._columns = dialect, columns
        self._form = messages if dialect.format == "json" else table
        self._inputs = [find(name) for name in columns.present]
        self._key, self._time = columns.key and find(columns.key), list(map(find, columns.time))
        self._where = {find(name): allowed for name, allowed in where.items()}
        texts = dict.fromkeys(filter(None, (self._key, *self._time, *self._where)))
        self._fields = [name for name in texts if name in fields]
        self._texts = [name for name in texts if name not in fields]

    def __call__(
        self, block: Block, data: bytes, skip: int, dialects: dict[int, Dialect]
    ) -> Records:
        """The records in `data`, the block's text as UTF-8, after its first `skip` lines."""
        values, texts, doubtful = self._read_quickly(block, data)
        reasons, faults = np.zeros(block.count, np.uint8), None
        doubtful[:skip] = False
        if len(again := np.flatnonzero(doubtful)):
            faults = self._read_carefully(block, data, again, values, texts, reasons)
        if block.fields:  # Unlike an empty row, every message is accounted for.
            reasons[reasons == Reason.NOT_A_RECORD] = Reason.EMPTY_MESSAGE
        reasons[:skip] = Reason.NOT_A_RECORD
        if block.fields:
            reasons[np.diff(block.bounds) == 1] = Reason.EMPTY_MESSAGE
        keys, stamps, clock = self._interpret(texts, reasons)

        lines = np.flatnonzero(reasons != Reason.NOT_A_RECORD)
        parts = [values, faults, reasons, keys, stamps, clock]
        if len(lines) < block.count:
            rows = slice(skip, None) if len(lines) == block.count - skip else lines
            parts = [part if part is None else part[rows] for part in parts]
        return Records(block, lines, block.count, self._columns, dialects, *parts)  # type: ignore[arg-type]

    def _read_quickly(
        self, block: Block, data: bytes
    ) -> tuple[Floats, dict[str, pl.Series], Array]:
        """Read all lines as if they were clean, and say which are in doubt."""
        width, wanted = len(self._inputs), (self.dialect, self._inputs, self._texts)
        try:
            if isinstance(block, parquet.FrameBlock):
                read, doubtful = parquet.quick(block, *wanted)
            else:
                read, doubtful = self._form.quick(data, block.count, *wanted)
        except pl.exceptions.PolarsError:
            kinds = [pl.Float64] * width + [pl.String] * len(self._texts)
            read = [pl.Series(dtype=kind).clear(block.count) for kind in kinds]
            doubtful = np.ones(block.count, bool)
        values = np.empty((block.count, width), order="F")
        for place, cells in enumerate(read[:width]):
            values[:, place] = cells.to_numpy()
        if not -LARGEST <= values.min(initial=0) <= values.max(initial=0) <= LARGEST:
            doubtful |= ~is_usable(values).all(axis=1)

        texts = dict(zip(self._texts, read[width:], strict=True))
        for name in self._fields:
            field = block.field(name)
            texts[name] = (
                table.split_lines(field)
                if isinstance(field, bytes)
                else pl.Series(field).cast(pl.String)
            )
        if self._form is messages:
            absent = {name: cells.is_null().to_numpy() for name, cells in texts.items()}
            for missing in absent.values():
                doubtful |= missing
            for name, allowed in self._where.items():  # Other kinds of message need no second look.
                doubtful &= satisfies(texts[name], allowed) | absent[name]
        return values, texts, doubtful

    def _read_carefully(
        self,
        block: Block,
        data: bytes,
        lines: Array,
        values: Floats,
        texts: dict[str, pl.Series],
        reasons: Array,
    ) -> Array | None:
        """Read some lines again into `values`, `texts` and `reasons`. Return the cells' faults."""
        dialect, names, width = self.dialect, [*self._inputs, *self._texts], len(self._inputs)
        if isinstance(block, parquet.FrameBlock):
            read = parquet.careful(block, lines, dialect, names)
        else:
            if data is block.data and len(lines) < block.count // 16:
                text = table.split_lines(b"".join(block.line(line) + b"\n" for line in lines))
            else:
                text = table.split_lines(data).gather(lines)
            read, reasons[lines] = self._form.careful(text, dialect, names)

        order = np.arange(block.count)
        order[lines] = block.count + np.arange(len(lines))
        for name, cells in zip(self._texts, read[width:], strict=True):
            texts[name] = pl.concat([texts[name], cells]).gather(order)
        written = [
            numbers.flags_as_numbers(cells) if name in dialect.flags else cells
            for name, cells in zip(self._inputs, read[:width], strict=True)
        ]
        parsed, causes = numbers.parse(pl.concat(written), dialect.decimal)
        values[lines] = parsed.reshape(width, -1).T
        if not causes.any():
            return None
        faults = np.zeros(values.shape, np.uint8, order="F")
        faults[lines] = causes.reshape(width, -1).T
        return faults

    def _interpret(
        self, texts: dict[str, pl.Series], reasons: Array
    ) -> tuple[pl.Series | None, pl.Series | None, Array | None]:
        """The keys, and the times as text and as numbers. Lines that fail get their reason."""

        def reject(lines: Array, reason: Reason) -> None:
            reasons[lines & (reasons == Reason.NONE)] = reason

        for name, allowed in self._where.items():
            reject(~satisfies(texts[name], allowed), Reason.FILTERED_OUT)
        for name in filter(None, (self._key, *self._time)):
            if (sizes := texts[name].str.len_bytes().fill_null(0).to_numpy()).max(
                initial=0
            ) > MAX_TEXT_BYTES:
                reject(sizes > MAX_TEXT_BYTES, Reason.BROKEN_LINE)
        keys = stamps = clock = None
        if self._key:
            keys = texts[self._key].str.strip_chars()
            reject((keys.fill_null("") == "").to_numpy(), Reason.MISSING_VALUE)
        if self._time:
            stamps = times.join([texts[name] for name in self._time])
            if self.dialect.time:
                clock = times.parse(stamps, self.dialect.time)
                reject(clock == times.NO_TIME, Reason.BAD_TIME)
            else:
                reject(times.is_word(stamps), Reason.BAD_TIME)
        return keys, stamps, clock
