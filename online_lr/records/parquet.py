"""Parquet files, whose blocks are frames that need no parsing."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from consumers.cursor import Cursor, FileBlock, Mark
from consumers.replay import changed
from consumers.source import BLOCK_BYTES
from online_lr.errors import Mistake
from online_lr.learners.state import Array
from online_lr.records.dialect import MAX_COLUMNS, Dialect
from online_lr.records.survey import HEAD_LINES, Survey
from online_lr.settings import Settings


class FrameBlock(FileBlock):
    """Rows of a frame. The cursor counts rows, and knows the file by its footer."""

    def __init__(self, start: Cursor, frame: pl.DataFrame) -> None:
        super().__init__(start, b"")
        self.frame, self.count = frame, frame.height

    def mark(self, lines: int) -> Mark:
        return self.start.past(b"", lines).mark()

    def line(self, index: int) -> bytes:
        return str(self.frame.row(index, named=True)).encode()

    def place(self, line: int) -> str:
        return f"{self.name}, row {self.renumber(self.start.line + line + 1)}"


def blocks(
    path: str, start: Cursor, saved: Mark | None, settings: Settings
) -> Iterator[FrameBlock]:
    with open(path, "rb") as file:
        file.seek(max(os.path.getsize(path) - 65536, 0))
        start = start.past(file.read(), 0)
    if saved and saved.crc != start.crc:
        raise changed(start, saved)
    scan = pl.scan_parquet(os.path.abspath(path), glob=False, hive_partitioning=False)
    if (width := len(scan.collect_schema())) > MAX_COLUMNS:
        raise Mistake(f"There are {width:,} columns. The limit is {MAX_COLUMNS:,}.")
    total, done = scan.select(pl.len()).collect().item(), saved.line if saved else 0
    head = FrameBlock(start, _flat(scan.head(HEAD_LINES).collect()))
    backwards = survey(head, settings, None).direction() < 0
    # A read decodes whole row groups, so read several blocks' worth at a time.
    rows = max(BLOCK_BYTES // (8 * width), HEAD_LINES)
    while done < total:
        count = min(12 * rows, total - done)
        frame = _flat(scan.slice(total - done - count if backwards else done, count).collect())
        for part in (frame.reverse() if backwards else frame).iter_slices(rows):
            block = FrameBlock(replace(start, line=done), part)
            if backwards:
                block.renumber = lambda row: total + 1 - row
            done += part.height
            block.stored = os.path.getsize(path) * done // total
            yield block


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    """Fields of structs become columns with dotted names, as in JSON."""
    while nested := [name for name, kind in frame.schema.items() if kind == pl.Struct]:
        frame = frame.unnest(nested, separator=".")
    return frame


def _text(cells: pl.Series, decimal: str | None = None) -> pl.Series:
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Duration):
        return pl.Series(dtype=pl.String).clear(len(cells))
    if cells.dtype.is_float():
        cells = cells.cast(pl.Float64)
    text = cells.cast(pl.String)
    return text.str.replace(r"\.", ",") if decimal == "," and cells.dtype.is_numeric() else text


def survey(block: FrameBlock, settings: Settings, before: Dialect | None) -> Survey:
    head = block.frame.head(HEAD_LINES)
    quoted = [name for name, kind in head.schema.items() if kind == pl.String]
    sample = {cells.name: _text(cells) for cells in head}
    dialect = Dialect("parquet", head.columns, quoted=quoted)
    return Survey(settings, dialect, sample, np.arange(head.height), before)


def quick(
    block: FrameBlock, dialect: Dialect, values: Sequence[str], texts: Sequence[str]
) -> tuple[list[pl.Series], Array]:
    """The `values` as floats, null where a column is not numeric, and then the `texts`."""
    unknown = pl.Series(dtype=pl.Float64).clear(block.count)
    columns = (block.frame[name] for name in values)
    floats = [each.cast(pl.Float64) if each.dtype.is_numeric() else unknown for each in columns]
    return floats + [_text(block.frame[name]) for name in texts], np.zeros(block.count, bool)


def careful(
    block: FrameBlock, rows: Array, dialect: Dialect, names: Sequence[str]
) -> list[pl.Series]:
    return [_text(block.frame[name].gather(rows), dialect.decimal) for name in names]
