"""pandas and polars frames, into the pipeline and out of it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from online_lr.schema.records import fold
from online_lr.settings import Settings
from online_lr.utils.arrays import Array


def is_frame(data: Any) -> bool:
    return isinstance(data, pl.DataFrame | pl.LazyFrame) or (
        hasattr(data, "iloc") and data.ndim == 2
    )


def as_polars(frame: Any, settings: Settings) -> pl.DataFrame:
    """A pandas index gives columns too: its times, and the levels that the settings name."""
    if not is_frame(frame):
        raise TypeError(f"expected a pandas or polars DataFrame, not {type(frame).__name__}")
    whole, key = _converted(frame, settings), fold(settings.key or settings.join or "")
    # One missing id makes pandas turn them all into floats.
    ids = (pl.col(n) for n, kind in whole.schema.items() if kind.is_float() and fold(n) == key)
    return whole.with_columns(
        each.fill_nan(None).cast(pl.String).str.strip_suffix(".0") for each in ids
    )


def _converted(frame: Any, settings: Settings) -> pl.DataFrame:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        whole = frame.collect() if isinstance(frame, pl.LazyFrame) else frame
        while nested := [name for name, kind in whole.schema.items() if kind == pl.Struct]:
            whole = whole.unnest(nested, separator=".")
        return whole
    names = [" ".join(map(str, n)).strip() if type(n) is tuple else str(n) for n in frame.columns]
    if len(set(names)) < len(names):
        raise ValueError("the frame has two columns of the same name")
    columns = {name: column for name, (_, column) in zip(names, frame.items(), strict=True)}
    index = {}
    for at, name in enumerate(frame.index.names):
        level = frame.index.get_level_values(at)
        level = level.to_timestamp() if hasattr(level, "to_timestamp") else level
        if level.dtype.kind == "M" or (level.dtype.kind == "O" and name):
            index[str(name or "time")] = level
        elif name is not None and name in (settings.key, settings.join, *settings.time):
            index[name] = level
    return pl.DataFrame({name: _series(cells) for name, cells in (index | columns).items()})


def _series(cells: Any) -> pl.Series:
    kind = cells.dtype
    if isinstance(kind, np.dtype) and kind.kind in "fiub":
        return pl.Series(cells.to_numpy())
    if kind.kind == "M":
        times = pl.Series(cells.array.to_numpy("datetime64[us]"))
        return times.dt.replace_time_zone("UTC") if getattr(kind, "tz", None) else times
    if kind.kind in "fiub":
        numbers = pl.Series(cells.to_numpy(float, na_value=np.nan), nan_to_null=True)
        return numbers if kind.kind == "f" else numbers.cast(pl.Int64)
    codes, distinct = cells.factorize()
    texts = pl.Series([*map(str, distinct), None], dtype=pl.String)
    return texts.gather(codes % len(texts))


def like(frame: Any, parts: Sequence[tuple[pl.DataFrame, Array]], is_aligned: bool) -> Any:
    """The rows as a frame of the same kind. Rows that are aligned take its order and its index."""
    rows = pl.concat([table for table, _ in parts], rechunk=False)
    places = np.concatenate([each for _, each in parts])
    if is_aligned and (places[1:] < places[:-1]).any():
        rows, places = rows[order := places.argsort(kind="stable")], places[order]
    if not hasattr(frame, "iloc"):
        return rows
    import pandas as pd

    index = (
        (frame.index if len(places) == len(frame) else frame.index[places]) if is_aligned else None
    )
    return pd.DataFrame({each.name: _for_pandas(each, pd) for each in rows}, copy=False).set_axis(
        pd.RangeIndex(len(rows)) if index is None else index
    )


def _for_pandas(cells: pl.Series, pd: Any) -> Any:
    """With no need of pyarrow."""
    if cells.dtype in (pl.String, pl.Categorical):
        if cells.name == "time":
            return cells.to_numpy()
        distinct = cells.drop_nulls().unique(maintain_order=True).cast(pl.String)
        codes = cells.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32).fill_null(-1)
        return pd.Categorical.from_codes(codes.to_numpy(), distinct.to_list())
    values = cells.to_numpy(writable=True)
    zone = getattr(cells.dtype, "time_zone", None)
    return pd.DatetimeIndex(values).tz_localize("UTC").tz_convert(zone) if zone else values
