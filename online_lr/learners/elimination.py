"""Solve the normal equations, by Gaussian elimination on whole vectors."""

from online_lr.utils.arrays import Floats
from online_lr.utils.jit import inline
from online_lr.utils.vectors import LANES, fma, load, store

COLLINEAR = 1e-10
"""A column adds nothing if less than this fraction of its squares is new."""
TINY = 1e-100


@inline
def solve(products: Floats, d: int, ridge: float, work: Floats, slopes: Floats) -> None:
    """From the upper triangle of the sums of products of d features and then the target. A column
    that adds nothing keeps its slope, and gets a 0 on the diagonal of `work`."""
    for i in range(d):
        for at in range(0, d + 1, LANES):
            store(work[i], at, load(products[i], at))
    for i in range(d):
        pivot = work[i, i] + ridge
        if pivot <= COLLINEAR * products[i, i] + TINY:
            work[i, i] = 0.0
            continue
        inverse = 1.0 / pivot
        for k in range(i + 1, d):
            factor = work[i, k] * inverse
            for at in range(k // LANES * LANES, d + 1, LANES):
                store(work[k], at, fma(-factor, load(work[i], at), load(work[k], at)))
        work[i, i] = pivot
    for i in range(d - 1, -1, -1):
        if work[i, i] > 0.0:
            remainder = work[i, d]
            for k in range(i + 1, d):
                remainder -= work[i, k] * slopes[k]
            slopes[i] = remainder / work[i, i]
