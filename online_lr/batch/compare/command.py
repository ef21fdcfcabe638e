"""`compare` of a file or a topic."""

import math
from contextlib import closing
from functools import partial
from typing import NamedTuple

import numpy as np

from online_lr.batch.compare import verdict
from online_lr.batch.compare.comparison import Comparison
from online_lr.batch.compare.trace import Trace
from online_lr.batch.refit.fit import Fit
from online_lr.batch.refit.spool import Spool
from online_lr.checkpoint.contents import Checkpoint
from online_lr.features.expressions import change_over
from online_lr.learners import scores
from online_lr.learners.base import check_options
from online_lr.pipeline.job import Job
from online_lr.pipeline.session import read_whole
from online_lr.schema.results import (
    HINDSIGHT,
    NO_CHANGE,
    ONLINE,
    WALK_FORWARD,
    Compared,
    ComparedModel,
    Errors,
    FullFit,
    OnlineModel,
    Verdict,
    extended,
)
from online_lr.settings import Settings
from online_lr.utils.arrays import zeros
from online_lr.utils.errors import UsageError


class Findings(NamedTuple):
    """The result, and what else the report shows."""

    result: Compared
    fit: Fit
    traces: dict[str | None, Trace]
    warm_up: int


def compare(job: Job, settings: Settings, river: bool, charts: bool) -> Findings:
    check_options(settings)
    with closing(Spool()) as spool:
        model, _ = read_whole(job, Checkpoint(settings), partial(Comparison, spool, river, charts))
        comparison, keys = model.estimator, model.features.keys
        if not comparison.scored:
            raise UsageError(
                f"Too few records: the first {comparison.warm_up} of each model are not scored."
            )
        # No change in a return means 0, unless it is so long that part of it is known already.
        ahead = settings.horizon.records or math.inf if settings.horizon else 1
        of_changes = 0 < change_over(model.features.formula.target) <= ahead
        fit = comparison.hindsight.fit()
        judged = _SecondPass(comparison, fit, of_changes)
    fit.warn(model.columns.features, keys)
    numbers: dict[str | None, int] = {key: number for number, key in enumerate(keys)} or {None: 0}
    online, contenders = model.result(), {}
    for name, sums in judged.scores.items():
        overall, seconds = scores.overall(sums), comparison.seconds.get(name, math.nan)
        contenders[name] = Errors(overall["rmse"], overall["mae"], seconds)
    result = extended(
        online,
        Compared,
        models=[judged.of_key(each, numbers[each.key]) for each in online.models],
        no_change="zero" if of_changes else "last target",
        scored=comparison.scored,
        verdicts=judged.verdicts(slice(None)),
        contenders=contenders,
    )
    return Findings(
        result, fit, dict(zip(numbers, comparison.traces, strict=False)), comparison.warm_up
    )


class _SecondPass:
    """Each contender's errors, and how the online model's differ from them."""

    def __init__(self, comparison: Comparison, fit: Fit, of_changes: bool) -> None:
        keys, parts, done = len(fit.slopes), verdict.batches(comparison.scored), 0
        self.scores = {name: zeros((keys,), scores.SCORE) for name in comparison.names}
        self._fit, self._counts = fit, np.zeros((keys, parts))
        self._sums = {rival: np.zeros((keys, parts)) for rival in (NO_CHANGE, WALK_FORWARD)}
        for trace in comparison.traces:
            trace.expect(int(fit.solution.counts[trace.key]))

        for x, columns in comparison.hindsight.spool.read():
            key = columns["key"].astype(np.intp)
            columns[HINDSIGHT] = fit.predict(key, x)
            columns[NO_CHANGE] = columns[NO_CHANGE] * (not of_changes)  # NaN stays: not scored.
            for trace in comparison.traces:
                trace.add(key, columns, comparison.names)
            if not (scored := ~np.isnan(columns[NO_CHANGE])).all():
                key, columns = key[scored], {name: each[scored] for name, each in columns.items()}
            y = columns["y"]
            for name, sums in self.scores.items():
                scores.add_many(sums, key, y, columns[name], columns[NO_CHANGE])
            cells = (
                key * parts + np.arange(done, done := done + len(y)) * parts // comparison.scored
            )
            np.add.at(self._counts.ravel(), cells, 1.0)
            for rival, sums in self._sums.items():
                difference = verdict.difference(y - columns[ONLINE], y - columns[rival], y)
                np.add.at(sums.ravel(), cells, difference)
        self._figures = {name: scores.figures(sums) for name, sums in self.scores.items()}

    def verdicts(self, keys: slice) -> list[Verdict]:
        counts = self._counts[keys].sum(axis=0)
        return [verdict.judge(s[keys].sum(axis=0), counts, name) for name, s in self._sums.items()]

    def of_key(self, model: OnlineModel, key: int) -> ComparedModel:
        fit, online = self._fit, np.array([*model.coefficients.values()], float)
        gaps = np.square(online - fit.slopes[key]) * np.abs(fit.solution.squares[key, :-1])
        slopes = dict(zip(model.coefficients, fit.slopes[key].tolist(), strict=True))
        distance = float(np.sqrt(gaps.sum() / fit.target_squares[key]))
        errors = {
            n: Errors(float(f["rmse"][key]), float(f["mae"][key])) for n, f in self._figures.items()
        }
        return extended(
            model,
            ComparedModel,
            verdicts=self.verdicts(slice(key, key + 1)),
            contenders=errors,
            refit=FullFit(float(fit.intercept[key]), slopes, distance),
        )
