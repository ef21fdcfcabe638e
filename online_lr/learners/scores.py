"""Running errors, the noise level, and the width of the prediction interval."""

import math

from consumers.jit import inline
from online_lr.learners.state import Record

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
def score(model: Record, error: float, baseline_error: float) -> None:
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
def pace(model: Record, step: Record) -> float:
    """What one error is worth as evidence. Forecasts that overlap err alike, so each says less."""
    in_flight = min(model.learned, 2**31 - 1) - step.experience
    return 4.0 / (4.0 + in_flight) if in_flight > 0 else 1.0


@inline
def gain(model: Record, floor: float) -> float:
    """It starts at 1, and soon forgets the large errors of a model that knew nothing."""
    return max(floor, 4.0 / (float(model.calibrated) + 3.0))


@inline
def calibrate(options: Record, model: Record, error: float, margin: float, pace: float) -> None:
    """Follow the noise level; widen the interval after a miss and narrow it after a hit.

    The two balance only at the chosen miss rate, whatever the errors' distribution.
    """
    model.calibrated += 1
    model.variance += gain(model, pace * NOISE_GAIN) * (error * error - model.variance)
    model.typical_error += gain(model, pace * TYPICAL_GAIN) * (abs(error) - model.typical_error)
    if margin > 0.0:
        factor = 1.0 + pace * QUANTILE_GAIN * ((abs(error) > margin) - options.miss_rate)
        model.quantile = min(max(model.quantile * factor, 1e-6), 1e3)
