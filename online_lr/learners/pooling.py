"""Combine `rls` models of different records into the one that has learned them all."""

import numpy as np

from consumers.jit import kernel
from online_lr.arrays import Floats, zeros
from online_lr.learners import rls
from online_lr.learners.bank import Bank
from online_lr.learners.estimates import triangle
from online_lr.learners.state import MEAN, PIVOT, SPREAD, WORK_ROWS, padded

_SUMS = ("learned", "scored", "calibrated", "squared", "absolute", "baseline_squared")
_RECENT = ("recent_squared", "recent_absolute", "recent_baseline_squared")
_MEANS = (*_RECENT, "variance", "typical_error")


def pool(banks: list[Bank]) -> Bank:
    """Each bank has one key, and forgets nothing."""
    banks = [bank for bank in banks if bank.models["learned"][0]] or banks[:1]
    if len(banks) == 1:
        return banks[0]
    whole, d = Bank(banks[0].recipe, banks[0].width), banks[0].width
    whole.reserve(1)
    models = np.array([bank.models[0] for bank in banks])
    columns = {name: np.array([bank.columns[name][0] for bank in banks]) for name in whole.columns}
    model, weights = whole.models[0], models["weight"]
    column = whole.padded_columns[0]
    for name in _SUMS:
        model[name] = models[name].sum()
    for name in _MEANS:
        model[name] = np.average(models[name], weights=weights)
    model["weight"] = weights.sum()
    apart = columns["mean"] - columns["mean"][0]
    shift = np.average(apart, axis=0, weights=weights)
    column[MEAN, : d + 1], apart = columns["mean"][0] + shift, apart - shift
    column[SPREAD, : d + 1] = columns["spread"].sum(axis=0) + weights @ np.square(apart)
    column[PIVOT, d] = columns["pivot"][:, d].sum()

    # A share's RᵀDR is d weighted records, and the distance of its mean is one more.
    rows = zeros((len(banks) * (d + 1), padded(d + 1)))
    triangles = [triangle(bank.matrices[:1, 0])[0] for bank in banks]
    rows[:, : d + 1] = np.concatenate([*triangles, apart])
    row_weights = np.r_[columns["pivot"][:, :d].ravel(), weights]
    work = zeros((WORK_ROWS, padded(d + 1)))
    _add(column, whole.matrices[0, 0], rows, row_weights, weights.sum(), work)
    whole.columns["last"][0] = columns["last"][0]
    whole.columns["low"][0] = columns["low"].min(axis=0)
    whole.columns["high"][0] = columns["high"].max(axis=0)
    return whole


@kernel
def _add(
    columns: Floats, r: Floats, rows: Floats, weights: Floats, total: float, work: Floats
) -> None:
    for i in range(len(rows)):
        for j in range(rows.shape[1]):
            work[0, j] = rows[i, j]
        rls.eliminate(r, work[0], work[1])
        rls.rotate(columns, r, work, weights[i], 1.0, total)
