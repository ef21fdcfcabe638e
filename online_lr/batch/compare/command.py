"""`compare` of a file or a topic."""

import math
from contextlib import closing
from functools import partial
from typing import NamedTuple

import numpy as np

from online_lr.batch.compare import verdict
from online_lr.batch.compare.comparison import LEFT_OUT, Comparison
from online_lr.batch.compare.trace import Trace
from online_lr.batch.refit.fit import Fit
from online_lr.batch.refit.spool import Spool
from online_lr.checkpoint.contents import Checkpoint
from online_lr.learners import scores
from online_lr.learners.base import check_options
from online_lr.learners.state import SCORE
from online_lr.pipeline.job import Job
from online_lr.pipeline.session import read_whole
from online_lr.schema.results import (
    HINDSIGHT,
    MEAN,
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
        comparison, keys = model.targets[0].estimator, model.features.keys
        if not comparison.scored:
            raise UsageError(
                f"Too few records: the first {comparison.warm_up} of each model are not scored."
            )
        fit = comparison.hindsight.fit()
        judged = _SecondPass(comparison, fit)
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
        no_change="last target",
        scored=comparison.scored,
        verdicts=judged.verdicts(slice(None)),
        contenders=contenders,
    )
    return Findings(
        result, fit, dict(zip(numbers, comparison.traces, strict=False)), comparison.warm_up
    )


class _SecondPass:
    """Each contender's errors, and how the online model's differ from them."""

    def __init__(self, comparison: Comparison, fit: Fit) -> None:
        keys, parts, done = len(fit.slopes), verdict.batches(comparison.scored), 0
        self.scores = {name: zeros((keys,), SCORE) for name in comparison.names}
        self._fit, self._counts = fit, np.zeros((keys, parts))
        self._sums = {rival: np.zeros((keys, parts)) for rival in (NO_CHANGE, MEAN, WALK_FORWARD)}
        confirmed, read = np.sort(np.array(comparison.confirmed, int)), 0
        for trace in comparison.traces:
            trace.start_second_pass()

        for x, columns in comparison.hindsight.spool.read():
            key = columns["key"].astype(np.intp)
            columns[HINDSIGHT] = fit.predict(key, x)
            scored, start, read = columns[LEFT_OUT] == 0, read, read + len(key)
            scored[confirmed[slice(*np.searchsorted(confirmed, [start, read]))] - start] = True
            for trace in comparison.traces:
                trace.add(key, scored, columns, comparison.names)
            if not scored.all():
                key, columns = key[scored], {name: each[scored] for name, each in columns.items()}
            y = columns["y"]
            for name, sums in self.scores.items():
                scores.add_many(sums, key, y, columns[name])
            cells = (
                key * parts + np.arange(done, done := done + len(y)) * parts // comparison.scored
            )
            np.add.at(self._counts.ravel(), cells, 1.0)
            for rival, sums in self._sums.items():
                difference = verdict.difference(y - columns[ONLINE], y - columns[rival], y)
                np.add.at(sums.ravel(), cells, difference)
        self._figures = {name: scores.figures(sums) for name, sums in self.scores.items()}

    def verdicts(self, keys: slice) -> list[Verdict]:
        """Against the better baseline, and against the walk-forward refit."""
        counts, sums = (
            self._counts[keys].sum(axis=0),
            {n: s[keys].sum(axis=0) for n, s in self._sums.items()},
        )
        better = max((NO_CHANGE, MEAN), key=lambda name: sums[name].sum())
        return [verdict.judge(sums[name], counts, name) for name in (better, WALK_FORWARD)]

    def of_key(self, model: OnlineModel, key: int) -> ComparedModel:
        # The full fit is of the same terms as the learner's own θ.
        fit, own = self._fit, (model.unshrunk or model).coefficients
        online = np.array([*own.values()], float)
        gaps = np.square(online - fit.slopes[key]) * np.abs(fit.solution.squares[key, :-1])
        slopes = dict(zip(own, fit.slopes[key].tolist(), strict=True))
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
