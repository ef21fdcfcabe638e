"""Plain arrays, in which every stage keeps its state."""

import math
import mmap
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Floats = NDArray[np.float64]
type Arrays = Mapping[str, Array]
type Struct = Any
"""One element of a structured array, as compiled code sees it."""

LARGEST = 1e30
"""A value beyond this counts as infinite, so that no square or ratio of values can overflow."""


def is_usable(values: Floats) -> Array:
    """Where values are neither NaN nor beyond `LARGEST`."""
    return np.abs(values) <= LARGEST


def usable_rows(values: Floats) -> Array:
    """The rows in which every value is usable. Mostly all are, which is much quicker to tell."""
    if values.size > 500 and -LARGEST <= values.min(initial=0) <= values.max(initial=0) <= LARGEST:
        return np.ones(len(values), bool)
    return np.asarray(np.logical_and.reduce(is_usable(values), axis=1))


def struct(**kinds: Any) -> np.dtype[np.void]:
    """A structured type with these fields, padded to whole cache lines."""
    packed = np.dtype(list(kinds.items()), align=True)
    size = -(-packed.itemsize // 64) * 64
    return np.dtype({"names": [*kinds], "formats": [*kinds.values()], "itemsize": size}, align=True)


def zeros(shape: tuple[int, ...], dtype: Any = np.float64) -> Array:
    """`np.zeros`, starting on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if not size:
        return np.zeros(shape, dtype)
    memory = np.zeros(size + 64, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % 64)


def sparse_zeros(shape: tuple[int, ...], dtype: Any) -> Array:
    """The same, for rows of which few may ever be used. numpy would take them in huge pages."""
    if (size := math.prod(shape) * np.dtype(dtype).itemsize) < 4 << 20:
        return zeros(shape, dtype)
    return np.ndarray(shape, dtype, mmap.mmap(-1, size, mmap.MAP_PRIVATE))


def move(source: Array, target: Array) -> None:
    """Copy rows from the start of `sparse_zeros`, giving its memory back on the way."""
    step = max(len(source) // 16, 1)
    for start in range(0, len(source), step):
        part = source[start : start + step]
        target[start : start + len(part)] = part
        if isinstance(pages := getattr(source.base, "base", None), mmap.mmap):
            done = source[: start + step].nbytes
            pages.madvise(mmap.MADV_DONTNEED, 0, done - done % mmap.PAGESIZE)


def grown(array: Array, length: int) -> Array:
    """`array` with at least `length` rows. New rows are zero, and growth is geometric."""
    if length <= len(array):
        return array
    larger = zeros((max(length, 2 * len(array)), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def copied(array: Array) -> Array:
    """A copy of a contiguous array, made as bytes: numpy copies fields many times slower."""
    copy = zeros(array.shape, array.dtype)
    copy.reshape(-1).view(np.uint8)[:] = array.reshape(-1).view(np.uint8)
    return copy


def fields(array: Array, prefix: str = "") -> dict[str, Array]:
    """A view of each field of a structured array, by its name."""
    return {prefix + name: array[name] for name in array.dtype.names or ()}


def under(prefix: str, arrays: Arrays) -> dict[str, Array]:
    """The arrays whose names begin with `prefix`, by the rest of their names."""
    return {n.removeprefix(prefix): array for n, array in arrays.items() if n.startswith(prefix)}


def fill(views: Arrays, saved: Arrays) -> None:
    """Copy into each view the saved array of its name, which must have exactly its shape."""
    for name, view in views.items():
        if saved[name].shape != view.shape:
            raise ValueError(f"{name} has the shape {saved[name].shape}, not {view.shape}")
        view[...] = saved[name]
