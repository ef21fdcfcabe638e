"""What a bank keeps for any learner, as plain arrays whose first axis is the key.

With d features there are d + 1 columns: the features in order, then the target.

Each key also has a spare row, in the second half of every array. There the guard keeps the model
from before a jump, and the scores as they would be if some absurd records were real. The memory of
a spare row is not touched until it is needed.
"""

from typing import Any, NamedTuple

import numpy as np

from online_lr.settings import Settings
from online_lr.utils.arrays import Array, Floats, Struct, struct
from online_lr.utils.jit import inline
from online_lr.utils.vectors import VECTOR, Vector

PARAMETERS = struct(
    learning_rate="f8",
    decay="f8",  # What each record leaves of the weight of the earlier ones.
    half_life="f8",  # In microseconds; 0 where forgetting goes by records.
    miss_rate="f8",  # The fraction of targets that should fall outside the interval.
    patience="i8",  # How many wild records in a row make a jump.
    intercept="f8",  # 1 or 0.
    ridge="f8",
    window="i8",  # In microseconds; 0 where there is none, or it goes by records.
    weighted="?",
    guard="?",
    frozen="?",  # Predict and score, but learn nothing.
)

SUMS = ("squared", "absolute", "baseline_squared", "mean_squared")
"""Of the errors. Each is kept over the model's life, for the stretch of records that is `filling`,
and as a mean over the last `full` one."""
SCORE = struct(
    scored="i8",
    filling="i8",
    **{span + name: "f8" for span in ("", "filling_", "full_") for name in SUMS},
    # The baselines: how many targets have been seen, the last of them, and their mean.
    targets="i8",
    last="f8",
    mean="f8",
    held="i8",  # The targets that are not in the mean, since the guard is holding them back.
    held_sum="f8",
)

NO_COLUMN = -1
_EVIDENCE = ("f8", (4,))

MODEL = struct(
    learned="i8",
    weight="f8",  # The count of learned records, less what is forgotten.
    time="i8",
    # The interval.
    calibrated="i8",  # How many errors are behind the variance.
    variance="f8",
    quantile="f8",
    # The guard.
    age="i8",  # The records learned since the last start.
    since="i8",  # What `learned` was at the last jump.
    review_at="i8",  # The age of the next review.
    probation="i8",  # For how many more records the model from before a jump is kept.
    returns="i8",  # How many records in a row have fitted that model.
    typical_error="f8",
    typical_size="f8",  # Of the target.
    tick="f8",  # The target's smallest move so far.
    held="i8",  # The length of the current run of wild records.
    held_moves="i8",  # In how many of them the target moved.
    held_target="f8",  # The latest one's target and error.
    held_error="f8",
    agreeing="i8",  # How many of the latest have had about that error.
    in_doubt="?",  # Whether one of them was absurd.
    repeats="i8",
    rest="i8",  # For how many records the target has not moved.
    longest_rest="i8",
    jumps="i8",
    # The shrinkage of forecasts.
    anchor="i8",  # The column that holds the target's current value.
    move_at="i8",  # The one that holds its last move, if any does.
    level="f8",  # The target's mean.
    change_variance="f8",  # Of the errors of "no change".
    latest_variance="f8",  # The same, over the last few.
    regret="f8",  # What departing from "no change" has cost of late.
    mean_weight="f8",
    mean_evidence=_EVIDENCE,
    bounce_weight="f8",
    bounce_evidence=_EVIDENCE,
    learner_weight="f8",
    learner_evidence=_EVIDENCE,
)

RANGES = ("last", "low", "high", "leap", "window_low", "window_high")
"""Of each column's values since the last start: `leap` is the largest move from one to the next,
and the window holds those since the last review."""
LAST, LOW, HIGH, LEAP, WINDOW_LOW, WINDOW_HIGH = range(len(RANGES))

PENDING = struct(
    memo=VECTOR,
    unshrunk="f8",  # The learner's own prediction.
    level="f8",
    move="f8",
    weight="f8",
    **dict.fromkeys(("prediction", "baseline", "mean", "noise", "margin"), "f8"),
    experience="i4",
)
"""A forecast that waits for its label. From `prediction` on, its fields are a step's."""


class Memory(NamedTuple):
    """All of a bank's arrays."""

    parameters: Array
    models: Array
    scores: Array
    ranges: Floats
    state: Any
    """The learner's own named tuple of arrays."""
    pending: Array
    scratch: Floats
    history: Any
    """For `windowed`, the `rings.Pool` of each key's latest records. For others it is empty."""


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
    history: Any
    key: Any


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
    """False for a repeated record, whose error must not count twice, and for a prediction that
    was made before the last jump."""
    overlap_weight: float
    """Below 1 where forecasts overlap: they err alike, so each says less."""
    discard: bool
    """At a jump: whether the slopes are not even a first guess, since the old data may be junk."""
    weight: float


def has_spare(models: Any) -> Array:
    """Where a key's spare row is in use."""
    return np.asarray((models["probation"] > 0) | models["in_doubt"])


@inline
def spare_row(memory: Memory, key: int) -> int:
    return int(key) + len(memory.models) // 2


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
    made["ridge"], made["weighted"] = settings.ridge, bool(settings.weight)
    made["window"] = settings.window.micros if settings.window else 0
    return made
