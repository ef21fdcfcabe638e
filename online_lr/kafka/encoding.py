"""Rows as JSON messages."""

import io

import numpy as np
import polars as pl

from consumers import lines
from consumers.kafka.outgoing import Messages


def json_lines(rows: pl.DataFrame) -> bytes:
    rows.write_ndjson(text := io.BytesIO())
    return text.getvalue()


def as_messages(text: bytes, keys: pl.Series | bytes | None) -> Messages:
    """A message for each line. They have a key each, or all the same one."""
    bounds = lines.bounds(text)
    values = text, bounds[:-1], np.diff(bounds) - 1
    if not isinstance(keys, pl.Series):
        return Messages.of(*values, [keys], np.zeros(len(bounds) - 1, np.intp))
    distinct = keys.unique().drop_nulls()
    which = keys.cast(pl.Enum(distinct)).to_physical().cast(pl.Int64).fill_null(len(distinct))
    return Messages.of(*values, [*distinct.cast(pl.Binary).to_list(), None], which.to_numpy())
