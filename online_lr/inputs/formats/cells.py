"""Read some columns out of a block: all its records quickly, and the doubtful ones again."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from online_lr.inputs.formats import FORMATS, documents, markers, nesting, numbers, table
from online_lr.inputs.formats.arrays import ArrayReader, as_series
from online_lr.inputs.formats.conditions import Condition
from online_lr.inputs.formats.sniffer import Content
from online_lr.inputs.formats.typed import Typed
from online_lr.schema.counts import Reason
from online_lr.schema.dialect import Dialect
from online_lr.utils.arrays import Array, Floats, usable_rows

if TYPE_CHECKING:
    from consumers.source import Block

FEW = 300
"""Messages, for which a call of polars costs more than it saves."""


@dataclass
class Cells:
    """A row for each message, or for each of the records in them."""

    values: Floats
    texts: dict[str, pl.Series]
    reasons: Array
    """What is wrong with the row as a whole."""
    faults: Array | None = None
    """What is wrong with each of the values."""
    owners: Array | None = None
    """Each row's message, where one may have several."""

    def blame(self, where: Array | tuple[Array | slice, ...], causes: Array | Reason) -> None:
        if self.faults is None:
            self.faults = np.zeros(self.values.shape, np.uint8, order="F")
        self.faults[where] = causes


class CellReader:
    def __init__(
        self,
        dialect: Dialect,
        numeric: Sequence[str],
        texts: Sequence[str],
        where: Mapping[str, Condition],
    ) -> None:
        """Names that the dialect lacks are the blocks' own fields, such as a message's key."""
        self.dialect, self.numeric, self._where = dialect, numeric, where
        self._form = FORMATS[dialect.format]
        self.values = [name for name in numeric if name in dialect.names]
        self.texts = [name for name in texts if name in dialect.names]
        self.fields = [name for name in (*numeric, *texts) if name not in dialect.names]
        self._markers = (
            markers.as_numbers(dialect.missing, dialect.decimal) if dialect.missing else ()
        )
        self.typed, paths = None, [dialect.paths.get(name, ()) for name in (*numeric, *texts)]
        self._suits_polars = not any(int in map(type, path) for path in paths)
        if dialect.paths:
            with suppress(ValueError):
                self.typed = Typed(dialect, self.values, self.texts)
        self._arrays = (
            ArrayReader(dialect, self.values, self.texts, self.typed) if dialect.records else None
        )
        is_plain_table = dialect.format == "table" and dialect.decimal in (".", None)
        is_ordinary = self.values and len(self.values) == len(numeric) and not len(self._markers)
        self.may_be_plain = bool(is_ordinary and (self.typed or is_plain_table))
        """Whether numbers in it can be just what they look like."""

    def __call__(self, block: Block, data: Content, skip: int) -> Cells:
        """`data` is the block's content, in UTF-8. Its first `skip` lines are no records."""
        fields = {name: _as_text(block.field(name)) for name in self.fields}
        if self._arrays:
            cells = self._read_arrays(self._arrays, _lines(data), fields)
        else:
            cells, doubtful = self._read_fast(data, block.count, fields)
            doubtful[:skip] = False
            if len(again := np.flatnonzero(doubtful)):
                self._read_leniently(_pick(block, data, again), again, cells)
        if len(self.values) < len(self.numeric):
            self._add_numeric_fields(cells)
        if len(self._markers) and (is_marker := np.isin(cells.values, self._markers)).any():
            cells.values[is_marker] = np.nan
            cells.blame(is_marker, Reason.MISSING_VALUE)
        cells.reasons[:skip] = Reason.NOT_A_RECORD
        if block.are_messages:  # Unlike an empty row, every message is accounted for.
            empty = (block.spans[2] == 0)[slice(None) if cells.owners is None else cells.owners]
            empty[skip:] |= cells.reasons[skip:] == Reason.NOT_A_RECORD
            cells.reasons[empty] = Reason.EMPTY_MESSAGE
        return cells

    def _read_fast(
        self, data: Content, count: int, fields: dict[str, pl.Series]
    ) -> tuple[Cells, Array]:
        """Read all rows as if they were clean, and say which are in doubt."""
        if self.typed and isinstance(data, bytes) and (count < FEW or not self._suits_polars):
            values, words, _, _ = self.typed(_lines(data))
            return self._with_doubts(values, as_series(words), fields, np.zeros(count, bool))
        try:
            floats, read, doubtful = self._form.parse_fast(
                data, count, self.dialect, self.values, self.texts
            )
            values = floats.to_numpy(order="fortran", writable=True)
            values = values.reshape(count, len(self.values))  # With no columns, it has no rows.
        except pl.exceptions.PolarsError:
            values = np.full((count, len(self.values)), np.nan, order="F")
            read = [pl.Series(dtype=pl.String).clear(count)] * len(self.texts)
            doubtful = np.ones(count, bool)
        return self._with_doubts(values, read, fields, doubtful)

    def _with_doubts(
        self, values: Floats, read: list[pl.Series], fields: dict[str, pl.Series], doubtful: Array
    ) -> tuple[Cells, Array]:
        doubtful |= ~usable_rows(values)
        texts = dict(zip(self.texts, read, strict=True)) | fields
        if self._form.SELF_DESCRIBING:
            absent = {name: table.nulls(cells) for name, cells in texts.items()}
            for missing in absent.values():
                doubtful |= missing
            for name, condition in self._where.items():  # Other kinds need no second look.
                doubtful &= condition.holds(texts[name]) | absent[name]
        return Cells(values, texts, np.zeros(len(values), np.uint8)), doubtful

    def _read_arrays(
        self, read: ArrayReader, messages: list[bytes], fields: dict[str, pl.Series]
    ) -> Cells:
        """A message is read again if it has a record that is in doubt, or has none."""
        values, words, owners = read(messages)
        of_rows = {name: column.gather(owners) for name, column in fields.items()}
        cells, doubtful = self._with_doubts(values, words, of_rows, np.zeros(len(owners), bool))
        is_done = np.zeros(len(messages), bool)
        is_done[owners], is_done[owners[doubtful]] = True, False
        if is_done.all():
            return Cells(cells.values, cells.texts, cells.reasons, None, owners)

        again = np.flatnonzero(~is_done)
        decoded = [documents.decode(messages[at].decode(errors="replace")) for at in again.tolist()]
        records, theirs = nesting.split(decoded, self.dialect.records)
        rows = np.concatenate([np.flatnonzero(is_done[owners]), np.full(len(records), len(owners))])
        owners = np.concatenate([owners[is_done[owners]], again[theirs]])
        rows, owners = rows[order := owners.argsort(kind="stable")], owners[order]
        texts = {n: cells.texts[n].extend_constant(None, 1).gather(rows) for n in self.texts}
        texts |= {name: column.gather(owners) for name, column in fields.items()}
        values = np.asfortranarray(np.pad(values, [(0, 1), (0, 0)])[rows])
        cells = Cells(values, texts, np.zeros(len(rows), np.uint8), None, owners)
        self._read_leniently(records, np.flatnonzero(~is_done[owners]), cells)
        return cells

    def _read_leniently(self, rows: Any, lines: Array, cells: Cells) -> None:
        """Put `rows`, which are these of the block's, in the place of their first reading."""
        dialect, width, count = self.dialect, len(self.values), len(cells.reasons)
        read, cells.reasons[lines] = self._form.parse_lenient(
            rows, dialect, self.values, self.texts
        )

        order = np.arange(count)
        order[lines] = count + np.arange(len(lines))
        for name, column in zip(self.texts, read[width:], strict=True):
            cells.texts[name] = pl.concat([cells.texts[name], column]).gather(order)
        columns = [
            numbers.flags_as_numbers(column) if name in dialect.flags else column
            for name, column in zip(self.values, read[:width], strict=True)
        ]
        if columns:
            parsed, causes = self._numbers(pl.concat(columns))
            cells.values[lines] = parsed.reshape(width, -1).T
            if causes.any():
                cells.blame(lines, causes.reshape(width, -1).T)

    def _numbers(self, cells: pl.Series) -> tuple[Floats, Array]:
        return numbers.parse(markers.blanked(cells, self.dialect.missing), self.dialect.decimal)

    def _add_numeric_fields(self, cells: Cells) -> None:
        own, faults = [name in self.values for name in self.numeric], cells.faults
        cells.values, values = np.empty((len(cells.reasons), len(own)), order="F"), cells.values
        cells.values[:, own], cells.faults = values, None
        cells.blame((slice(None), np.array(own)), Reason.NONE if faults is None else faults)
        for at, name in enumerate(self.numeric):
            if not own[at]:
                cells.values[:, at], causes = self._numbers(cells.texts[name])
                cells.blame((slice(None), np.array(at)), causes)


def _lines(data: Content) -> list[bytes]:
    assert not isinstance(data, pl.DataFrame)
    return data.split(b"\n")[:-1] if isinstance(data, bytes) else data.lines(np.arange(data.count))


def _pick(block: Block, data: Content, rows: Array) -> pl.Series | pl.DataFrame:
    """Some of a block's records, as its format's `parse_lenient` takes them."""
    if isinstance(data, pl.DataFrame):
        return data[rows]
    if not isinstance(data, bytes):
        return table.split_lines(b"\n".join([*data.lines(rows), b""]))
    if len(rows) < block.count // 16 and data is block.content:
        return table.split_lines(b"".join(block.line(row) + b"\n" for row in rows))
    return table.split_lines(data).gather(rows)


def _as_text(field: bytes | Array) -> pl.Series:
    if isinstance(field, bytes):
        return table.split_lines(field)
    return pl.Series(field).cast(pl.String)
