"""The estimator of `refit`: it gathers the records, and fits them when it is asked for results."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from online_lr.batch.refit.fit import Fit
from online_lr.batch.refit.regression import Regression
from online_lr.batch.refit.spool import Spool
from online_lr.checkpoint.contents import Checkpoint
from online_lr.learners import scores
from online_lr.pipeline.model import Model
from online_lr.schema.results import FittedModel, Refit, extended, tabulate
from online_lr.schema.steps import Action, Flag
from online_lr.settings import Settings
from online_lr.utils.arrays import Array, Floats, zeros
from online_lr.utils.errors import UsageError


class Fitter:
    def __init__(self, spool: Spool, saved: Checkpoint) -> None:
        self._settings = settings = saved.settings
        if settings.learning_rate and settings.method == "exact":
            raise UsageError("A learning rate is for the methods batch-gd and sgd.")
        # An online bank picks the records to fit, and keeps their ranges and the baseline's errors.
        # Unless the guard needs its predictions, it learns nothing.
        screen = replace(settings, learner="sgd" if settings.guard else "lms", learning_rate=0.0)
        self._screen = saved.replace(settings=screen).bank()
        self._regression = Regression(settings, self._screen.width, spool)
        self._solved: tuple[Fit, dict[str, Floats]] | None = None

    def reserve(self, keys: int, slots: int) -> None:
        self._screen.reserve(keys, slots)
        self._regression.moments.reserve(keys)

    def run(self, steps: Array, x: Floats) -> None:
        self._screen.run(steps, x)
        chosen = (steps["action"] != Action.FORECAST) & (steps["flag"] <= Flag.JUMP)
        self._regression.add(steps, x, chosen, {})
        self._solved = None

    def solve(self) -> tuple[Fit, dict[str, Floats]]:
        """The fit of the records so far, and its errors on them, which take a second pass."""
        if not self._solved:
            fit, own = self._regression.fit(), zeros((self._screen.keys,), scores.SCORE)
            for x, columns in self._regression.spool.read():
                keys, y = columns["key"].astype(np.intp), columns["y"]
                scores.add_many(own, keys, y, fit.predict(keys, x), y)
            baseline = scores.figures(self._screen.models)["baseline_rmse"]
            self._solved = fit, scores.figures(own, recent=False) | {"baseline_rmse": baseline}
        return self._solved

    def results(
        self, features: Sequence[str], keys: Sequence[str], most: int | None
    ) -> list[FittedModel]:
        fit, errors = self.solve()
        collinear = [fit.collinear(key, features) for key in range(len(fit.slopes))]
        others: dict[str, Any] = {
            "key": [*keys] if keys else [None],
            "learned": fit.solution.counts,
        }
        others |= {"collinear": collinear, **errors, **fit.goodness}
        return tabulate(FittedModel, features, fit.theta, others)

    def save(self, slots: Array) -> dict[str, Array]:
        """The fit as the state of an `rls` bank, whose scores begin as the fit's own."""
        fit, errors = self.solve()
        rmse, mae, baseline = (np.nan_to_num(errors[n]) for n in ("rmse", "mae", "baseline_rmse"))
        bank = self._screen.warm_started(as_saved(self._settings), fit.least_squares(rmse**2))
        models, counts = bank.models, fit.solution.counts
        for name, mean in {
            "squared": rmse**2,
            "absolute": mae,
            "baseline_squared": baseline**2,
        }.items():
            models[name], models[f"recent_{name}"] = counts * mean, mean
        models["scored"] = models["calibrated"] = counts
        models["variance"], models["typical_error"] = rmse**2, mae
        return bank.save(slots)


def as_saved(settings: Settings) -> Settings:
    """The guard is the online learner's own choice, whatever the fit has used."""
    return replace(settings, learner="rls", learning_rate=None, guard=True)


def conclude(model: Model[Fitter]) -> Refit:
    """The result, after warnings of what a user should know before trusting it."""
    fit, _ = model.estimator.solve()
    fit.warn(model.columns.features, model.features.keys)
    result = extended(model.result(), Refit, method=model.settings.method, learner=None)
    if not (path := fit.descent):
        return result
    course = {"converged": path.converged, "iterations": len(path.costs) - 1}
    return extended(result, Refit, **course, cost_curve=path.curve())
