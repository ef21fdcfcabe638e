"""Numbers out of what Python users hold: lists, numpy arrays, and pandas or polars frames."""

import math
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from online_lr.schema.records import Columns
from online_lr.utils.arrays import Floats


def columns(names: Iterable[Hashable]) -> Columns:
    """For these features as they are given, and a target of another name."""
    features, target = list(map(str, names)), "y"
    while target in features:
        target = "target" if target == "y" else f"{target}'"
    return Columns(target, features, [*features, target])


def number(value: Any) -> float:
    """NaN for whatever is no number."""
    try:
        return float(value)
    except OverflowError:
        return math.inf
    except TypeError, ValueError:
        return math.nan


def _floats(values: Any) -> Floats:
    if isinstance(values, np.ndarray) and hasattr(values, "mask"):
        return np.where(np.ma.getmaskarray(values), math.nan, _floats(np.asarray(values)))
    try:
        return np.require(np.asarray(values, dtype=np.float64), requirements="A")
    except TypeError, ValueError, OverflowError:
        return np.vectorize(number, otypes=[np.float64])(np.asarray(values, dtype=object))  # type: ignore[no-any-return]


def features(table: Any) -> tuple[list[Hashable] | None, Floats]:
    """The columns' names, if they have any, and the values with a row for each record."""
    x = _floats(table)
    if x.ndim != 2:
        raise ValueError(
            f"X needs a row for each record and a column for each feature, not the shape {x.shape}"
        )
    names = list(table.columns) if hasattr(table, "columns") else None
    if names and len(set(map(str, names))) < len(names):
        raise ValueError("X has two columns of the same name")
    return names, x


def targets(values: Any, count: int, table: Any) -> Floats:
    """They go with the rows of `table` by position."""
    y = _floats(values)
    are_indexed = hasattr(values, "iloc") and hasattr(table, "iloc") and len(y) == count
    if (
        are_indexed
        and not values.index.equals(table.index)
        and values.index.isin(table.index).all()
    ):
        raise ValueError("X and y have the same index in another order. Use y.loc[X.index]")
    if y.shape not in ((count,), (count, 1)):
        raise ValueError(f"X has {count} rows, but y has the shape {y.shape}")
    return y.reshape(count)
