"""What a tally says of each of its keys."""

from typing import Any

import numpy as np

from online_lr.batch.compare import verdict
from online_lr.batch.compare.answer import BASELINES, answer
from online_lr.batch.compare.tally import Tally
from online_lr.schema.results import ONLINE, WALK_FORWARD, Errors, Period, Verdict
from online_lr.utils.arrays import Array
from online_lr.utils.errors import shorten


class Judged:
    def __init__(self, tally: Tally, names: list[str], rivals: list[str], overlap: float) -> None:
        """`names` are those of the tally's contenders."""
        self._tally, self._names, self._overlap, self._refits = tally, names, overlap, len(rivals)
        self._rmse, self._mae = tally.errors()
        self._baselines, self._best = self._best_of([*BASELINES]), self._best_of(rivals)
        self._against_baseline = self._judge(self._baselines)
        self._against_levels = self._judge(self._best_of([WALK_FORWARD]))
        self._headlines = self._judge(self._best)
        # One wild day can decide which has the lowest RMSE, so a win must hold against this too.
        hardest = verdict.hardest(tally, np.array([*map(names.index, rivals)]))
        for key, test in enumerate(self._judge(hardest)):
            if self._headlines[key].winner == ONLINE and test.winner != ONLINE:
                self._headlines[key], self._best[key] = test, hardest[key]
        self._first_baseline = names.index(next(iter(BASELINES)))
        self._skill = tally.skill(self._baselines - self._first_baseline, [*BASELINES])

    def _best_of(self, some: list[str]) -> Array:
        columns = np.array([self._names.index(name) for name in some])
        return np.asarray(columns[np.nan_to_num(self._rmse[:, columns], nan=np.inf).argmin(axis=1)])

    def _judge(self, rivals: Array) -> list[Verdict]:
        return verdict.judge(self._tally, rivals, self._names, self._overlap)

    def of(self, key: int) -> dict[str, Any]:
        """By their names in a result."""
        errors = map(Errors, self._rmse[key].tolist(), self._mae[key].tolist(), strict=True)
        return {
            "headline": self._headlines[key],
            "verdicts": [self._against_baseline[key], self._against_levels[key]],
            "skill": self._skill[key],
            "contenders": dict(zip(self._names, errors, strict=True)),
        }

    def answer(self) -> str:
        """For the first key."""
        pair = [self._best[0], self._baselines[0]]
        meeting = self._tally._replace(squared=self._tally.squared[:, :, pair])
        test = verdict.judge(meeting, np.ones(1, int), ["", ""], self._overlap)[0]
        refit_wins = test.winner == ONLINE and test.p_value * self._refits < verdict.LEVEL
        return answer(self._against_baseline[0], self._headlines[0], self._refits, refit_wins)

    def dominant(self, keys: list[str]) -> str:
        """A word on the key that all but decides the pooled figures, if one does."""
        errors = self._tally.squared[np.arange(len(self._best)), :, self._best].sum(axis=1)
        if not keys or not errors.max() > max(0.5, 1.8 / len(keys)) * errors.sum():
            return ""
        key, share = shorten(keys[errors.argmax()], 40), errors.max() / errors.sum()
        return f" But {key} alone has {share:.0%} of the squared error, so see each key's verdict."

    def by_period(self) -> list[Period]:
        """Of all keys together, against the first key's best rival and baseline."""
        tally = self._tally.by_period()
        counts, rmse = (
            tally.counts[:, 0],
            tally.errors()[0][:, [0, self._best[0], self._baselines[0]]],
        )
        baselines = (self._baselines[:1] - self._first_baseline).repeat(len(counts))
        rows = zip(
            counts.tolist(), rmse.tolist(), tally.skill(baselines, [*BASELINES]), strict=True
        )
        return [Period(int(count), a, b, c, skill) for count, (a, b, c), skill in rows]
