"""A forecast starts as "no change", and departs from it only on merit shown out of sample.

    naive    = current + μ·(mean − current)
    forecast = naive + λ·(learner − naive)

Each weight is the slope of past outcomes on past departures, as they were issued. It is 0 until
that slope is three standard errors above 0. All three parts are linear, so there is still one θ.
"""

import math

import numpy as np

from online_lr.learners.state import NO_ANCHOR, Context
from online_lr.schema.results import Theta
from online_lr.utils.arrays import Arrays, Floats, Struct
from online_lr.utils.jit import inline

FIRST_TRUSTED, FULLY_TRUSTED = 2.75, 3.25
"""The t-statistics between which a weight is let in."""
NEARLY_ONE = 0.15
MEMORY = 5000.0
"""In records, for a horizon of one. It grows with the root of the horizon."""
CLIP = 5.0
"""An outcome counts for at most so many typical changes."""
PRODUCTS, SQUARES, VARIANCE = range(3)


def shrunk(own: Theta, model: Arrays) -> Theta:
    """The θ of the forecasts, from the learner's own. Where they lean on the target's current value
    and that is no feature, there is one more coefficient for it."""
    if (model["anchor"] == NO_ANCHOR).all():
        return own
    weight, keys = model["learner_weight"], len(own.intercept)
    of_mean = (1 - weight) * model["mean_weight"]
    slopes = np.c_[weight[:, None] * own.coefficients, np.zeros(keys)]
    slopes[np.arange(keys), model["anchor"]] += 1 - weight - of_mean
    width = own.coefficients.shape[1] + slopes[:, -1].any()
    if (errors := own.standard_errors) is not None:  # They hold only for the learner's own θ.
        errors = np.insert(errors, [-1] * (width + 1 - errors.shape[1]), np.nan, axis=1)
        errors[weight < 1] = np.nan
    return Theta(weight * own.intercept + of_mean * model["level"], slopes[:, :width] + 0.0, errors)


@inline
def current(context: Context, last_target: float) -> float:
    anchor = context.model.anchor
    return float(context.row[anchor]) if anchor < context.width else last_target


@inline
def shrink(model: Struct, own: float, current: float, weight: float) -> float:
    """The forecast in which the learner's `own` has this weight."""
    naive = current + model.mean_weight * (model.level - current)
    return own if weight == 1.0 else naive + weight * (own - naive)


@inline
def reset(model: Struct) -> None:
    model.mean_weight = model.learner_weight = model.change_variance = 0.0
    model.mean_evidence[:] = model.learner_evidence[:] = 0.0


@inline
def weigh(model: Struct, y: float, own: float, level: float, current: float, overlap: int) -> None:
    """Judge the parts of a forecast by its label. It overlaps so many other forecasts."""
    change, variance = y - current, model.change_variance
    if variance > 0.0:
        naive = current + model.mean_weight * (level - current)
        model.mean_weight = _weight(model.mean_evidence, change, level - current, variance, overlap)
        model.learner_weight = _weight(
            model.learner_evidence, y - naive, own - naive, variance, overlap
        )
    square = min(change * change, 100.0 * variance) if variance > 0.0 else change * change
    gain = max(1.0 / model.weight, 0.02 / math.sqrt(1.0 + overlap))
    model.change_variance += gain * (square - variance)


@inline
def _weight(sums: Floats, outcome: float, departure: float, variance: float, overlap: int) -> float:
    """Add to a regression of outcomes on departures, and return the weight that it supports."""
    # Turbulent times and wild departures count for less, or a few records would decide.
    limit, precision = CLIP * math.sqrt(variance), 1.0 / (variance + 0.25 * departure * departure)
    product = (
        precision * departure * min(max(outcome, -limit - abs(departure)), limit + abs(departure))
    )
    decay = 1.0 - 1.0 / (MEMORY * math.sqrt(1.0 + overlap))
    sums[PRODUCTS] = decay * sums[PRODUCTS] + product
    sums[SQUARES] = decay * sums[SQUARES] + precision * departure * departure
    # Overlapping changes of a random walk are correlated, which adds two thirds for each.
    sums[VARIANCE] = decay * decay * sums[VARIANCE] + product * product * (1.0 + overlap * (2 / 3))
    if sums[PRODUCTS] * abs(sums[PRODUCTS]) <= FIRST_TRUSTED**2 * sums[VARIANCE] + 1e-200:
        return 0.0
    slope, t = sums[PRODUCTS] / sums[SQUARES], sums[PRODUCTS] / math.sqrt(sums[VARIANCE])
    slope = 1.0 if 1.0 - slope < min(3.0 / t, NEARLY_ONE) else slope
    return float(slope * min((t - FIRST_TRUSTED) / (FULLY_TRUSTED - FIRST_TRUSTED), 1.0))
