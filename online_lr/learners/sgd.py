"""The default learner: a blend of eight linear models that forget at different speeds.

Each member predicts  ȳ + Σ slope·(x − x̄)  about running centres of its own, and takes an implicit
gradient step on columns divided by their running scale. A member whose centres are the last record
regresses changes on changes. Two members have their slopes set to least squares now and then,
which is what copes with collinear columns. A blend of linear models is linear, so there is one θ.

The members are the lanes of one `Lanes`: each line below acts on all eight.
"""

import numpy as np

from consumers.jit import inline
from online_lr.learners.lanes import Lanes, lane, larger, load, store, total
from online_lr.learners.state import (
    CHANGES,
    LANES,
    LAST,
    LEVELS,
    MEAN,
    MOVES,
    TINY,
    Array,
    Floats,
    Record,
)

# The floors under each member's gains. Until it meets its floor, a gain falls as 1/t.
CENTRE_GAINS = np.array([0.0, 0.002, 0.02, 0.1, 0.3, 1.0, 1.0, 1.0])
SLOPE_GAINS = np.array([0.0, 0.01, 0.1, 0.5, 0.02, 0.0, 0.03, 0.3])
CHANGES_DECAY = 0.998
WIDE = 64
SCALE_GAIN = 0.002
FIRST_MOVES = 4
"""A scale from fewer moves may be tiny by chance, and a step on it would give an absurd slope."""
BLEND_RATE = 0.125
BLEND_CAUTION = 0.25


@inline
def guess(members: Array, row: Floats) -> Lanes:
    """Every member's prediction."""
    d = len(members) - 1
    guesses = load(members[d].centre, 0)
    for j in range(d):
        guesses += load(members[j].slope, 0) * (row[j] - load(members[j].centre, 0))
    return guesses


@inline
def blend(model: Record, guesses: Lanes) -> float:
    """The members' weighted mean. Taken about one of them, it is exact where they agree."""
    first = lane(guesses, LEVELS)
    return float(first + total(load(model.trust, 0) * (guesses - first)))


@inline
def reweigh(model: Record, guesses: Lanes, prediction: float, error: float, pace: float) -> None:
    """Move trust to the members that pulled the blend towards the target."""
    gain = max(0.01 * pace, 1.0 / max(model.weight - 1.0, 1.0))
    model.blend_variance += gain * (error * error - model.blend_variance)
    pull = guesses - prediction
    merit, unit = (
        pace * BLEND_RATE * pull * (error - BLEND_CAUTION * pull),
        model.blend_variance + TINY,
    )
    factor = (unit + larger(merit, 0.0)) / (unit + larger(0.0 - merit, 0.0))
    store(model.trust, 0, load(model.trust, 0) * larger(factor, TINY))


@inline
def share_out(model: Record, pace: float) -> None:
    """Make the trust add up to 1 again. A share goes to all alike, so that a member can come back
    when the market changes."""
    trust, share = load(model.trust, 0), pace / (model.weight + 10.0)
    store(model.trust, 0, trust * ((1.0 - share) / total(trust)) + share / LANES)


@inline
def start(columns: Floats, members: Array, products: Floats, row: Floats) -> None:
    """Centre every member on this record and forget the earlier ones. The slopes stay."""
    for j in range(len(members)):
        members[j].centre[:] = columns[MEAN, j] = row[j]
    products[:] = 0.0


@inline
def unlearn(columns: Floats, members: Array) -> None:
    for j in range(len(members)):
        members[j].slope[:] = members[j].scale[:] = columns[MOVES, j] = 0.0


@inline
def learn(
    options: Record,
    model: Record,
    columns: Floats,
    members: Array,
    products: Floats,
    row: Floats,
    guesses: Lanes,
    decay: float,
    pace: float,
    work: Floats,
    directions: Floats,
) -> None:
    d = len(members) - 1
    young = 1.0 / model.weight
    centre_gain = larger(load(CENTRE_GAINS, 0), young) * options.intercept
    slope_gain = larger(load(SLOPE_GAINS, 0) * (1.0 / max(d, 1)), young) * pace

    length = 0.0 * centre_gain
    for j in range(d):
        member = members[j]
        centre, scale = load(member.centre, 0), load(member.scale, 0)
        offset = row[j] - centre
        store(member.centre, 0, centre + centre_gain * offset)
        # A column at rest keeps its scale, or its next move would look enormous.
        if row[j] != columns[LAST, j] or not options.intercept:
            gain = SCALE_GAIN
            if columns[MOVES, j] < 1.0 / SCALE_GAIN:
                columns[MOVES, j] += 1.0
                gain = 1.0 / columns[MOVES, j]
            scale += gain * (offset * offset - scale)
            store(member.scale, 0, scale)
        direction = offset / (scale + TINY) * (columns[MOVES, j] >= FIRST_MOVES)
        store(directions[j], 0, direction)
        length += offset * direction

    centre = load(members[d].centre, 0)
    store(members[d].centre, 0, centre + centre_gain * (row[d] - centre))

    # The implicit step: however large the gain or the record, it never overshoots.
    step = slope_gain * (row[d] - guesses) / (1.0 + slope_gain * length)
    # Products cost the square of the width, so a wide model that is under way takes a sample.
    stride = d // 8 if d > WIDE and model.weight > 8 * d else 1
    if len(products) and (stride == 1 or model.learned % stride == 0):
        gain, kept = young * stride * options.intercept, decay if stride == 1 else decay**stride
        _accumulate(columns, products, row, gain, options.intercept, kept, work)
    for j in range(d):
        store(members[j].slope, 0, load(members[j].slope, 0) + step * load(directions[j], 0))

    if len(products):
        model.until_solve -= 1
        if model.until_solve <= 0 and model.weight * pace >= d + 2:
            model.until_solve = min(1 + int(model.weight) // 4, max(64, 24 * d))
            _solve(products[0], members, LEVELS, work)
            _solve(products[1], members, CHANGES, work)


@inline
def _accumulate(
    columns: Floats,
    products: Floats,
    row: Floats,
    gain: float,
    centred: bool,
    decay: float,
    work: Floats,
) -> None:
    """Add a record to the upper triangles of the sums of products, of levels and of changes."""
    d, levels, changes = products.shape[1], work[0], work[1]
    faster = min(decay, CHANGES_DECAY)
    for at in range(0, d + 1, LANES):
        level = load(row, at) - load(columns[MEAN], at)
        change = load(row, at) - load(columns[LAST], at) * centred
        store(columns[MEAN], at, load(columns[MEAN], at) + gain * level)
        store(levels, at, level)
        store(changes, at, change)
        level *= 1.0 - gain
        for i in range(min(at + LANES, d)):
            of_levels, of_changes = products[0, i], products[1, i]
            store(of_levels, at, decay * load(of_levels, at) + levels[i] * level)
            store(of_changes, at, faster * load(of_changes, at) + changes[i] * change)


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
                store(work[k], at, load(work[k], at) - factor * load(work[i], at))
    for i in range(d - 1, -1, -1):
        if work[i, i] > 0.0:
            remainder = work[i, d]
            for k in range(i + 1, d):
                remainder -= work[i, k] * members[k].slope[member]
            members[i].slope[member] = remainder / work[i, i]
