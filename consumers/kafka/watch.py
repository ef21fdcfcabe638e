"""Keep an eye on topics from the side: in an outage, a consumer looks just as on a quiet day."""

import logging
import threading
import time
from collections import Counter
from itertools import count
from typing import Any

from kafka import errors

from consumers.kafka.cluster import LATEST, Cluster, TopicFacts, commits, explain
from consumers.kafka.start import Reading
from consumers.kafka.subscription import spell
from consumers.source import Position
from online_lr.utils.errors import listed

log = logging.getLogger(__name__)

SECONDS = 2
REMIND_SECONDS = 60
LOOKS_TO_BE_SURE = 3
"""That a topic has gone. A broker that is starting may not know it yet."""
_RETRYING = "Retrying; nothing is lost."


class Watch(threading.Thread):
    """Keeps `topics`, `ends` and `offline` fresh, and mirrors offsets to a consumer group."""

    def __init__(
        self,
        cluster: Cluster,
        reading: Reading,
        topics: dict[str, TopicFacts],
        is_quiet: bool = False,
    ) -> None:
        """One that `is_quiet` leaves it to others to report outages."""
        super().__init__(name="watch", daemon=True)
        self._cluster, self.reading, self.topics = cluster, reading, topics
        self.ends = cluster.online_offsets(leaders := reading.leaders(topics), LATEST)
        """As last known."""
        self.offline = leaders - self.ends.keys()
        self.answers, self._is_quiet = True, is_quiet
        self.to_mirror: Position | None = None
        self._mirrored: Position | None = None
        self._closing = threading.Event()
        self._said: dict[str, float] = {}
        self._missing = Counter[str]()

    @property
    def is_up(self) -> bool:
        return self.answers and not self.offline

    def run(self) -> None:
        lost_at = None
        for look in count():
            if self._closing.wait(SECONDS if self.is_up else SECONDS / 4):
                return
            try:
                self._look(lists_all=look % 2 == 0)
                self.answers = True
            except Exception as error:
                self.answers, address = False, self._cluster.address
                self._warn("outage", f"Kafka at {address} does not answer ({error}).", _RETRYING)
            if not self.is_up:
                lost_at = lost_at or time.monotonic()
            elif lost_at:
                if {"outage", "offline"} & self._said.keys():
                    log.info("Kafka is back after %.0f s.", time.monotonic() - lost_at)
                lost_at, self._said = None, {}
            if self.answers:
                self._copy_offsets()

    def _look(self, lists_all: bool) -> None:
        cluster, wanted = self._cluster, self.reading.topics
        found = cluster.matching(wanted) if lists_all else cluster.describe(*self.topics)
        self._missing = Counter({t: self._missing[t] + 1 for t in self.topics - found.keys()})
        unsure = {t: self.topics[t] for t, n in self._missing.items() if n < LOOKS_TO_BE_SURE}
        ends = cluster.online_offsets(leaders := self.reading.leaders(found), LATEST)
        lasting = self.offline & (offline := leaders - ends.keys())
        self.ends, self.offline, self.topics = self.ends | ends, offline, unsure | found
        if lasting:
            places = listed(map(spell, sorted(lasting)), 3)
            self._warn("offline", f"No broker serves {places}. Any others are read.", _RETRYING)
        if not self.topics and wanted.is_open:
            self._warn("none", f"No topic matches {wanted} yet. Waiting for one.")

    def _warn(self, subject: str, *sentences: str) -> None:
        now, is_others = time.monotonic(), self._is_quiet and _RETRYING in sentences
        if now >= self._said.get(subject, 0) and not (is_others or self._closing.is_set()):
            self._said[subject] = now + REMIND_SECONDS
            log.warning("%s", " ".join(sentences))

    def _copy_offsets(self) -> None:
        group, position = self.reading.mirror_group, self.to_mirror
        if group and position and position != self._mirrored:
            try:
                self._cluster.ask(self._commit, group, commits(position))
                self._mirrored = position
            except errors.KafkaError as error:
                self._warn("mirror", f"Cannot mirror offsets to {group!r}: {explain(error)}")

    def _commit(self, group: str, offsets: dict[Any, Any]) -> None:
        for outcome in self._cluster.admin.alter_group_offsets(group, offsets).values():
            if outcome is not errors.NoError:
                raise outcome()

    def close(self) -> None:
        if self.answers:
            self._copy_offsets()
        self._closing.set()
