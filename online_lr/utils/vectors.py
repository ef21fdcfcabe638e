"""SIMD vectors for compiled code: eight floats that it treats as one number.

Arithmetic and comparisons work lane by lane, between two vectors or with a float. Each lane is
rounded as a lone float would be, so the bits are the same on any processor, whatever its width.
The functions named here are defined, and described, in `intrinsics`.
"""

from typing import Any

import numpy as np

from online_lr.utils.jit import Deferred

type Vector = Any
LANES = 8
VECTOR = ("f8", (LANES,))
"""The type of a field that holds one."""
LANE_NUMBERS = np.arange(float(LANES))


def padded(length: int) -> int:
    """A row's length in memory: whole vectors."""
    return -(-length // LANES) * LANES


def _intrinsic(name: str) -> Any:
    return Deferred(lambda compiler: getattr(compiler.intrinsics, name))


load, store, prefetch = map(_intrinsic, ("load", "store", "prefetch"))
select, copy_row = map(_intrinsic, ("select", "copy_row"))
broadcast, lane, total, every = map(_intrinsic, ("broadcast", "lane", "total", "every"))
where, maximum, fma = map(_intrinsic, ("where", "maximum", "fma"))
