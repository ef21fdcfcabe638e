"""Sums over the scored records, for each key and period.

Each key's own records are cut into equal periods. So symbols that move together share their
periods, whether the file is sorted by time or by symbol.
"""

from typing import NamedTuple

import numpy as np

from online_lr.schema.results import Skill
from online_lr.utils.arrays import Array, Floats
from online_lr.utils.jit import kernel

COURSE = 400
"""Points in the chart of the gain."""
COUNT, TARGETS, INTERVALS, HELD = range(4)
MOVES, HITS, FORECAST, OUTCOME, FORECAST_SQUARES, OUTCOME_SQUARES, PRODUCTS = range(7)


class Tally(NamedTuple):
    """The first contender is an online model, and the first axes are the key and the period."""

    totals: Floats
    squared: Floats
    absolute: Floats
    """Each contender's errors."""
    moves: Floats
    """From each baseline's prediction to the online one, and to the target."""

    @classmethod
    def empty(cls, keys: int, periods: int, contenders: int, baselines: int) -> Tally:
        shapes = (4,), (contenders,), (contenders,), (baselines, 7)
        return cls(*(np.zeros((keys, periods, *shape)) for shape in shapes))

    def periods(self, which: slice) -> Tally:
        return Tally(*(each[:, which] for each in self))

    def pooled(self) -> Tally:
        """As if all the records had one key."""
        return Tally(*(each.sum(axis=0, keepdims=True) for each in self))

    def by_period(self) -> Tally:
        """Pooled, and with each period as a key of its own."""
        return Tally(*(each.swapaxes(0, 1) for each in self.pooled()))

    @property
    def counts(self) -> Floats:
        return self.totals[:, :, COUNT]

    @np.errstate(all="ignore")
    def errors(self) -> tuple[Floats, Floats]:
        """Each key's RMSE and MAE, with a column for each contender."""
        count = self.counts.sum(axis=1, keepdims=True)
        return np.sqrt(self.squared.sum(axis=1) / count), self.absolute.sum(axis=1) / count

    @np.errstate(all="ignore")
    def skill(self, baselines: Array, names: list[str]) -> list[Skill]:
        """Each key's, against the baseline of that number."""
        totals, keys = self.totals.sum(axis=1).T, np.arange(len(baselines))
        sums, count = self.moves.sum(axis=1)[keys, baselines].T, totals[COUNT]

        def centred(products: int, a: int, b: int) -> Floats:
            return np.asarray(sums[products] - sums[a] * sums[b] / count)

        spreads = centred(FORECAST_SQUARES, FORECAST, FORECAST) * centred(
            OUTCOME_SQUARES, OUTCOME, OUTCOME
        )
        figures = (
            1 - self.squared[:, :, 0].sum(axis=1) / sums[OUTCOME_SQUARES],
            sums[HITS] / sums[MOVES],
            centred(PRODUCTS, FORECAST, OUTCOME) / np.sqrt(spreads),
            totals[HELD] / totals[INTERVALS],
        )
        rows = zip(baselines.tolist(), *(each.tolist() for each in figures), strict=True)
        return [Skill(names[baseline], *row) for baseline, *row in rows]


class Tallier:
    def __init__(self, scored: Array, periods: int, rows: list[int], baselines: list[int]) -> None:
        """For so many `scored` records of each key, and these rows of a `Comparison`'s table."""
        self.tally = Tally.empty(len(scored), periods, len(rows), len(baselines))
        self.course = np.zeros((COURSE, len(rows)))
        """The pooled squared errors, in finer periods."""
        self._rows = np.array(rows), np.array(baselines, int)
        self._progress = np.c_[np.zeros_like(scored), scored]

    def add(self, keys: Array, y: Floats, is_scored: Array, table: Floats) -> None:
        _add(self.tally, self.course, self._progress, self._rows, (keys, y, is_scored), table)


@kernel
def _add(
    tally: Tally,
    course: Floats,
    progress: Array,
    chosen: tuple[Array, Array],
    records: tuple[Array, ...],
    table: Floats,
) -> None:
    (rows, baselines), (keys, y, is_scored) = chosen, records
    for i in range(len(y)):
        if not is_scored[i]:
            continue
        key, target, online, margin = keys[i], y[i], table[rows[0], i], table[rows[0] + 1, i]
        share = (progress[key, 0] + 0.5) / progress[key, 1]
        period, point = int(share * tally.totals.shape[1]), int(share * COURSE)
        progress[key, 0] += 1
        totals = tally.totals[key, period]
        totals[COUNT] += 1.0
        totals[TARGETS] += target * target
        totals[INTERVALS] += margin >= 0.0
        totals[HELD] += abs(target - online) <= margin
        for at in range(len(rows)):
            error = target - table[rows[at], i]
            tally.squared[key, period, at] += error * error
            tally.absolute[key, period, at] += abs(error)
            course[point, at] += error * error
        for at in range(len(baselines)):
            sums, baseline = tally.moves[key, period, at], table[baselines[at], i]
            forecast, outcome = online - baseline, target - baseline
            # A forecast that differs from the baseline only by rounding has no direction.
            forecast *= abs(forecast) > 1e-14 * abs(baseline)
            sums[MOVES] += forecast * outcome != 0.0
            sums[HITS] += forecast * outcome > 0.0
            sums[FORECAST] += forecast
            sums[OUTCOME] += outcome
            sums[FORECAST_SQUARES] += forecast * forecast
            sums[OUTCOME_SQUARES] += outcome * outcome
            sums[PRODUCTS] += forecast * outcome
