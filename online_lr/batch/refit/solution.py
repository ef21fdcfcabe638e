"""Solve the normal equations in doubled precision, by Gaussian elimination.

They square the problem's condition number, and 30 digits have room for that. Their columns are a
column of ones, the features and the target.
"""

from typing import NamedTuple

import numpy as np

from online_lr.batch.refit import doubled
from online_lr.learners.rls import is_rounding
from online_lr.utils.arrays import Array, Floats
from online_lr.utils.jit import inline
from online_lr.utils.vectors import LANES, load, store

ROUNDING_GROWTH = 1e-4
"""Long sums round more, by this fraction for each record."""
ROWS = 8
"""Are eliminated together, so that each earlier row is fetched once for them all."""


class Solution(NamedTuple):
    """A row for each key. The values are the features and then the target, and the terms are the
    features and then the intercept."""

    counts: Array
    weight: Floats
    """The count of records, less what is forgotten."""
    mass: Floats
    """The same, with each counted by its weight."""
    means: Floats
    extremes: Floats
    """Each value's largest distance from its mean."""
    pivots: Floats
    """A feature that adds nothing has one of 0. The target's is the least sum of squares."""
    reciprocals: Floats
    """Of the terms' pivots, or 0 for a term that is left out."""
    centred: Floats
    """The values' sums of products, about their means."""
    factors: Floats
    """The same with the ridge, as RᵀDR, where D has the pivots."""
    regressions: Floats
    """For each value, the terms of its fit to the features before it."""

    @staticmethod
    def blank(keys: int, width: int) -> Solution:
        rows, tables = np.zeros((4, keys, width + 1)), np.zeros((3, keys, width + 1, width + 1))
        return Solution(np.zeros(keys, np.int64), *np.zeros((2, keys)), *rows, *tables)

    @property
    def slopes(self) -> Floats:
        return self.regressions[:, -1, :-1]

    @property
    def intercept(self) -> Floats:
        return self.regressions[:, -1, -1]

    @property
    def live(self) -> Array:
        """Whether each term was fitted."""
        return self.reciprocals > 0

    @property
    def squares(self) -> Floats:
        """Each value's sum of squares about its mean."""
        return self.centred.diagonal(axis1=1, axis2=2)

    def inverse(self) -> Floats:
        """Of the live terms' sums of products. Its diagonal is a sum of squares, so plain floats
        lose nothing."""
        residuals = np.eye(self.means.shape[1]) - self.regressions
        residuals[:, -1, :-1], residuals[:, -1, -1] = 0.0, 1.0
        residuals *= np.sqrt(self.reciprocals)[:, :, None]
        return residuals.swapaxes(1, 2) @ residuals


@inline
def solve(high: Floats, low: Floats, intercept: bool, ridge: float, own: Solution) -> None:
    """Finish one key's `own` solution, from the upper triangles of its sums. They are used up."""
    d, count, centred, pivots = len(high) - 2, int(own.counts), own.centred, own.pivots
    for j in range(d):  # Until a pivot is known, its place holds the scale of its rounding.
        pivots[j] = high[j + 1, j + 1] * (1.0 + ROUNDING_GROWTH * count)
    own.reciprocals[d] = _invert(high, low, 0, intercept and count > 0)
    for i in range(d + 1):
        _eliminate(high, low, 0, i + 1)
        for j in range(i, d + 1):
            centred[i, j] = centred[j, i] = high[i + 1, j + 1]
    for i in range(1, d + 1):
        high[i, i], low[i, i] = doubled.add(high[i, i], low[i, i], ridge, 0.0)

    enough = count >= d + intercept or ridge > 0.0
    for first in range(1, d + 2, ROWS):
        end = min(first + ROWS, d + 2)
        for k in range(1, min(end, d + 1)):
            if k >= first:  # Its own row has just been finished.
                j = k - 1
                is_live = enough and not is_rounding(high[k, k], centred[j, j], pivots[j])
                pivots[j] = high[k, k] if is_live else 0.0
                own.reciprocals[j] = _invert(high, low, k, is_live)
            for i in range(max(first, k + 1), end):
                own.factors[k - 1, i - 1] = _eliminate(high, low, k, i)
    pivots[d] = high[d + 1, d + 1]
    for i in range(d + 1):
        own.regressions[i, d] = 0.0 - high[i + 1, 0]
        for j in range(i):
            own.regressions[i, j] = 0.0 - high[i + 1, j + 1]


@inline
def _invert(high: Floats, low: Floats, k: int, is_live: bool) -> float:
    """Put a pivot's reciprocal in its place."""
    high[k, k], low[k, k] = doubled.reciprocal(high[k, k], low[k, k]) if is_live else (0.0, 0.0)
    return float(high[k, k])


@inline
def _eliminate(high: Floats, low: Floats, k: int, i: int) -> float:
    """Take a multiple of row k from row i, and return it. Left of the diagonal, a row keeps what
    has been taken from it, as multiples of the rows that there were at first."""
    factor, factor_low = doubled.multiply(high[k, i], low[k, i], high[k, k], low[k, k])
    diagonal = i - i % LANES
    for start, end in ((0, min(k, diagonal)), (diagonal, len(high))):
        for at in range(start, end, LANES):
            a, a_low = load(high[i], at), load(low[i], at)
            b, b_low = load(high[k], at), load(low[k], at)
            a, a_low = doubled.add_product(a, a_low, b, b_low, -factor, -factor_low)
            store(high[i], at, a)
            store(low[i], at, a_low)
    high[i, k], low[i, k] = -factor, -factor_low
    return float(factor)
