"""Standard errors that allow for correlated errors, as on price levels and overlapping horizons.

A record's influence on θ is (XᵀWX)⁻¹·x·w·error. With Bartlett's weights over L lags, θ's variance
is the sum of the squares of all moving sums of L + 1 influences, over L + 1.
"""

from functools import partial

import numpy as np

from online_lr.batch.refit.fit import Fit
from online_lr.batch.refit.moments import threads_for
from online_lr.batch.refit.spool import Spool
from online_lr.utils.arrays import Array, Floats, zeros
from online_lr.utils.jit import inline, kernel, table_kernel
from online_lr.utils.threads import in_parallel
from online_lr.utils.vectors import LANES, Vector, broadcast, fma, load, padded, store

MOST_VALUES = 1 << 22
"""That one key's lags may hold."""
RUN = 32
"""Up to so many records of one key go together, so that its inverse is fetched once for all."""


@np.errstate(all="ignore")
def choose_lags(fit: Fit, rho: Floats) -> Array:
    """By Andrews' rule for AR(1) errors of this correlation. They are at least Newey and West's
    and the horizon, and at most a quarter of the records."""
    counts = fit.solution.counts
    andrews = 1.1447 * np.cbrt(counts * np.square(2 * rho / (1 - rho * rho)))
    least = np.maximum(
        4 * (counts / 100) ** (2 / 9), fit.how.horizon.records if fit.how.horizon else 0
    )
    most = np.minimum(counts // 4, MOST_VALUES // (fit.slopes.shape[1] + 1))
    return np.asarray(np.fmin(np.fmax(andrews, least), most).astype(np.int64))


@np.errstate(all="ignore")
def standard_errors(fit: Fit, spool: Spool, halvings: Floats, lags: Array) -> Floats:
    """Of the slopes and then the intercept. `halvings` are each key's, by its last record."""
    solution, (keys, d), sizes = fit.solution, fit.slopes.shape, lags + 1
    # About the means, the slopes and the level have nothing in common.
    bread, row = np.zeros((keys, d + 1, padded(d + 1))), padded(d + 1)
    bread[:, :d, : d + 1], bread[:, d, d] = fit.inverse[:, :d], solution.reciprocals[:, d]
    panels = zeros((keys, row // LANES, d + 1, LANES))
    panels[:] = bread.reshape(keys, d + 1, -1, LANES).swapaxes(1, 2)
    rings = np.zeros((threads := threads_for(d), keys, 3), np.int64)
    rings[..., 0], rings[..., 1] = (ends := sizes.cumsum()) - sizes, sizes
    past, sums = zeros((ends[-1], row)), zeros((keys, 2, row))
    # Each thread takes some of the panels, and turns rings of its own.
    calls = [
        partial(_add, n, threads, panels, solution.means, (own, past, sums), np.ones((RUN, d + 1)))
        for n, own in enumerate(rings)
    ]
    for key, x, columns, weighted in fit.errors_in(spool):
        if fit.how.weight:
            weighted *= columns["weight"]
        if fit.how.half_life:
            weighted *= 0.5 ** (halvings[key] - columns["halvings"])
        in_parallel([partial(add, key, weighted, x) for add in calls])
    _drain((rings[0], past, sums))
    scale = solution.weight / fit.freedom / sizes
    return np.where(solution.live, np.sqrt(sums[:, 1, : d + 1] * scale[:, None]), np.nan)


@table_kernel
def _add(
    thread: int,
    threads: int,
    panels: Floats,
    means: Floats,
    state: tuple[Array, ...],
    offsets: Floats,
    keys: Array,
    errors: Floats,
    x: Floats,
) -> None:
    """`panels` are each key's inverse, cut into columns that are one vector wide."""
    i, width = 0, panels.shape[1]
    while i < len(keys):
        key, count = keys[i], 0
        while count < RUN and i + count < len(keys) and keys[i + count] == key:
            for j in range(len(x)):
                offsets[count, j] = x[j, i + count] - means[key, j]
            count += 1
        ring, sums = state[0][key], state[2][key]
        place = ring[2]
        for number in range(width * thread // threads, width * (thread + 1) // threads):
            ring[2], at = place, number * LANES
            for first in range(0, count, 8):
                influences = _eight_products(offsets[first:], panels[key, number])
                for nth in range(min(8, count - first)):
                    influence = errors[i + first + nth] * influences[nth]
                    _move(sums, state[1][_turn(ring)], at, influence)
        i += count


@inline
def _eight_products(rows: Floats, panel: Floats) -> tuple[Vector, ...]:
    """It takes eight sums at once to keep a processor's multipliers busy."""
    a = b = c = d = e = f = g = h = broadcast(0.0)
    for j in range(len(panel)):
        row = load(panel[j], 0)
        a, b = fma(rows[0, j], row, a), fma(rows[1, j], row, b)
        c, d = fma(rows[2, j], row, c), fma(rows[3, j], row, d)
        e, f = fma(rows[4, j], row, e), fma(rows[5, j], row, f)
        g, h = fma(rows[6, j], row, g), fma(rows[7, j], row, h)
    return a, b, c, d, e, f, g, h


@kernel
def _drain(state: tuple[Array, ...]) -> None:
    for key in range(len(state[0])):
        for _ in range(state[0][key, 1] - 1):
            oldest = state[1][_turn(state[0][key])]
            for at in range(0, len(oldest), LANES):
                _move(state[2][key], oldest, at, broadcast(0.0))


@inline
def _turn(ring: Array) -> int:
    """The next row of a key's ring, which has a start, a size and a place."""
    ring[2] = ring[2] + 1 if ring[2] + 1 < ring[1] else 0
    return int(ring[0] + ring[2])


@inline
def _move(sums: Floats, oldest: Floats, at: int, influence: Vector) -> None:
    """`sums` are the moving sum, and the sum of its squares."""
    moving = load(sums[0], at) + (influence - load(oldest, at))
    store(oldest, at, influence)
    store(sums[0], at, moving)
    store(sums[1], at, fma(moving, moving, load(sums[1], at)))
