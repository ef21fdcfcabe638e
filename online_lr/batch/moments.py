"""The normal equations, gathered in one pass and solved, all in doubled precision.

They square the problem's condition number, and 32 digits have room for that. The columns are the
features, the target, and a column of ones.
"""

from dataclasses import dataclass

import numpy as np

from consumers.jit import inline, kernel
from online_lr.batch import doubled
from online_lr.learners.bank import Recipe
from online_lr.learners.lanes import fma, load, store
from online_lr.learners.loop import decay_of
from online_lr.learners.rls import is_rounding
from online_lr.learners.state import LANES, Array, Floats, grown, padded, zeros

TOTALS = np.dtype([("learned", "i8"), ("time", "i8"), ("halvings", "f8")])
RANGE = np.dtype([("last", "f8"), ("low", "f8"), ("high", "f8")])


@dataclass(frozen=True)
class Solution:
    """A row for each key."""

    swept: Floats
    """The sums of products, swept on every live column: these hold the inverse among themselves,
    and their coefficients under each other column."""
    centred: Floats
    """The sums of products of the features and the target, about their means."""
    factors: Floats
    pivots: Floats
    """The same as RᵀDR. A column that adds nothing has a pivot of 0."""
    weight: Floats
    means: Floats


class Moments:
    def __init__(self, recipe: Recipe, width: int) -> None:
        self._options, self._width, self.keys = recipe.options(), width, 0
        self.totals, self.ranges = zeros((0,), TOTALS), zeros((0, width + 1), RANGE)
        self._sums = zeros((0, 2, width + 2, padded(width + 2)))

    def reserve(self, keys: int) -> None:
        self.keys = max(keys, self.keys)
        self.totals, self.ranges = grown(self.totals, keys), grown(self.ranges, keys)
        self._sums = grown(self._sums, keys)

    def add(self, steps: Array, columns: Floats) -> Floats:
        """Add records, given a row for each feature. Return how often each key's weights had
        halved by then."""
        halvings, row = np.zeros(len(steps)), zeros((padded(self._width + 2),))
        _add(self._options, self.totals, self.ranges, self._sums, steps, columns, row, halvings)
        return halvings

    def solve(self, ridge: float) -> Solution:
        d, keys, intercept = self._width, self.keys, self._options["intercept"][0]
        sums = self._sums[:keys].copy()
        upper = np.triu(sums[..., : d + 2], 1)
        sums[..., : d + 2] = np.triu(sums[..., : d + 2]) + upper.swapaxes(2, 3)
        weight = sums[:, 0, d + 1, d + 1].copy()
        means = sums[:, 0, d + 1, : d + 1] / np.maximum(weight, 1)[:, None] * intercept
        centred, factors = np.zeros((keys, d + 1, d + 1)), np.zeros((keys, d, d + 1))
        pivots = np.zeros((keys, d))
        _solve(sums, self.totals, intercept, float(ridge), centred, factors, pivots)
        return Solution(sums[:, 0, :, : d + 2], centred, factors, pivots, weight, means)


@kernel
def _add(
    options: Array,
    totals: Array,
    ranges: Array,
    sums: Floats,
    steps: Array,
    columns: Floats,
    row: Floats,
    halvings: Floats,
) -> None:
    d = len(columns)
    row[d + 1] = 1.0
    for i in range(len(steps)):
        step = steps[i]
        total, seen = totals[step.key], ranges[step.key]
        high, low = sums[step.key, 0], sums[step.key, 1]
        for j in range(d + 1):
            value = row[j] = columns[j, i] if j < d else step.y
            seen[j].last = value
            if value < seen[j].low or not total.learned:
                seen[j].low = value
            if value > seen[j].high or not total.learned:
                seen[j].high = value
        decay = decay_of(options[0], total, step.time)
        total.learned, total.time = total.learned + 1, step.time
        if decay < 1.0:
            total.halvings -= max(np.log2(decay), -2000.0)
        halvings[i] = total.halvings
        for at in range(0, d + 2, LANES):
            values = load(row, at)
            for j in range(min(at + LANES, d + 2)):
                a, a_low = load(high[j], at), load(low[j], at)
                if decay < 1.0:
                    a, a_low = doubled.multiply(a, a_low, decay, 0.0)
                a, a_low = doubled.add(
                    a, a_low, row[j] * values, fma(row[j], values, 0.0 - row[j] * values)
                )
                store(high[j], at, a)
                store(low[j], at, a_low)


@kernel
def _solve(
    sums: Floats,
    totals: Array,
    intercept: bool,
    ridge: float,
    centred: Floats,
    factors: Floats,
    pivots: Floats,
) -> None:
    d = pivots.shape[1]
    for key in range(len(sums)):
        high, low, count = sums[key, 0], sums[key, 1], totals[key].learned
        for j in range(d):
            pivots[key, j] = high[j, j]
        if intercept and count:
            _sweep(high, low, d + 1)
        for j in range(d + 1):
            for k in range(d + 1):
                centred[key, j, k] = high[j, k]
        for j in range(d):
            high[j, j], low[j, j] = doubled.add(high[j, j], low[j, j], ridge, 0.0)
        for j in range(d):
            raw_squares = pivots[key, j] * (1.0 + 1e-4 * count)  # Long sums round more.
            pivots[key, j] = 0.0
            enough = count >= d + intercept or ridge > 0.0
            if enough and not is_rounding(high[j, j], centred[key, j, j], raw_squares):
                pivots[key, j] = high[j, j]
                _sweep(high, low, j)
                for k in range(j + 1, d + 1):
                    factors[key, j, k] = high[j, k]


@inline
def _sweep(high: Floats, low: Floats, k: int) -> None:
    """One step of Gauss-Jordan inversion in place."""
    scale, scale_low = doubled.reciprocal(high[k, k], low[k, k])
    high[k, k], low[k, k] = 1.0, 0.0
    for j in range(len(high)):
        high[k, j], low[k, j] = doubled.multiply(high[k, j], low[k, j], scale, scale_low)
    for i in range(len(high)):
        if i != k:
            factor, factor_low = -high[i, k], -low[i, k]
            high[i, k] = low[i, k] = 0.0
            for at in range(0, len(high), LANES):
                b, b_low = doubled.multiply(load(high[k], at), load(low[k], at), factor, factor_low)
                a, a_low = doubled.add(load(high[i], at), load(low[i], at), b, b_low)
                store(high[i], at, a)
                store(low[i], at, a_low)
