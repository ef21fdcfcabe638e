"""A finished fit, and what can be said of it: standard errors, and what to beware of."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from online_lr.batch.refit.descent import Descent
from online_lr.batch.refit.solution import ROUNDING_GROWTH, Solution
from online_lr.batch.refit.spool import Spool
from online_lr.learners.least_squares import LeastSquares
from online_lr.learners.rls import ROUNDING
from online_lr.schema.results import Theta
from online_lr.settings import Settings
from online_lr.utils.arrays import Array, Floats
from online_lr.utils.errors import listed
from online_lr.utils.jit import table_kernel
from online_lr.utils.threads import ahead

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
    def exact(cls, how: Settings, solution: Solution) -> Fit:
        return cls(how, solution, solution.intercept, np.ascontiguousarray(solution.slopes))

    def predict(self, keys: Array, x: Floats) -> Floats:
        """Each record's prediction by its key's θ. `x` has a row for each feature."""
        _add_terms(self.slopes, keys, predictions := self.intercept.take(keys), x)
        return predictions

    def errors_in(self, spool: Spool) -> Iterator[tuple[Array, Floats, dict[str, Floats], Floats]]:
        """Each chunk's keys, features and other columns, and this fit's errors on it."""

        def chunks() -> Iterator[tuple[Array, Floats, dict[str, Floats], Floats]]:
            for x, columns in spool.read():
                keys = columns["key"].astype(np.intp)
                yield keys, x, columns, columns["y"] - self.predict(keys, x)

        return ahead(chunks()) if len(spool) > 1 else chunks()

    @cached_property
    def residual_squares(self) -> Floats:
        """The least sum, less the ridge's part of it, plus what an unfinished descent has left."""
        solution, ridge, squares = self.solution, self.how.ridge, self.solution.pivots[:, -1]
        if ridge:
            squares = squares - ridge * np.square(self.slopes).sum(axis=1)
        if self.descent:
            miss, centred = self.slopes - solution.slopes, solution.centred[:, :-1, :-1]
            excess = np.einsum("ki,kij,kj->k", miss, centred, miss)
            squares = squares + excess + ridge * np.square(miss).sum(axis=1)
        return np.maximum(squares, 0)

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
    def inverse(self) -> Floats:
        return self.solution.inverse()

    @cached_property
    def freedom(self) -> Floats:
        """The degrees of it, or NaN where there are none."""
        freedom = self.solution.weight - self.solution.live.sum(axis=1)
        return np.where(freedom > 0, freedom, np.nan)

    @property
    def goodness(self) -> dict[str, Floats]:
        explained = 1 - self.residual_squares / self.target_squares
        return {
            "r_squared": explained,
            "residual_sd": np.sqrt(self.residual_squares / self.freedom),
        }

    @property
    @np.errstate(all="ignore")
    def theta(self) -> Theta:
        inverse = self.inverse
        spreads = inverse.diagonal(axis1=1, axis2=2)
        if self.how.ridge:  # The covariance is then the sandwich A⁻¹ XᵀX A⁻¹.
            shrinkage = self.how.ridge * np.square(inverse[:, :, :-1]).sum(axis=2)
            spreads = np.maximum(spreads - shrinkage, 0)
        errors = np.sqrt((self.residual_squares / self.freedom)[:, None] * spreads)
        return Theta(self.intercept, self.slopes, np.where(self.solution.live, errors, np.nan))

    def least_squares(self) -> LeastSquares:
        solution, d = self.solution, self.slopes.shape[1]
        factor = solution.factors[:, :d] + np.eye(d, d + 1)
        factor[:, :, d] = np.einsum("kij,kj->ki", factor[:, :, :d], self.slopes)
        moments = (
            solution.means,
            solution.squares,
            factor,
            np.c_[solution.pivots[:, :-1], self.residual_squares],
        )
        return LeastSquares(self.theta, solution.weight, solution.mass, *moments)

    @cached_property
    def _has_few(self) -> Array:
        return np.asarray(self.solution.counts < self.slopes.shape[1] + self.how.intercept)

    def collinear(self, key: int, names: Sequence[str]) -> dict[str, list[str]]:
        """For each column that was left out, the earlier ones that it is a combination of."""
        solution, found = self.solution, {}
        for j in [] if self._has_few[key] else (~solution.live[key, :-1]).nonzero()[0].tolist():
            size = np.sqrt(np.abs(solution.squares[key]))
            matters = np.abs(solution.regressions[key, j, :j]) * size[:j] > 1e-6 * size[j]
            found[names[j]] = list(compress(names, matters & self.varies[key, j]))
        return found

    def warn(self, names: Sequence[str], keys: Sequence[str]) -> None:
        """Say what a user should know before trusting the fit."""
        if self._has_few.any() and not self.how.ridge:
            thin = listed(compress(keys, self._has_few))
            log.warning("These keys have too few records for slopes, and get their mean: %s.", thin)
        lacking = ~(self.solution.live[:, :-1].all(axis=1) | self._has_few)
        for key in lacking.nonzero()[0][:3].tolist():
            for name, others in list(self.collinear(key, names).items())[:10]:
                cause = f"collinear with {listed(map(repr, others))}" if others else "constant"
                whose = f" for {keys[key]!r}" if keys else ""
                log.warning("%r is %s%s, so its coefficient is left at 0.", name, cause, whose)
        if self.descent and not self.descent.converged:
            tried = f"{self.how.method} did not converge in {len(self.descent.costs) - 1:,}"
            log.warning("%s iterations. Raise --max-iterations, or use --method exact.", tried)


@table_kernel
def _add_terms(slopes: Floats, keys: Array, sums: Floats, x: Floats) -> None:
    """In a fixed order, so that a record's bits do not depend on its neighbours. A few records go
    together, which suits the cache whether `x` is laid out by record or by feature."""
    for first in range(0, len(keys), 32):
        for j in range(len(x)):
            for i in range(np.uint64(first), np.uint64(min(first + 32, len(keys)))):
                sums[i] += slopes[np.uint64(keys[i]), j] * x[j, i]
