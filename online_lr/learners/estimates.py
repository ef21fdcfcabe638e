"""Read θ, in the data's own units, and the scores out of a learner's arrays."""

import numpy as np

from online_lr.arrays import Array, Floats
from online_lr.learners.state import Estimates


def of(
    learner: str,
    intercept: bool,
    columns: dict[str, Floats],
    models: Array,
    members: Array,
    matrices: Floats,
) -> Estimates:
    with np.errstate(all="ignore"):
        errors = None
        if learner == "sgd":
            constant, slopes = _sgd(models, members)
        elif learner == "lms":
            constant, slopes = columns["theta"][:, -1].copy(), columns["theta"][:, :-1].copy()
        elif learner == "rls":
            constant, slopes, errors = _rls(intercept, models, columns, matrices[:, 0])
        return Estimates(models["learned"].copy(), constant, slopes, _scores(models), errors)


def _scores(models: Array) -> dict[str, Array]:
    scored, known = models["scored"], np.where(models["scored"] > 0, 1.0, np.nan)
    return {
        "rmse": np.sqrt(models["squared"] / scored),
        "mae": models["absolute"] / scored,
        "baseline_rmse": np.sqrt(models["baseline_squared"] / scored),
        "recent_rmse": known * np.sqrt(models["recent_squared"]),
        "recent_mae": known * models["recent_absolute"],
        "recent_baseline_rmse": known * np.sqrt(models["recent_baseline_squared"]),
        "noise": np.where(models["calibrated"] > 0, np.sqrt(models["variance"]), np.nan),
        "jumps": models["jumps"].copy(),
    }


def _sgd(models: Array, members: Array) -> tuple[Floats, Floats]:
    trust, centres, slopes = models["trust"], members["centre"], members["slope"][:, :-1]
    constants = centres[:, -1] - (slopes * centres[:, :-1]).sum(axis=1)
    return (trust * constants).sum(axis=1), (trust[:, None] * slopes).sum(axis=2)


def triangle(factors: Floats) -> Floats:
    """rls's unit upper triangular R, with the target's column on its right."""
    d = factors.shape[1]
    return np.triu(factors[:, :, : d + 1], 1) + np.eye(d, d + 1)


def _rls(
    intercept: bool, models: Array, columns: dict[str, Floats], factors: Floats
) -> tuple[Floats, Floats, Floats]:
    d, r = factors.shape[1], triangle(factors)
    inverse = np.linalg.inv(r[:, :, :d])
    slopes = (inverse * r[:, None, :, d]).sum(axis=2)
    slopes[models["learned"] < d + intercept] = 0.0
    means, pivots = columns["mean"][:, :d], columns["pivot"][:, :d]
    constant = columns["mean"][:, d] - (slopes * means).sum(axis=1)

    # The covariance of the slopes is σ² R⁻¹ D⁻¹ R⁻ᵀ, over the columns that add anything.
    live = pivots > 0
    freedom = models["weight"] - live.sum(axis=1) - intercept
    variance = np.where(freedom > 0, columns["pivot"][:, d] / freedom, np.nan)
    precision = np.where(live, 1 / pivots, 0.0)
    of_slopes = np.where(live, (inverse**2 * precision[:, None]).sum(axis=2), np.nan)
    of_means = ((means[:, :, None] * inverse).sum(axis=1) ** 2 * precision).sum(axis=1)
    of_constant = 1 / models["weight"] + of_means if intercept else np.full(len(models), np.nan)
    return constant, slopes, np.sqrt(variance[:, None] * np.c_[of_slopes, of_constant])
