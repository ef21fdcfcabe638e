"""`compare`: the online model beside its offline rivals, on the same records."""

import math

import numpy as np

from online_lr.batch import verdict
from online_lr.batch.contenders import HINDSIGHT, NO_CHANGE, ONLINE, WALK_FORWARD
from online_lr.batch.contest import Contest
from online_lr.batch.fit import Fit
from online_lr.batch.scoring import Errors, linear
from online_lr.errors import Mistake
from online_lr.features.expressions import change_over, parse_columns
from online_lr.flow import Columns
from online_lr.recipe import recipe
from online_lr.result import Result, known
from online_lr.session import Session
from online_lr.snapshots.snapshot import Snapshot


def compare(session: Session, river: bool, charts: bool) -> tuple[Result, Contest | None]:
    settings = session.settings

    def new_contest(columns: Columns) -> Contest:
        made = Contest(recipe(settings, columns), len(columns.features), river, charts)
        lag = change_over(parse_columns(columns, joined=bool(settings.join))[1])
        ahead = settings.horizon.records or math.inf if settings.horizon else 1
        made.of_changes = 0 < lag <= ahead  # A longer change is partly known already.
        session.callback(made.fitter.spool.close)
        return made

    session.open(Snapshot.blank(settings), new_contest)
    session.run()
    pipeline, result = session.pipeline, session.result()
    if not (isinstance(contest := pipeline.learner, Contest) and pipeline.columns):
        return result, None
    if not contest.scored:
        raise Mistake(f"Too few records: the first {contest.warm_up} of each model are not scored.")
    fit, scores = contest.fitter.fit, _Scores(contest)
    fit.warn(pipeline.columns.features, pipeline.keys)
    result["no_change"] = "zero" if contest.of_changes else "last target"
    result["scored"], result["verdicts"] = contest.scored, scores.verdicts(slice(None))
    result["contenders"] = {
        name: _figures(*errors.overall()) | {"seconds": contest.seconds.get(name)}
        for name, errors in scores.errors.items()
    }
    numbers = {key: number for number, key in enumerate(pipeline.keys)}
    by_key = {name: errors.by_key(len(fit.slopes)) for name, errors in scores.errors.items()}
    for model in result["models"]:
        k = numbers.get(model["key"], 0)
        model["verdicts"] = scores.verdicts(slice(k, k + 1))
        model["contenders"] = {n: _figures(rmse[k], mae[k]) for n, (rmse, mae) in by_key.items()}
        model["refit"] = _beside(model["coefficients"], fit, k)
    return result, contest


class _Scores:
    """The second pass: each contender's errors, and how the online model's differ from them."""

    def __init__(self, contest: Contest) -> None:
        fit, done = contest.fitter.fit, 0
        models, parts = len(fit.slopes), verdict.batches(contest.scored)
        self.errors = {name: Errors() for name in contest.names}
        self._counts = np.zeros((models, parts))
        self._sums = {rival: np.zeros((models, parts)) for rival in (NO_CHANGE, WALK_FORWARD)}
        for trace in contest.traces:
            trace.expect(int(fit.solution.counts[trace.key]))

        for x, columns in contest.fitter.spool.read():
            key = columns["key"].astype(np.intp)
            columns[HINDSIGHT] = linear(fit.intercept, fit.slopes, key, x)
            for trace in contest.traces:
                trace.add(key, columns, contest.names)
            if not (scored := ~np.isnan(columns[NO_CHANGE])).all():
                key, columns = key[scored], {name: each[scored] for name, each in columns.items()}
            y = columns["y"]
            missed = {name: y - columns[name] for name in contest.names}
            with np.errstate(over="ignore"):
                for name, errors in self.errors.items():
                    errors.add(key, missed[name], models)
            cells = key * parts + np.arange(done, done := done + len(y)) * parts // contest.scored
            np.add.at(self._counts.ravel(), cells, 1.0)
            for rival, sums in self._sums.items():
                np.add.at(sums.ravel(), cells, verdict.difference(missed[ONLINE], missed[rival], y))

    def verdicts(self, keys: slice) -> list[Result]:
        counts = self._counts[keys].sum(axis=0)
        return [verdict.judge(s[keys].sum(axis=0), counts, name) for name, s in self._sums.items()]


def _figures(rmse: float, mae: float) -> Result:
    return {"rmse": known(float(rmse)), "mae": known(float(mae))}


def _beside(online: dict[str, float], fit: Fit, key: int) -> Result:
    """A key's full fit, and its distance from the online slopes."""
    slopes, spreads = fit.slopes[key], np.abs(fit.solution.spreads[key, :-1])
    gaps = np.square(np.array([*online.values()], float) - slopes) * spreads
    return {
        "intercept": float(fit.intercept[key]),
        "coefficients": dict(zip(online, slopes.tolist(), strict=True)),
        "distance": known(float(np.sqrt(gaps.sum() / fit.target_spread[key]))),
    }
