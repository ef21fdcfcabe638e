"""Running errors, the noise level, and the width of the prediction interval."""

import math

import numpy as np

from online_lr.learners.state import SCORE_FIELDS
from online_lr.utils.arrays import Array, Floats, Struct, struct
from online_lr.utils.jit import inline, kernel

SCORE = struct(**SCORE_FIELDS)
"""For predictions that no bank made. A bank's models have the same fields."""
RECENT_GAIN = 0.005
NOISE_GAIN = 0.02
TYPICAL_GAIN = 0.01
QUANTILE_GAIN = 0.05


@np.errstate(all="ignore")
def figures(scores: Array, recent: bool = True) -> dict[str, Floats]:
    """Each key's errors, by their names in a result."""
    count, found = scores["scored"], {}
    spans = {"": count} | ({"recent_": np.where(count > 0, 1, np.nan)} if recent else {})
    for span, divisor in spans.items():
        found[f"{span}rmse"] = np.sqrt(scores[f"{span}squared"] / divisor)
        found[f"{span}mae"] = scores[f"{span}absolute"] / divisor
        found[f"{span}baseline_rmse"] = np.sqrt(scores[f"{span}baseline_squared"] / divisor)
    return found


def overall(scores: Array) -> dict[str, float]:
    """The errors of all keys' records together."""
    sums = np.array([tuple(scores[name].sum() for name in SCORE_FIELDS)], SCORE)
    return {name: float(values[0]) for name, values in figures(sums, recent=False).items()}


@kernel
def add_many(scores: Array, keys: Array, y: Floats, predictions: Floats, baselines: Floats) -> None:
    for i in range(len(y)):
        add(scores[keys[i]], y[i], predictions[i], baselines[i])


@inline
def add(score: Struct, y: float, prediction: float, baseline: float) -> None:
    """Score a prediction beside "no change". Until that is known, neither is scored."""
    if math.isnan(baseline):
        return
    error, baseline_squared = y - prediction, (y - baseline) * (y - baseline)
    score.scored += 1
    score.squared += error * error
    score.absolute += abs(error)
    score.baseline_squared += baseline_squared
    gain = RECENT_GAIN if score.scored * RECENT_GAIN >= 1.0 else 1.0 / score.scored
    score.recent_squared += gain * (error * error - score.recent_squared)
    score.recent_absolute += gain * (abs(error) - score.recent_absolute)
    score.recent_baseline_squared += gain * (baseline_squared - score.recent_baseline_squared)


@inline
def describe(model: Struct, step: Struct) -> None:
    """Give a prediction its noise level and margin, which only past errors decide."""
    step.experience = min(model.learned, 2**31 - 1)
    step.noise = math.sqrt(model.variance) if model.calibrated else math.nan
    step.margin = model.quantile * step.noise


@inline
def update(parameters: Struct, model: Struct, step: Struct, is_new: bool) -> tuple[bool, float]:
    """Take in a prediction's error. Return an `Update`'s `is_informative` and `overlap_weight`."""
    in_flight = min(model.learned, 2**31 - 1) - step.experience
    weight = 4.0 / (4.0 + in_flight) if in_flight > 0 else 1.0
    add(model, step.y, step.prediction, step.baseline)
    is_informative = is_new and not math.isnan(step.baseline)
    if is_informative:
        _calibrate(parameters, model, step.y - step.prediction, step.margin, weight)
    return is_informative, weight


@inline
def _gain(model: Struct, floor: float) -> float:
    """It starts at 1, and soon forgets the large errors of a model that knew nothing."""
    return max(floor, 4.0 / (float(model.calibrated) + 3.0))


@inline
def _calibrate(
    parameters: Struct, model: Struct, error: float, margin: float, weight: float
) -> None:
    """Follow the noise level; widen the interval after a miss and narrow it after a hit.

    The two balance only at the chosen miss rate, whatever the errors' distribution.
    """
    model.calibrated += 1
    model.variance += _gain(model, weight * NOISE_GAIN) * (error * error - model.variance)
    model.typical_error += _gain(model, weight * TYPICAL_GAIN) * (abs(error) - model.typical_error)
    if margin > 0.0:
        factor = 1.0 + weight * QUANTILE_GAIN * ((abs(error) > margin) - parameters.miss_rate)
        model.quantile = min(max(model.quantile * factor, 1e-6), 1e3)
