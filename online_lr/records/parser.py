"""Turn a block into records, once its file's dialect is known. Blocks can go in parallel."""

from types import ModuleType

import numpy as np
import polars as pl

from consumers.source import Block
from online_lr.arrays import LARGEST, Array, Floats, is_usable
from online_lr.flow import Columns, Reason, Records
from online_lr.records import frames, messages, numbers, table, times
from online_lr.records.dialect import Dialect, Names
from online_lr.records.survey import satisfies

MAX_TEXT_BYTES = 1000
"""Of a key or a time."""


FORMS: dict[str, ModuleType] = {"table": table, "json": messages, "parquet": frames}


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
        self._form = FORMS[dialect.format]
        inputs = [find(name) for name in columns.present]  # Two spellings may name one column.
        self._inputs = list(dict.fromkeys(inputs))
        self._repeats = [*map(self._inputs.index, inputs)] if inputs != self._inputs else None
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
        if self._repeats:
            values, faults = (a if a is None else a[:, self._repeats] for a in (values, faults))  # type: ignore[assignment]

        lines = np.flatnonzero(reasons != np.uint8(Reason.NOT_A_RECORD))
        parts = [values, faults, reasons, keys, stamps, clock]
        if len(lines) < block.count:
            rows = slice(skip, None) if len(lines) == block.count - skip else lines
            parts = [part if part is None else part[rows] for part in parts]
        return Records(block, lines, block.count, self._columns, dialects, *parts)  # type: ignore[arg-type]

    def _read_quickly(
        self, block: Block, data: bytes
    ) -> tuple[Floats, dict[str, pl.Series], Array]:
        """Read all lines as if they were clean, and say which are in doubt."""
        content = block.frame if isinstance(block, frames.FrameBlock) else data
        try:
            wanted = self.dialect, self._inputs, self._texts
            floats, read, doubtful = self._form.quick(content, block.count, *wanted)
            values = floats.to_numpy(order="fortran", writable=True)
        except pl.exceptions.PolarsError:
            values = np.full((block.count, len(self._inputs)), np.nan, order="F")
            read = [pl.Series(dtype=pl.String).clear(block.count)] * len(self._texts)
            doubtful = np.ones(block.count, bool)
        if not -LARGEST <= values.min(initial=0) <= values.max(initial=0) <= LARGEST:
            doubtful |= ~is_usable(values).all(axis=1)

        texts = dict(zip(self._texts, read, strict=True))
        texts |= {name: _as_text(block.field(name)) for name in self._fields}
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
        read, reasons[lines] = self._form.careful(pick(block, data, lines), dialect, names)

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
            sizes = texts[name].str.len_bytes().fill_null(0).to_numpy()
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


def pick(block: Block, data: bytes, lines: Array) -> pl.Series | pl.DataFrame:
    """Some of a block's records, as its form's `careful` takes them."""
    if isinstance(block, frames.FrameBlock):
        return block.frame[lines]
    if data is block.data and len(lines) < block.count // 16:
        return table.split_lines(b"".join(block.line(line) + b"\n" for line in lines))
    return table.split_lines(data).gather(lines)


def _as_text(field: bytes | Array) -> pl.Series:
    if isinstance(field, bytes):
        return table.split_lines(field)
    return pl.Series(field).cast(pl.String)
