"""A finished fit, and what can be said of it: standard errors, and what to beware of."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from online_lr.arrays import Array, Floats
from online_lr.batch import descent
from online_lr.batch.moments import ROUNDING_GROWTH, Solution
from online_lr.errors import listed
from online_lr.learners.rls import ROUNDING
from online_lr.settings.options import Fitting

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fit:
    """A row for each key."""

    how: Fitting
    has_intercept: bool
    solution: Solution
    intercept: Floats
    slopes: Floats
    descent: descent.Descent | None

    @property
    def residual_squares(self) -> Floats:
        """The least sum, less the ridge's share of it, plus what an unfinished descent has left."""
        d, solution = self.slopes.shape[1], self.solution
        miss = self.slopes - solution.slopes
        excess = np.einsum("ki,kij,kj->k", miss, solution.centred[:, :d, :d], miss)
        penalty = self.how.ridge * (np.square(self.slopes) - np.square(miss)).sum(axis=1)
        return np.asarray(np.maximum(solution.swept[:, d, d] + excess - penalty, 0))

    @cached_property
    def _varies(self) -> Array:
        """Whether each column's spread is more than rounding."""
        solution = self.solution
        growth = 1.0 + ROUNDING_GROWTH * solution.counts
        sizes = (solution.weight * growth)[:, None] * solution.means**2
        return np.asarray(solution.spreads > ROUNDING * sizes)

    @cached_property
    def target_spread(self) -> Floats:
        """NaN for a constant target, of which nothing can be explained."""
        return np.where(self._varies[:, -1], self.solution.spreads[:, -1], np.nan)

    @np.errstate(all="ignore")
    def inference(self) -> tuple[dict[str, Floats], Floats]:
        """R² and the residuals' deviation; and the standard errors, with the intercept's last."""
        d, solution, squares = self.slopes.shape[1], self.solution, self.residual_squares
        live = np.c_[solution.pivots > 0, np.full(len(squares), self.has_intercept)]
        freedom = solution.weight - live.sum(axis=1)
        variance = np.where(freedom > 0, squares / freedom, np.nan)
        terms = np.r_[:d, d + 1]
        inverse = solution.swept[:, terms][:, :, terms]
        # With a ridge the covariance is the sandwich A⁻¹ XᵀX A⁻¹, which is A⁻¹ less this term.
        shrinkage = self.how.ridge * np.square(inverse[:, :, :d]).sum(axis=2)
        errors = np.sqrt(variance[:, None] * (np.einsum("kii->ki", inverse) - shrinkage))
        figures = {"r_squared": 1 - squares / self.target_spread}
        return figures | {"residual_sd": np.sqrt(variance)}, np.where(live, errors, np.nan)

    @cached_property
    def _has_few(self) -> Array:
        return np.asarray(self.solution.counts < self.slopes.shape[1] + self.has_intercept)

    def collinear(self, key: int, names: Sequence[str]) -> dict[str, list[str]]:
        """For each column that was left out, the earlier ones that it is a combination of."""
        solution, found = self.solution, {}
        live, size = solution.pivots[key] > 0, np.sqrt(np.abs(solution.spreads[key]))
        varies = self._varies[key]
        for j in [] if self._has_few[key] else np.flatnonzero(~live).tolist():
            matters = np.abs(solution.swept[key, :j, j]) * size[:j] > 1e-6 * size[j]
            partners = matters & live[:j] & varies[j]
            found[names[j]] = list(compress(names, partners))
        return found

    def warn(self, names: Sequence[str], keys: Sequence[str]) -> None:
        """Say what a user should know before trusting the fit."""
        if self._has_few.any() and not self.how.ridge:
            thin = listed(compress(keys, self._has_few))
            log.warning("These keys have too few records for slopes, and get their mean: %s.", thin)
        lacking = (self.solution.pivots == 0).any(axis=1) & ~self._has_few
        for key in np.flatnonzero(lacking)[:3].tolist():
            for name, others in list(self.collinear(key, names).items())[:10]:
                cause = f"collinear with {listed(map(repr, others))}" if others else "constant"
                whose = f" for {keys[key]!r}" if keys else ""
                log.warning("%r is %s%s, so its coefficient is left at 0.", name, cause, whose)
        if self.descent and not self.descent.converged:
            tried = f"{self.how.method} did not converge in {len(self.descent.costs) - 1:,}"
            log.warning("%s iterations. Raise --max-iterations, or use --method exact.", tried)
