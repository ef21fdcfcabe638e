"""When to checkpoint, and writing one while learning goes on."""

import time
from collections import deque
from collections.abc import Callable
from datetime import datetime

from online_lr.checkpoint.contents import Checkpoint
from online_lr.settings.values import Span
from online_lr.utils.threads import Background

IDLE_SECONDS = 5
"""A quiet feed is checkpointed after this long, even where checkpoints go by count."""
COMMIT_SECONDS, PUBLISH_SECONDS = 20, 0.1
MOST_COPIED = 64 << 20
"""Learning waits for a larger state to be written, rather than hold it twice."""
FIRST_STRIDE, LONGEST_STRIDE = 500, 16_000
"""Records at a time, in a transaction. Where a quota makes them slow, the stride shortens."""


class Checkpointer:
    def __init__(
        self,
        commit: Callable[[Checkpoint], object],
        every: Span,
        transactional: bool,
        publish: Callable[[], None] | None = None,
    ) -> None:
        """Where `commit` ends a transaction, learning waits for it. It then also comes right after
        the first records, and at least every `COMMIT_SECONDS`. In between, `publish` lets the
        predictions out."""
        self._publish, self._publish_at, self._unpublished = publish, 0.0, False
        self._commit, self._every, self._transactional = commit, every, transactional
        self.unsaved = 0
        """Records since the last checkpoint."""
        self.dirty = self._has_saved_records = self._is_behind = False
        self._saved_at = self._safe_at = self._moved_at = time.monotonic()
        self._stride = FIRST_STRIDE
        self._writer = Background("checkpoint")
        self.log = deque[tuple[datetime, int, float]](maxlen=8)
        """The latest checkpoints: when, after how many records, and the seconds that each took."""

    @property
    def age(self) -> float:
        """Of the latest checkpoint that is safely written."""
        return time.monotonic() - self._safe_at

    def room(self, records: int) -> int | None:
        """How many may follow this many records before it is asked again whether one is due."""
        every = int(self._every.records)
        room = every - records % every if every else None
        return min(room or self._stride, self._stride) if self._transactional else room

    def moved(self, records: int) -> None:
        self.unsaved, self.dirty, self._moved_at = self.unsaved + records, True, time.monotonic()
        self._unpublished |= records > 0

    def written(self, records: int) -> None:
        """The outputs have taken the rows of the records that last `moved` it."""
        self._is_behind = records >= min(self._stride, FIRST_STRIDE)
        if time.monotonic() - self._moved_at > 1:
            self._stride = max(self._stride // 4, 20)
        elif records >= self._stride:
            self._stride = min(2 * self._stride, LONGEST_STRIDE)

    def is_due(self, records: int) -> bool:
        every = self._every
        if every.records and self.unsaved and records % every.records == 0:
            return True
        if self._writer.is_busy:
            return False
        self._writer.wait()  # A write that failed stops the run.
        waited = time.monotonic() - self._saved_at
        if self._transactional and (waited >= COMMIT_SECONDS or not self._has_saved_records):
            return self.dirty
        if every.records:
            return self.dirty and time.monotonic() - self._moved_at >= IDLE_SECONDS
        return self.dirty and waited >= every.micros / 1e6

    def publish_if_due(self) -> None:
        """Learning waits for it, so in a backlog it gets a tenth of the time at most."""
        if self._publish and self._unpublished and (now := time.monotonic()) >= self._publish_at:
            self._publish()
            wait = 10 * (time.monotonic() - now) if self._is_behind else PUBLISH_SECONDS
            self._unpublished, self._publish_at = False, now + max(wait, PUBLISH_SECONDS)

    def save(self, take: Callable[[], Checkpoint]) -> None:
        self._writer.wait()
        checkpoint = take()
        waits = (
            self._transactional or sum(a.nbytes for a in checkpoint.arrays.values()) > MOST_COPIED
        )
        if not waits:
            checkpoint = checkpoint.replace(
                arrays={n: a.copy() for n, a in checkpoint.arrays.items()}
            )
        self._writer.start(self._write, checkpoint, time.monotonic())
        self._has_saved_records, self._unpublished = self._has_saved_records or self.dirty, False
        self.unsaved, self.dirty, self._saved_at = 0, False, time.monotonic()
        if waits:
            self._writer.wait()

    def _write(self, checkpoint: Checkpoint, taken_at: float) -> None:
        self._commit(checkpoint)
        self._safe_at = taken_at
        self.log.append((checkpoint.saved_at, checkpoint.counts.records, self.age))

    def close(self) -> None:
        """Wait for the last checkpoint to be safe."""
        self._writer.close()
