"""Least squares over a window, or with a ridge: the normal equations, solved at every record.

A record that leaves the window is subtracted from the sums. They are gathered anew from the window
whenever that has cancelled three digits, and after a few turnovers, so no rounding builds up.
"""

from typing import NamedTuple

import numpy as np

from online_lr.learners import elimination
from online_lr.learners.base import Learner
from online_lr.learners.least_squares import LeastSquares
from online_lr.learners.state import Context, Update
from online_lr.schema.results import Theta
from online_lr.utils import rings
from online_lr.utils.arrays import Array, Arrays, Floats, Struct, fields, struct, zeros
from online_lr.utils.errors import UsageError
from online_lr.utils.jit import inline
from online_lr.utils.vectors import LANES, Vector, broadcast, fma, load, padded, store

MAX_FEATURES = 256
CANCELLED = 1e-3
TOTALS = struct(
    count="f8",
    mass="f8",  # The sum of the weights, and the most that it has been since it was gathered.
    peak_mass="f8",
    first="i8",  # The serial numbers of the first and the last record in the sums.
    last="i8",
    removed="i8",  # How many have been subtracted.
    guessing="i8",  # For how many more records the slopes stay as they were given.
)
ROWS = ("origins", "means", "peaks", "slopes", "pivots")
"""The means are taken from the origins, so that they keep their digits at any price."""
ORIGINS, MEANS, PEAKS, SLOPES, PIVOTS = range(len(ROWS))
WEIGHT, TIME, SERIAL = range(1, 4)
"""In a row of the history, how far after the target."""


class State(NamedTuple):
    totals: Struct
    columns: Floats
    products: Floats
    """The upper triangle of the centred sums of products."""


class Windowed(Learner):
    def allocate(self) -> State:
        if (d := self.width) > MAX_FEATURES:
            raise UsageError(
                f"A window or a ridge takes at most {MAX_FEATURES} features, not {d:,}."
            )
        row = padded(d + 1)
        return State(zeros((0,), TOTALS), zeros((0, len(ROWS), row)), zeros((0, d + 1, row)))

    def views(self, state: State) -> dict[str, Array]:
        columns, products = (array[..., : self.width + 1] for array in state[1:])
        named = {name: columns[:, row] for row, name in enumerate(ROWS)}
        return fields(state.totals) | named | {"products": products}

    def _products(self, own: Arrays) -> Floats:
        return np.asarray(np.triu(own["products"]) + np.triu(own["products"], 1).swapaxes(1, 2))

    def theta(self, own: Arrays, model: Arrays) -> Theta:
        d, ridge, products = self.width, self.settings.ridge, self._products(own)
        slopes, means, live = (
            own["slopes"][:, :d],
            own["origins"] + own["means"],
            own["pivots"][:, :d] > 0,
        )
        intercept = means[:, d] - (slopes * means[:, :d]).sum(axis=1)

        # The covariance of the slopes is σ² A⁻¹ XᵀX A⁻¹, where A is XᵀX with the ridge.
        both = live[:, :, None] & live[:, None]
        inverse = both * np.linalg.inv(
            np.where(both, products[:, :d, :d] + ridge * np.eye(d), np.eye(d))
        )
        covariance = inverse - ridge * inverse @ inverse
        explained = (slopes * (products[:, :d, d] + ridge * slopes)).sum(axis=1)
        freedom = own["count"] - live.sum(axis=1) - self.settings.intercept
        variance = np.where(
            (freedom > 0) & (own["guessing"] == 0),
            (products[:, d, d] - explained).clip(0) / freedom,
            np.nan,
        )
        of_slopes = np.where(live, covariance.diagonal(0, 1, 2), np.nan)
        of_means = np.einsum("ki,kij,kj->k", means[:, :d], covariance, means[:, :d])
        of_intercept = np.where(self.settings.intercept, 1 / own["mass"] + of_means, np.nan)
        errors = np.sqrt(variance[:, None] * np.c_[of_slopes, of_intercept])
        return Theta(intercept, slopes.copy(), errors)

    def least_squares(self, own: Arrays, model: Arrays) -> LeastSquares:
        means = own["origins"] + own["means"]
        return LeastSquares.of(own["count"], own["mass"], means, self._products(own))

    def warm_start(self, own: Arrays, fit: LeastSquares, shared: Arrays) -> None:
        """With a window, the bank's history must hold the fit's records."""
        own["count"][:], own["mass"][:], own["peak_mass"][:] = fit.weight, fit.mass, fit.mass
        own["origins"][:], own["products"][:], own["peaks"][:] = (
            fit.means,
            fit.products,
            fit.squares,
        )
        own["slopes"][:, :-1], own["pivots"][:] = fit.theta.coefficients, fit.pivots
        own["guessing"][:] = self.guessing(fit, shared)
        own["last"][:] = shared["model.learned"] - 1
        own["first"][:] = shared["model.learned"] - fit.weight.round() * bool(self.settings.window)


def history_rows(x: Floats, y: Floats, weights: Floats, times: Array) -> Floats:
    """Their serial numbers, which come last, are left at 0."""
    return np.asarray(np.c_[x, y, weights, times, np.zeros(len(y))])


@inline
def predict(context: Context) -> tuple[float, Vector]:
    d, columns = context.width, context.state.columns
    change = columns[MEANS, d]
    for j in range(d):
        change += columns[SLOPES, j] * (context.row[j] - columns[ORIGINS, j] - columns[MEANS, j])
    return columns[ORIGINS, d] + change, broadcast(0.0)


@inline
def coefficients(context: Context, theta: Floats) -> None:
    d, columns = context.width, context.state.columns
    intercept = columns[ORIGINS, d] + columns[MEANS, d]
    for j in range(d):
        theta[1 + j] = columns[SLOPES, j]
        intercept -= columns[SLOPES, j] * (columns[ORIGINS, j] + columns[MEANS, j])
    theta[0] = intercept


@inline
def diverges(context: Context, error: float) -> bool:
    return False


@inline
def learn(context: Context, update: Update) -> None:
    d, (totals, columns, products) = context.width, context.state
    is_start = update.decay * totals.mass == 0.0
    if is_start:
        _clear(context, context.row)
        totals.first = context.model.learned
    elif context.history.most == 0:  # With no window to gather from, the origins follow the means.
        for j in range(d + 1):
            origin = columns[ORIGINS, j] + columns[MEANS, j]
            columns[MEANS, j] -= origin - columns[ORIGINS, j]
            columns[ORIGINS, j] = origin
    _add(context, context.row, update.weight, update.decay)
    if context.history.most:
        _slide(context, update.weight, is_start)
    totals.guessing = max(totals.guessing - 1, 0)
    if totals.guessing:
        return
    for j in range(d + 1):
        columns[SLOPES, j] = columns[PIVOTS, j] = 0.0
    if totals.count >= d + context.parameters.intercept or context.parameters.ridge:
        elimination.solve(products, d, context.parameters.ridge, context.work, columns[SLOPES])
        for j in range(d):
            columns[PIVOTS, j] = context.work[j, j]


@inline
def _clear(context: Context, origins: Floats) -> None:
    totals, columns, products = context.state
    totals.count = totals.mass = totals.peak_mass = totals.removed = 0
    products[:] = columns[MEANS] = columns[PEAKS] = 0.0
    for j in range(context.width + 1):
        columns[ORIGINS, j] = origins[j] * context.parameters.intercept


@inline
def _add(context: Context, row: Floats, weight: float, decay: float) -> None:
    """A negative weight takes a record out. `row` is padded with zeros."""
    d, (totals, columns, products), offsets = context.width, context.state, context.work[0]
    totals.mass = decay * totals.mass + weight
    totals.count = decay * totals.count + (1.0 if weight > 0.0 else -1.0)
    gain = context.parameters.intercept * weight / totals.mass
    for at in range(0, d + 1, LANES):
        offset = load(row, at) - load(columns[ORIGINS], at) - load(columns[MEANS], at)
        store(offsets, at, offset)
        store(columns[MEANS], at, fma(gain, offset, load(columns[MEANS], at)))
        offset *= weight * (1.0 - gain)
        for i in range(min(at + LANES, d + 1)):
            store(products[i], at, fma(offsets[i], offset, decay * load(products[i], at)))


@inline
def _slide(context: Context, weight: float, is_start: bool) -> None:
    """Put the record in the history, and take out of the sums those that leave it."""
    d, (totals, columns, products), pool = context.width, context.state, context.history
    ring, rows, time = pool.rings[context.key], pool.rows, context.model.time
    span, is_spoilt = context.parameters.window, False
    # The guard may have put an earlier model back, or the clock may have been set back.
    while ring.length and not is_start:
        newest = rows[rings.place(ring, ring.length - 1)]
        if newest[d + SERIAL] <= totals.last and not (span and newest[d + TIME] > time):
            break
        ring.length, is_spoilt = ring.length - 1, True
    totals.peak_mass = max(totals.peak_mass, totals.mass)
    for j in range(d + 1):
        columns[PEAKS, j] = max(columns[PEAKS, j], products[j, j])
    while ring.length:
        oldest = rows[rings.place(ring, 0)]
        if ring.length < pool.most and not (span and oldest[d + TIME] <= time - span):
            break
        if oldest[d + SERIAL] >= totals.first:
            _add_again(context, oldest, -1.0)
            totals.removed += 1
        rings.pop(ring)
    row, totals.last = rows[rings.push(pool, ring)], context.model.learned
    for j in range(d + 1):
        row[j] = context.row[j]
        is_spoilt |= not products[j, j] >= CANCELLED * columns[PEAKS, j]
    row[d + WEIGHT], row[d + TIME], row[d + SERIAL] = weight, time, totals.last
    is_spoilt |= totals.count > ring.length or not totals.mass >= CANCELLED * totals.peak_mass
    if is_spoilt or totals.removed > max(4 * ring.length, 64):
        _clear(context, context.row)
        for age in range(ring.length - 1, -1, -1):
            row = rows[rings.place(ring, age)]
            if row[d + SERIAL] >= totals.first:
                _add_again(context, row, 1.0)


@inline
def _add_again(context: Context, row: Floats, sign: float) -> None:
    """Of a row of the history."""
    values = context.work[1]
    for j in range(len(values)):
        values[j] = row[j] if j <= context.width else 0.0
    _add(context, values, sign * row[context.width + WEIGHT], 1.0)
