"""The rule for late records: one that is older than its key's latest is left out."""

import numpy as np

from online_lr.utils.arrays import Array
from online_lr.utils.jit import kernel

_LEAP = ("leap_from", "leap", "leapt_at")
"""The longest recent step: from what time, how far, and at which tick."""
CLOCK = np.dtype([(name, "i8") for name in ("latest", "ticks", *_LEAP, "disputes")])
DISPUTES = 10
"""This many records in a row outvote fewer that came from the future."""


@kernel
def find_late(clocks: Array, keys: Array, times: Array, late: Array) -> None:
    for i in range(len(times)):
        clock, time = clocks[keys[i]], times[i]
        late[i] = clock.ticks > 0 and time < clock.latest
        is_recent = clock.ticks - clock.leapt_at < DISPUTES
        if late[i]:
            # It disputes the longest recent step if it carries on from before that step.
            follows_on = is_recent and 0 <= time - clock.leap_from < clock.leap // 2
            clock.disputes = clock.disputes + 1 if follows_on or clock.ticks < DISPUTES else 0
            if clock.disputes < DISPUTES:
                continue
            late[i], clock.leap = False, 0
        elif clock.ticks and (time - clock.latest >= clock.leap or not is_recent):
            clock.leap_from, clock.leap = clock.latest, time - clock.latest
            clock.leapt_at = clock.ticks
        clock.latest, clock.disputes = time, 0
        clock.ticks += 1
