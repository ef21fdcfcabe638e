"""The textbook rule: θ ← θ + α(y − θᵀx)x, from θ = 0, with x₀ = 1."""

from consumers.jit import inline
from online_lr.learners.lanes import Lanes, fma, load, spread, store, total, where
from online_lr.learners.state import HIGH, LANES, LOW, PLACES, THETA, Lesson, Turn

BLOW_UP = 1e6
"""An error this many times the largest target means that θ has diverged."""


@inline
def _inputs(turn: Turn, at: int) -> Lanes:
    """Eight values of x. The target's place holds x₀, as it holds the intercept in θ."""
    return where(load(PLACES) == turn.width - at, turn.options.intercept, load(turn.row, at))


@inline
def predict(turn: Turn) -> tuple[float, Lanes]:
    terms = spread(0.0)
    for at in range(0, len(turn.row), LANES):
        terms = fma(load(turn.columns[THETA], at), _inputs(turn, at), terms)
    return total(terms), spread(0.0)


@inline
def diverges(turn: Turn, error: float) -> bool:
    """Whether the step would leave this very record with an absurd error."""
    d, squares = turn.width, spread(0.0)
    for at in range(0, len(turn.row), LANES):
        squares = fma(_inputs(turn, at), _inputs(turn, at), squares)
    after = abs(error * (1.0 - turn.options.learning_rate * total(squares))) * (1.0 / BLOW_UP)
    return bool(
        after > abs(turn.row[d]) and after > max(-turn.columns[LOW, d], turn.columns[HIGH, d])
    )


@inline
def learn(turn: Turn, lesson: Lesson) -> None:
    theta, step = turn.columns[THETA], turn.options.learning_rate * lesson.error
    for at in range(0, len(turn.row), LANES):
        store(theta, at, fma(step, _inputs(turn, at), load(theta, at)))
