"""Compiled pieces for binary messages."""

from typing import Any

import numpy as np

from online_lr.utils.arrays import Array
from online_lr.utils.jit import inline, kernel


@inline
def zigzag(buffer: Array, at: int, end: int) -> tuple[int, int]:
    """A zigzag number and the place after it, which is past `end` if it does not fit."""
    value: Any = 0
    shift = 0
    while at < end and shift < 64:
        byte, at = np.int64(buffer[at]), at + 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return (value >> 1) ^ -(value & 1), at
        shift += 7
    return 0, end + 1


def concatenate(buffer: Array, starts: Array, sizes: Array) -> Array:
    """These parts of a buffer, end to end."""
    _concatenate(buffer, starts, sizes, whole := np.empty(sizes.sum(), np.uint8))
    return whole


@kernel
def _concatenate(buffer: Array, starts: Array, sizes: Array, whole: Array) -> None:
    at = 0
    for i in range(len(starts)):
        source, target = buffer[starts[i] :], whole[at:]
        for j in range(sizes[i]):
            target[j] = source[j]
        at += sizes[i]
