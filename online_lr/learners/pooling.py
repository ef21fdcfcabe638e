"""Combine `rls` models of different records into the one that has learned them all."""

import numpy as np

from consumers.jit import kernel
from online_lr.learners import rls
from online_lr.learners.bank import Bank
from online_lr.learners.estimates import triangle
from online_lr.learners.state import Array, Floats, padded, zeros

_SUMS = ("learned", "scored", "calibrated", "squared", "absolute", "baseline_squared")
_MEANS = (
    "recent_squared",
    "recent_absolute",
    "recent_baseline_squared",
    "variance",
    "typical_error",
)


def pool(banks: list[Bank]) -> Bank:
    """Each bank has one key, and forgets nothing."""
    banks = [bank for bank in banks if bank.models["learned"][0]] or banks[:1]
    if len(banks) == 1:
        return banks[0]
    whole, d = Bank(banks[0].recipe, banks[0].width), banks[0].width
    whole.reserve(1)
    models, columns = (
        np.array([getattr(b, name)[0] for b in banks]) for name in ("models", "columns")
    )
    model, column, weights = whole.models[0], whole.columns[0], models["weight"]
    for name in _SUMS:
        model[name] = models[name].sum()
    for name in _MEANS:
        model[name] = np.average(models[name], weights=weights)
    model["weight"], column["last"] = weights.sum(), columns["last"][0]
    column["low"], column["high"] = columns["low"].min(axis=0), columns["high"].max(axis=0)
    apart = columns["mean"] - columns["mean"][0]
    shift = np.average(apart, axis=0, weights=weights)
    column["mean"], apart = columns["mean"][0] + shift, apart - shift
    column["spread"] = columns["spread"].sum(axis=0) + weights @ np.square(apart)
    column["pivot"][d] = columns["pivot"][:, d].sum()

    # A share's RᵀDR is d weighted records, and the distance of its mean is one more.
    rows = zeros((len(banks) * (d + 1), padded(d + 1)))
    rows[:, : d + 1] = np.concatenate(
        [*(triangle(bank.matrices[:1, 0])[0] for bank in banks), apart]
    )
    _add(
        column,
        whole.matrices[0, 0],
        rows,
        np.r_[columns["pivot"][:, :d].ravel(), weights],
        weights.sum(),
    )
    return whole


@kernel
def _add(columns: Array, r: Floats, rows: Floats, weights: Floats, total: float) -> None:
    for i in range(len(rows)):
        rls.rotate(columns, r, rows[i], weights[i], 1.0, total)
