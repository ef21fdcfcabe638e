"""What a learner remembers, as plain arrays whose first axis is the key.

With d features there are d + 1 columns: the features in order, then the target.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from online_lr.arrays import Array, Floats, Record

LANES = 8
PLACES = np.arange(float(LANES))
"""Each lane's number."""
STAGED = 8
"""Records that the loop copies ahead."""
WORK_ROWS = 4
"""Scratch rows that any learner may use. sgd has more after them."""
TINY = 1e-100
MAX_FEATURES = 4096
LEVELS, CHANGES = 0, 5
"""The lanes of sgd's two least-squares members."""
FIRST_MOVES = 5
"""A column's scale from fewer moves may be tiny by chance, so sgd takes no step on it."""
MAX_SOLVED = 256
"""With more features than this, `sgd` does without least squares."""


class Action(IntEnum):
    LEARN = 0  # Predict, then learn if there is a target.
    PREDICT = 1  # Change nothing.
    FORECAST = 2  # Predict, and keep the prediction on a ticket until its label comes.
    LABEL = 3  # Score a ticket and learn its record.
    SAME_LABEL = 4  # The same, where the step before had its label from the same record.


class Flag(IntEnum):
    NONE = 0
    JUMP = 1  # Learned, as the start of a new regime.
    OUTLIER = 2
    STUCK = 3
    MISSING = 4
    INFINITE = 5
    DIVERGED = 6


def _fields(**kinds: Any) -> np.dtype[np.void]:
    """Padded to whole cache lines."""
    packed = np.dtype(list(kinds.items()), align=True)
    size = -(-packed.itemsize // 64) * 64
    return np.dtype({"names": [*kinds], "formats": [*kinds.values()], "itemsize": size}, align=True)


_LANES = ("f8", (LANES,))

OPTIONS = _fields(
    learning_rate="f8",
    decay="f8",  # What each record leaves of the weight of the earlier ones.
    half_life="f8",  # In microseconds; 0 where forgetting goes by records.
    miss_rate="f8",  # The share of targets that should fall outside the interval.
    patience="i8",  # The run of wild records that makes a jump.
    intercept="f8",  # 1 or 0.
    guard="?",
)

STEP = _fields(
    key="i4",
    ticket="i4",
    time="i8",
    y="f8",
    action="u1",
    # The loop fills in the rest.
    flag="u1",
    experience="i4",  # How many records the prediction had to go on.
    prediction="f8",
    baseline="f8",  # "No change"; NaN while no target is known.
    noise="f8",
    margin="f8",  # Half the interval's width.
)

MODEL = _fields(
    # sgd
    trust=_LANES,  # The members' shares in the blend.
    blend_variance="f8",
    until_solve="i8",
    # all learners
    learned="i8",
    weight="f8",  # The count of learned records, less what is forgotten.
    time="i8",
    # scores
    scored="i8",
    squared="f8",
    absolute="f8",
    baseline_squared="f8",
    recent_squared="f8",
    recent_absolute="f8",
    recent_baseline_squared="f8",
    calibrated="i8",  # The errors behind the variance and the typical error.
    variance="f8",
    quantile="f8",
    # guard
    typical_error="f8",
    tick="f8",  # The target's smallest move so far.
    held="i8",
    held_error="f8",
    agreeing="i8",
    repeats="i8",
    rest="i8",  # For how many records the target has not moved.
    longest_rest="i8",
    jumps="i8",
)


class Column(IntEnum):
    """What is known of each column. Each is a row of floats, so that lanes can run along it."""

    LAST = 0
    LOW = 1
    HIGH = 2
    MOVES = 3  # sgd: how often the value has changed, up to a limit.
    THETA = 4  # lms: the coefficient. The target's column holds the intercept.
    MEAN = 5  # rls, and the sums of products of sgd.
    SPREAD = 6  # rls: the sum of squares about the mean.
    PIVOT = 7  # rls: the part of that sum which earlier columns do not explain.
    INNER_LOW = 8  # The second lowest and second highest of the first few values.
    INNER_HIGH = 9


LAST, LOW, HIGH, MOVES, THETA, MEAN, SPREAD, PIVOT, INNER_LOW, INNER_HIGH = map(int, Column)

MEMBERS = _fields(centre=_LANES, slope=_LANES, scale=_LANES)

TICKET = _fields(
    guesses=_LANES,
    prediction="f8",
    baseline="f8",
    noise="f8",
    margin="f8",
    experience="i4",
    open="?",
)


class Turn(NamedTuple):
    """One record, and its key's share of each array."""

    options: Record
    model: Record
    columns: Floats
    members: Array
    matrices: Floats
    width: int
    row: Floats
    """The features and the target, padded with zeros."""
    work: Floats
    """Scratch rows, of the same length."""


class Lesson(NamedTuple):
    """What the loop has found out about a record that is to be learned."""

    error: float
    guesses: Any
    """The predictions of sgd's members."""
    decay: float
    """What is left of the earlier records' weight."""
    telling: bool
    """Whether the rest, which is of the prediction as it was issued, says anything new."""
    pace: float
    issued_error: float
    pulls: Any
    """How far each member was above the blend."""


@dataclass(frozen=True)
class Estimates:
    """What the models believe and how well they have done, with a row for each key."""

    learned: Array
    intercept: Floats
    coefficients: Floats
    figures: dict[str, Array]
    """rmse, mae, baseline_rmse and whatever else the learner knows. NaN is unknown."""
    standard_errors: Floats | None = None
    """The coefficients', then the intercept's."""


def padded(width: int) -> int:
    """A row's length in memory: whole groups of lanes."""
    return -(-width // LANES) * LANES
