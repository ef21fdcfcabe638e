"""The Diebold–Mariano test of whether two forecasts differ in squared error.

The variance of the mean difference comes from the means of long consecutive batches, which allows
for autocorrelation, overlapping horizons, and symbols that move together.
"""

import math

import numpy as np

from online_lr.schema.results import ONLINE, Verdict
from online_lr.utils.arrays import Floats

LEVEL = 0.05
FEWEST_BATCHES = 4


def batches(records: int) -> int:
    """Few and long enough to be nearly independent. Student's t pays for their being few."""
    return min(max(round(records ** (1 / 3)), 6), 40)


def judge(sums: Floats, counts: Floats, rival: str) -> Verdict:
    """From each batch's count and its sum of (the online squared error − the rival's)."""
    from scipy.special import stdtr

    sums, counts = sums[counts > 0], counts[counts > 0]
    statistic = p_value = math.nan
    if len(sums) >= FEWEST_BATCHES and counts.sum() >= 20:
        deviations = sums - counts * (sums.sum() / counts.sum())
        if standard_error := math.hypot(*deviations) * math.sqrt(len(sums) / (len(sums) - 1)):
            statistic = float(sums.sum() / standard_error)
            p_value = float(2 * stdtr(len(sums) - 1, -abs(statistic)))
    winner = (ONLINE if statistic < 0 else rival) if p_value < LEVEL else None
    words = {None: "no evidence", ONLINE: "online is better", rival: "online is worse"}
    return Verdict(rival, winner, statistic, p_value, words[winner])


def difference(online: Floats, rival: Floats, y: Floats) -> Floats:
    """Of two squared errors. Predictions that differ only by rounding count as equal."""
    same = np.abs(online - rival) <= 1e-12 * np.abs(y)
    return np.where(same, 0.0, np.square(online) - np.square(rival))
