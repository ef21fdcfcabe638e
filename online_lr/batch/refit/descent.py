"""Minimise J(θ) = ½ Σ w(θᵀx − y)² by iteration, for all keys at once.

Both methods work on centred columns of unit variance, where the best intercept is 0 and one step
size suits every column. A learning rate applies there, to the mean cost.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from online_lr.batch.refit.solution import Solution
from online_lr.batch.refit.spool import Spool, weights_of
from online_lr.utils.arrays import Array, Floats
from online_lr.utils.errors import Diverged
from online_lr.utils.jit import kernel

TOLERANCE = 1e-10
"""Of the gradient, against the gradient at θ = 0."""
MAX_STEPS = 200_000
MAX_RECORD_STEPS = 3 * 10**8
CURVE_POINTS = 200


@dataclass(frozen=True)
class Descent:
    slopes: Floats
    converged: bool
    costs: list[float]
    """J before the first iteration and after each."""

    def curve(self) -> list[tuple[int, float]]:
        """Iterations and their costs, thinned on a log scale."""
        last = len(self.costs) - 1
        picks = np.geomspace(1, last + 1, CURVE_POINTS).round() - 1
        picks = picks if last > CURVE_POINTS else np.arange(last + 1.0)
        return [(int(i), self.costs[int(i)]) for i in np.unique(picks)]


class Problem:
    """The mean cost in standard units: ½ θᵀHθ − bᵀθ + a constant."""

    def __init__(self, solution: Solution, ridge: float) -> None:
        d, live = solution.slopes.shape[1], solution.live[:, :-1]
        self.weight, self.means = np.where(solution.mass, solution.mass, 1), solution.means
        covariance = solution.centred / self.weight[:, None, None]
        penalty = ridge / self.weight[:, None]
        variances = np.einsum("kii->ki", covariance[:, :d, :d]) + penalty
        # A collinear column is scaled away, as the exact method leaves it out.
        self.scale = live / np.sqrt(np.where(live, variances, 1))
        self.penalty = penalty * self.scale**2
        self.hessian = covariance[:, :d, :d] * self.scale[:, :, None] * self.scale[:, None]
        self.hessian += self.penalty[:, None] * np.eye(d)
        self.pull, self._variance = covariance[:, :d, d] * self.scale, covariance[:, d, d]
        curvatures = np.linalg.eigvalsh(self.hessian + ~live[:, None] * np.eye(d))
        # Their mean is 1, which also serves where there is no feature.
        self.flattest = np.maximum(curvatures.min(axis=1, initial=1), 1e-300)
        self.steepest = curvatures.max(axis=1, initial=1)
        self._enough = TOLERANCE * np.linalg.norm(self.pull, axis=1)

    def gradient(self, theta: Floats) -> Floats:
        return np.einsum("kij,kj->ki", self.hessian, theta) - self.pull  # type: ignore[no-any-return]

    def cost(self, theta: Floats, gradient: Floats) -> Floats:
        mean_square = self._variance + (theta * (gradient - self.pull)).sum(axis=1)
        return 0.5 * self.weight * np.maximum(mean_square, 0)

    def is_solved(self, gradient: Floats) -> bool:
        return bool((np.square(gradient).sum(axis=1) <= self._enough**2).all())


def batch_gd(problem: Problem, rate: float | None, most: int | None) -> Descent:
    """Every step follows the gradient over all records, which their sums of products give.

    With no `rate`, the step is the largest safe one, with Nesterov's momentum.
    """
    step = rate or 1 / problem.steepest[:, None]
    ratio = np.sqrt(problem.flattest / problem.steepest)[:, None]
    momentum = 0 if rate else (1 - ratio) / (1 + ratio)
    theta = velocity = np.zeros_like(problem.pull)
    costs: list[float] = []
    limit = MAX_STEPS if most is None else most
    while True:
        gradient = problem.gradient(theta)
        _note(costs, problem.cost(theta, gradient), rate, problem)
        if (converged := problem.is_solved(gradient)) or len(costs) > limit:
            return Descent(theta * problem.scale, converged, costs)
        # Momentum is dropped as soon as it points uphill.
        velocity = momentum * velocity * ((gradient * velocity).sum(axis=1, keepdims=True) < 0)
        velocity = velocity - step * problem.gradient(theta + velocity)
        theta = theta + velocity


def sgd(
    problem: Problem, spool: Spool, totals: Array, rate: float | None, most: int | None
) -> Descent:
    """Epochs of one step for each record, shuffled, with the noise of the steps cancelled against
    the full gradient at the epoch's start (SVRG). So it settles on the minimum, not near it."""
    counts = np.maximum(totals["learned"], 1)
    limit = max(30, min(20_000, MAX_RECORD_STEPS // int(counts.sum()))) if most is None else most

    def standardised(order: Array | None) -> Iterator[tuple[Array, Floats, Floats]]:
        for x, columns in spool.read(order):
            keys = columns["key"].astype(np.intp)
            z = (x.T - problem.means[keys, :-1]) * problem.scale[keys]
            ages = totals["halvings"][keys] - columns["halvings"]
            yield (
                keys,
                np.ascontiguousarray(z),
                0.5**ages * weights_of(columns) * (counts / problem.weight)[keys],
            )

    longest = problem.steepest.copy()
    for keys, z, weights in standardised(None):
        np.maximum.at(longest, keys, weights * np.square(z).sum(axis=1))
    safe = np.minimum(0.5 / longest, 5 / (counts * problem.flattest))
    step = np.full(len(counts), rate) if rate else safe

    random, theta = np.random.default_rng(0), np.zeros_like(problem.pull)
    costs: list[float] = []
    while True:
        gradient = problem.gradient(theta)
        _note(costs, problem.cost(theta, gradient), rate, problem)
        if (converged := problem.is_solved(gradient)) or len(costs) > limit:
            return Descent(theta * problem.scale, converged, costs)
        move = np.zeros_like(theta)
        for keys, z, weights in standardised(random.permutation(len(spool))):
            order = random.permutation(len(keys))
            _steps(order, keys, z, weights, step, gradient, problem.penalty, move)
        worse = (move * (gradient + problem.gradient(theta + move))).sum(axis=1) > 0
        if not rate:
            step[worse], move[worse] = step[worse] / 2, 0
        theta = theta + move


@kernel
def _steps(
    order: Array,
    keys: Array,
    z: Floats,
    weights: Floats,
    step: Floats,
    gradient: Floats,
    penalty: Floats,
    move: Floats,
) -> None:
    for i in order:
        key, change = keys[i], 0.0  # How far this record's error has moved within the epoch.
        for j in range(z.shape[1]):
            change += move[key, j] * z[i, j]
        for j in range(z.shape[1]):
            own = weights[i] * change * z[i, j] + penalty[key, j] * move[key, j]
            move[key, j] -= step[key] * (own + gradient[key, j])


def _note(costs: list[float], by_key: Floats, rate: float | None, problem: Problem) -> None:
    costs.append(float(by_key.sum()))
    if not costs[-1] <= 1e6 * costs[0]:
        raise Diverged(
            f"The descent diverges at a learning rate of {rate:g}. Leave the rate out, "
            f"or try one well under {2 / problem.steepest.max():.2g}."
        )
