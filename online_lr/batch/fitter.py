"""The learner of `refit`: it gathers the records, and fits when they have all come."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from online_lr.arrays import Array, Floats
from online_lr.batch import descent
from online_lr.batch.fit import Fit
from online_lr.batch.moments import Moments
from online_lr.batch.scoring import Errors, NoChange, has_label, linear
from online_lr.batch.spool import Spool
from online_lr.errors import Mistake
from online_lr.learners.bank import Bank, Recipe
from online_lr.learners.state import Estimates, Flag
from online_lr.settings.options import Fitting


class Fitter:
    def __init__(self, recipe: Recipe, width: int, how: Fitting, rate: float | None = None) -> None:
        if rate and how.method == "exact":
            raise Mistake("A learning rate is for the methods batch-gd and sgd.")
        self._recipe, self._width, self._how, self._rate = recipe, width, how, rate
        self.moments, self.spool, self._no_change = Moments(recipe, width), Spool(), NoChange()
        self._screen = Bank(replace(recipe, learner="sgd"), width) if recipe.guard else None
        self._baseline, self._tickets = Errors(), 0

    def reserve(self, keys: int, tickets: int = 0) -> None:
        self._tickets = tickets
        self.moments.reserve(keys)
        self._no_change.reserve(keys, tickets)
        if self._screen:
            self._screen.reserve(keys, tickets)

    def run(self, steps: Array, x: Floats) -> None:
        labelled, baseline = has_label(steps), self._no_change(steps)
        if self._screen:
            self._screen.run(steps, x)
            baseline = steps["baseline"]
        else:
            steps["flag"] = ~labelled * np.uint8(Flag.MISSING)
        chosen = labelled & (steps["flag"] <= Flag.JUMP)
        missed = np.where(chosen, steps["y"] - baseline, np.nan)
        self._baseline.add(steps["key"], missed, self.moments.keys)
        self.gather(steps, x, chosen, {})

    def gather(self, steps: Array, x: Floats, chosen: Array, extra: dict[str, Floats]) -> None:
        """Add the chosen steps to the fit, and keep them with `extra` for a second pass."""
        if not chosen.all():
            steps, x, extra = steps[chosen], x[chosen], {n: v[chosen] for n, v in extra.items()}
        if len(steps):
            columns = np.ascontiguousarray(x.T)
            halvings = self.moments.add(steps, columns)
            known = {"key": steps["key"], "y": steps["y"], "halvings": halvings}
            self.spool.add(columns, known | extra)

    @cached_property
    def fit(self) -> Fit:
        """The solution, once all records are in."""
        how, has_intercept = self._how, self._recipe.intercept
        most = self.moments.totals["learned"].max(initial=0)
        if most < (parameters := self._width + has_intercept) and not how.ridge:
            raise Mistake(f"Too few records: {most} cannot settle {parameters} coefficients.")
        solution = self.moments.solve(how.ridge)
        if how.method == "exact":
            intercept = solution.swept[:, -1, -2] * has_intercept
            return Fit(how, has_intercept, solution, intercept, solution.slopes, None)
        problem, limits = descent.Problem(solution, how.ridge), (self._rate, how.max_iterations)
        with np.errstate(over="ignore", invalid="ignore"):
            if how.method == "batch-gd":
                path = descent.batch_gd(problem, *limits)
            else:
                totals = self.moments.totals[: self.moments.keys]
                path = descent.sgd(problem, self.spool, totals, *limits)
        intercept = solution.means[:, -1] - (path.slopes * solution.means[:, :-1]).sum(axis=1)
        return Fit(how, has_intercept, solution, intercept, path.slopes, path)

    @cached_property
    def _scores(self) -> dict[str, Floats]:
        """They take a second pass."""
        fit, models, own = self.fit, self.moments.keys, Errors()
        for x, columns in self.spool.read():
            keys = columns["key"].astype(np.intp)
            own.add(keys, columns["y"] - linear(fit.intercept, fit.slopes, keys, x), models)
        rmse, mae = own.by_key(models)
        return {"rmse": rmse, "mae": mae, "baseline_rmse": self._baseline.by_key(models)[0]}

    def estimates(self) -> Estimates:
        fit = self.fit
        figures, errors = fit.inference()
        counts = fit.solution.counts
        return Estimates(counts, fit.intercept, fit.slopes, self._scores | figures, errors)

    def snapshot(self) -> dict[str, Array]:
        """The fit as the state of an `rls` bank that has learned the same records."""
        fit, solution, d, keys = self.fit, self.fit.solution, self._width, self.moments.keys
        bank = Bank(replace(self._recipe, learner="rls"), d)
        bank.reserve(keys, self._tickets)
        # Records that still wait were never forecast, so their labels teach but do not score.
        bank.tickets["open"], bank.tickets["baseline"] = True, np.nan
        models, factors = bank.models[:keys], bank.matrices[:keys, 0]
        columns = solution.ranges | {"mean": solution.means, "spread": solution.spreads}
        columns["pivot"] = np.c_[solution.pivots, fit.residual_squares]
        for name, values in columns.items():
            bank.columns[name][:] = values
        factors[:, :, :d] = solution.factors[:, :, :d] + np.eye(d)
        factors[:, :, d] = np.einsum("kij,kj->ki", factors[:, :, :d], fit.slopes)

        models["learned"] = models["scored"] = models["calibrated"] = solution.counts
        models["weight"], models["time"] = solution.weight, self.moments.totals["time"][:keys]
        rmse, mae, baseline = map(np.nan_to_num, self._scores.values())
        means = {"squared": rmse**2, "absolute": mae, "baseline_squared": baseline**2}
        for name, mean in means.items():
            models[name], models[f"recent_{name}"] = solution.counts * mean, mean
        models["variance"], models["typical_error"] = rmse**2, mae
        return bank.snapshot()
