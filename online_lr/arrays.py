"""Plain arrays, in which every stage keeps its state."""

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Record: TypeAlias = Any
"""One element of a structured array, as compiled code sees it."""

LARGEST = 1e30
"""A value beyond this counts as infinite, so that no square or ratio of values can overflow."""


def is_usable(values: Floats) -> Array:
    """Where values are neither NaN nor beyond `LARGEST`."""
    return np.abs(values) <= LARGEST


def usable_rows(values: Floats) -> Array:
    """The rows in which every value is usable. Mostly all are, which is much quicker to tell."""
    if -LARGEST <= values.min(initial=0) <= values.max(initial=0) <= LARGEST:
        return np.ones(len(values), bool)
    return np.asarray(is_usable(values).all(axis=1))


def zeros(shape: tuple[int, ...], dtype: Any = np.float64) -> Array:
    """`np.zeros`, starting on a cache line, so that no group of lanes straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % 64)


def grown(array: Array, length: int) -> Array:
    """`array` with at least `length` rows. New rows are zero, and growth is geometric."""
    if length <= len(array):
        return array
    larger = zeros((max(length, 2 * len(array)), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def fill(target: Array, saved: Mapping[str, Array], name: str) -> None:
    """Copy in a saved array, whole or field by field. It must have exactly the target's shape."""
    if name not in saved and target.dtype.names:
        for field in target.dtype.names:
            fill(target[field], saved, f"{name}.{field}")
    elif saved[name].shape != target.shape:
        raise ValueError(f"{name} has the shape {saved[name].shape}, not {target.shape}")
    else:
        target[...] = saved[name]
