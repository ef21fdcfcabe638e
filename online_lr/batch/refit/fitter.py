"""The estimator of `refit`: it gathers the records, and fits them when it is asked for results."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from online_lr.batch.refit.fit import Fit
from online_lr.batch.refit.influence import without_influential
from online_lr.batch.refit.regression import Regression
from online_lr.batch.refit.spool import Spool
from online_lr.checkpoint.contents import Checkpoint
from online_lr.learners import scores
from online_lr.learners.state import SCORE, SUMS
from online_lr.pipeline.model import Model
from online_lr.schema.records import Columns
from online_lr.schema.results import FittedModel, Refit, Theta, WithoutFew, extended, tabulate
from online_lr.schema.steps import Action, Flag
from online_lr.settings import Settings
from online_lr.utils.arrays import Array, Floats, zeros
from online_lr.utils.errors import UsageError, listed

log = logging.getLogger(__name__)


class Fitter:
    def __init__(self, spool: Spool, saved: Checkpoint) -> None:
        self._settings = settings = saved.settings
        if settings.learning_rate and settings.method == "exact":
            raise UsageError("A learning rate is for the methods batch-gd and sgd.")
        # An online bank picks the records to fit, and keeps their ranges and the baselines' errors.
        # Unless the guard needs its predictions, it learns nothing.
        screen = replace(settings, learner="sgd" if settings.guard else "lms", learning_rate=0.0)
        self._screen = saved.replace(settings=screen).bank()
        self._regression = Regression(settings, self._screen.width, spool)
        self._solved: tuple[Fit, dict[str, Floats], Floats] | None = None

    def reserve(self, keys: int, slots: int) -> None:
        self._screen.reserve(keys, slots)
        self._regression.moments.reserve(keys)

    def run(self, steps: Array, x: Floats) -> None:
        self._screen.run(steps, x)
        chosen = (steps["action"] != Action.FORECAST) & (steps["flag"] <= Flag.JUMP)
        self._regression.add(steps, x, chosen, {})
        self._solved = None

    def solve(self) -> tuple[Fit, dict[str, Floats], Floats]:
        """The fit of the records so far; its errors on them, which take a second pass; and the
        largest of them."""
        if not self._solved:
            fit, own = self._regression.fit(), zeros((self._screen.keys,), SCORE)
            largest = np.zeros(len(own))
            for x, columns in self._regression.spool.read():
                keys, y = columns["key"].astype(np.intp), columns["y"]
                scores.add_many(own, keys, y, predictions := fit.predict(keys, x))
                np.maximum.at(largest, keys, np.abs(y - predictions))
            errors, baselines = (
                scores.figures(own, recent=False),
                scores.figures(self._screen.scores),
            )
            errors |= {name: baselines[name] for name in ("baseline_rmse", "mean_rmse")}
            self._solved = fit, errors, largest
        return self._solved

    def results(self, columns: Columns, keys: Sequence[str], most: int | None) -> list[FittedModel]:
        (fit, errors, largest), ranges = self.solve(), self._screen.views()
        means, counts = fit.solution.means, fit.solution.counts
        extremes = np.c_[
            np.maximum(ranges["range.high"] - means, means - ranges["range.low"]), largest
        ]
        rest, left_out = without_influential(fit, self._regression.spool, extremes)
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
        return tabulate(FittedModel, columns, fit.theta, others | errors | fit.goodness)

    def save(self, slots: Array) -> dict[str, Array]:
        """The fit as the state of an `rls` bank, whose scores begin as the fit's own."""
        fit, errors, _ = self.solve()
        rmse, mae, baseline, mean = map(np.nan_to_num, errors.values())
        bank = self._screen.warm_started(as_saved(self._settings), fit.least_squares())
        models, counts = bank.models, fit.solution.counts
        for name, value in zip(SUMS, (rmse**2, mae, baseline**2, mean**2), strict=True):
            bank.scores[name], bank.scores[f"full_{name}"] = counts * value, value
            bank.scores[f"filling_{name}"] = bank.scores["filling"] = 0
        bank.scores["scored"] = models["calibrated"] = counts
        models["variance"], models["typical_error"], models["learner_weight"] = rmse**2, mae, 1.0
        return bank.save(slots)


def as_saved(settings: Settings) -> Settings:
    """The guard is the online learner's own choice, whatever the fit has used."""
    return replace(settings, learner="rls", learning_rate=None, guard=True)


def conclude(model: Model[Fitter]) -> Refit:
    """The result, after warnings of what a user should know before trusting it."""
    fit = model.estimator.solve()[0]
    fit.warn(model.columns.features, model.features.keys)
    result = extended(model.result(), Refit, method=model.settings.method, learner=None)
    if swayed := [each.key for each in result.models if each.without_influential]:
        whose = f" of {listed(swayed)}" if result.is_keyed else ""
        log.warning(
            "A few far-out records decide the fit%s. The result has it without them too.", whose
        )
    if not (path := fit.descent):
        return result
    course = {"converged": path.converged, "iterations": len(path.costs) - 1}
    return extended(result, Refit, **course, cost_curve=path.curve())
