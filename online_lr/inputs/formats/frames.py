"""Records that come as a frame already, as Parquet's do."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from online_lr.inputs.formats.numbers import as_floats
from online_lr.schema.dialect import Dialect
from online_lr.settings import Settings
from online_lr.utils.arrays import Array

SELF_DESCRIBING = False


def sniff(
    head: object, settings: Settings, before: Dialect | None
) -> tuple[Dialect, dict[str, pl.Series], Array] | None:
    if not isinstance(head, pl.DataFrame):
        return None
    quoted = [name for name, kind in head.schema.items() if kind == pl.String]
    sample = {cells.name: _text(cells) for cells in head}
    return Dialect("parquet", head.columns, quoted=quoted), sample, np.arange(len(head))


def parse_fast(
    frame: pl.DataFrame, count: int, dialect: Dialect, values: Sequence[str], texts: Sequence[str]
) -> tuple[pl.DataFrame, list[pl.Series], Array]:
    unknown, floats = pl.Series(dtype=pl.Float64).clear(count), {}
    for name in values:
        cells = frame.get_column(name)
        floats[name] = as_floats(cells) if cells.dtype.is_numeric() else unknown
    return pl.DataFrame(floats), [_text(frame[name]) for name in texts], np.zeros(count, bool)


def parse_lenient(
    rows: pl.DataFrame, dialect: Dialect, names: Sequence[str]
) -> tuple[list[pl.Series], Array]:
    return [_text(rows[name], dialect.decimal) for name in names], np.zeros(len(rows), np.uint8)


def _text(cells: pl.Series, decimal: str | None = None) -> pl.Series:
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Duration):
        return pl.Series(dtype=pl.String).clear(len(cells))
    # It goes without its name, which polars might take for a pattern.
    text = (cells.cast(pl.Float64) if cells.dtype.is_float() else cells).cast(pl.String).alias("")
    return text.str.replace(r"\.", ",") if decimal == "," and cells.dtype.is_numeric() else text
