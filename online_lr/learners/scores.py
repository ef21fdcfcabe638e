"""Running errors beside two baselines, the noise level, and the width of the interval."""

import math

import numpy as np

from online_lr.learners.state import SCORE, SUMS
from online_lr.schema.steps import Flag
from online_lr.utils.arrays import LARGEST, Array, Floats, Struct
from online_lr.utils.jit import inline, kernel

RECENT = 200
STRETCH = 2 * RECENT // 3
"""The recent errors are of one to two stretches of so many records. A moving mean would remember a
huge error for thousands."""
NOISE_GAIN = 0.02
QUANTILE_GAIN = 0.05


@np.errstate(all="ignore")
def figures(scores: Array, recent: bool = True) -> dict[str, Floats]:
    """Each key's errors, by their names in a result."""
    count, filling, found = scores["scored"], scores["filling"], dict[str, Floats]()
    spans = {"": [scores[name] / count for name in SUMS]}
    if recent:
        full = np.minimum(count - filling, STRETCH)
        sums = (
            np.where(full, full * scores[f"full_{n}"], 0) + scores[f"filling_{n}"] for n in SUMS
        )
        spans["recent_"] = [each / (full + filling) for each in sums]
    for span, (squared, absolute, of_baseline, of_mean) in spans.items():
        found |= {f"{span}rmse": np.sqrt(squared), f"{span}mae": absolute}
        found[f"{span}baseline_rmse"] = np.sqrt(of_baseline)
        found[f"{span}mean_rmse"] = np.sqrt(of_mean)
    return found


def overall(scores: Array) -> dict[str, float]:
    """The errors of all keys' records together."""
    sums = np.zeros(1, SCORE)
    for name in ("scored", *SUMS):
        sums[name] = scores[name].sum()
    return {name: float(values[0]) for name, values in figures(sums, recent=False).items()}


@kernel
def add_baselines(scores: Array, steps: Array) -> None:
    """Score the baselines alone, where no model predicts. A step with no target is flagged."""
    for step in steps:
        score = scores[step.key]
        step.flag = Flag.NONE if abs(step.y) <= LARGEST else Flag.MISSING
        if step.flag == Flag.NONE:
            if score.targets:
                add(score, step.y, step.y, score.last, score.mean)
            observe(score, step.y, False)


@inline
def add(score: Struct, y: float, prediction: float, baseline: float, mean: float) -> None:
    error = y - prediction
    of_baseline, of_mean = (y - baseline) * (y - baseline), (y - mean) * (y - mean)
    score.scored += 1
    score.squared += error * error
    score.absolute += abs(error)
    score.baseline_squared += of_baseline
    score.mean_squared += of_mean
    score.filling += 1
    score.filling_squared += error * error
    score.filling_absolute += abs(error)
    score.filling_baseline_squared += of_baseline
    score.filling_mean_squared += of_mean
    if score.filling >= STRETCH:
        score.full_squared = score.filling_squared / score.filling
        score.full_absolute = score.filling_absolute / score.filling
        score.full_baseline_squared = score.filling_baseline_squared / score.filling
        score.full_mean_squared = score.filling_mean_squared / score.filling
        score.filling_squared = score.filling_absolute = score.filling = 0
        score.filling_baseline_squared = score.filling_mean_squared = 0.0


@inline
def observe(score: Struct, y: float, is_held: bool) -> None:
    """Let the baselines see a target. The mean is spared what the model is, or it would be easy to
    beat."""
    score.last = y
    if is_held:
        score.held, score.held_sum = score.held + 1, score.held_sum + y
    else:
        score.targets, score.held, score.held_sum = score.targets + 1, 0, 0.0
        score.mean += (y - score.mean) * (1.0 / score.targets)


@inline
def admit(score: Struct) -> None:
    """A jump has shown that the targets that were held back are real."""
    if score.held:
        score.targets += score.held
        score.mean += (score.held_sum - score.held * score.mean) / score.targets
        score.held, score.held_sum = 0, 0.0


@inline
def set_baselines(score: Struct, step: Struct) -> None:
    step.baseline, step.mean = (score.last, score.mean) if score.targets else (math.nan, math.nan)


@inline
def set_margin(model: Struct, step: Struct) -> None:
    """Give a prediction its noise level and margin, which only past errors decide."""
    step.experience = min(model.learned, 2**31 - 1)
    step.noise = math.sqrt(model.variance) if model.calibrated else math.nan
    step.margin = model.quantile * step.noise


@inline
def calibrate(parameters: Struct, model: Struct, step: Struct, overlap_weight: float) -> None:
    """Follow the noise level; widen the interval after a miss and narrow it after a hit.

    The two balance only at the chosen miss rate, whatever the errors' distribution.
    """
    model.calibrated += 1
    error, gain = (
        step.y - step.prediction,
        young_gain(model.calibrated, overlap_weight * NOISE_GAIN),
    )
    model.variance += gain * (error * error - model.variance)
    if step.margin > 0.0:
        surprise = (abs(error) > step.margin) - parameters.miss_rate
        factor = 1.0 + overlap_weight * QUANTILE_GAIN * surprise
        model.quantile = min(max(model.quantile * factor, 1e-6), 1e3)


@inline
def young_gain(count: int, floor: float) -> float:
    """The gain of a moving mean at its count-th value. It starts at 1, and soon forgets the large
    errors of a model that knew nothing."""
    return floor if floor * (count + 3.0) >= 4.0 else 4.0 / (count + 3.0)
