"""A finished fit, and what can be said of it: standard errors, and what to beware of."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from online_lr.batch.refit.descent import Descent
from online_lr.batch.refit.moments import ROUNDING_GROWTH, Solution
from online_lr.learners.least_squares import LeastSquares
from online_lr.learners.rls import ROUNDING
from online_lr.schema.results import Theta
from online_lr.settings import Settings
from online_lr.utils.arrays import Array, Floats
from online_lr.utils.errors import listed
from online_lr.utils.jit import kernel

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fit:
    """A row for each key."""

    how: Settings
    solution: Solution
    intercept: Floats
    slopes: Floats
    descent: Descent | None = None

    @classmethod
    def exact(cls, how: Settings, solution: Solution) -> "Fit":
        return cls(how, solution, solution.swept[:, -1, -2] * how.intercept, solution.slopes)

    def predict(self, keys: Array, x: Floats) -> Floats:
        """Each record's prediction by its key's θ. `x` has a row for each feature."""
        _add_terms(self.slopes, keys, x, predictions := self.intercept[keys])
        return predictions

    @cached_property
    def residual_squares(self) -> Floats:
        """The least sum, less the ridge's part of it, plus what an unfinished descent has left."""
        d, solution = self.slopes.shape[1], self.solution
        miss = self.slopes - solution.slopes
        excess = np.einsum("ki,kij,kj->k", miss, solution.centred[:, :d, :d], miss)
        penalty = self.how.ridge * (np.square(self.slopes) - np.square(miss)).sum(axis=1)
        return np.asarray(np.maximum(solution.swept[:, d, d] + excess - penalty, 0))

    @cached_property
    def varies(self) -> Array:
        """Whether each column's variation is more than rounding."""
        solution = self.solution
        growth = 1.0 + ROUNDING_GROWTH * solution.counts
        sizes = (solution.mass * growth)[:, None] * solution.means**2
        return np.asarray(solution.squares > ROUNDING * sizes)

    @cached_property
    def target_squares(self) -> Floats:
        """NaN for a constant target, of which nothing can be explained."""
        return np.where(self.varies[:, -1], self.solution.squares[:, -1], np.nan)

    @cached_property
    def live(self) -> Array:
        """Whether each slope, and then the intercept, was fitted."""
        return np.asarray(
            np.c_[self.solution.pivots > 0, np.full(len(self.slopes), self.how.intercept)]
        )

    @cached_property
    def _variance(self) -> Floats:
        freedom = self.solution.weight - self.live.sum(axis=1)
        return self.residual_squares / np.where(freedom > 0, freedom, np.nan)

    @property
    def goodness(self) -> dict[str, Floats]:
        explained = 1 - self.residual_squares / self.target_squares
        return {"r_squared": explained, "residual_sd": np.sqrt(self._variance)}

    @property
    @np.errstate(all="ignore")
    def theta(self) -> Theta:
        d = self.slopes.shape[1]
        terms = np.r_[:d, d + 1]
        inverse = self.solution.swept[:, terms][:, :, terms]
        # With a ridge the covariance is the sandwich A⁻¹ XᵀX A⁻¹, which is A⁻¹ less this term.
        shrinkage = self.how.ridge * np.square(inverse[:, :, :d]).sum(axis=2)
        errors = np.sqrt(self._variance[:, None] * (np.einsum("kii->ki", inverse) - shrinkage))
        return Theta(self.intercept, self.slopes, np.where(self.live, errors, np.nan))

    def least_squares(self) -> LeastSquares:
        solution, d = self.solution, self.slopes.shape[1]
        factor = solution.factors + np.eye(d, d + 1)
        factor[:, :, d] = np.einsum("kij,kj->ki", factor[:, :, :d], self.slopes)
        moments = (
            solution.means,
            solution.squares,
            factor,
            np.c_[solution.pivots, self.residual_squares],
        )
        return LeastSquares(self.theta, solution.weight, solution.mass, *moments)

    @cached_property
    def _has_few(self) -> Array:
        return np.asarray(self.solution.counts < self.slopes.shape[1] + self.how.intercept)

    def collinear(self, key: int, names: Sequence[str]) -> dict[str, list[str]]:
        """For each column that was left out, the earlier ones that it is a combination of."""
        solution, found = self.solution, {}
        live, size = solution.pivots[key] > 0, np.sqrt(np.abs(solution.squares[key]))
        varies = self.varies[key]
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


@kernel
def _add_terms(slopes: Floats, keys: Array, x: Floats, sums: Floats) -> None:
    """In a fixed order, so that a record's bits do not depend on its neighbours."""
    for j in range(len(x)):
        for i in range(len(keys)):
            sums[i] += slopes[keys[i] if len(slopes) > 1 else 0, j] * x[j, i]
