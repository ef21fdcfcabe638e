"""Running errors, the noise level, and the width of the prediction interval."""

import math

from consumers.jit import inline
from online_lr.arrays import Record

RECENT_GAIN = 0.005
NOISE_GAIN = 0.02
TYPICAL_GAIN = 0.01
QUANTILE_GAIN = 0.05


@inline
def describe(model: Record, step: Record) -> None:
    """Give a prediction its noise level and margin, which only past errors decide."""
    step.experience = min(model.learned, 2**31 - 1)
    step.noise = math.sqrt(model.variance) if model.calibrated else math.nan
    step.margin = model.quantile * step.noise


@inline
def update(options: Record, model: Record, step: Record, is_new: bool) -> tuple[bool, float]:
    """Take in a prediction's error. Return whether it tells of the noise, and what it is worth."""
    # Forecasts that overlap err alike, so each says less.
    in_flight = min(model.learned, 2**31 - 1) - step.experience
    pace = 4.0 / (4.0 + in_flight) if in_flight > 0 else 1.0
    if math.isnan(step.baseline):  # It was made before anything was learned.
        return False, pace
    error = step.y - step.prediction
    _score(model, error, step.y - step.baseline)
    if is_new:
        _calibrate(options, model, error, step.margin, pace)
    return is_new, pace


@inline
def _score(model: Record, error: float, baseline_error: float) -> None:
    squared, baseline_squared = error * error, baseline_error * baseline_error
    model.scored += 1
    model.squared += squared
    model.absolute += abs(error)
    model.baseline_squared += baseline_squared
    share = max(RECENT_GAIN, 1.0 / model.scored)
    model.recent_squared += share * (squared - model.recent_squared)
    model.recent_absolute += share * (abs(error) - model.recent_absolute)
    model.recent_baseline_squared += share * (baseline_squared - model.recent_baseline_squared)


@inline
def _gain(model: Record, floor: float) -> float:
    """It starts at 1, and soon forgets the large errors of a model that knew nothing."""
    return max(floor, 4.0 / (float(model.calibrated) + 3.0))


@inline
def _calibrate(options: Record, model: Record, error: float, margin: float, pace: float) -> None:
    """Follow the noise level; widen the interval after a miss and narrow it after a hit.

    The two balance only at the chosen miss rate, whatever the errors' distribution.
    """
    model.calibrated += 1
    model.variance += _gain(model, pace * NOISE_GAIN) * (error * error - model.variance)
    model.typical_error += _gain(model, pace * TYPICAL_GAIN) * (abs(error) - model.typical_error)
    if margin > 0.0:
        factor = 1.0 + pace * QUANTILE_GAIN * ((abs(error) > margin) - options.miss_rate)
        model.quantile = min(max(model.quantile * factor, 1e-6), 1e3)
