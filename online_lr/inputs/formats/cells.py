"""Read some columns out of a block: all its lines quickly, and the doubtful ones again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from online_lr.inputs.formats import FORMATS, numbers, table
from online_lr.inputs.formats.sniffer import Content, satisfies
from online_lr.schema.counts import Reason
from online_lr.schema.dialect import Dialect
from online_lr.utils.arrays import Array, Floats, usable_rows

if TYPE_CHECKING:
    from consumers.source import Block


@dataclass
class Cells:
    """A row for each line."""

    values: Floats
    texts: dict[str, pl.Series]
    reasons: Array
    """What is wrong with the line as a whole."""
    faults: Array | None = None
    """What is wrong with each of the values."""


@dataclass(frozen=True)
class CellReader:
    dialect: Dialect
    numeric: Sequence[str]
    texts: Sequence[str]
    """Those that blocks know besides their text, such as a message's key, may be among them."""
    where: Mapping[str, list[str]]

    def __call__(self, block: "Block", data: Content, skip: int) -> Cells:
        """`data` is the block's content, in UTF-8. Its first `skip` lines are no records."""
        written = [name for name in self.texts if not block.has_field(name)]
        cells, doubtful = self._read_fast(block, data, written)
        doubtful[:skip] = False
        if len(again := np.flatnonzero(doubtful)):
            self._read_leniently(_pick(block, data, again), again, written, cells)
        cells.reasons[:skip] = Reason.NOT_A_RECORD
        if block.are_messages:  # Unlike an empty row, every message is accounted for.
            empty = block.spans[2] == 0
            empty[skip:] |= cells.reasons[skip:] == Reason.NOT_A_RECORD
            cells.reasons[empty] = Reason.EMPTY_MESSAGE
        return cells

    def _read_fast(self, block: "Block", data: Content, written: list[str]) -> tuple[Cells, Array]:
        """Read all lines as if they were clean, and say which are in doubt."""
        form, count = FORMATS[self.dialect.format], block.count
        try:
            floats, read, doubtful = form.parse_fast(
                data, count, self.dialect, self.numeric, written
            )
            values = floats.to_numpy(order="fortran", writable=True)
            values = values.reshape(count, len(self.numeric))  # With no columns, it has no rows.
        except pl.exceptions.PolarsError:
            values = np.full((count, len(self.numeric)), np.nan, order="F")
            read = [pl.Series(dtype=pl.String).clear(count)] * len(written)
            doubtful = np.ones(count, bool)
        doubtful |= ~usable_rows(values)

        texts = dict(zip(written, read, strict=True))
        texts |= {name: _as_text(block.field(name)) for name in self.texts if block.has_field(name)}
        if form.SELF_DESCRIBING:
            absent = {name: cells.is_null().to_numpy() for name, cells in texts.items()}
            for missing in absent.values():
                doubtful |= missing
            for name, allowed in self.where.items():  # Other kinds of message need no second look.
                doubtful &= satisfies(texts[name], allowed) | absent[name]
        return Cells(values, texts, np.zeros(count, np.uint8)), doubtful

    def _read_leniently(
        self, rows: pl.Series | pl.DataFrame, lines: Array, written: list[str], cells: Cells
    ) -> None:
        """Put `rows`, which are these lines of the block, in the place of their first reading."""
        dialect, width, count = self.dialect, len(self.numeric), len(cells.reasons)
        names = [*self.numeric, *written]
        read, cells.reasons[lines] = FORMATS[dialect.format].parse_lenient(rows, dialect, names)

        order = np.arange(count)
        order[lines] = count + np.arange(len(lines))
        for name, column in zip(written, read[width:], strict=True):
            cells.texts[name] = pl.concat([cells.texts[name], column]).gather(order)
        columns = [
            numbers.flags_as_numbers(column) if name in dialect.flags else column
            for name, column in zip(self.numeric, read[:width], strict=True)
        ]
        if columns:
            parsed, causes = numbers.parse(pl.concat(columns), dialect.decimal)
            cells.values[lines] = parsed.reshape(width, -1).T
            if causes.any():
                cells.faults = np.zeros(cells.values.shape, np.uint8, order="F")
                cells.faults[lines] = causes.reshape(width, -1).T


def _pick(block: "Block", data: Content, lines: Array) -> pl.Series | pl.DataFrame:
    """Some of a block's records, as its format's `parse_lenient` takes them."""
    if isinstance(data, pl.DataFrame):
        return data[lines]
    if data is block.content and len(lines) < block.count // 16:
        return table.split_lines(b"".join(block.line(line) + b"\n" for line in lines))
    return table.split_lines(data).gather(lines)


def _as_text(field: bytes | Array) -> pl.Series:
    if isinstance(field, bytes):
        return table.split_lines(field)
    return pl.Series(field).cast(pl.String)
