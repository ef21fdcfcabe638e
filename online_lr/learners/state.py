"""What a bank keeps for any learner, as plain arrays whose first axis is the key.

With d features there are d + 1 columns: the features in order, then the target.
"""

from typing import Any, NamedTuple

import numpy as np

from online_lr.settings import Settings
from online_lr.utils.arrays import Array, Floats, Struct, struct
from online_lr.utils.vectors import VECTOR, Vector

PARAMETERS = struct(
    learning_rate="f8",
    decay="f8",  # What each record leaves of the weight of the earlier ones.
    half_life="f8",  # In microseconds; 0 where forgetting goes by records.
    miss_rate="f8",  # The fraction of targets that should fall outside the interval.
    patience="i8",  # How many wild records in a row make a jump.
    intercept="f8",  # 1 or 0.
    guard="?",
    frozen="?",  # Predict and score, but learn nothing.
)

SUMS = ("squared", "absolute", "baseline_squared")
"""Of the errors. Each is kept over the model's life, and as a moving mean of recent records."""
SCORE_FIELDS = {"scored": "i8"} | {span + name: "f8" for span in ("", "recent_") for name in SUMS}

MODEL = struct(
    learned="i8",
    weight="f8",  # The count of learned records, less what is forgotten.
    time="i8",
    **SCORE_FIELDS,
    # The interval.
    calibrated="i8",  # How many errors are behind the variance and the typical error.
    variance="f8",
    quantile="f8",
    # The guard.
    typical_error="f8",
    tick="f8",  # The target's smallest move so far.
    held="i8",  # The length of the current run of wild records.
    held_error="f8",  # The latest one's error.
    agreeing="i8",  # How many of the latest have had about that error.
    repeats="i8",
    rest="i8",  # For how many records the target has not moved.
    longest_rest="i8",
    jumps="i8",
)

RANGES = ("last", "low", "high", "inner_low", "inner_high")
"""Of each column's values. The inner two are the second lowest and highest of the first few."""
LAST, LOW, HIGH, INNER_LOW, INNER_HIGH = range(len(RANGES))

PENDING = struct(
    memo=VECTOR, prediction="f8", baseline="f8", noise="f8", margin="f8", experience="i4"
)
"""A forecast that waits for its label. But for the learner's memo, its fields are a step's."""


class Memory(NamedTuple):
    """All of a bank's arrays."""

    parameters: Array
    models: Array
    ranges: Floats
    state: Any
    """The learner's own named tuple of arrays."""
    pending: Array
    scratch: Floats


class Context(NamedTuple):
    """One record, and its key's part of each array."""

    parameters: Struct
    model: Struct
    ranges: Floats
    state: Any
    width: int
    """The number of features."""
    row: Floats
    """The features and the target, padded with zeros to whole vectors."""
    work: Floats
    """Scratch rows as long as `row`: 4 in `predict`, and `width` + 12 in `learn`."""


class Update(NamedTuple):
    """What the loop has found out about a record that is to be learned."""

    error: float
    memo: Vector
    """The error, and the second result of `predict`, by the model as it stands now."""
    issued_prediction: float
    issued_memo: Vector
    """By the model that made the forecast. With no horizon, that is the same model."""
    decay: float
    """What is left of the earlier records' weight."""
    is_informative: bool
    """False for a repeated record, whose error must not count twice, and for a jump."""
    overlap_weight: float
    """Below 1 where forecasts overlap: they err alike, so each says less."""
    discard: bool
    """Whether all that was learned so far was spoilt by a bad tick."""


def parameters(settings: Settings, lags: int = 0) -> Array:
    """The settings as kernels take them. `lags` is how many distinct ones the features use."""
    made, half_life = np.zeros(1, PARAMETERS), settings.half_life
    made["learning_rate"] = 0.01 if settings.learning_rate is None else settings.learning_rate
    made["decay"] = 0.5 ** (1 / half_life.records) if half_life and half_life.records else 1
    made["half_life"] = half_life.micros if half_life else 0
    made["miss_rate"] = 1 - settings.coverage
    # Each lag shows a bad tick once more, and so does a horizon.
    made["patience"] = 3 + min(lags, 20) + bool(settings.horizon)
    made["intercept"], made["guard"] = settings.intercept, settings.guard
    return made
