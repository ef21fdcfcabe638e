"""The rule for late records: one that is older than its key's latest is left out.

Wrong times from the future would make all later records late, so the clock can be set back.
"""

import numpy as np

from online_lr.utils.arrays import Array, Struct
from online_lr.utils.jit import inline, kernel

_LEAP = ("leap_from", "leap", "leapt_at")
"""The step that may have been into the future: from what time, how far, and at which tick."""
_COUNTS = ("latest", "ticks", *_LEAP, "disputes")
CLOCK = np.dtype([*((name, "i8") for name in _COUNTS), ("usual_step", "f8")])
LEAP = 50.0
"""Usual steps. After a shorter one, the feed soon catches up by itself."""
FEWEST_DISPUTES = 10
SAME_BURST, PROVED = 100, 10_000
"""Within so many ticks, leaps belong together; and after so many, any other is more suspect."""


@kernel
def find_late(clocks: Array, keys: Array, times: Array, late: Array) -> None:
    for i in range(len(times)):
        clock, time = clocks[keys[i]], times[i]
        late[i] = clock.ticks > 0 and time < clock.latest
        if late[i]:
            # It carries on from before the leap, or more records disagree than ever agreed.
            clock.disputes += 1
            carries_on = 0 <= time - clock.leap_from < clock.leap // 2
            if not carries_on and clock.disputes < max(clock.ticks, FEWEST_DISPUTES):
                continue
            # It may itself be from the future, only less so.
            is_leap = carries_on and time - clock.leap_from > LEAP * clock.usual_step
            late[i], clock.leap = False, time - clock.leap_from if is_leap else 0
        elif clock.ticks and time > clock.latest:
            _step(clock, time - clock.latest)
        clock.latest, clock.disputes = time, 0
        clock.ticks += 1


@inline
def _step(clock: Struct, step: int) -> None:
    usual, since = clock.usual_step, clock.ticks - clock.leapt_at
    if step > LEAP * usual:  # The first step is as suspect as any.
        if since >= PROVED or not clock.leap or (since >= SAME_BURST and step >= clock.leap):
            clock.leap_from, clock.leap = clock.latest, 0
        if step >= clock.leap:
            clock.leap, clock.leapt_at = step, clock.ticks
    clock.usual_step += (0.02 if usual else 1.0) * (
        (min(step, LEAP * usual) if usual else step) - usual
    )
