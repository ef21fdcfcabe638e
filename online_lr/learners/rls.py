"""Exact weighted least squares, one record at a time.

The centred sums of squares and products are kept as RᵀDR, with R unit upper triangular and D the
columns' pivots, and updated by Gentleman's Givens rotations without square roots. Nothing is
inverted, so flat or collinear input cannot blow up.
"""

from consumers.jit import inline
from online_lr.arrays import Floats
from online_lr.learners.lanes import Lanes, fma, lane, load, spread, store, where
from online_lr.learners.state import LANES, MEAN, PIVOT, PLACES, SPREAD, Lesson, Turn

NEGLIGIBLE = 1e-200
ROUNDING = 1e-28
"""The share of a column's raw squares that rounding alone can leave as its spread."""


@inline
def is_rounding(pivot: float, spread: float, raw_squares: float) -> bool:
    """Whether all that is new in a column could be rounding: it is constant or collinear."""
    return pivot <= 1e-22 * spread + ROUNDING * raw_squares + NEGLIGIBLE


@inline
def eliminate(r: Floats, centred: Floats, news: Floats) -> None:
    """Find each column's `news`: what is left of it once the earlier columns have had their say."""
    d = len(r)
    for at in range(0, d + 1, LANES):
        rest = load(centred, at)
        for i in range(at):
            rest = fma(-news[i], load(r[i], at), rest)
        for own in range(LANES):
            new = news[at + own] = lane(rest, own)
            if at + own >= d:
                break
            rest = fma(-new, load(r[at + own], at), rest)


@inline
def predict(turn: Turn) -> tuple[float, Lanes]:
    """Leaves the record's news in `work` for `learn`. While there are fewer records than
    parameters, the prediction is the mean alone."""
    d, means, centred, news = turn.width, turn.columns[MEAN], turn.work[0], turn.work[1]
    for at in range(0, d + 1, LANES):
        # With the target taken as its mean, its news is minus what the features add.
        store(centred, at, where(load(PLACES) < d - at, load(turn.row, at) - load(means, at), 0.0))
    eliminate(turn.matrices[0], centred, news)
    is_settled = turn.model.learned >= d + turn.options.intercept
    return means[d] - (news[d] if is_settled else 0.0), spread(0.0)


@inline
def diverges(turn: Turn, error: float) -> bool:
    return False


@inline
def learn(turn: Turn, lesson: Lesson) -> None:
    d, means, spreads = turn.width, turn.columns[MEAN], turn.columns[SPREAD]
    centred, news, weight = turn.work[0], turn.work[1], turn.model.weight
    gain = turn.options.intercept / weight
    news[d] += turn.row[d] - means[d]
    for at in range(0, d + 1, LANES):
        offsets = load(turn.row, at) - load(means, at)
        store(centred, at, offsets)
        store(means, at, load(means, at) + gain * offsets)
        store(spreads, at, lesson.decay * load(spreads, at) + (1.0 - gain) * offsets * offsets)
    rotate(turn.columns, turn.matrices[0], turn.work, 1.0 - gain, lesson.decay, weight)


@inline
def rotate(
    columns: Floats, r: Floats, work: Floats, weight: float, decay: float, total: float
) -> None:
    """Add a record of this weight to RᵀDR, which then holds a `total` weight. `work` has the
    centred record and its news."""
    d, centred, news, keep, take = len(r), work[0], work[1], work[2], work[3]
    pivots, means = columns[PIVOT], columns[MEAN]
    lightness = 1.0 / weight  # It grows as each column takes its share, and may be infinite.
    for i in range(d):
        before, weighted = decay * pivots[i], news[i] / lightness
        after = before + weighted * news[i]
        if is_rounding(after, columns[SPREAD, i], total * means[i] * means[i]):
            keep[i], take[i], pivots[i] = 1.0, 0.0, before if before > NEGLIGIBLE else 0.0
        else:
            inverse = 1.0 / after
            keep[i], take[i], pivots[i] = before * inverse, weighted * inverse, after
            lightness += news[i] * news[i] / before
    pivots[d] = decay * pivots[d] + news[d] * news[d] / lightness
    # Whole groups of lanes reach left of the diagonal too. Nothing reads those entries.
    for at in range(0, d + 1, LANES):
        rest = load(centred, at)
        for i in range(min(at + LANES, d)):
            old = load(r[i], at)
            store(r[i], at, fma(take[i], rest, keep[i] * old))
            rest = fma(-news[i], old, rest)
