"""Whether two forecasts differ in squared error: Ibragimov and Müller's t-test over periods.

Each period gives one estimate, the log of the ratio of the two errors in it. That has no units, so
a wild week counts no more than a calm one. Periods are long enough to be nearly independent,
whatever goes on within one, and Student's t pays for their being few.
"""

import numpy as np

from online_lr.batch.compare.tally import TARGETS, Tally
from online_lr.schema.results import ONLINE, Verdict
from online_lr.utils.arrays import Array, Floats

LEVEL = 0.05
FEWEST_PERIODS = 4
SHORTEST_PERIOD = 4
"""In horizons, or with none in records."""
ROUNDING = 1e-12


def periods(records: int, overlap: float) -> int:
    most = int(records / (SHORTEST_PERIOD * (overlap + 1)))
    return max(min(max(round(records ** (1 / 3)), 8), 40, most), 1)


def holm(p_values: Floats) -> Floats:
    """Allow for there being several tests. Those that are NaN were not made."""
    order, made = p_values.argsort(), int((~np.isnan(p_values)).sum())
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * (made - np.arange(len(order))))
    return adjusted.clip(max=1)


@np.errstate(all="ignore")
def _log_ratios(tally: Tally, theirs: Floats) -> Floats:
    """Of the first contender's squared errors to these. Rounding makes no difference."""
    ours, rounding = (
        tally.squared[:, :, :1],
        ROUNDING**2 * tally.totals[:, :, TARGETS, None] + 1e-300,
    )
    ratios = np.log(np.maximum(ours, rounding)) - np.log(np.maximum(theirs, rounding))
    return np.where(np.abs(ratios) < 1e-8, 0.0, ratios)


@np.errstate(all="ignore")
def hardest(tally: Tally, rivals: Array) -> Array:
    """For each key, the one of these that does best in the median period."""
    medians = np.median(_log_ratios(tally, tally.squared[:, :, rivals]), axis=1)
    return np.asarray(rivals[np.nan_to_num(medians, nan=-np.inf).argmax(axis=1)])


@np.errstate(all="ignore")
def judge(tally: Tally, rivals: Array, names: list[str], overlap: float) -> list[Verdict]:
    """For each key, of the first contender against the one of that number."""
    from scipy.special import stdtr, stdtrit

    counts, ours = tally.counts, tally.squared[:, :, 0]
    theirs = tally.squared[np.arange(len(rivals)), :, rivals]
    ratios = _log_ratios(tally, theirs[:, :, None])[:, :, 0]
    size = counts.shape[1]
    is_enough = counts.min(axis=1) >= (SHORTEST_PERIOD - 1) * (overlap + 1)
    mean = np.where(is_enough & (size >= FEWEST_PERIODS), ratios.mean(axis=1), np.nan)
    error = np.sqrt(np.square(ratios - mean[:, None]).sum(axis=1) / (size * (size - 1)))
    statistic, reach = mean / error, error * stdtrit(size - 1, 1 - LEVEL / 2)
    p_values = 2 * stdtr(size - 1, -np.abs(statistic))
    adjusted = holm(p_values)
    gains = 1 - np.exp(np.array([mean, mean + reach, mean - reach]) / 2)
    overall = np.where(ratios.any(axis=1), 1 - np.sqrt(ours.sum(axis=1) / theirs.sum(axis=1)), 0)
    # A model that wins most periods, and loses more than that in a few, is no winner.
    signs = np.sign(overall) * (adjusted < LEVEL) * (np.sign(overall) == np.sign(gains[0]))
    figures = np.c_[statistic, p_values, adjusted, gains.T, overall, (ratios < 0).mean(axis=1)]
    verdicts = []
    for rival, sign, row in zip(rivals.tolist(), signs.tolist(), figures.tolist(), strict=True):
        t, p, allowing, gain, low, high, whole, won = row
        outcomes = {1: (ONLINE, "online is better"), -1: (names[rival], "online is worse")}
        winner, words = outcomes.get(sign, (None, "no evidence"))
        verdicts.append(
            Verdict(
                names[rival], winner, t, p, words, allowing, gain, (low, high), whole, size, won
            )
        )
    return verdicts
