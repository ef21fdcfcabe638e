"""The textbook rule: θ ← θ + α(y − θᵀx)x, from θ = 0, with x₀ = 1."""

from consumers.jit import inline
from online_lr.learners.lanes import first, load, store, total
from online_lr.learners.state import HIGH, LANES, LOW, THETA, Floats, Record

BLOW_UP = 1e6
"""An error this many times the largest target means that θ has diverged."""


@inline
def predict(columns: Floats, row: Floats, d: int) -> float:
    prediction: float = columns[THETA, d]
    for j in range(d):
        prediction += columns[THETA, j] * row[j]
    return prediction


@inline
def diverges(options: Record, columns: Floats, row: Floats, d: int, error: float) -> bool:
    """Whether the step would leave this very record with an absurd error."""
    squares = first(0, load(row, 0))
    for at in range(0, d, LANES):
        squares += first(d - at, load(row, at) * load(row, at))
    after = error * (1.0 - options.learning_rate * (options.intercept + total(squares)))
    return bool(
        abs(after) > BLOW_UP * max(abs(row[d]), abs(columns[LOW, d]), abs(columns[HIGH, d]))
    )


@inline
def learn(options: Record, columns: Floats, row: Floats, d: int, error: float) -> None:
    theta, step = columns[THETA], options.learning_rate * error
    intercept = theta[d] + step * options.intercept
    for at in range(0, d, LANES):
        store(theta, at, load(theta, at) + step * load(row, at))
    theta[d] = intercept
