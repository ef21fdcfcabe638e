"""The sums of products of a column of ones, the features and the target, in doubled precision."""

from functools import partial

import numpy as np

from online_lr.batch.refit import doubled
from online_lr.batch.refit.solution import Solution, solve
from online_lr.learners.loop import decay_of
from online_lr.learners.state import parameters
from online_lr.settings import Settings
from online_lr.utils.arrays import Array, Floats, Struct, grown, zeros
from online_lr.utils.jit import inline, kernel, table_kernel
from online_lr.utils.memory import afford
from online_lr.utils.threads import THREADS, in_parallel
from online_lr.utils.vectors import (
    LANES,
    Vector,
    broadcast,
    fma,
    load,
    maximum,
    padded,
    select,
    store,
)

BATCH = 16
"""A key's records are summed so many at a time, whatever the blocks that they come in."""
_OF_BATCH = [(name, "f8", BATCH) for name in ("decays", "weights")]
TOTALS = np.dtype(
    [("learned", "i8"), ("time", "i8"), ("halvings", "f8"), ("count", "f8"), *_OF_BATCH]
)
HIGHEST, LOWEST = BATCH, BATCH + 1
"""The rows after a batch, with each column's highest value and the negative of its lowest."""


def threads_for(width: int) -> int:
    """Work that grows with the square of the width is shared out, if there is enough of it."""
    return min(THREADS, 1 + width // 128)


class Moments:
    """Each thread keeps totals and a batch of its own, and adds to its own stripes of the sums."""

    def __init__(self, settings: Settings, width: int) -> None:
        self._parameters, self._width, self.keys = parameters(settings), width, 0
        threads, row = threads_for(width), padded(width + 2)
        self._peaks = zeros((threads, row))
        self._state: tuple[Array, ...] = (
            np.zeros((1, threads), TOTALS),
            zeros((1, threads, BATCH + 2, row)),
            zeros((1, 2, width + 2, row)),
        )

    @property
    def totals(self) -> Array:
        return self._state[0][: self.keys, 0]

    def reserve(self, keys: int) -> None:
        self.keys = max(keys, self.keys)
        if keys > len(sums := self._state[2]):
            size = 2 * keys * sums[0].nbytes
            afford(size - sums.nbytes, size, f"The sums of {keys:,} keys", "Check --key.")
            self._state = tuple(grown(each, keys) for each in self._state)

    def add(self, steps: Array, columns: Floats) -> Floats:
        """Add records, given a row for each feature. Return how often each key's weights had
        halved by then."""
        halvings = np.empty((len(self._peaks), len(steps)))
        add = partial(_add, self._parameters, self._state, steps)
        in_parallel([partial(add, n, p, halvings[n], columns) for n, p in enumerate(self._peaks)])
        return np.asarray(halvings[0])

    def solve(self, ridge: float) -> Solution:
        """For the records so far. More may follow."""
        solution, (_, batches, sums) = Solution.blank(self.keys, self._width), self._state
        scratch = np.empty(batches.shape[2:]), zeros(sums.shape[1:]), self._peaks[0]
        _solve(self._parameters, self._state, scratch, float(ridge), solution)
        return solution


@table_kernel
def _add(
    parameters: Array,
    state: tuple[Array, ...],
    steps: Array,
    thread: int,
    peaks: Floats,
    halvings: Floats,
    columns: Floats,
) -> None:
    (totals, batches, sums), d = state, len(columns)
    for i, step in enumerate(steps):
        key, total = step.key, totals[step.key, thread]
        place = total.learned % BATCH
        row = batches[key, thread, place]
        for j in range(d):
            row[j + 1] = columns[j, i]
        row[0], row[d + 1] = 1.0, step.y
        decay = total.decays[place] = decay_of(parameters[0], total, step.time)
        total.weights[place] = step.weight if parameters[0].weighted else 1.0
        total.count = decay * total.count + 1.0
        total.learned, total.time = total.learned + 1, step.time
        if decay < 1.0:
            total.halvings -= max(np.log2(decay), -2000.0)
        halvings[i] = total.halvings
        if place == BATCH - 1:
            kept = _weigh(total, batches[key, thread], BATCH, peaks)
            stripes = range(thread * LANES, d + 2, totals.shape[1] * LANES)
            _add_products(batches[key, thread, :BATCH], peaks, kept, sums[key], stripes)


@kernel
def _solve(
    parameters: Array,
    state: tuple[Array, ...],
    scratch: tuple[Floats, ...],
    ridge: float,
    solution: Solution,
) -> None:
    """Each key is solved in the `scratch`."""
    (totals, batches, sums), (batch, own, peaks) = state, scratch
    (counts, weight, mass, means, extremes), (high, low) = solution[:5], (own[0], own[1])
    intercept, size = parameters[0].intercept > 0, len(high)
    for key in range(len(mass)):
        total = totals[key, 0]
        _copy(batches[key, 0], batch)
        _copy(sums[key, 0], high)
        _copy(sums[key, 1], low)
        held = total.learned % BATCH
        if held:
            kept = _weigh(total, batch, held, peaks)
            _add_products(batch[:held], peaks, kept, own, range(0, size, LANES))
        counts[key], mass[key] = total.learned, high[0, 0]
        weight[key] = total.count if parameters[0].weighted else mass[key]
        for j in range(1, size):
            mean = means[key, j - 1] = high[0, j] / mass[key] if intercept and mass[key] else 0.0
            extremes[key, j - 1] = max(batch[HIGHEST, j] - mean, batch[LOWEST, j] + mean)
        solve(high, low, intercept, ridge, select(solution, key))


@inline
def _copy(source: Floats, target: Floats) -> None:
    for i in range(len(source)):
        for at in range(0, source.shape[1], LANES):
            store(target[i], at, load(source[i], at))


@inline
def _weigh(total: Struct, batch: Floats, count: int, peaks: Floats) -> float:
    """Note the ranges of a batch's `count` records, scale each by the root of its weight, and find
    their `peaks`. Return what they leave of the earlier records' weight."""
    rows, kept = batch[:count], 1.0
    for at in range(0, len(peaks), LANES):
        highest, lowest = load(batch[HIGHEST], at), load(batch[LOWEST], at)
        if total.learned == count:
            highest = lowest = broadcast(-np.inf)
        for row in rows:
            highest, lowest = maximum(highest, load(row, at)), maximum(lowest, 0.0 - load(row, at))
        store(batch[HIGHEST], at, highest)
        store(batch[LOWEST], at, lowest)
    for place in range(count - 1, -1, -1):
        weight = kept * total.weights[place]
        for at in range(0, len(peaks) if weight != 1.0 else 0, LANES):
            store(rows[place], at, np.sqrt(weight) * load(rows[place], at))
        kept *= total.decays[place]
    for at in range(0, len(peaks), LANES):
        peak = broadcast(0.0)
        for row in rows:
            peak = maximum(peak, maximum(load(row, at), 0.0 - load(row, at)))
        store(peaks, at, peak)
    return kept


@inline
def _add_products(rows: Floats, peaks: Floats, kept: float, sums: Floats, stripes: range) -> None:
    """To the upper triangle. Four sums go at once, to keep the processor busy.

    Each starts from a bias that is far larger than its products, so that what an addition rounds
    off can be found exactly. That is tiny, and is summed apart.
    """
    size, zero = sums.shape[1], broadcast(0.0)
    for first in stripes:
        for at in range(first, len(peaks), LANES):
            bound = 4.0 * BATCH * load(peaks, at)
            for j in range(first, min(first + LANES, size), 4):
                a, b = (peaks[j] * bound, zero), (peaks[j + 1] * bound, zero)
                c, d = (peaks[j + 2] * bound, zero), (peaks[j + 3] * bound, zero)
                for row in rows:
                    values = load(row, at)
                    a, b = _plus(a, row[j], values), _plus(b, row[j + 1], values)
                    c, d = _plus(c, row[j + 2], values), _plus(d, row[j + 3], values)
                for i in range(j, min(j + 4, size)):
                    coarse, fine = (a, b, c, d)[i - j]
                    high, low = load(sums[0, i], at), load(sums[1, i], at)
                    if kept < 1.0:
                        high, low = doubled.multiply(high, low, kept, 0.0)
                    high, low = doubled.add(high, low, coarse - peaks[i] * bound, fine)
                    store(sums[0, i], at, high)
                    store(sums[1, i], at, low)


@inline
def _plus(total: tuple[Vector, Vector], a: float, b: Vector) -> tuple[Vector, Vector]:
    coarse = fma(a, b, total[0])
    return coarse, total[1] + fma(a, b, total[0] - coarse)
