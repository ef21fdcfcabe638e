"""The rule by which silent keys are dropped.

It goes by the records' own times, so that a resume drops the same keys at the same record. The
feed's time is the earliest among its latest records, so a few from the future drop nothing.
"""

import numpy as np

from online_lr.utils.arrays import Array, Arrays, fill, grown
from online_lr.utils.jit import kernel

RECENT = 16
SWEEPS = 8
"""In each span. Keys that expire between two go together."""
_UNKNOWN, _NEVER = -(2**62), 2**62


class Expiry:
    def __init__(self, span: int) -> None:
        self._span, self._step = span, max(span // SWEEPS, 1)
        self._heard = np.zeros(0, np.int64)
        """Each key's latest time, or 0."""
        self._recent = np.full((1, RECENT), _UNKNOWN)
        self._keys = 0

    def reserve(self, keys: int) -> None:
        self._heard, self._keys = grown(self._heard, keys), keys

    def room(self, times: Array) -> int:
        """How many of these records may be taken in before `expired` must be asked."""
        rows = np.flatnonzero(times > 0)
        earliest = int(self._heard[: self._keys].min(initial=_NEVER))
        recent = np.concatenate([self._recent[0], times[rows]])
        due = _first_due(recent, earliest, self._span, self._step)
        return int(rows[due]) + 1 if due < len(rows) else len(times)

    def note(self, times: Array, rows: Array, keys: Array) -> None:
        """The times of all the records, and the `rows` and `keys` of those that were usable."""
        known = np.concatenate([self._recent[0], times[times > 0]])
        self._recent[0] = known[-RECENT:]
        # A record with no time of its own has that of the one before.
        np.maximum.at(self._heard, keys, known[RECENT - 1 + (times > 0).cumsum()[rows]])

    def expired(self) -> Array:
        """Where the keys are, as of the last record."""
        now, heard = int(self._recent.min()), self._heard[: self._keys]
        if now > self._span:
            heard[heard == 0] = now
        return (heard > 0) & (heard + self._span <= now // self._step * self._step)

    def save(self) -> dict[str, Array]:
        return {"expiry.heard": self._heard[: self._keys], "feed.recent": self._recent}

    def restore(self, saved: Arrays) -> None:
        if "expiry.heard" in saved:  # Or else silence counts from now on.
            fill(self.save(), {**saved, "feed.recent": saved["feed.recent"][:1]})


@kernel
def _first_due(times: Array, earliest: int, span: int, step: int) -> int:
    """The first record after which a key could have expired. `RECENT` earlier ones come first."""
    for i in range(RECENT, len(times)):
        earliest = min(earliest, times[i])
        deadline = -(-(earliest + span) // step) * step
        if times[i] >= deadline:
            now = times[i]
            for j in range(1, RECENT):
                now = min(now, times[i - j])
            if now >= deadline:
                return i - RECENT
    return len(times) - RECENT
