"""A topic's committed messages, from offsets that the caller keeps."""

import logging
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

from kafka import KafkaConsumer, TopicPartition, errors

from consumers.kafka import batches, start
from consumers.kafka.cluster import EARLIEST, LATEST, Cluster, TopicFacts
from consumers.kafka.merge import Clock, Merge
from consumers.kafka.start import Reading, find_topic
from consumers.kafka.watch import Watch
from consumers.source import BLOCK_BYTES, Block, Position, Source
from online_lr.utils.errors import RunError

log = logging.getLogger(__name__)

PAUSE_SECONDS = 0.05
"""Too short for a topic to be deleted, made again and filled."""


class Topic(Source):
    def __init__(
        self,
        connection: Mapping[str, Any],
        topic: str,
        position: Position | None,
        reading: Reading,
        clock: Clock | None = None,
    ) -> None:
        """With a `clock`, partitions are merged by the records' own times."""
        self._topic, self._reading, self._heard_at = topic, reading, time.monotonic()
        with ExitStack() as stack:
            self._cluster = Cluster(connection)
            stack.callback(self._cluster.close)
            self._facts = find_topic(self._cluster, topic)
            with self._cluster.explaining():
                self._start = start.position(self._cluster, topic, self._facts, reading, position)
                ends = self._cluster.offsets(topic, self._facts.partitions, LATEST)
            self._stops = ends if reading.stop_at_end else None
            chosen = start.chosen(topic, self._facts, reading)
            self._merge = Merge(self._start, clock if len(chosen) > 1 else None)
            self._fetched = {p: self._start["offsets"][str(p)] for p in chosen}
            self._paused: set[int] = set()
            self._past_end = {p for p in chosen if self._fetched[p] > ends[p]}
            """Partitions that must be fetched once, to learn what has become of their logs."""
            self._consumer = self._new_consumer()
            stack.callback(self._consumer.close, autocommit=False, timeout_ms=1000)
            self._assign(self._fetched, self._start.get("epochs", {}))
            self._watch = Watch(self._cluster, topic, self._facts, ends, reading.mirror_group)
            self._watch.start()
            stack.callback(self._watch.close)
            self._stack = stack.pop_all()

    @property
    def _fetch_bytes(self) -> int:
        """For each partition."""
        return max(BLOCK_BYTES // len(self._fetched), 1 << 18)

    def _new_consumer(self) -> Any:
        consumer = self._cluster.client(
            KafkaConsumer,
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            max_partition_fetch_bytes=self._fetch_bytes,
            fetch_max_bytes=4 * BLOCK_BYTES,
            max_poll_records=len(self._fetched),
            retry_backoff_ms=20,
        )
        batches.install(consumer)
        return consumer

    def _assign(self, new: Mapping[int, int], epochs: Mapping[str, int]) -> None:
        self._consumer.assign([TopicPartition(self._topic, p) for p in self._fetched])
        for partition, offset in new.items():
            place = TopicPartition(self._topic, partition)
            batches.seek(self._consumer, place, offset, epochs.get(str(partition), -1))

    def poll(self, timeout: float) -> Block | None:
        self._follow_changes()
        ends = self._stops or self._watch.ends
        if self._stops is None or self._behind(ends):
            self._pause(ends)
            if found := self._fetch(min(timeout, self._merge.patience)):
                self._confirm()
            for each, fetches in found.items():
                for fetched in fetches:
                    self._keep(each.partition, fetched)
        behind = self._behind(ends)
        self.finished = self._stops is not None and not behind
        live = self._fetched if self._stops is None else ()
        # One dead broker stalls no other.
        return self._merge.take(behind if self.is_up else (), live, self.finished)

    def _behind(self, ends: Mapping[int, int]) -> list[int]:
        return [p for p, at in self._fetched.items() if at < ends.get(p, 0) or p in self._past_end]

    def _pause(self, ends: Mapping[int, int]) -> None:
        """Rest the partitions that are finished, or far ahead of the others."""
        resting = {p for p in self._fetched if self._merge.held(p) > 2 * self._fetch_bytes}
        if self._stops is not None:
            resting |= set(self._fetched) - set(self._behind(ends))
        if resting != self._paused:
            self._consumer.pause(*(TopicPartition(self._topic, p) for p in resting - self._paused))
            self._consumer.resume(*(TopicPartition(self._topic, p) for p in self._paused - resting))
            self._paused = resting

    def _fetch(self, timeout: float) -> Any:
        with self._cluster.explaining():
            try:
                return self._consumer.poll(timeout * 1000)
            except errors.KafkaError as error:
                self._check(self._cluster.describe(self._topic))
                if isinstance(error, errors.LogTruncationError):
                    for each, cut in error.divergent_offsets.items():
                        self._go_back(each.partition, cut.offset if cut else 0)
                    return {}
                if type(error) is not errors.OffsetOutOfRangeError:
                    raise
                each, offset = next(iter(error.args[0].items()))
                partition = each.partition
                earliest = self._cluster.offsets(self._topic, [partition], EARLIEST)[partition]
                raise start.loss(self._topic, partition, offset, earliest) from None

    def _go_back(self, partition: int, end: int) -> None:
        """An unclean election has cut a log. What follows `end` in it is new."""
        cause = start.truncation(self._topic, partition, self._fetched[partition], end)
        if not self._reading.accept_loss:
            raise RunError(f"{cause} To learn all that has come since, add --new-source.")
        log.warning("%s Going on from there.", cause)
        self._fetched[partition] = end
        self._past_end.discard(partition)
        self._merge.go_back(partition, end)
        self._assign({partition: end}, {})

    def _keep(self, partition: int, fetched: batches.Fetched) -> None:
        if self._stops is not None and fetched.offset > (stop := self._stops[partition]):
            wanted = fetched.messages[fetched.messages["offset"] < stop]
            fetched = replace(fetched, messages=wanted, offset=max(stop, self._fetched[partition]))
        self._fetched[partition] = fetched.offset
        self._past_end.discard(partition)
        self._merge.add(partition, fetched)

    def _check(self, facts: TopicFacts | None) -> TopicFacts:
        if facts is None or not facts.may_have(self._facts.id):
            raise RunError(
                f"The topic {self._topic!r} was deleted{' and re-created' if facts else ''}. "
                "To carry the model on to a new one, add --new-source."
            )
        return facts

    def _confirm(self) -> None:
        """Fetches go by name, so after a pause these may be another topic's messages."""
        if time.monotonic() - self._heard_at > PAUSE_SECONDS and self.is_up:
            with suppress(errors.KafkaError):  # The watch reports outages, and deletions.
                self._check(self._cluster.describe(self._topic) or self._facts)
        self._heard_at = time.monotonic()

    def _follow_changes(self) -> None:
        chosen = start.chosen(self._topic, self._check(self._watch.facts), self._reading)
        if self._stops is None and (new := set(chosen) - set(self._fetched)):
            log.info("%s has new partitions: %s.", self._topic, ", ".join(map(str, sorted(new))))
            beginnings = dict.fromkeys(new, 0)
            self._fetched = self._fetched | beginnings
            self._merge.move_to({str(partition): 0 for partition in new})
            self._assign(beginnings, {})

    @property
    def is_up(self) -> bool:
        return self._watch.is_up

    def start(self) -> Position:
        return self._start

    def lag(self) -> tuple[int, str]:
        ends, offsets = self._watch.ends, self._merge.position["offsets"]
        lags = (ends.get(p, 0) - offsets.get(str(p), 0) for p in self._fetched)
        return sum(max(lag, 0) for lag in lags), "records"

    def saved(self, position: Position) -> None:
        self._watch.to_mirror = position["offsets"]

    def close(self) -> None:
        self._stack.close()
