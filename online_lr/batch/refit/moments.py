"""The normal equations, gathered in one pass and solved, all in doubled precision.

They square the problem's condition number, and 30 digits have room for that. The columns are the
features, the target, and a column of ones.
"""

from dataclasses import dataclass

import numpy as np

from online_lr.batch.refit import doubled
from online_lr.learners.loop import decay_of
from online_lr.learners.rls import is_rounding
from online_lr.learners.state import parameters
from online_lr.settings import Settings
from online_lr.utils.arrays import Array, Floats, Struct, copied, grown, zeros
from online_lr.utils.jit import inline, kernel
from online_lr.utils.vectors import LANES, broadcast, fma, load, maximum, padded, store

BATCH = 16
"""A key's records are summed so many at a time, whatever the blocks that they come in."""
ROUNDING_GROWTH = 1e-4
"""Long sums round more, by this fraction for each record."""
_OF_BATCH = [(name, "f8", BATCH) for name in ("decays", "weights")]
TOTALS = np.dtype(
    [("learned", "i8"), ("time", "i8"), ("halvings", "f8"), ("count", "f8"), *_OF_BATCH]
)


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
    counts: Array
    weight: Floats
    """The count of records, less what is forgotten."""
    mass: Floats
    """The same, with each counted by its weight."""
    means: Floats

    @property
    def slopes(self) -> Floats:
        d = self.pivots.shape[1]
        return np.where(self.pivots > 0, self.swept[:, :d, d], 0.0)

    @property
    def squares(self) -> Floats:
        """Each column's sum of squares about its mean."""
        return self.centred.diagonal(axis1=1, axis2=2)


class Moments:
    def __init__(self, settings: Settings, width: int) -> None:
        self._parameters, self._width, self.keys = parameters(settings), width, 0
        self.totals, row = zeros((0,), TOTALS), padded(width + 2)
        self._batches, self._sums = zeros((0, BATCH, row)), zeros((0, 2, width + 2, row))
        self._peaks = zeros((row,))

    def reserve(self, keys: int) -> None:
        self.keys = max(keys, self.keys)
        for name in ("totals", "_batches", "_sums"):
            setattr(self, name, grown(getattr(self, name), keys))

    def add(self, steps: Array, columns: Floats) -> Floats:
        """Add records, given a row for each feature. Return how often each key's weights had
        halved by then."""
        halvings, state = (
            np.zeros(len(steps)),
            (self.totals, self._batches, self._sums, self._peaks),
        )
        _add(self._parameters, state, steps, columns, halvings)
        return halvings

    def solve(self, ridge: float) -> Solution:
        """For the records so far. It works on copies, so more may follow."""
        d, keys, intercept = self._width, self.keys, self._parameters["intercept"][0]
        totals, batches, sums = (copied(a[:keys]) for a in (self.totals, self._batches, self._sums))
        _finish(totals, batches, sums, self._peaks)
        upper = np.triu(sums[..., : d + 2], 1)
        sums[..., : d + 2] = np.triu(sums[..., : d + 2]) + upper.swapaxes(2, 3)
        mass = sums[:, 0, d + 1, d + 1].copy()
        weight = totals["count"] if self._parameters["weighted"][0] else mass
        means = sums[:, 0, d + 1, : d + 1] / np.where(mass, mass, 1)[:, None] * intercept
        centred, factors = np.zeros((keys, d + 1, d + 1)), np.zeros((keys, d, d + 1))
        pivots = np.zeros((keys, d))
        _solve(sums, totals, intercept, float(ridge), centred, factors, pivots)
        swept = sums[:, 0, :, : d + 2]
        return Solution(swept, centred, factors, pivots, totals["learned"], weight, mass, means)


@kernel
def _add(
    parameters: Array, state: tuple[Array, ...], steps: Array, columns: Floats, halvings: Floats
) -> None:
    (totals, batches, sums, peaks), d = state, len(columns)
    for i, step in enumerate(steps):
        key, total = step.key, totals[step.key]
        place = total.learned % BATCH
        row = batches[key, place]
        for j in range(d):
            row[j] = columns[j, i]
        row[d], row[d + 1] = step.y, 1.0
        decay = total.decays[place] = decay_of(parameters[0], total, step.time)
        total.weights[place], total.count = step.weight, decay * total.count + 1.0
        total.learned, total.time = total.learned + 1, step.time
        if decay < 1.0:
            total.halvings -= max(np.log2(decay), -2000.0)
        halvings[i] = total.halvings
        if place == BATCH - 1:
            _fold(total, batches[key], sums[key], peaks)


@kernel
def _finish(totals: Array, batches: Floats, sums: Floats, peaks: Floats) -> None:
    for key in range(len(totals)):
        held = totals[key].learned % BATCH
        if held:
            _fold(totals[key], batches[key, :held], sums[key], peaks)


@inline
def _fold(total: Struct, rows: Floats, sums: Floats, peaks: Floats) -> None:
    """Add a batch of records to their key's sums."""
    kept = 1.0
    for place in range(len(rows) - 1, -1, -1):
        weight = kept * total.weights[place]  # It adds the products of √weight times its values.
        for at in range(0, len(peaks) if weight != 1.0 else 0, LANES):
            store(rows[place], at, np.sqrt(weight) * load(rows[place], at))
        kept *= total.decays[place]
    for at in range(0, len(peaks), LANES):
        peak = broadcast(0.0)
        for row in rows:
            peak = maximum(peak, maximum(load(row, at), 0.0 - load(row, at)))
        store(peaks, at, peak)
    _add_products(rows, peaks, kept, sums[0], sums[1])


@inline
def _add_products(rows: Floats, peaks: Floats, kept: float, high: Floats, low: Floats) -> None:
    """Adding a product to a far larger `bias` rounds it to a grid on which sums are exact. What
    that rounds off is tiny, and is summed apart."""
    for at in range(0, len(peaks), LANES):
        for j in range(min(at + LANES, len(high))):
            bias = 4.0 * BATCH * peaks[j] * load(peaks, at)
            coarse = fine = broadcast(0.0)
            for row in rows:
                excess = bias - fma(row[j], load(row, at), bias)
                coarse -= excess
                fine += fma(row[j], load(row, at), excess)
            a, a_low = load(high[j], at), load(low[j], at)
            if kept < 1.0:
                a, a_low = doubled.multiply(a, a_low, kept, 0.0)
            a, a_low = doubled.add(a, a_low, coarse, fine)
            store(high[j], at, a)
            store(low[j], at, a_low)


@kernel
def _solve(
    sums: Floats,
    totals: Array,
    intercept: float,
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
            raw_squares = pivots[key, j] * (1.0 + ROUNDING_GROWTH * count)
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
