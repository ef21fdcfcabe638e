"""A forecast starts as "no change", and departs from it only on merit shown out of sample.

    naive    = current + μ·(mean − current) − β·(the last move)
    forecast = naive + λ·(learner − naive)

Each weight is the slope of past outcomes on past departures, as they were issued. It is 0 until
that slope is three standard errors above 0, and again while a CUSUM test finds that departing has
begun to lose. All parts are linear, so there is still one θ.
"""

import math
from typing import NamedTuple

import numpy as np

from online_lr.learners.state import NO_COLUMN, Context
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
TOLERATED, MOST_REGRET = 12.0, 24.0
"""Excess squared errors, in units of the noise, between which the weights are withdrawn."""
REVERTING = 0.01
"""The pull of its mean below which a target is taken to wander."""
PRODUCTS, SQUARES, VARIANCE, SLOPE = range(4)


class Parts(NamedTuple):
    """What a forecast is made from."""

    own: float
    """The learner's prediction."""
    level: float
    current: float
    move: float
    """The target's mean, its value, and how far that is from the one before."""


def shrunk(own: Theta, model: Arrays) -> Theta:
    """The θ of the forecasts, from the learner's own. It may have two more coefficients: for the
    target's current value where that is no feature, and for its last move."""
    if (model["anchor"] == NO_COLUMN).all():
        return own
    weight, (keys, width) = model["learner_weight"], own.coefficients.shape
    of_mean = (1 - weight) * model["mean_weight"]
    slopes = np.c_[weight[:, None] * own.coefficients, np.zeros((keys, 2))]
    slopes[np.arange(keys), model["anchor"]] += 1 - weight - of_mean
    move_at = np.where(model["move_at"] == NO_COLUMN, width + 1, model["move_at"])
    slopes[np.arange(keys), move_at] -= (1 - weight) * model["bounce_weight"]
    used = max(np.flatnonzero(slopes.any(axis=0)).max(initial=0) + 1, width)
    if (errors := own.standard_errors) is not None:  # They hold only for the learner's own θ.
        errors = np.insert(errors, [-1] * (used - width), np.nan, axis=1)
        errors[weight < 1] = np.nan
    return Theta(weight * own.intercept + of_mean * model["level"], slopes[:, :used] + 0.0, errors)


@inline
def parts(context: Context, own: float, level: float, last_target: float, move: float) -> Parts:
    """The target's value and its move are taken from the features, where those hold them."""
    model, row = context.model, context.row
    current = row[model.anchor] if model.anchor < context.width else last_target
    return Parts(own, level, current, move if model.move_at == NO_COLUMN else row[model.move_at])


@inline
def shrink(model: Struct, parts: Parts, weight: float) -> float:
    """The forecast in which the learner's own has this weight."""
    naive = parts.current + _naive_change(parts, model.mean_weight, model.bounce_weight)
    return parts.own if weight == 1.0 else naive + weight * (parts.own - naive)


@inline
def shrink_coefficients(model: Struct, width: int, weight: float, theta: Floats) -> None:
    """As `shrunk`, in place. `theta` has the intercept first, and always those two more."""
    if model.anchor != NO_COLUMN:
        of_mean, theta[width + 1], theta[width + 2] = (1.0 - weight) * model.mean_weight, 0.0, 0.0
        for j in range(width + 1):
            theta[j] = weight * theta[j] + 0.0
        theta[0] += of_mean * model.level
        theta[1 + model.anchor] += 1.0 - weight - of_mean
        move_at = width + 1 if model.move_at == NO_COLUMN else model.move_at
        theta[1 + move_at] -= (1.0 - weight) * model.bounce_weight


@inline
def _naive_change(parts: Parts, of_mean: float, of_bounce: float) -> float:
    return of_mean * (parts.level - parts.current) - of_bounce * parts.move


@inline
def reset(model: Struct) -> None:
    model.mean_weight = model.bounce_weight = model.learner_weight = 0.0
    model.change_variance = model.latest_variance = model.regret = 0.0
    model.mean_evidence[:] = model.bounce_evidence[:] = model.learner_evidence[:] = 0.0


@inline
def weigh(model: Struct, y: float, parts: Parts, overlap: int) -> None:
    """Judge the parts of a forecast by its label. It overlaps so many other forecasts."""
    change, variance = y - parts.current, model.change_variance
    if math.isnan(change):
        return
    if variance > 0.0:
        naive = _naive_change(parts, *_naive_slopes(model))
        learner = parts.own - parts.current - naive
        trust = _trust(model, change, naive + model.learner_evidence[SLOPE] * learner, overlap)
        _regress(model.mean_evidence, change, parts.level - parts.current, variance, overlap)
        _regress(model.bounce_evidence, change, -parts.move, variance, overlap)
        _regress(model.learner_evidence, change - naive, learner, variance, overlap)
        of_mean, of_bounce = _naive_slopes(model)
        model.mean_weight, model.bounce_weight = trust * of_mean, trust * of_bounce
        model.learner_weight = trust * model.learner_evidence[SLOPE]
    square = min(change * change, 100.0 * variance) if variance > 0.0 else change * change
    gain = max(1.0 / (model.weight + 1.0), 0.02 / math.sqrt(1.0 + overlap))
    # A price that has rested for long will move by a whole tick all the same.
    model.change_variance = max(variance + gain * (square - variance), 0.01 * model.tick**2)
    model.latest_variance += 0.2 * (change * change - model.latest_variance)


@inline
def wanders(model: Struct) -> bool:
    """Whether a forecast's target shows no pull towards its mean, beyond what its bounce feigns."""
    pull, bounce = model.mean_evidence, model.bounce_evidence
    return bool(
        model.anchor != NO_COLUMN
        and (
            pull[PRODUCTS] <= REVERTING * pull[SQUARES]
            or pull[PRODUCTS] * bounce[SQUARES] < bounce[PRODUCTS] * pull[SQUARES]
        )
    )


@inline
def _naive_slopes(model: Struct) -> tuple[float, float]:
    """A target either wanders and may bounce, or is pulled towards its mean."""
    if wanders(model):
        return 0.0, model.bounce_evidence[SLOPE]
    return model.mean_evidence[SLOPE], 0.0


@inline
def _trust(model: Struct, change: float, departure: float, overlap: int) -> float:
    """Add what this departure cost to the CUSUM. Return how far the weights are still trusted."""
    if departure:
        square = departure * departure
        noise = max(model.latest_variance, (change / CLIP) ** 2) + 0.25 * square + 1e-200
        loss = (square - 2.0 * departure * change) / (noise * _inflation(overlap))
        model.regret = min(max(model.regret + loss, 0.0), 1.5 * MOST_REGRET)
    if model.regret <= TOLERATED:
        return 1.0
    return float(max((MOST_REGRET - model.regret) / (MOST_REGRET - TOLERATED), 0.0))


@inline
def _inflation(overlap: int) -> float:
    """Overlapping changes of a random walk are correlated, which adds two thirds for each."""
    return 1.0 + overlap * (2 / 3)


@inline
def _regress(sums: Floats, outcome: float, departure: float, variance: float, overlap: int) -> None:
    """Add to a regression of outcomes on departures, and find the slope that it supports."""
    # Turbulent times and wild departures count for less, or a few records would decide.
    limit = CLIP * math.sqrt(variance) + abs(departure)
    precision = 1.0 / (variance + 0.25 * departure * departure)
    product = precision * departure * min(max(outcome, -limit), limit)
    decay = 1.0 - 1.0 / (MEMORY * math.sqrt(1.0 + overlap))
    sums[PRODUCTS] = decay * sums[PRODUCTS] + product
    sums[SQUARES] = decay * sums[SQUARES] + precision * departure * departure
    sums[VARIANCE] = decay * decay * sums[VARIANCE] + product * product * _inflation(overlap)
    sums[SLOPE] = 0.0
    if sums[PRODUCTS] * abs(sums[PRODUCTS]) > FIRST_TRUSTED**2 * sums[VARIANCE] + 1e-200:
        slope, t = sums[PRODUCTS] / sums[SQUARES], sums[PRODUCTS] / math.sqrt(sums[VARIANCE])
        slope = 1.0 if 1.0 - slope < min(3.0 / t, NEARLY_ONE) else slope
        sums[SLOPE] = slope * min((t - FIRST_TRUSTED) / (FULLY_TRUSTED - FIRST_TRUSTED), 1.0)
