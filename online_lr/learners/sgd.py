"""The default learner: a blend of eight linear experts that forget at different speeds.

Each expert predicts  ȳ + Σ slope·(x − x̄)  about running centres of its own, and takes an implicit
gradient step on columns divided by their running scale. An expert whose centres are the last record
regresses changes on changes. Two experts have their slopes set to least squares now and then,
which is what copes with collinear columns. A blend of linear models is linear, so there is one θ.

The experts are the lanes of one vector: each line of the compiled code acts on all eight.
"""

import math
from typing import NamedTuple

import numpy as np

from online_lr.learners import elimination, shrinkage
from online_lr.learners.base import Learner
from online_lr.learners.least_squares import LeastSquares
from online_lr.learners.state import LAST, Context, Update
from online_lr.schema.results import Theta
from online_lr.utils.arrays import Array, Arrays, Floats, Struct, fields, struct, zeros
from online_lr.utils.jit import inline
from online_lr.utils.vectors import (
    LANES,
    VECTOR,
    Vector,
    broadcast,
    fma,
    lane,
    load,
    maximum,
    padded,
    store,
    total,
    where,
)

# The floors under each expert's gains. Until it meets its floor, a gain falls as 1/t.
CENTRE_GAINS = np.array([0.0, 0.002, 0.02, 0.15, 0.3, 1.0, 1.0, 1.0])
SLOPE_GAINS = np.array([0.0, 0.01, 0.15, 0.4, 0.015, 0.0, 0.02, 0.5])
LEVELS, CHANGES = 0, 5
"""The lanes of the two least-squares experts."""
CHANGES_DECAY = 0.998
WIDE, MAX_SOLVED = 64, 256
"""With more features than these, least squares goes by a sample of the records, or is left out."""
FIRST_MOVES, SCALE_MOVES = 5, 500.0
"""A column's scale may be tiny by chance before so many moves, and remembers about so many."""
BLEND_GAIN, BLEND_CLIP, BLEND_RATE, BLEND_DARING = 0.02, 100.0, 0.2, 0.35
FEW = 12
TINY = 1e-100

BLEND = struct(weights=VECTOR, variance="f8", until_solve="i8", target_squares="f8", is_still="?")
EXPERTS = struct(centres=VECTOR, slopes=VECTOR, scales=VECTOR)
MOVES, MEANS = range(2)
LEVEL, CHANGE, SCALE_GAIN, DAMPING, REST = range(5)  # The rows of `work`.


class State(NamedTuple):
    blend: Struct
    experts: Array
    """An `EXPERTS` for each column."""
    statistics: Floats
    """A row each for how often the columns have moved, up to `SCALE_MOVES`, and for their means."""
    products: Floats
    """The upper triangles of the sums of products: of centred levels, and of changes."""


class Sgd(Learner):
    options, keeps_memo = ("half_life",), True

    def allocate(self) -> State:
        d, row = self.width, padded(self.width + 1)
        products = zeros((0, 2 * (d <= MAX_SOLVED), d, row))
        return State(zeros((0,), BLEND), zeros((0, d + 1), EXPERTS), zeros((0, 2, row)), products)

    def views(self, state: State) -> dict[str, Array]:
        statistics, products = (array[..., : self.width + 1] for array in state[2:])
        named = fields(state.blend) | fields(state.experts)
        named |= {"moves": statistics[:, MOVES], "means": statistics[:, MEANS]}
        return named | ({"products": products} if self.width <= MAX_SOLVED else {})

    def initialise(self, own: Arrays) -> None:
        # Until labels say otherwise, a forecast leans on the expert nearest to "no change".
        leaning = 0.6 * bool(self.settings.horizon)
        own["weights"][:] = (1 - leaning) / LANES + leaning * (np.arange(LANES) == CHANGES)

    def theta(self, own: Arrays, model: Arrays) -> Theta:
        weights, centres, slopes = own["weights"], own["centres"], own["slopes"][:, :-1]
        weights = np.where(own["is_still"][:, None], np.arange(LANES) == LEVELS, weights)
        theta = Theta(np.empty(len(weights)), np.empty(slopes.shape[:2]))
        for keys in (slice(at, at + 1000) for at in range(0, len(weights), 1000)):  # Saves memory.
            intercepts = centres[keys, -1] - (slopes[keys] * centres[keys, :-1]).sum(axis=1)
            theta.intercept[keys] = (weights[keys] * intercepts).sum(axis=1)
            theta.coefficients[keys] = (weights[keys, None] * slopes[keys]).sum(axis=2)
        return theta

    def warm_start(self, own: Arrays, fit: LeastSquares, shared: Arrays) -> None:
        """All experts start with the fit's slopes. Where it has not clearly beaten "no change", its
        past would only hold them back: they are then centred on the last record, and forget it."""
        helps = 2 * shared["score.squared"] <= shared["score.baseline_squared"]
        helps |= not self.settings.intercept  # Then there are no centres.
        own["means"][:] = np.where(helps[:, None], fit.means, shared["range.last"])
        own["centres"][:] = own["means"][:, :, None]
        own["slopes"][:, :-1] = fit.theta.coefficients[:, :, None]
        own["variance"][:], own["target_squares"][:] = (
            helps * shared["model.variance"],
            fit.squares[:, -1],
        )
        own["until_solve"][:] = helps * 5 * (self.width + 1)  # The changes have yet to be seen.
        if "products" in own:
            weighted = fit.factor[:, :, :-1] * fit.pivots[:, :-1, None]
            own["products"][:, 0] = weighted.transpose(0, 2, 1) @ fit.factor
        shared["model.weight"][~helps] = 0.0

    def least_squares(self, own: Arrays, model: Arrays) -> LeastSquares | None:
        if self.width > WIDE:
            return None
        upper = np.pad(np.triu(own["products"][:, 0]), [(0, 0), (0, 1), (0, 0)])
        upper[:, -1, -1] = own["target_squares"]
        products = upper + np.triu(upper, 1).swapaxes(1, 2)
        return LeastSquares.of(model["weight"], model["weight"], own["means"], products)

    def add_feature(self, own: Arrays, feature: int, value: float) -> None:
        own["means"][:, feature] = own["centres"][:, feature] = value


@inline
def predict(context: Context) -> tuple[float, Vector]:
    """The blend's prediction, and every expert's."""
    experts, row, blend = context.state.experts, context.row, context.state.blend
    predictions = load(experts[context.width].centres)
    for j in range(context.width):
        predictions += load(experts[j].slopes) * (row[j] - load(experts[j].centres))
    return lane(predictions, LEVELS) if blend.is_still else _blend(blend, predictions), predictions


@inline
def _blend(blend: Struct, predictions: Vector) -> float:
    first = lane(predictions, LEVELS)  # Taken about one expert, the mean is exact where they agree.
    return float(first + total(load(blend.weights) * (predictions - first)))


@inline
def coefficients(context: Context, theta: Floats) -> None:
    experts, blend = context.state.experts, context.state.blend
    intercepts = load(experts[context.width].centres)
    for j in range(context.width):
        slopes = load(experts[j].slopes)
        intercepts -= slopes * load(experts[j].centres)
        theta[1 + j] = lane(slopes, LEVELS) if blend.is_still else _blend(blend, slopes)
    theta[0] = lane(intercepts, LEVELS) if blend.is_still else _blend(blend, intercepts)


@inline
def diverges(context: Context, error: float) -> bool:
    return False


@inline
def learn(context: Context, update: Update) -> None:
    state, weight, d = context.state, context.model.weight, context.width
    if context.model.age == 0:  # A start, or a jump. Unless spoilt, the slopes are a first guess.
        state.products[:] = state.statistics[MOVES] = state.blend.target_squares = 0.0
        if update.discard:
            state.blend.weights[:], state.blend.variance = 1.0 / LANES, 0.0
            for experts in state.experts:
                experts.slopes[:] = experts.scales[:] = 0.0
    if weight == 1.0 and context.parameters.intercept:
        for j, experts in enumerate(state.experts):
            experts.centres[:] = state.statistics[MEANS, j] = context.row[j]
        state.products[:] = state.blend.target_squares = 0.0
        return
    _note_moves(context)
    if update.is_informative:
        _reweigh(context, update)
    _step(context, update, 1.0 / weight)
    if len(state.products):
        _accumulate(context, 1.0 / weight, update.decay)
        state.blend.until_solve -= 1
        if state.blend.until_solve <= 0 and weight * update.overlap_weight >= d + 2:
            state.blend.until_solve = min(1 + int(weight) // 8, max(64, 24 * d))
            for which, expert in enumerate((LEVELS, CHANGES)):
                _solve(state.products[which], state.experts, expert, context.work[REST:])
            if context.model.age < 2 * d + FEW:
                _follow_a_line(state, weight * update.overlap_weight - d - 1.0)
    if update.is_informative:  # Apart from `_reweigh`, so that neither waits for a division.
        _normalise(state.blend, update.overlap_weight / (weight + 10.0))
    # Moving centres can profit from a price's bounce, but their θ goes wrong once it is frozen and
    # the price wanders off. Bounce at most halves the squared error, so a larger gain is real.
    is_real = 4.0 * state.blend.variance < context.model.change_variance
    state.blend.is_still = shrinkage.wanders(context.model) and not is_real


@inline
def _follow_a_line(state: State, freedom: float) -> None:
    """Where the first few records lie on a line too well for chance, give all experts its slopes.
    Their own steps would take far longer to find it."""
    d, explained = len(state.experts) - 1, 0.0
    for j in range(d):
        explained += state.experts[j].slopes[LEVELS] * state.products[0, j, d]
    unexplained = abs(1.0 - explained / state.blend.target_squares)
    if unexplained < 0.1 and unexplained ** (freedom / 2.0) < 1e-3:
        for j in range(d):
            state.experts[j].slopes[:] = state.experts[j].slopes[LEVELS]


@inline
def _note_moves(context: Context) -> None:
    """Find each column's change, and from its count of moves the gain of its scale."""
    counts, work, row = context.state.statistics[MOVES], context.work, context.row
    for at in range(0, len(row), LANES):
        change = fma(-context.parameters.intercept, load(context.ranges[LAST], at), load(row, at))
        rests, moves = change == 0.0, load(counts, at)
        moves += where(rests, 0.0, where(moves < SCALE_MOVES, 1.0, 0.0))
        store(counts, at, moves)
        store(work[CHANGE], at, change)
        # A column at rest keeps its scale, or its next move would look enormous.
        store(work[SCALE_GAIN], at, where(rests, 0.0, 1.0 / moves))
        store(work[DAMPING], at, where(moves < FIRST_MOVES, math.inf, TINY))


@inline
def _step(context: Context, update: Update, mean_gain: float) -> None:
    """Move every expert's centres, scales and slopes. `mean_gain` is 1/t."""
    experts, row, d, work = context.state.experts, context.row, context.width, context.work
    gains, dampings, directions = work[SCALE_GAIN], work[DAMPING], work[REST]
    centre_gain = maximum(load(CENTRE_GAINS), mean_gain) * context.parameters.intercept
    floors = load(SLOPE_GAINS) * (update.overlap_weight / math.sqrt(max(d, 1)))
    slope_gain = maximum(floors, mean_gain) * update.overlap_weight

    length = broadcast(0.0)
    for j in range(d):
        centre, scale = load(experts[j].centres), load(experts[j].scales)
        offset = row[j] - centre
        # By the scale from before, a move beyond all others takes the blame for the whole error.
        direction = offset / (scale + dampings[j])
        length = fma(offset, direction, length)
        store(experts[j].centres, 0, fma(centre_gain, offset, centre))
        store(experts[j].scales, 0, fma(gains[j], offset * offset - scale, scale))
        store(directions, j * LANES, direction)
    centre = load(experts[d].centres)
    store(experts[d].centres, 0, fma(centre_gain, row[d] - centre, centre))

    # The implicit step: however large the gain or the record, it never overshoots.
    step = slope_gain / fma(slope_gain, length, 1.0) * (row[d] - update.memo)
    for j in range(d):
        store(experts[j].slopes, 0, fma(step, load(directions, j * LANES), load(experts[j].slopes)))


@inline
def _reweigh(context: Context, update: Update) -> None:
    """Move weight to the experts that pulled the blend towards the target."""
    blend, overlap = context.state.blend, update.overlap_weight
    issued = _blend(blend, update.issued_memo) if blend.is_still else update.issued_prediction
    error, unit = context.row[context.width] - issued, blend.variance
    # One huge error must not make all later ones look like nothing.
    square = min(error * error, BLEND_CLIP * unit) if unit > TINY else error * error
    unit += max(BLEND_GAIN * overlap, 4.0 / (context.model.weight + 3.0)) * (square - unit)
    blend.variance = unit = max(unit, TINY)
    # At a caution of ½ an expert is judged by its own error alone. Less lets errors cancel out.
    caution, pulls = 0.5 - BLEND_DARING * overlap, update.issued_memo - issued
    merit = overlap * BLEND_RATE * pulls * fma(-caution, pulls, error)
    factor = maximum(unit + merit, unit) / maximum(unit - merit, unit)
    store(blend.weights, 0, load(blend.weights) * maximum(factor, TINY))


@inline
def _normalise(blend: Struct, mixing: float) -> None:
    """Make the weights add up to 1 again. The fraction `mixing` goes to all experts alike, so that
    any can come back when the market changes."""
    weights = load(blend.weights)
    store(blend.weights, 0, fma(weights, (1.0 - mixing) / total(weights), mixing / LANES))


@inline
def _accumulate(context: Context, mean_gain: float, decay: float) -> None:
    """Add a record to the sums of products, of levels and of changes."""
    d, state, work = context.width, context.state, context.work
    means, gain = state.statistics[MEANS], mean_gain * context.parameters.intercept
    if d > WIDE and context.model.weight > 8 * d:  # Products cost the square of the width.
        stride = d // 8
        if context.model.learned % stride:
            return
        gain, decay = gain * stride, decay**stride
    offset = context.row[d] - means[d]
    state.blend.target_squares = decay * state.blend.target_squares + (1.0 - gain) * offset * offset
    levels, changes, faster = work[LEVEL], work[CHANGE], min(decay, CHANGES_DECAY)
    for at in range(0, d + 1, LANES):
        level, change = load(context.row, at) - load(means, at), load(changes, at)
        store(means, at, fma(gain, level, load(means, at)))
        store(levels, at, level)
        level *= 1.0 - gain
        for i in range(min(at + LANES, d)):
            of_levels, of_changes = state.products[0, i], state.products[1, i]
            store(of_levels, at, fma(levels[i], level, decay * load(of_levels, at)))
            store(of_changes, at, fma(changes[i], change, faster * load(of_changes, at)))


@inline
def _solve(products: Floats, experts: Array, expert: int, work: Floats) -> None:
    """Set an expert's slopes to least squares. A column that adds nothing keeps its slope."""
    d, slopes = len(products), work[len(products)]
    for j in range(d):
        slopes[j] = experts[j].slopes[expert]
    elimination.solve(products, d, 0.0, work, slopes)
    for j in range(d):
        experts[j].slopes[expert] = slopes[j]
