"""Records that come as a frame already, as Parquet's do."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import polars as pl

from online_lr.inputs.formats.numbers import as_floats
from online_lr.schema.dialect import Dialect
from online_lr.settings import Settings
from online_lr.utils.arrays import Array
from online_lr.utils.errors import UsageError, spelled

SELF_DESCRIBING = False


def sniff(
    head: object, settings: Settings, before: Dialect | None
) -> tuple[Dialect, dict[str, pl.Series], Array] | None:
    if not isinstance(head, pl.DataFrame):
        return None
    for name in (settings.target, *settings.features):
        if head.schema.get(name) == pl.Binary and text(head[name]).str.starts_with("0x").any():
            raise UsageError(f"Column {name!r} is binary. Save it as numbers.")
    quoted = [name for name, kind in head.schema.items() if kind == pl.String]
    sample = {cells.name: text(cells) for cells in head}
    return Dialect("parquet", head.columns, quoted=quoted), sample, np.arange(len(head))


def parse_fast(
    frame: pl.DataFrame, count: int, dialect: Dialect, values: Sequence[str], texts: Sequence[str]
) -> tuple[pl.DataFrame, list[pl.Series], Array]:
    floats = {}
    for name in values:
        cells = frame.get_column(name)
        floats[name] = (
            as_floats(cells)
            if cells.dtype.is_numeric()
            else pl.Series(dtype=pl.Float64).clear(count)
        )
    return pl.DataFrame(floats), [_unless_a_time(frame[n]) for n in texts], np.zeros(count, bool)


def _unless_a_time(cells: pl.Series) -> pl.Series:
    """Times keep their type. Spelling them out would cost more than learning their records."""
    return cells.alias("") if cells.dtype in (pl.Datetime, pl.Date) else text(cells)


def parse_lenient(
    rows: pl.DataFrame, dialect: Dialect, values: Sequence[str], texts: Sequence[str]
) -> tuple[list[pl.Series], Array]:
    cells = [text(rows[name], dialect.decimal) for name in values]
    return cells + [_unless_a_time(rows[name]) for name in texts], np.zeros(len(rows), np.uint8)


def text(cells: pl.Series, decimal: str | None = None) -> pl.Series:
    if cells.dtype == pl.Binary:
        with suppress(pl.exceptions.PolarsError):
            if not (plain := cells.cast(pl.String)).str.contains(r"\p{Cc}").any():
                return plain.alias("")
        return pl.Series([cell and spelled(cell) for cell in cells], dtype=pl.String)
    if cells.dtype.is_nested() or cells.dtype in (pl.Duration, pl.Object):
        return pl.Series(dtype=pl.String).clear(len(cells))
    # It goes without its name, which polars might take for a pattern.
    plain = (cells.cast(pl.Float64) if cells.dtype.is_float() else cells).cast(pl.String).alias("")
    return plain.str.replace(r"\.", ",") if decimal == "," and cells.dtype.is_numeric() else plain
