"""Exact weighted least squares, one record at a time.

The centred sums of squares and products are kept as RᵀDR, with R unit upper triangular and D the
columns' pivots, and updated by Gentleman's Givens rotations without square roots. Nothing is
inverted, so flat or collinear input cannot blow up.
"""

from consumers.jit import inline
from online_lr.learners.lanes import load, store
from online_lr.learners.state import LANES, Array, Floats, Record

NEGLIGIBLE = 1e-200


@inline
def is_rounding(pivot: float, spread: float, raw_squares: float) -> bool:
    """Whether all that is new in a column could be rounding: it is constant or collinear."""
    return pivot <= 1e-22 * spread + 1e-28 * raw_squares + NEGLIGIBLE


@inline
def predict(
    options: Record, model: Record, columns: Array, r: Floats, row: Floats, rest: Floats
) -> float:
    """The mean plus what each column adds to the earlier ones; the mean alone while there are
    fewer records than parameters."""
    d = len(columns) - 1
    if model.learned < d + options.intercept:
        return float(columns[d].mean)
    for j in range(d):
        rest[j] = row[j] - columns[j].mean
    rest[d] = 0.0
    for i in range(d):
        new = rest[i]
        for at in range((i + 1) // LANES * LANES, d + 1, LANES):
            store(rest, at, load(rest, at) - new * load(r[i], at))
    return float(columns[d].mean - rest[d])


@inline
def learn(
    options: Record,
    model: Record,
    columns: Array,
    r: Floats,
    row: Floats,
    rest: Floats,
    decay: float,
) -> None:
    d = len(columns) - 1
    gain = 1.0 / model.weight if options.intercept else 0.0
    weight = 1.0 - gain
    for j in range(d + 1):
        column = columns[j]
        rest[j] = row[j] - column.mean
        column.mean += gain * rest[j]
        column.spread = decay * column.spread + weight * rest[j] * rest[j]
    rotate(columns, r, rest, weight, decay, model.weight)


@inline
def rotate(
    columns: Array, r: Floats, rest: Floats, weight: float, decay: float, total: float
) -> None:
    """Add a centred record of this weight to RᵀDR, which is to hold a `total` weight."""
    d = len(columns) - 1
    for i in range(d):
        column, new = columns[i], rest[i]
        before = decay * column.pivot
        after = before + weight * new * new
        if is_rounding(after, column.spread, total * column.mean * column.mean):
            keep, take = 1.0, 0.0
            column.pivot = before if before > NEGLIGIBLE else 0.0
        else:
            keep, take = before / after, weight * new / after
            column.pivot = after
            weight *= keep
        # Whole groups of lanes reach left of the diagonal too. Nothing reads those entries.
        for at in range((i + 1) // LANES * LANES, d + 1, LANES):
            old, remainder = load(r[i], at), load(rest, at)
            store(r[i], at, keep * old + take * remainder)
            store(rest, at, remainder - new * old)
    columns[d].pivot = decay * columns[d].pivot + weight * rest[d] * rest[d]
