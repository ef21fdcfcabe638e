"""The committed messages of some topics, from offsets that the caller keeps."""

import logging
import selectors
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

from kafka import KafkaConsumer, TopicPartition, errors

from consumers.kafka import internals, start
from consumers.kafka.batches import Fetched
from consumers.kafka.cluster import EARLIEST, ELECTION_SECONDS, Cluster, TopicFacts
from consumers.kafka.merge import Clock, Merge
from consumers.kafka.start import Reading
from consumers.kafka.subscription import by_place, spell
from consumers.kafka.watch import Watch
from consumers.source import BLOCK_BYTES, Block, Deleted, Position, Source, Unreachable
from online_lr.utils.errors import RunError, listed

log = logging.getLogger(__name__)

PAUSE_SECONDS = 0.05
"""Too short for a topic to be deleted, made again and filled."""


class Topics(Source):
    def __init__(
        self,
        connection: Mapping[str, Any],
        reading: Reading,
        position: Position | None,
        clock: Clock | None = None,
    ) -> None:
        """With a `clock`, partitions are merged by the records' own times."""
        self._reading = reading
        self._heard_at = self._served_at = time.monotonic()
        with ExitStack() as stack:
            self._cluster = Cluster(connection)
            stack.callback(self._cluster.close)
            self._topics = start.find_topics(self._cluster, reading)
            with self._cluster.explaining():
                self._start = start.position(self._cluster, self._topics, reading, position)
                self._watch = Watch(self._cluster, reading, self._topics)
            self._leaders = reading.leaders(self._topics)
            self._stops = dict(self._watch.ends) if reading.stop_at_end else None
            is_alone = len(self._leaders) == 1 and not reading.topics.is_open
            self._merge = Merge(self._start, None if is_alone else clock)
            self._fetched = {p: at for p, at in by_place(self._start).items() if p in self._leaders}
            self._epochs = by_place(self._start, "epochs")
            self._past_end = {p for p, at in self._fetched.items() if at > self._ends.get(p, at)}
            """Partitions that must be fetched once, to learn what has become of their logs."""
            self._paused: set[TopicPartition] = set()
            self._consumer = self._connect()
            stack.callback(self._disconnect)
            self._watch.start()
            stack.callback(self._watch.close)
            self._stack = stack.pop_all()

    @property
    def _ends(self) -> Mapping[TopicPartition, int]:
        return self._watch.ends if self._stops is None else self._stops

    @property
    def _fetch_bytes(self) -> int:
        """For each partition."""
        return max(BLOCK_BYTES // max(len(self._fetched), 1), 1 << 18)

    def _connect(self) -> Any:
        consumer = self._cluster.client(
            KafkaConsumer,
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            max_partition_fetch_bytes=self._fetch_bytes,
            fetch_max_bytes=4 * BLOCK_BYTES,
            max_poll_records=max(len(self._fetched), 1),
            enable_incremental_fetch_sessions=len(self._fetched) > 1,  # They omit idle partitions.
            retry_backoff_ms=20,
            selector=selectors.PollSelector,  # epoll takes two more system calls for each wait.
        )
        self._fetcher = internals.BulkFetcher(consumer)
        consumer.assign(list(self._fetched))
        for place, offset in self._fetched.items():
            internals.seek(consumer, place, offset, self._epochs.get(place, -1))
        return consumer

    def _disconnect(self) -> None:
        if self._consumer:
            self._consumer.close(autocommit=False, timeout_ms=100)
        self._consumer, self._paused = None, set()

    def poll(self, timeout: float) -> Block | None:
        if self._watch.topics is not self._topics:
            self._follow_changes(self._watch.topics)
        if not self._consumer:
            with suppress(Unreachable):  # The watch reports it.
                self._consumer = self._connect()
        if self._consumer and (self._stops is None or self._behind()):
            self._pause()
            asked_at, timeout = time.monotonic(), min(timeout, self._merge.patience)
            found, now = self._fetch(timeout), time.monotonic()
            unattended = max(asked_at - self._heard_at, now - asked_at - timeout)
            self._fetcher.has_faltered |= unattended > PAUSE_SECONDS
            if found and self._fetcher.has_faltered:
                self._confirm({place.topic for place in found})
            self._heard_at = time.monotonic()
            for place, fetches in found.items():
                for fetched in fetches:
                    self._keep(place, fetched)
        behind, offline = self._behind(), self._watch.offline
        self.finished = self._stops is not None and not behind
        live = self._fetched.keys() - offline if self._stops is None else ()
        # One dead broker stalls no other.
        awaited = behind - offline if self._watch.answers else set()
        if not (block := self._merge.take(awaited, live, self.finished)):
            self._give_up_unless(self._stops is None or not behind or not behind <= offline)
        return block

    def _behind(self) -> set[TopicPartition]:
        """The partitions that have more to fetch, or may have."""
        ends, fetched = self._ends, self._fetched
        return {
            p for p in self._leaders if fetched.get(p, -1) < ends.get(p, 2**63)
        } | self._past_end

    def _give_up_unless(self, is_served: bool) -> None:
        """A run that is to end cannot wait for a partition for ever."""
        if is_served or not self._watch.answers:
            self._served_at = time.monotonic()
        elif time.monotonic() - self._served_at > ELECTION_SECONDS:
            places = listed(map(spell, sorted(self._watch.offline)), 3)
            raise Unreachable(f"No broker serves {places}. All else has been read.")

    def _pause(self) -> None:
        """Rest the partitions that are finished, or far ahead of the others."""
        resting = {p for p in self._fetched if self._merge.held(p) > 2 * self._fetch_bytes}
        if self._stops is not None:
            resting |= self._fetched.keys() - (self._behind() & self._stops.keys())
        if resting != self._paused:
            self._consumer.pause(*resting - self._paused)
            self._consumer.resume(*self._paused - resting)
            self._paused = resting

    def _fetch(self, timeout: float) -> Any:
        if len(self._paused) == len(self._fetched):
            time.sleep(timeout)
            self._fetcher.has_faltered = True
            return {}
        with self._cluster.explaining():
            try:
                return self._consumer.poll(timeout * 1000)
            except errors.KafkaError as error:
                self._check(self._cluster.describe(*self._topics), self._reading.topics.exact)
                if isinstance(error, errors.LogTruncationError):
                    for place, cut in error.divergent_offsets.items():
                        self._go_back(place, cut.offset if cut else 0)
                elif isinstance(error, errors.OffsetOutOfRangeError):
                    for place, offset in error.args[0].items():
                        self._pass_over(place, offset)
                else:
                    raise
                return {}

    def _go_back(self, place: TopicPartition, end: int) -> None:
        """An unclean election has cut a log. What follows `end` in it is new."""
        cause = start.truncation(place, self._fetched[place], end)
        if not self._reading.accept_loss:
            raise RunError(f"{cause} To learn all that has come since, add --new-source.")
        log.warning("%s Going on from there.", cause)
        self._jump(place, end)
        internals.seek(self._consumer, place, end, -1)

    def _pass_over(self, place: TopicPartition, offset: int) -> None:
        earliest = self._cluster.offsets([place], EARLIEST)[place]
        if not (self._reading.accept_loss and offset < earliest):
            raise start.loss(place, offset, earliest)
        log.warning("Passing over %s lost offsets of %s.", f"{earliest - offset:,}", spell(place))
        self._jump(place, earliest)
        internals.seek(self._consumer, place, earliest, -1)

    def _jump(self, place: TopicPartition, offset: int) -> None:
        self._fetched = self._fetched | {place: offset}  # Another thread may be reading it.
        self._keep(place, Fetched.nothing(offset))

    def _keep(self, place: TopicPartition, fetched: Fetched) -> None:
        if self._stops is not None and fetched.offset > (stop := self._stops.get(place, 2**62)):
            wanted = fetched.messages[fetched.messages["offset"] < stop]
            fetched = replace(fetched, messages=wanted, offset=max(stop, self._fetched[place]))
        self._fetched[place], self._epochs[place] = fetched.offset, fetched.epoch
        self._past_end.discard(place)
        self._merge.add(place, fetched)

    def _check(self, found: Mapping[str, TopicFacts], topics: Iterable[str]) -> None:
        for topic in topics:
            if topic not in found or not found[topic].may_have(self._topics[topic].id):
                raise Deleted(
                    f"The topic {topic!r} was deleted{' and re-created' * (topic in found)}. "
                    "To carry the model on to a new one, add --new-source."
                )

    def _confirm(self, topics: set[str]) -> None:
        """Fetches go by name, so after a pause or a failure these may be another topic's."""
        if self.is_up:
            with suppress(errors.KafkaError):  # The watch reports outages, and deletions.
                self._check(found := self._cluster.describe(*topics), found)
        self._fetcher.has_faltered = False

    def _follow_changes(self, topics: dict[str, TopicFacts]) -> None:
        """Take in what the watch has seen: new topics and partitions, and new leaders."""
        self._check(topics, self._reading.topics.exact)
        leaders = self._reading.leaders(topics)
        if self._stops is not None:  # A run that is to end takes on no more.
            leaders = {place: leaders[place] for place in leaders.keys() & self._leaders.keys()}
            self._stops = self._watch.ends | self._stops
        for topic in self._topics.keys() - topics.keys():
            log.warning("The topic %r was deleted, with any records that were unread.", topic)
        ids = self._merge.position["topic_ids"]
        anew = {t for t, facts in topics.items() if not facts.may_have(ids.get(t, ""))}
        fetched = {p: at for p, at in self._fetched.items() if p in leaders and p.topic not in anew}
        unread = {place: leaders[place] for place in leaders.keys() - fetched.keys()}
        with self._cluster.explaining():
            starts = self._cluster.online_offsets(unread, EARLIEST)
        if starts or leaders != self._leaders:
            self._fetched, self._past_end = fetched, self._past_end & fetched.keys()
            self._merge.forget(anew, ids | {topic: facts.id for topic, facts in topics.items()})
            for place, offset in sorted(starts.items()):
                log.info("Reading %s too.", spell(place))
                self._jump(place, offset)
            # The consumer may be waiting on a broker that hangs, and know nothing of its successor.
            self._disconnect()
        self._topics, self._leaders = topics, leaders

    @property
    def is_up(self) -> bool:
        return self._watch.is_up

    def start(self) -> Position:
        return self._start

    def lag(self) -> tuple[int, str]:
        ends, offsets = self._watch.ends, by_place(self._merge.position)
        return sum(max(ends.get(p, 0) - offsets.get(p, 0), 0) for p in self._fetched), "records"

    def saved(self, position: Position) -> None:
        self._watch.to_mirror = position

    def close(self) -> None:
        self._stack.close()
