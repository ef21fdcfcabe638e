"""A step is one order to a learner, and the place where the learner writes its answer."""

from enum import IntEnum

import numpy as np


class Action(IntEnum):
    LEARN = 0  # Predict, then learn if there is a target.
    PREDICT = 1  # Change nothing.
    FORECAST = 2  # Predict, and keep the prediction in a slot until its label comes.
    LABEL = 3  # Score the forecast in a slot, and learn its record.
    SAME_LABEL = 4  # As LABEL, where one record is the label of several forecasts in a row.


class Flag(IntEnum):
    """What became of a step. Those up to `JUMP` are learned."""

    NONE = 0
    JUMP = 1  # The start of a new regime, or the return to the one before.
    OUTLIER = 2
    STUCK = 3
    WEIGHTLESS = 4
    ABSURD = 5  # An outlier that is not scored, unless a jump shows that it was real.
    MISSING = 6
    INFINITE = 7
    DIVERGED = 8


_ORDER = [
    ("time", "i8"),
    ("y", "f8"),
    ("weight", "f8"),
    ("key", "i4"),
    ("slot", "i4"),
    ("action", "u1"),
]
"""With no `--weight`, any will do."""
_ANSWER = [
    ("flag", "u1"),
    ("confirms", "?"),  # Whether its key's latest run of absurd steps has turned out to be real.
    ("doubts", "?"),  # Whether it is the first of such a run.
    ("experience", "i4"),  # How many records had been learned when the prediction was made.
    ("prediction", "f8"),
    ("baseline", "f8"),  # The prediction of "no change". NaN while no target is known.
    ("mean", "f8"),  # The other baseline: the mean of the targets so far.
    ("noise", "f8"),
    ("margin", "f8"),  # Half the interval's width.
]
STEP = np.dtype(_ORDER + _ANSWER, align=True)
