"""The learner of `refit`: it gathers the records, and fits when they have all come."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from online_lr.batch import descent
from online_lr.batch.moments import Moments, Solution
from online_lr.batch.scoring import Errors, NoChange, has_label, linear
from online_lr.batch.spool import Spool
from online_lr.errors import Mistake, listed
from online_lr.learners.bank import Bank, Recipe
from online_lr.learners.state import Array, Estimates, Flag, Floats
from online_lr.settings import Fitting

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fit:
    solution: Solution
    intercept: Floats
    slopes: Floats
    descent: descent.Descent | None


class Fitter:
    def __init__(self, recipe: Recipe, width: int, how: Fitting, rate: float | None = None) -> None:
        self._recipe, self._width, self._how, self._rate = recipe, width, how, rate
        self.moments, self.spool, self._no_change = Moments(recipe, width), Spool(), NoChange()
        self._screen = Bank(replace(recipe, learner="sgd"), width) if recipe.guard else None
        self._baseline, self._tickets = Errors(), 0
        self._estimates: Estimates | None = None
        self._fit: Fit | None = None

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
            steps["flag"] = ~labelled * np.uint8(Flag.UNUSABLE)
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
            self.spool.add(
                columns, {"key": steps["key"], "y": steps["y"], "halvings": halvings} | extra
            )

    def fit(self) -> Fit:
        """Solve, once all records are in."""
        if self._fit:
            return self._fit
        how, d = self._how, self._width
        counts, parameters = self._counts, d + self._recipe.intercept
        if counts.max(initial=0) < parameters and not how.ridge:
            most = counts.max(initial=0)
            raise Mistake(f"Too few records: {most} cannot settle {parameters} coefficients.")
        solution, path = self.moments.solve(how.ridge), None
        slopes = np.where(solution.pivots > 0, solution.swept[:, :d, d], 0.0)
        intercept = solution.swept[:, d + 1, d] * self._recipe.intercept
        if how.method != "exact":
            problem = descent.Problem(solution, how.ridge)
            limits = self._rate, how.max_iterations
            with np.errstate(over="ignore", invalid="ignore"):
                if how.method == "batch-gd":
                    path = descent.batch_gd(problem, *limits)
                else:
                    path = descent.sgd(
                        problem, self.spool, self.moments.totals[: len(counts)], *limits
                    )
            slopes = path.slopes
            intercept = solution.means[:, d] - (slopes * solution.means[:, :d]).sum(axis=1)
        self._fit = Fit(solution, intercept, slopes, path)
        return self._fit

    @property
    def _counts(self) -> Array:
        return self.moments.totals["learned"][: self.moments.keys]

    def estimates(self) -> Estimates:
        if not self._estimates:
            fit, models = self.fit(), self.moments.keys
            own = Errors()
            for x, columns in self.spool.read():
                keys = columns["key"].astype(np.intp)
                own.add(keys, columns["y"] - linear(fit.intercept, fit.slopes, keys, x), models)
            rmse, mae = own.by_key(models)
            figures = {"rmse": rmse, "mae": mae, "baseline_rmse": self._baseline.by_key(models)[0]}
            with np.errstate(all="ignore"):
                inference, errors = self._inference(fit)
            self._estimates = Estimates(
                self._counts, fit.intercept, fit.slopes, figures | inference, errors
            )
        return self._estimates

    def _residual_squares(self, fit: Fit) -> Floats:
        """The least sum, less the ridge's share of it, plus what an unfinished descent has left."""
        d, solution = self._width, fit.solution
        best = np.where(solution.pivots > 0, solution.swept[:, :d, d], 0.0)
        miss, ridge = fit.slopes - best, self._how.ridge
        excess = np.einsum("ki,kij,kj->k", miss, solution.centred[:, :d, :d], miss)
        penalty = ridge * (np.square(fit.slopes) - np.square(miss)).sum(axis=1)
        return np.maximum(solution.swept[:, d, d] + excess - penalty, 0)  # type: ignore[no-any-return]

    def _inference(self, fit: Fit) -> tuple[dict[str, Floats], Floats]:
        d, solution, squares = self._width, fit.solution, self._residual_squares(fit)
        live = np.c_[solution.pivots > 0, np.full(len(squares), self._recipe.intercept)]
        freedom = solution.weight - live.sum(axis=1)
        variance = np.where(freedom > 0, squares / freedom, np.nan)
        terms = np.r_[:d, d + 1]
        inverse = solution.swept[:, terms][:, :, terms]
        # With a ridge the covariance is the sandwich A⁻¹ XᵀX A⁻¹, which is A⁻¹ less this term.
        shrinkage = self._how.ridge * np.square(inverse[:, :, :d]).sum(axis=2)
        errors = np.sqrt(variance[:, None] * (np.einsum("kii->ki", inverse) - shrinkage))
        figures = {
            "r_squared": 1 - squares / solution.centred[:, d, d],
            "residual_sd": np.sqrt(variance),
        }
        return figures, np.where(live, errors, np.nan)

    def collinear(self, key: int, names: Sequence[str]) -> dict[str, list[str]]:
        """For each column that was left out, the earlier ones that it is a combination of."""
        solution, found = self.fit().solution, {}
        live, spread = (
            solution.pivots[key] > 0,
            np.sqrt(np.abs(np.diag(solution.centred[key])[:-1])),
        )
        if self._counts[key] >= self._width + self._recipe.intercept:
            seen = self.moments.ranges[key]
            for j in np.flatnonzero(~live).tolist():
                matters = np.abs(solution.swept[key, :j, j]) * spread[:j] > 1e-6 * spread[j]
                partners = np.flatnonzero(
                    matters
                    & live[:j]
                    & (seen["low"][j] < seen["high"][j] or not self._recipe.intercept)
                )
                found[names[j]] = [names[i] for i in partners.tolist()]
        return found

    def warn(self, names: Sequence[str], keys: Sequence[str]) -> None:
        """Say what a user should know before trusting the fit."""
        fit, few = self.fit(), self._counts < self._width + self._recipe.intercept
        if few.any() and not self._how.ridge:
            thin = listed(keys[key] for key in np.flatnonzero(few).tolist())
            log.warning("These keys have too few records for slopes, and get their mean: %s.", thin)
        for key in np.flatnonzero((fit.solution.pivots == 0).any(axis=1) & ~few)[:3].tolist():
            for name, partners in list(self.collinear(key, names).items())[:10]:
                cause = (
                    f"is collinear with {listed(map(repr, partners))}"
                    if partners
                    else "is constant"
                )
                whose = f" for {keys[key]!r}" if keys else ""
                log.warning("%r %s%s, so its coefficient is left at 0.", name, cause, whose)
        if fit.descent and not fit.descent.converged:
            log.warning(
                "%s did not converge in %s iterations. "
                "Raise --max-iterations, or use --method exact.",
                self._how.method,
                f"{len(fit.descent.costs) - 1:,}",
            )

    def snapshot(self) -> dict[str, Array]:
        """The fit as the state of an `rls` bank that has learned the same records."""
        fit, scores, d, keys = self.fit(), self.estimates().figures, self._width, self.moments.keys
        solution, bank = fit.solution, Bank(replace(self._recipe, learner="rls"), d)
        bank.reserve(keys, self._tickets)
        # Records that still wait were never forecast, so their labels teach but do not score.
        bank.tickets["open"], bank.tickets["baseline"] = True, np.nan
        models, columns, factors = bank.models[:keys], bank.columns, bank.matrices[:keys, 0]
        for field in ("last", "low", "high"):
            columns[field][:] = self.moments.ranges[field][:keys]
        columns["mean"][:], columns["spread"][:] = (
            solution.means,
            np.einsum("kii->ki", solution.centred),
        )
        columns["pivot"][:] = np.c_[solution.pivots, self._residual_squares(fit)]
        factors[:, :, :d] = solution.factors[:, :, :d] + np.eye(d)
        factors[:, :, d] = np.einsum("kij,kj->ki", factors[:, :, :d], fit.slopes)

        count = models["learned"] = models["scored"] = models["calibrated"] = self._counts
        models["weight"], models["time"] = solution.weight, self.moments.totals["time"][:keys]
        rmse, mae, baseline = (
            np.nan_to_num(scores[name]) for name in ("rmse", "mae", "baseline_rmse")
        )
        for name, mean in {
            "squared": rmse**2,
            "absolute": mae,
            "baseline_squared": baseline**2,
        }.items():
            models[name], models[f"recent_{name}"] = count * mean, mean
        models["variance"], models["typical_error"] = rmse**2, mae
        return bank.snapshot()
