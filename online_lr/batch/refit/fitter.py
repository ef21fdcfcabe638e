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
from online_lr.batch.refit.residuals import Residuals
from online_lr.batch.refit.spool import Spool, weights_of
from online_lr.checkpoint.contents import Checkpoint
from online_lr.learners import scores
from online_lr.learners.bank import Bank, check_width
from online_lr.learners.state import SCORE, SUMS
from online_lr.learners.windowed import history_rows
from online_lr.pipeline.model import Model
from online_lr.schema.records import Columns
from online_lr.schema.results import (
    FittedModel,
    NeweyWest,
    Refit,
    Result,
    Theta,
    WithoutFew,
    combined,
    extended,
    tabulate,
)
from online_lr.schema.steps import Action, Flag
from online_lr.settings import Settings
from online_lr.utils.arrays import Array, Floats, grown
from online_lr.utils.errors import UsageError, listed

log = logging.getLogger(__name__)


class Solved(NamedTuple):
    regression: Regression
    """Of the records that are fitted."""
    fit: Fit
    residuals: Residuals
    errors: dict[str, Floats]
    """By their names in a result."""


class _Unscreened:
    """Stands in for the bank where no option needs one. It only keeps the baselines' errors."""

    def __init__(self) -> None:
        self._scores = self.scores = np.zeros(1, SCORE)

    def reserve(self, keys: int, slots: int) -> None:
        self._scores = grown(self._scores, keys)
        self.scores = self._scores[:keys]

    def run(self, steps: Array, x: Floats) -> None:
        scores.add_baselines(self._scores, steps)


class Fitter:
    def __init__(self, new_spool: Callable[[], Spool], saved: Checkpoint) -> None:
        assert saved.columns
        self._settings = how = saved.settings
        if how.learning_rate and how.method == "exact":
            raise UsageError("A learning rate is for the methods batch-gd and sgd.")
        check_width(width := len(saved.columns.features))
        self._screen: Bank | _Unscreened = _Unscreened()
        if how.guard or how.horizon or how.weight or how.state:
            # An online bank picks the records to fit, keeps the baselines' errors, and is the start
            # of the saved model. Unless the guard needs its predictions, it learns nothing.
            screen = replace(how, learner="sgd" if how.guard else "lms", learning_rate=0.0)
            self._screen = saved.replace(settings=screen).bank()
        self._regression, self._new_spool = Regression(how, width, new_spool()), new_spool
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
            residuals = Residuals(fit := regression.fit(), regression.spool)
            errors = scores.figures(self._screen.scores, recent=False)
            errors["rmse"], errors["mae"] = residuals.rmse, residuals.mae
            if window:  # The baselines' errors are of all the records.
                totals = self._regression.moments.totals
                for name in ("baseline_rmse", "mean_rmse"):
                    errors[name][fit.solution.counts < totals["learned"]] = np.nan
            self._solved = Solved(regression, fit, residuals, errors)
        return self._solved

    def results(self, columns: Columns, keys: Sequence[str], most: int | None) -> list[FittedModel]:
        regression, fit, residuals, errors = self.solve()
        counts, lags = fit.solution.counts, newey_west.choose_lags(fit, residuals.correlation)
        others: dict[str, Any] = {
            "key": [*keys] if keys else [None],
            "learned": counts,
            "scored": counts,
        }
        others["collinear"] = [fit.collinear(key, columns.features) for key in range(len(counts))]
        rest, left_out = without_influential(fit, regression.spool, residuals.largest)
        if rest is not fit:
            theta = Theta(rest.intercept, rest.slopes)
            beside = tabulate(WithoutFew, columns, theta, {"left_out": left_out})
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
        assert isinstance(self._screen, Bank)
        regression, fit, _, errors = self.solve()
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
            parts = [
                (c["key"].copy(), history_rows(x.T, c["y"], weights_of(c), c["time"]))
                for x, c in regression.spool.read()
            ]
            keys, rows = map(np.concatenate, zip(*parts, strict=True))
            rows = rows[keys.argsort(kind="stable")]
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
    parts = ((t.estimator, t.result(), t.columns, t.features.keys) for t in model.targets)
    return combined([as_refit(*part) for part in parts])


def as_refit(fitter: Fitter, found: Result[Any], columns: Columns, keys: Sequence[str]) -> Refit:
    """The same for one target."""
    (fit := fitter.solve().fit).warn(columns.features, keys)
    result = extended(found, Refit, method=fit.how.method, learner=None)
    if swayed := [each.key for each in result.models if each.without_influential]:
        whose = f" of {listed(swayed)}" if result.is_keyed else ""
        log.warning(
            "A few far-out records decide the fit%s. The result has it without them too.", whose
        )
    if not (path := fit.descent):
        return result
    course = {"converged": path.converged, "iterations": len(path.costs) - 1}
    return extended(result, Refit, **course, cost_curve=path.curve())
