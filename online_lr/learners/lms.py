"""The textbook rule: θ ← θ + α(y − θᵀx)x, from θ = 0, with x₀ = 1."""

from typing import NamedTuple

import numpy as np

from online_lr.learners.base import Learner
from online_lr.learners.least_squares import LeastSquares
from online_lr.learners.state import HIGH, LOW, Context, Update
from online_lr.schema.results import Theta
from online_lr.utils.arrays import Array, Arrays, Floats, zeros
from online_lr.utils.jit import inline
from online_lr.utils.vectors import (
    LANE_NUMBERS,
    LANES,
    Vector,
    broadcast,
    fma,
    load,
    padded,
    store,
    total,
    where,
)

BLOW_UP = 1e6
"""An error this many times the largest target means that θ has diverged."""


class State(NamedTuple):
    theta: Floats
    """The slopes, and in the target's place the intercept."""


class Lms(Learner):
    options = ("learning_rate",)

    def allocate(self) -> State:
        return State(zeros((0, padded(self.width + 1))))

    def views(self, state: State) -> dict[str, Array]:
        return {"theta": state.theta[:, : self.width + 1]}

    def theta(self, own: Arrays, model: Arrays) -> Theta:
        return Theta(own["theta"][:, -1].copy(), own["theta"][:, :-1].copy())

    def warm_start(self, own: Arrays, fit: LeastSquares, shared: Arrays) -> None:
        own["theta"][:] = np.c_[fit.theta.coefficients, fit.theta.intercept]


@inline
def _inputs(context: Context, at: int) -> Vector:
    """Eight values of x, with x₀ in the target's place."""
    is_target = load(LANE_NUMBERS) == context.width - at
    return where(is_target, context.parameters.intercept, load(context.row, at))


@inline
def predict(context: Context) -> tuple[float, Vector]:
    terms = broadcast(0.0)
    for at in range(0, len(context.row), LANES):
        terms = fma(load(context.state.theta, at), _inputs(context, at), terms)
    return total(terms), broadcast(0.0)


@inline
def coefficients(context: Context, theta: Floats) -> None:
    theta[0] = context.state.theta[context.width]
    for j in range(context.width):
        theta[1 + j] = context.state.theta[j]


@inline
def diverges(context: Context, error: float) -> bool:
    """Whether the step would leave this very record with an absurd error."""
    d, ranges, squares = context.width, context.ranges, broadcast(0.0)
    for at in range(0, len(context.row), LANES):
        squares = fma(_inputs(context, at), _inputs(context, at), squares)
    after = abs(error * (1.0 - context.parameters.learning_rate * total(squares))) * (1.0 / BLOW_UP)
    return bool(after > abs(context.row[d]) and after > max(-ranges[LOW, d], ranges[HIGH, d]))


@inline
def learn(context: Context, update: Update) -> None:
    theta, error = context.state.theta, update.error
    if update.discard:
        theta[:], error = 0.0, context.row[context.width]
    step = context.parameters.learning_rate * error
    for at in range(0, len(context.row), LANES):
        store(theta, at, fma(step, _inputs(context, at), load(theta, at)))
