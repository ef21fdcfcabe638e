"""When to checkpoint, and writing one while learning goes on."""

import time
from collections.abc import Callable

from online_lr.background import Background
from online_lr.settings.values import Span
from online_lr.snapshots.snapshot import Snapshot

IDLE_SECONDS = 5
"""A quiet feed is checkpointed after this long, even where checkpoints go by count."""


class Saver:
    def __init__(
        self,
        commit: Callable[[Snapshot], object],
        every: Span,
        transaction_seconds: float | None = None,
    ) -> None:
        """If `commit` ends a transaction, learning waits for it, and it comes at least so often."""
        self._commit, self._every, self._transaction_seconds = commit, every, transaction_seconds
        self.unsaved = 0
        """Records since the last checkpoint."""
        self.dirty = False
        self._saved_at = self._moved_at = time.monotonic()
        self._writer = Background("checkpoint")

    @property
    def age(self) -> float:
        return time.monotonic() - self._saved_at

    def room(self, records: int) -> int | None:
        """How many may follow this many records before a checkpoint by count."""
        every = int(self._every.records)
        return every - records % every if every else None

    def moved(self, records: int) -> None:
        self.unsaved, self.dirty, self._moved_at = self.unsaved + records, True, time.monotonic()

    def is_due(self, records: int) -> bool:
        every = self._every
        if every.records and self.unsaved and records % every.records == 0:
            return True
        if self._writer.is_busy:
            return False
        self._writer.wait()  # A write that failed stops the run.
        if self._transaction_seconds and self.age >= self._transaction_seconds:
            return self.dirty
        if every.records:
            return self.dirty and time.monotonic() - self._moved_at >= IDLE_SECONDS
        return self.dirty and self.age >= every.micros / 1e6

    def save(self, take: Callable[[], Snapshot]) -> None:
        self._writer.wait()
        self._writer.start(self._commit, take())
        self.unsaved, self.dirty, self._saved_at = 0, False, time.monotonic()
        if self._transaction_seconds:
            self._writer.wait()

    def close(self) -> None:
        """Wait for the last checkpoint to be safe."""
        self._writer.close()
