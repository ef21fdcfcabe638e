"""The textbook rule: θ ← θ + α(y − θᵀx)x, from θ = 0, with x₀ = 1."""

from consumers.jit import inline
from online_lr.learners.state import Array, Floats, Record

BLOW_UP = 1e6
"""An error this many times the largest target means that θ has diverged."""


@inline
def predict(columns: Array, row: Floats) -> float:
    d = len(columns) - 1
    prediction: float = columns[d].theta
    for j in range(d):
        prediction += columns[j].theta * row[j]
    return prediction


@inline
def diverges(options: Record, columns: Array, row: Floats, error: float) -> bool:
    """Whether the step would leave this very record with an absurd error."""
    d = len(columns) - 1
    length = 1.0 if options.intercept else 0.0
    for j in range(d):
        length += row[j] * row[j]
    largest = max(abs(row[d]), abs(columns[d].low), abs(columns[d].high))
    return bool(abs(error * (1.0 - options.learning_rate * length)) > BLOW_UP * largest)


@inline
def learn(options: Record, columns: Array, row: Floats, error: float) -> None:
    d = len(columns) - 1
    step = options.learning_rate * error
    for j in range(d):
        columns[j].theta += step * row[j]
    if options.intercept:
        columns[d].theta += step
