"""Standard errors that allow for correlated errors, as on price levels and overlapping horizons.

A record's influence on θ is (XᵀWX)⁻¹·x·w·error. With Bartlett's weights over L lags, θ's variance
is the sum of the squares of all moving sums of L + 1 influences, over L + 1.
"""

import numpy as np

from online_lr.batch.refit.fit import Fit
from online_lr.batch.refit.spool import Spool
from online_lr.utils.arrays import Array, Floats, zeros
from online_lr.utils.jit import inline, kernel
from online_lr.utils.vectors import LANES, Vector, broadcast, fma, load, padded, store

MOST_VALUES = 1 << 22
"""That one key's lags may hold."""
PERSISTENCE = np.dtype([(name, "f8") for name in ("last", "products", "squares", "largest")])


@kernel
def add_errors(sums: Array, keys: Array, y: Floats, predictions: Floats) -> None:
    """Gather each key's `PERSISTENCE`."""
    for i in range(len(keys)):
        own, error = sums[keys[i]], y[i] - predictions[i]
        own.products += own.last * error
        own.squares += error * error
        own.last, own.largest = error, max(own.largest, abs(error))


@np.errstate(all="ignore")
def choose_lags(fit: Fit, sums: Array) -> Array:
    """By Andrews' rule for AR(1) errors. They are at least Newey and West's and the horizon, and
    at most a quarter of the records."""
    counts, rho = fit.solution.counts, np.nan_to_num(sums["products"] / sums["squares"])
    andrews = 1.1447 * np.cbrt(counts * np.square(2 * rho / (1 - rho * rho)))
    least = np.maximum(
        4 * (counts / 100) ** (2 / 9), fit.how.horizon.records if fit.how.horizon else 0
    )
    most = np.minimum(counts // 4, MOST_VALUES // (fit.slopes.shape[1] + 1))
    return np.asarray(np.fmin(np.fmax(andrews, least), most).astype(np.int64))


@np.errstate(all="ignore")
def standard_errors(fit: Fit, spool: Spool, halvings: Floats, lags: Array) -> Floats:
    """Of the slopes and then the intercept. `halvings` are each key's, by its last record."""
    solution, (keys, d) = fit.solution, fit.slopes.shape
    # About the means, the slopes and the level have nothing in common.
    bread, row = zeros((keys, d + 1, padded(d + 1))), padded(d + 1)
    bread[:, :d, :d] = solution.swept[:, :d, :d] * (fit.live[:, :d, None] & fit.live[:, None, :d])
    bread[:, :d, d] = -np.einsum("kij,kj->ki", bread[:, :d, :d], solution.means[:, :d])
    bread[:, d, d] = 1 / solution.mass
    rings = np.c_[(lags + 1).cumsum() - lags - 1, lags + 1, np.zeros(keys, np.int64)]
    state = rings, zeros((int((lags + 1).sum()), row)), zeros((keys, 2, row))
    means, offsets = np.ascontiguousarray(solution.means), np.ones((4, d + 1))
    for x, columns in spool.read():
        key = columns["key"].astype(np.intp)
        weighted = columns["y"] - fit.predict(key, x)
        if fit.how.weight:
            weighted *= columns["weight"]
        if fit.how.half_life:
            weighted *= 0.5 ** (halvings[key] - columns["halvings"])
        _add(bread, means, state, key, x, weighted, offsets)
    _drain(state)
    freedom = solution.weight - fit.live.sum(axis=1)
    scale = np.where(freedom > 0, solution.weight / freedom / (lags + 1), np.nan)
    return np.where(fit.live, np.sqrt(state[2][:, 1, : d + 1] * scale[:, None]), np.nan)


@kernel
def _add(
    bread: Floats,
    means: Floats,
    state: tuple[Array, ...],
    keys: Array,
    x: Floats,
    errors: Floats,
    offsets: Floats,
) -> None:
    """Up to four records of one key go together, so that its `bread` is read once for all."""
    i = 0
    while i < len(keys):
        key, count = keys[i], 0
        while count < 4 and i + count < len(keys) and keys[i + count] == key:
            for j in range(len(x)):
                offsets[count, j] = x[j, i + count] - means[key, j]
            count += 1
        ring = state[0][key]
        place = ring[2]
        for at in range(0, offsets.shape[1], LANES):
            a = b = c = d = broadcast(0.0)
            for j in range(offsets.shape[1]):
                row = load(bread[key, j], at)
                a, b = fma(offsets[0, j], row, a), fma(offsets[1, j], row, b)
                c, d = fma(offsets[2, j], row, c), fma(offsets[3, j], row, d)
            ring[2] = place
            for nth in range(count):
                influence = a if nth == 0 else b if nth == 1 else c if nth == 2 else d
                _move(state[2][key], state[1][_turn(ring)], at, errors[i + nth] * influence)
        i += count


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
