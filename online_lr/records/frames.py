"""Records that come as a frame already, as Parquet's do."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from consumers.cursor import Cursor, FileBlock, Mark
from online_lr.arrays import Array
from online_lr.records.dialect import Dialect
from online_lr.records.numbers import as_floats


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


def sniff(head: pl.DataFrame) -> tuple[Dialect, dict[str, pl.Series]]:
    """The columns, and their cells as text."""
    quoted = [name for name, kind in head.schema.items() if kind == pl.String]
    return Dialect("parquet", head.columns, quoted=quoted), {c.name: _text(c) for c in head}


def quick(
    frame: pl.DataFrame, count: int, dialect: Dialect, values: Sequence[str], texts: Sequence[str]
) -> tuple[pl.DataFrame, list[pl.Series], Array]:
    unknown, floats = pl.Series(dtype=pl.Float64).clear(count), {}
    for name in values:
        cells = frame.get_column(name)
        floats[name] = as_floats(cells) if cells.dtype.is_numeric() else unknown
    return pl.DataFrame(floats), [_text(frame[name]) for name in texts], np.zeros(count, bool)


def careful(
    rows: pl.DataFrame, dialect: Dialect, names: Sequence[str]
) -> tuple[list[pl.Series], Array]:
    return [_text(rows[name], dialect.decimal) for name in names], np.zeros(len(rows), np.uint8)


def _text(cells: pl.Series, decimal: str | None = None) -> pl.Series:
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Duration):
        return pl.Series(dtype=pl.String).clear(len(cells))
    # It goes without its name, which polars might take for a pattern.
    text = (cells.cast(pl.Float64) if cells.dtype.is_float() else cells).cast(pl.String).alias("")
    return text.str.replace(r"\.", ",") if decimal == "," and cells.dtype.is_numeric() else text
