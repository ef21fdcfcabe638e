"""Exact weighted least squares, one record at a time.

The centred sums of squares and products are kept as RᵀDR, with R unit upper triangular and D the
columns' pivots, and updated by Gentleman's Givens rotations without square roots. Nothing is
inverted, so flat or collinear input cannot blow up.

A column's innovation is the part of its value that the columns before it do not explain.
"""

from typing import NamedTuple

import numpy as np

from online_lr.learners.base import Learner
from online_lr.learners.least_squares import LeastSquares
from online_lr.learners.state import Context, Update
from online_lr.schema.results import Theta
from online_lr.utils.arrays import Array, Arrays, Floats, fill, zeros
from online_lr.utils.jit import inline, kernel
from online_lr.utils.vectors import (
    LANE_NUMBERS,
    LANES,
    Vector,
    broadcast,
    fma,
    lane,
    load,
    padded,
    store,
    where,
)

NEGLIGIBLE = 1e-200
ROUNDING = 1e-28
"""The fraction of a column's raw squares that rounding alone can leave about its mean."""
MEANS, SQUARES, PIVOTS, MASS, GUESS = range(5)
CENTRED, INNOVATIONS, KEEP, TAKE = range(4)  # The rows of `work`.


class State(NamedTuple):
    moments: Floats
    """A row each for the columns' means, their sums of squares about those, and D. The next
    begins with the sum of the records' weights. The last has the slopes that stand in after an
    amendment, and then for how many more records."""
    factor: Floats
    """R. Only the part above the diagonal means anything."""


class Rls(Learner):
    options = ("half_life", "weight", "window", "ridge")
    """The last two are served by `windowed`."""

    def allocate(self) -> State:
        row = padded(self.width + 1)
        return State(zeros((0, GUESS + 1, row)), zeros((0, self.width, row)))

    def views(self, state: State) -> dict[str, Array]:
        moments, factor = (array[..., : self.width + 1] for array in state)
        rows = {"means": MEANS, "squares": SQUARES, "pivots": PIVOTS, "guess": GUESS}
        named = {name: moments[:, row] for name, row in rows.items()}
        return named | {"mass": moments[:, MASS, 0], "factor": factor}

    def _triangle(self, own: Arrays) -> Floats:
        return np.triu(own["factor"], 1) + np.eye(self.width, self.width + 1)

    def theta(self, own: Arrays, model: Arrays) -> Theta:
        d, r, has_intercept = self.width, self._triangle(own), self.settings.intercept
        inverse = np.linalg.inv(r[:, :, :d])
        slopes = (inverse * r[:, None, :, d]).sum(axis=2)
        slopes[model["learned"] < d + has_intercept] = 0.0
        is_guess = own["guess"][:, d] > 0
        slopes[is_guess] = own["guess"][is_guess, :d]
        means, pivots = own["means"][:, :d], own["pivots"][:, :d]
        intercept = own["means"][:, d] - (slopes * means).sum(axis=1)

        # The covariance of the slopes is σ² R⁻¹ D⁻¹ R⁻ᵀ, over the columns that add anything.
        live = pivots > 0
        freedom = model["weight"] - live.sum(axis=1) - has_intercept
        variance = np.where((freedom > 0) & ~is_guess, own["pivots"][:, d] / freedom, np.nan)
        precision = np.where(live, 1 / pivots, 0.0)
        of_slopes = np.where(live, (inverse**2 * precision[:, None]).sum(axis=2), np.nan)
        of_means = ((means[:, :, None] * inverse).sum(axis=1) ** 2 * precision).sum(axis=1)
        of_intercept = np.where(has_intercept, 1 / own["mass"] + of_means, np.nan)
        return Theta(intercept, slopes, np.sqrt(variance[:, None] * np.c_[of_slopes, of_intercept]))

    @np.errstate(all="ignore")
    def least_squares(self, own: Arrays, model: Arrays) -> LeastSquares:
        moments = own["means"], own["squares"], self._triangle(own), own["pivots"]
        return LeastSquares(self.theta(own, model), model["weight"], own["mass"], *moments)

    def warm_start(self, own: Arrays, fit: LeastSquares, shared: Arrays) -> None:
        records = self.guessing(fit, shared)
        guess = np.c_[np.where(records[:, None], fit.theta.coefficients, 0), records]
        fill(own, vars(fit) | {"guess": guess})

    def add_feature(self, own: Arrays, feature: int, value: float) -> None:
        own["means"][:, feature] = value

    def merge(self, own: Arrays, parts: Arrays) -> None:
        d, row, weights = self.width, padded(self.width + 1), parts["mass"]
        whole = State(zeros((1, GUESS + 1, row)), zeros((1, d, row)))
        named, apart = self.views(whole), parts["means"] - parts["means"][0]
        shift = np.average(apart, axis=0, weights=weights)
        named["means"][0], apart = parts["means"][0] + shift, apart - shift
        named["squares"][0] = parts["squares"].sum(axis=0) + weights @ np.square(apart)
        named["pivots"][0, d], named["mass"][0] = parts["pivots"][:, d].sum(), weights.sum()
        # A part's RᵀDR is d weighted records, and the distance of its mean is one more.
        rows = zeros((len(weights) * (d + 1), row))
        rows[:, : d + 1] = np.concatenate([*self._triangle(parts), apart])
        row_weights, state = (
            np.r_[parts["pivots"][:, :d].ravel(), weights],
            State(*(a[0] for a in whole)),
        )
        _add_rows(state, rows, row_weights, weights.sum(), zeros((4, row)))
        fill(own, named)


@inline
def is_rounding(pivot: float, squares: float, raw_squares: float) -> bool:
    """Whether all that is new in a column could be rounding: it is constant or collinear."""
    return pivot <= 1e-22 * squares + ROUNDING * raw_squares + NEGLIGIBLE


@inline
def predict(context: Context) -> tuple[float, Vector]:
    """Leaves the record's innovations in `work` for `learn`. While there are fewer records than
    parameters, the prediction is the mean alone."""
    d, means, work = context.width, context.state.moments[MEANS], context.work
    for at in range(0, d + 1, LANES):
        # With the target taken as its mean, its innovation is minus what the features add.
        offsets = load(context.row, at) - load(means, at)
        store(work[CENTRED], at, where(load(LANE_NUMBERS) < d - at, offsets, 0.0))
    _eliminate(context.state.factor, work[CENTRED], work[INNOVATIONS])
    is_settled = context.model.learned >= d + context.parameters.intercept
    change, guess = -work[INNOVATIONS, d] if is_settled else 0.0, context.state.moments[GUESS]
    if guess[d] > 0.0:
        change = 0.0
        for j in range(d):
            change += guess[j] * work[CENTRED, j]
    return means[d] + change, broadcast(0.0)


@inline
def coefficients(context: Context, theta: Floats) -> None:
    d, r, means = context.width, context.state.factor, context.state.moments[MEANS]
    is_settled = context.model.learned >= d + context.parameters.intercept
    intercept, guess = means[d], context.state.moments[GUESS]
    for i in range(d - 1, -1, -1):
        slope = r[i, d] * is_settled
        for k in range(i + 1, d):
            slope -= r[i, k] * theta[1 + k]
        slope = guess[i] if guess[d] > 0.0 else slope
        theta[1 + i] = slope + 0.0
        intercept -= slope * means[i]
    theta[0] = intercept


@inline
def diverges(context: Context, error: float) -> bool:
    return False


@inline
def learn(context: Context, update: Update) -> None:
    d, row, work, mass = context.width, context.row, context.work, context.state.moments[MASS]
    means, squares = context.state.moments[MEANS], context.state.moments[SQUARES]
    weight = mass[0] = update.decay * mass[0] + update.weight
    gain = context.parameters.intercept * update.weight / weight
    share = update.weight * (1.0 - gain)
    if context.state.moments[GUESS, d] > 0.0:
        context.state.moments[GUESS, d] -= 1.0
    if update.discard:
        context.state.factor[:] = means[:] = 0.0
        predict(context)
    work[INNOVATIONS, d] += row[d] - means[d]
    for at in range(0, d + 1, LANES):
        offsets = load(row, at) - load(means, at)
        store(work[CENTRED], at, offsets)
        store(means, at, load(means, at) + gain * offsets)
        store(squares, at, update.decay * load(squares, at) + share * offsets * offsets)
    _rotate(context.state, work, share, update.decay, weight)


@kernel
def _add_rows(state: State, rows: Floats, weights: Floats, total: float, work: Floats) -> None:
    for i in range(len(rows)):
        for j in range(rows.shape[1]):
            work[CENTRED, j] = rows[i, j]
        _eliminate(state.factor, work[CENTRED], work[INNOVATIONS])
        _rotate(state, work, weights[i], 1.0, total)


@inline
def _eliminate(r: Floats, centred: Floats, innovations: Floats) -> None:
    """Solve Rᵀ·innovations = centred."""
    d = len(r)
    for at in range(0, d + 1, LANES):
        rest = load(centred, at)
        for i in range(at):
            rest = fma(-innovations[i], load(r[i], at), rest)
        for own in range(LANES):
            new = innovations[at + own] = lane(rest, own)
            if at + own >= d:
                break
            rest = fma(-new, load(r[at + own], at), rest)


@inline
def _rotate(state: State, work: Floats, weight: float, decay: float, total: float) -> None:
    """Add the record in `work`, of this weight, to RᵀDR, which then holds a `total` weight."""
    r, pivots, means = state.factor, state.moments[PIVOTS], state.moments[MEANS]
    d, new, keep, take = len(r), work[INNOVATIONS], work[KEEP], work[TAKE]
    inverse_weight = 1.0 / weight  # It grows as each column takes its part, and may be infinite.
    for i in range(d):
        before, weighted = decay * pivots[i], new[i] / inverse_weight
        after = before + weighted * new[i]
        if is_rounding(after, state.moments[SQUARES, i], total * means[i] * means[i]):
            keep[i], take[i], pivots[i] = 1.0, 0.0, before if before > NEGLIGIBLE else 0.0
        else:
            inverse = 1.0 / after
            keep[i], take[i], pivots[i] = before * inverse, weighted * inverse, after
            inverse_weight += new[i] * new[i] / before
    pivots[d] = decay * pivots[d] + new[d] * new[d] / inverse_weight
    # Whole vectors reach left of the diagonal too. Nothing reads those entries.
    for at in range(0, d + 1, LANES):
        rest = load(work[CENTRED], at)
        for i in range(min(at + LANES, d)):
            old = load(r[i], at)
            store(r[i], at, fma(take[i], rest, keep[i] * old))
            rest = fma(-new[i], old, rest)
