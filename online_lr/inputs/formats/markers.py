"""Numbers that stand for a missing value, such as −99.99."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from online_lr.inputs.formats import numbers
from online_lr.utils.arrays import Floats

USUAL = [-(10.0**digits - last) for digits in range(2, 8) for last in (1, 0.1, 0.01)]
"""−99, −99.9, −99.99, −999 and so on."""
_DECLARED = re.compile(r"(?i)missing\D{0,40}?((?:-9[9.]*9(?:\W+(?:or|and)\W+|, *)?)+)")


def declared(title: Sequence[str]) -> list[str]:
    """In the lines above a table, as in "Missing data are shown as -99.99"."""
    return re.findall("-9[9.]*9", " ".join(_DECLARED.findall(" ".join(title))))


def evident(values: Floats) -> list[str]:
    """The usual ones that recur in a column, and lie far below all else in it."""
    found: set[float] = set()
    lowest = values.min(axis=0, initial=0)
    for at in np.flatnonzero(np.isnan(lowest)).tolist():  # Passing over NaN is three times as slow.
        lowest[at] = np.fmin.reduce(values[:, at], initial=0)
    for at in [at for at, value in enumerate(lowest.tolist()) if value < -98 and value in USUAL]:
        column = values[:, at]
        is_marker = np.isin(column, USUAL)
        others = column[~is_marker & ~np.isnan(column)]
        if len(others) > 2 and is_marker.sum() > 1:
            far = column[is_marker & (column < others.min() - 2 * np.ptp(others))]
            found.update(far.tolist())
    return [f"{marker:.10g}" for marker in sorted(found)]


def as_numbers(spellings: Sequence[str], decimal: str | None) -> Floats:
    cells = pl.Series(spellings, dtype=pl.String)
    found = np.concatenate([numbers.parse(cells, mark)[0] for mark in {".", decimal}])
    return np.asarray(found[~np.isnan(found)])


def blanked(cells: pl.Series, spellings: Sequence[str]) -> pl.Series:
    if not spellings:
        return cells
    is_marker = cells.str.strip_chars().str.to_lowercase().is_in([s.lower() for s in spellings])
    return cells.set(is_marker.fill_null(False), None)
