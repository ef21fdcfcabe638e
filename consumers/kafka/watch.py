"""Keep an eye on a topic from the side: in an outage, a consumer looks just as on a quiet day."""

import logging
import threading
import time
from typing import Any

from kafka import errors

from consumers.kafka.cluster import LATEST, Cluster, TopicFacts, commits

log = logging.getLogger(__name__)

SECONDS = 2
REMIND_SECONDS = 60
_NO_COORDINATOR = (
    errors.CoordinatorNotAvailableError,
    errors.NotCoordinatorError,
    errors.CoordinatorLoadInProgressError,
)


class Watch(threading.Thread):
    """Keeps `facts`, `ends` and `is_up` fresh, and mirrors offsets to a consumer group."""

    def __init__(
        self,
        cluster: Cluster,
        topic: str,
        facts: TopicFacts,
        ends: dict[int, int],
        mirror: str | None,
    ) -> None:
        super().__init__(name="watch", daemon=True)
        self._cluster, self._topic, self._mirror = cluster, topic, mirror
        self.facts: TopicFacts | None = facts
        self.ends, self.is_up = ends, True
        self.to_mirror: dict[str, int] | None = None
        self._mirrored: dict[str, int] | None = None
        self._closing = threading.Event()
        self._said_at = self._lost_at = 0.0
        self._missing = 0

    def run(self) -> None:
        while not self._closing.wait(SECONDS):
            try:
                self._look()
            except Exception as error:
                self._lose(error)
            else:
                if not self.is_up:
                    log.info("Kafka is back after %.0f s.", time.monotonic() - self._lost_at)
                self.is_up = True
                self._copy_offsets()

    def _look(self) -> None:
        facts = self._cluster.describe(self._topic)
        # A broker that is starting may not know the topic yet.
        self._missing = 0 if facts else self._missing + 1
        if facts or self._missing >= 3:
            self.facts = facts
        if facts:
            self.ends = self._cluster.offsets(self._topic, facts.partitions, LATEST)

    def _lose(self, error: Exception) -> None:
        now = time.monotonic()
        if not self._closing.is_set() and (self.is_up or now - self._said_at > REMIND_SECONDS):
            self._said_at, self._lost_at = now, now if self.is_up else self._lost_at
            log.warning(
                "Kafka at %s does not answer (%s). Retrying; nothing is lost.",
                self._cluster.address,
                error,
            )
        self.is_up = False

    def _copy_offsets(self) -> None:
        if not self._mirror or (offsets := self.to_mirror) is None or offsets == self._mirrored:
            return
        try:
            self._commit(self._mirror, commits(self._topic, offsets))
            self._mirrored = offsets
        except errors.KafkaError as error:
            if time.monotonic() - self._said_at > REMIND_SECONDS or not self._said_at:
                self._said_at = time.monotonic()
                log.warning("Cannot mirror offsets to the group %r: %s", self._mirror, error)

    def _commit(self, group: str, offsets: dict[Any, Any], retries: int = 9) -> None:
        try:
            for outcome in self._cluster.admin.alter_group_offsets(group, offsets).values():
                if outcome is not errors.NoError:
                    raise outcome()
        except _NO_COORDINATOR:  # A new cluster takes a moment to find one.
            if not retries:
                raise
            time.sleep(0.2)
            self._commit(group, offsets, retries - 1)

    def close(self) -> None:
        self._closing.set()
        if self.is_up:
            self._copy_offsets()
