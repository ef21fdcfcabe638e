"""Exact weighted least squares, one record at a time.

The centred sums of squares and products are kept as RᵀDR, with R unit upper triangular and D the
columns' pivots, and updated by Gentleman's Givens rotations without square roots. Nothing is
inverted, so flat or collinear input cannot blow up.
"""

from consumers.jit import inline
from online_lr.learners.lanes import first, lane, load, store
from online_lr.learners.state import LANES, MEAN, PIVOT, SPREAD, Floats, Record

NEGLIGIBLE = 1e-200


@inline
def is_rounding(pivot: float, spread: float, raw_squares: float) -> bool:
    """Whether all that is new in a column could be rounding: it is constant or collinear."""
    return pivot <= 1e-22 * spread + 1e-28 * raw_squares + NEGLIGIBLE


@inline
def eliminate(r: Floats, centred: Floats, news: Floats) -> None:
    """Find each column's `news`: what is left of it once the earlier columns have had their say."""
    d = len(r)
    for at in range(0, d + 1, LANES):
        rest = load(centred, at)
        for i in range(at):
            rest -= news[i] * load(r[i], at)
        for own in range(LANES):
            new = news[at + own] = lane(rest, own)
            if at + own >= d:
                break
            rest -= new * load(r[at + own], at)


@inline
def predict(
    options: Record, model: Record, columns: Floats, r: Floats, row: Floats, work: Floats
) -> float:
    """Leaves the record's news in `work` for `learn`. While there are fewer records than
    parameters, the prediction is the mean alone."""
    d, centred, news = len(r), work[0], work[1]
    for at in range(0, d + 1, LANES):
        # With the target taken as its mean, its news is minus what the features add.
        store(centred, at, first(d - at, load(row, at) - load(columns[MEAN], at)))
    eliminate(r, centred, news)
    return float(columns[MEAN, d] - (news[d] if model.learned >= d + options.intercept else 0.0))


@inline
def learn(
    options: Record,
    model: Record,
    columns: Floats,
    r: Floats,
    row: Floats,
    work: Floats,
    decay: float,
) -> None:
    d, centred, news = len(r), work[0], work[1]
    gain = 1.0 / model.weight if options.intercept else 0.0
    news[d] += row[d] - columns[MEAN, d]
    for at in range(0, d + 1, LANES):
        offsets = load(row, at) - load(columns[MEAN], at)
        store(centred, at, offsets)
        store(columns[MEAN], at, load(columns[MEAN], at) + gain * offsets)
        store(
            columns[SPREAD],
            at,
            decay * load(columns[SPREAD], at) + (1.0 - gain) * offsets * offsets,
        )
    rotate(columns, r, work, 1.0 - gain, decay, model.weight)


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
            store(r[i], at, keep[i] * old + take[i] * rest)
            rest -= news[i] * old
