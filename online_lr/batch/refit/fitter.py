"""The estimator of `refit`: it gathers the records, and fits them when it is asked for results."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from online_lr.batch.refit import newey_west
from online_lr.batch.refit.fit import Fit
from online_lr.batch.refit.influence import without_influential
from online_lr.batch.refit.regression import Regression
from online_lr.batch.refit.spool import Spool, weights_of
from online_lr.checkpoint.contents import Checkpoint
from online_lr.learners import scores
from online_lr.learners.state import SCORE, SUMS
from online_lr.learners.windowed import history_rows
from online_lr.pipeline.model import Model, Target
from online_lr.schema.records import Columns
from online_lr.schema.results import (
    FittedModel,
    NeweyWest,
    Refit,
    Theta,
    WithoutFew,
    combined,
    extended,
    tabulate,
)
from online_lr.schema.steps import Action, Flag
from online_lr.settings import Settings
from online_lr.utils.arrays import Array, Floats, zeros
from online_lr.utils.errors import UsageError, listed

log = logging.getLogger(__name__)


class Solved(NamedTuple):
    regression: Regression
    """Of the records that are fitted."""
    fit: Fit
    errors: dict[str, Floats]
    largest: Floats
    """Each key's errors on them, and its largest."""
    lags: Array
    """Over how many records they are correlated."""


class Fitter:
    def __init__(self, new_spool: Callable[[], Spool], saved: Checkpoint) -> None:
        self._settings = settings = saved.settings
        if settings.learning_rate and settings.method == "exact":
            raise UsageError("A learning rate is for the methods batch-gd and sgd.")
        # An online bank picks the records to fit, and keeps their ranges and the baselines' errors.
        # Unless the guard needs its predictions, it learns nothing.
        screen = replace(settings, learner="sgd" if settings.guard else "lms", learning_rate=0.0)
        self._screen, self._new_spool = saved.replace(settings=screen).bank(), new_spool
        self._regression = Regression(settings, self._screen.width, new_spool())
        self._solved: Solved | None = None

    def reserve(self, keys: int, slots: int) -> None:
        self._screen.reserve(keys, slots)
        self._regression.moments.reserve(keys)

    def run(self, steps: Array, x: Floats, with_thetas: bool) -> None:
        self._screen.run(steps, x)
        chosen = steps["flag"] <= Flag.JUMP
        if self._settings.horizon:
            chosen &= steps["action"] != Action.FORECAST
        self._regression.add(steps, x, chosen)
        self._solved = None

    def solve(self) -> Solved:
        """The fit of the records so far. Its errors take a second pass."""
        if not self._solved:
            regression, window = self._regression, self._settings.window
            regression = regression.latest(window, self._new_spool()) if window else regression
            fit, own = regression.fit(), zeros((self._screen.keys,), SCORE)
            persistence = np.zeros(len(own), newey_west.PERSISTENCE)
            for x, columns in regression.spool.read():
                keys, y = columns["key"].astype(np.intp), columns["y"]
                scores.add_many(own, keys, y, predictions := fit.predict(keys, x))
                newey_west.add_errors(persistence, keys, y, predictions)
            errors = scores.figures(own, recent=False)
            baselines = scores.figures(
                self._screen.scores
            )  # Of all the records, so not a window's.
            is_part = fit.solution.counts < self._screen.models["learned"]
            errors |= {
                n: np.where(is_part, np.nan, baselines[n]) for n in ("baseline_rmse", "mean_rmse")
            }
            self._solved = Solved(
                regression,
                fit,
                errors,
                persistence["largest"],
                newey_west.choose_lags(fit, persistence),
            )
        return self._solved

    def results(self, columns: Columns, keys: Sequence[str], most: int | None) -> list[FittedModel]:
        (regression, fit, errors, largest, lags), ranges = self.solve(), self._screen.views()
        means, counts = fit.solution.means, fit.solution.counts
        extremes = np.c_[
            np.maximum(ranges["range.high"] - means, means - ranges["range.low"]), largest
        ]
        rest, left_out = without_influential(fit, regression.spool, extremes)
        beside = tabulate(
            WithoutFew, columns, Theta(rest.intercept, rest.slopes), {"left_out": left_out}
        )
        others: dict[str, Any] = {
            "key": [*keys] if keys else [None],
            "learned": counts,
            "scored": counts,
        }
        others["collinear"] = [fit.collinear(key, columns.features) for key in range(len(counts))]
        others["without_influential"] = [each if each.left_out else None for each in beside]
        robust = newey_west.standard_errors(
            fit, regression.spool, regression.moments.totals["halvings"], lags
        )
        others["newey_west"] = [
            NeweyWest(lag, dict(zip(columns.features, row, strict=False)), row[-1])
            for lag, row in zip(lags.tolist(), robust.tolist(), strict=True)
        ]
        return tabulate(FittedModel, columns, fit.theta, others | errors | fit.goodness)

    def save(self, slots: Array) -> dict[str, Array]:
        """The fit as the state of an `rls` bank, whose scores begin as the fit's own."""
        regression, fit, errors, _, _ = self.solve()
        rmse, mae, baseline, mean = errors.values()
        if not self._settings.window:
            baseline, mean = np.nan_to_num([baseline, mean])
        rmse, mae = np.nan_to_num([rmse, mae])
        bank = self._screen.warm_started(
            self._screen.like(as_saved(self._settings)), fit.least_squares()
        )
        models, counts = bank.models, fit.solution.counts
        for name, value in zip(SUMS, (rmse**2, mae, baseline**2, mean**2), strict=True):
            bank.scores[name], bank.scores[f"full_{name}"] = counts * value, value
            bank.scores[f"filling_{name}"] = bank.scores["filling"] = 0
        bank.scores["scored"] = models["calibrated"] = counts
        models["variance"], models["typical_error"], models["learner_weight"] = rmse**2, mae, 1.0
        if bank.history and self._settings.window:
            parts = list(regression.spool.read())
            order = np.concatenate([c["key"] for _, c in parts]).argsort(kind="stable")
            rows = np.concatenate(
                [history_rows(x.T, c["y"], weights_of(c), c["time"]) for x, c in parts]
            )[order]
            rows[:, -1] = np.arange(len(rows)) + (models["learned"] - counts.cumsum()).repeat(
                counts
            )
            bank.history.restore({"length": counts, "rows": rows}, bank.keys)
        return bank.save(slots)


def as_saved(settings: Settings) -> Settings:
    """The guard is the online learner's own choice, whatever the fit has used."""
    return replace(settings, learner="rls", learning_rate=None, guard=True)


def conclude(model: Model[Fitter]) -> Refit:
    """The result, after warnings of what a user should know before trusting it."""
    return combined(list(map(_conclude, model.targets)))


def _conclude(target: Target[Fitter]) -> Refit:
    fit = target.estimator.solve().fit
    fit.warn(target.columns.features, target.features.keys)
    result = extended(target.result(), Refit, method=target.settings.method, learner=None)
    if swayed := [each.key for each in result.models if each.without_influential]:
        whose = f" of {listed(swayed)}" if result.is_keyed else ""
        log.warning(
            "A few far-out records decide the fit%s. The result has it without them too.", whose
        )
    if not (path := fit.descent):
        return result
    course = {"converged": path.converged, "iterations": len(path.costs) - 1}
    return extended(result, Refit, **course, cost_curve=path.curve())
