"""The default learner: a blend of eight linear models that forget at different speeds.

Each member predicts  ȳ + Σ slope·(x − x̄)  about running centres of its own, and takes an implicit
gradient step on columns divided by their running scale. A member whose centres are the last record
regresses changes on changes. Two members have their slopes set to least squares now and then,
which is what copes with collinear columns. A blend of linear models is linear, so there is one θ.

The members are the lanes of one `Lanes`: each line below acts on all eight.
"""

import math

import numpy as np

from consumers.jit import inline
from online_lr.arrays import Array, Floats, Record
from online_lr.learners.lanes import Lanes, fma, lane, larger, load, spread, store, total, where
from online_lr.learners.state import (
    CHANGES,
    FIRST_MOVES,
    LANES,
    LAST,
    LEVELS,
    MEAN,
    MOVES,
    TINY,
    WORK_ROWS,
    Lesson,
    Turn,
)

# The floors under each member's gains. Until it meets its floor, a gain falls as 1/t.
CENTRE_GAINS = np.array([0.0, 0.002, 0.02, 0.15, 0.3, 1.0, 1.0, 1.0])
SLOPE_GAINS = np.array([0.0, 0.01, 0.15, 0.4, 0.015, 0.0, 0.02, 0.5])
CHANGES_DECAY = 0.998
WIDE = 64
SCALE_MOVES = 500.0
"""About how many of a column's moves its scale remembers."""
BLEND_GAIN = 0.02
BLEND_CLIP = 100.0
BLEND_RATE = 0.2
BLEND_DARING = 0.35

# The rows of `work`. Those after them hold the directions of a step, or a system to solve.
LEVEL, CHANGE, SCALE_GAIN, DAMPING = range(WORK_ROWS)


@inline
def predict(turn: Turn) -> tuple[float, Lanes]:
    """The blend's prediction, and every member's."""
    members = turn.members
    guesses = load(members[turn.width].centre)
    for j in range(turn.width):
        guesses += load(members[j].slope) * (turn.row[j] - load(members[j].centre))
    first = lane(guesses, LEVELS)  # Taken about one member, the mean is exact where they agree.
    return first + total(load(turn.model.trust) * (guesses - first)), guesses


@inline
def diverges(turn: Turn, error: float) -> bool:
    return False


@inline
def learn(turn: Turn, lesson: Lesson) -> None:
    model, d = turn.model, turn.width
    if model.weight == 1.0 and turn.options.intercept:
        _start(turn)
        return
    young = 1.0 / model.weight
    _note_moves(turn)
    if lesson.telling:
        _reweigh(model, lesson)
    _step(turn, lesson, young)
    if len(turn.matrices):
        _accumulate(turn, young, lesson.decay)
        model.until_solve -= 1
        if model.until_solve <= 0 and model.weight * lesson.pace >= d + 2:
            model.until_solve = min(1 + int(model.weight) // 8, max(64, 24 * d))
            for which, member in enumerate((LEVELS, CHANGES)):
                _solve(turn.matrices[which], turn.members, member, turn.work[WORK_ROWS:])
    if lesson.telling:  # Apart from `_reweigh`, so that neither waits for the other's division.
        _share_out(model, lesson.pace)


@inline
def _start(turn: Turn) -> None:
    """Centre every member on this record and forget the earlier ones. The slopes stay."""
    for j, member in enumerate(turn.members):
        member.centre[:] = turn.columns[MEAN, j] = turn.row[j]
    turn.matrices[:] = 0.0


@inline
def _note_moves(turn: Turn) -> None:
    """Find each column's change, and from its count of moves the gain of its scale."""
    columns, work = turn.columns, turn.work
    for at in range(0, len(turn.row), LANES):
        change = fma(-turn.options.intercept, load(columns[LAST], at), load(turn.row, at))
        rests, moves = change == 0.0, load(columns[MOVES], at)
        moves += where(rests, 0.0, where(moves < SCALE_MOVES, 1.0, 0.0))
        store(columns[MOVES], at, moves)
        store(work[CHANGE], at, change)
        # A column at rest keeps its scale, or its next move would look enormous.
        store(work[SCALE_GAIN], at, where(rests, 0.0, 1.0 / moves))
        store(work[DAMPING], at, where(moves < FIRST_MOVES, math.inf, TINY))


@inline
def _step(turn: Turn, lesson: Lesson, young: float) -> None:
    """Move every member's centres, scales and slopes."""
    members, row, d = turn.members, turn.row, turn.width
    gains, dampings, directions = turn.work[SCALE_GAIN], turn.work[DAMPING], turn.work[WORK_ROWS]
    centre_gain = larger(load(CENTRE_GAINS), young) * turn.options.intercept
    floors = load(SLOPE_GAINS) * (lesson.pace / math.sqrt(max(d, 1)))
    slope_gain = larger(floors, young) * lesson.pace

    length = spread(0.0)
    for j in range(d):
        centre, scale = load(members[j].centre), load(members[j].scale)
        offset = row[j] - centre
        # By the scale from before, a move beyond all others takes the blame for the whole error.
        direction = offset / (scale + dampings[j])
        length = fma(offset, direction, length)
        store(members[j].centre, 0, fma(centre_gain, offset, centre))
        store(members[j].scale, 0, fma(gains[j], offset * offset - scale, scale))
        store(directions, j * LANES, direction)
    centre = load(members[d].centre)
    store(members[d].centre, 0, fma(centre_gain, row[d] - centre, centre))

    # The implicit step: however large the gain or the record, it never overshoots.
    step = slope_gain / fma(slope_gain, length, 1.0) * (row[d] - lesson.guesses)
    for j in range(d):
        store(members[j].slope, 0, fma(step, load(directions, j * LANES), load(members[j].slope)))


@inline
def _reweigh(model: Record, lesson: Lesson) -> None:
    """Move trust to the members that pulled the blend towards the target."""
    error, unit = lesson.issued_error, model.blend_variance
    # One huge error must not make all later ones look like nothing.
    square = min(error * error, BLEND_CLIP * unit) if unit > TINY else error * error
    unit += max(BLEND_GAIN * lesson.pace, 4.0 / (model.weight + 3.0)) * (square - unit)
    model.blend_variance = unit = max(unit, TINY)
    # At a caution of ½ a member is judged by its own error alone. Less lets errors cancel out.
    caution, pulls = 0.5 - BLEND_DARING * lesson.pace, lesson.pulls
    merit = lesson.pace * BLEND_RATE * pulls * fma(-caution, pulls, error)
    factor = larger(unit + merit, unit) / larger(unit - merit, unit)
    store(model.trust, 0, load(model.trust) * larger(factor, TINY))


@inline
def _share_out(model: Record, pace: float) -> None:
    """Make the trust add up to 1 again. A share goes to all alike, so that a member can come back
    when the market changes."""
    trust, share = load(model.trust), pace / (model.weight + 10.0)
    store(model.trust, 0, fma(trust, (1.0 - share) / total(trust), share / LANES))


@inline
def _accumulate(turn: Turn, young: float, decay: float) -> None:
    """Add a record to the upper triangles of the sums of products, of levels and of changes."""
    d, means, gain = turn.width, turn.columns[MEAN], young * turn.options.intercept
    if d > WIDE and turn.model.weight > 8 * d:  # Products cost the square of the width.
        stride = d // 8
        if turn.model.learned % stride:
            return
        gain, decay = gain * stride, decay**stride
    levels, changes, faster = turn.work[LEVEL], turn.work[CHANGE], min(decay, CHANGES_DECAY)
    for at in range(0, d + 1, LANES):
        level, change = load(turn.row, at) - load(means, at), load(changes, at)
        store(means, at, fma(gain, level, load(means, at)))
        store(levels, at, level)
        level *= 1.0 - gain
        for i in range(min(at + LANES, d)):
            of_levels, of_changes = turn.matrices[0, i], turn.matrices[1, i]
            store(of_levels, at, fma(levels[i], level, decay * load(of_levels, at)))
            store(of_changes, at, fma(changes[i], change, faster * load(of_changes, at)))


@inline
def _solve(products: Floats, members: Array, member: int, work: Floats) -> None:
    """Set a member's slopes to least squares. A column that adds nothing keeps its slope."""
    d = len(products)
    for i in range(d):
        for at in range(0, d + 1, LANES):
            store(work[i], at, load(products[i], at))
    for i in range(d):
        if work[i, i] <= 1e-10 * products[i, i] + TINY:
            work[i, i] = 0.0
            continue
        inverse = 1.0 / work[i, i]
        for k in range(i + 1, d):
            factor = work[i, k] * inverse
            for at in range(k // LANES * LANES, d + 1, LANES):
                store(work[k], at, fma(-factor, load(work[i], at), load(work[k], at)))
    for i in range(d - 1, -1, -1):
        if work[i, i] > 0.0:
            remainder = work[i, d]
            for k in range(i + 1, d):
                remainder -= work[i, k] * members[k].slope[member]
            members[i].slope[member] = remainder / work[i, i]
