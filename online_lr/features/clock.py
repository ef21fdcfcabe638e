"""The rule for late records: one that is older than its key's latest is left out."""

import numpy as np

from consumers.jit import kernel
from online_lr.learners.state import Array

CLOCK = np.dtype([("latest", "i8"), ("before", "i8"), ("disputes", "i8"), ("ticks", "i8")])
DISPUTES = 10
"""This many records in a row outvote a lone time from the future."""


@kernel
def find_late(clocks: Array, keys: Array, times: Array, late: Array) -> None:
    for i in range(len(times)):
        clock, time = clocks[keys[i]], times[i]
        late[i] = clock.ticks > 0 and time < clock.latest
        if late[i]:
            only_the_latest_differs = clock.ticks == 1 or time >= clock.before
            clock.disputes = clock.disputes + 1 if only_the_latest_differs else 0
            if clock.disputes < DISPUTES:
                continue
            late[i], clock.latest = False, time
        clock.before, clock.latest = clock.latest, time
        clock.disputes = 0
        clock.ticks += 1
