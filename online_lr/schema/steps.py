"""A step is one order to a learner, and the place where the learner writes its answer."""

from enum import IntEnum

from online_lr.utils.arrays import struct


class Action(IntEnum):
    LEARN = 0  # Predict, then learn if there is a target.
    PREDICT = 1  # Change nothing.
    FORECAST = 2  # Predict, and keep the prediction in a slot until its label comes.
    LABEL = 3  # Score the forecast in a slot, and learn its record.
    SAME_LABEL = 4  # As LABEL, where one record is the label of several forecasts in a row.


class Flag(IntEnum):
    """What became of a step. Those up to `JUMP` are learned."""

    NONE = 0
    JUMP = 1  # The start of a new regime.
    OUTLIER = 2
    STUCK = 3
    MISSING = 4
    INFINITE = 5
    DIVERGED = 6


STEP = struct(
    key="i4",
    slot="i4",
    time="i8",
    y="f8",
    action="u1",
    # The learner fills in the rest.
    flag="u1",
    experience="i4",  # How many records had been learned when the prediction was made.
    prediction="f8",
    baseline="f8",  # The prediction of "no change". NaN while no target is known.
    noise="f8",
    margin="f8",  # Half the interval's width.
)
