"""A topic's committed messages, from offsets that the caller keeps."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

from kafka import KafkaConsumer, TopicPartition, errors

from consumers.kafka import batches
from consumers.kafka.cluster import EARLIEST, LATEST, Cluster, TopicFacts
from consumers.kafka.merge import Merge
from consumers.kafka.watch import Watch
from consumers.source import (
    BLOCK_BYTES,
    Block,
    OtherSource,
    Position,
    Source,
    SourceError,
    WrongSource,
    expect_kind,
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reading:
    partitions: Sequence[int] = ()
    """All of them if empty, new ones too."""
    start: int = EARLIEST
    """With no position: `EARLIEST`, `LATEST`, or a time in milliseconds."""
    stop_at_end: bool = False
    mirror_group: str | None = None
    accept_loss: bool = False
    """Go on from the earliest message where the position has left retention."""


def find_topic(cluster: Cluster, topic: str) -> TopicFacts:
    with cluster.explaining():
        if facts := cluster.describe(topic):
            return facts
        near = get_close_matches(topic, cluster.admin.list_topics())
    hint = f" Did you mean {' or '.join(map(repr, near))}?" if near else ""
    raise WrongSource(f"There is no topic {topic!r} at {cluster.address}.{hint}")


class Topic(Source):
    def __init__(
        self, connection: Mapping[str, Any], topic: str, position: Position | None, reading: Reading
    ) -> None:
        self._topic, self._reading = topic, reading
        with ExitStack() as stack:
            self._cluster = Cluster(connection)
            stack.callback(self._cluster.close)
            self._facts = find_topic(self._cluster, topic)
            with self._cluster.explaining():
                self._start = self._starting_point(position)
                ends = self._cluster.offsets(topic, self._facts.partitions, LATEST)
            self._stops = ends if reading.stop_at_end else None
            self._merge = Merge(self._start)
            self._fetched = {p: self._start["offsets"][str(p)] for p in self._chosen(self._facts)}
            self._paused: set[int] = set()
            self._consumer = self._new_consumer()
            stack.callback(self._consumer.close, autocommit=False, timeout_ms=1000)
            self._assign(self._fetched)
            self._watch = Watch(self._cluster, topic, self._facts, ends, reading.mirror_group)
            self._watch.start()
            stack.callback(self._watch.close)
            self._stack = stack.pop_all()

    def _chosen(self, facts: TopicFacts) -> list[int]:
        if unknown := set(self._reading.partitions) - set(facts.partitions):
            last = facts.partitions[-1]
            raise WrongSource(
                f"{self._topic} has no partition {min(unknown)}. They run from 0 to {last}."
            )
        return sorted(set(self._reading.partitions)) or facts.partitions

    def _starting_point(self, saved: Position | None) -> Position:
        cluster, topic, chosen = self._cluster, self._topic, self._chosen(self._facts)
        identity = {"kind": "topic", "topic": topic, "topic_id": self._facts.id}
        identity["cluster_id"] = cluster.admin.describe_cluster()["cluster_id"]
        if saved is None:
            starts = cluster.offsets(topic, chosen, self._reading.start)
            return identity | {"offsets": {str(p): offset for p, offset in sorted(starts.items())}}
        expect_kind(saved, "topic")
        if saved["topic"] != topic:
            raise OtherSource(
                f"The checkpoint was reading the topic {saved['topic']!r}, not {topic!r}."
            )
        if saved["cluster_id"] != identity["cluster_id"]:
            raise OtherSource(f"The checkpoint was reading {topic!r} on another cluster.")
        if saved["topic_id"] != identity["topic_id"]:
            raise OtherSource(
                f"The topic {topic!r} was deleted and re-created since the checkpoint."
            )
        offsets = dict(saved["offsets"])
        for partition, earliest in cluster.offsets(topic, chosen, EARLIEST).items():
            if (offset := offsets.setdefault(str(partition), earliest)) < earliest:
                if not self._reading.accept_loss:
                    raise self._loss(partition, offset, earliest)
                log.warning(
                    "Passing over %s lost offsets of partition %d.",
                    f"{earliest - offset:,}",
                    partition,
                )
                offsets[str(partition)] = earliest
        return identity | {"offsets": offsets}

    def _loss(self, partition: int, offset: int, earliest: int) -> SourceError:
        where = f"Offset {offset:,} of {self._topic}, partition {partition},"
        if offset >= earliest:
            return SourceError(
                f"{where} is past its end: the broker has lost records that were learned. "
                "Start a new model with --fresh, or roll back."
            )
        return SourceError(
            f"{where} has left retention: {earliest - offset:,} records are gone unlearned. "
            "To go on from the earliest that is left, add --new-source."
        )

    def _new_consumer(self) -> Any:
        consumer = self._cluster.client(
            KafkaConsumer,
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            allow_auto_create_topics=False,
            max_partition_fetch_bytes=max(BLOCK_BYTES // len(self._fetched), 1 << 18),
            fetch_max_bytes=4 * BLOCK_BYTES,
            max_poll_records=len(self._fetched),
            retry_backoff_ms=20,
        )
        batches.install(consumer)
        return consumer

    def _assign(self, new: Mapping[int, int]) -> None:
        self._consumer.assign(
            [TopicPartition(self._topic, partition) for partition in self._fetched]
        )
        for partition, offset in new.items():
            self._consumer.seek(TopicPartition(self._topic, partition), offset)

    def poll(self, timeout: float) -> Block | None:
        self._follow_changes()
        ends = self._stops or self._watch.ends
        if self._stops is None or self._behind(ends):
            self._pause(ends)
            for each, fetches in self._fetch(timeout).items():
                for fetched in fetches:
                    self._keep(each.partition, fetched)
        behind = self._behind(ends)
        block = self._merge.take(behind if self.answers else ())  # One dead broker stalls no other.
        self.finished = self._stops is not None and not behind
        return block

    def _behind(self, ends: Mapping[int, int]) -> list[int]:
        return [p for p, offset in self._fetched.items() if offset < ends.get(p, 0)]

    def _pause(self, ends: Mapping[int, int]) -> None:
        """Rest the partitions that are finished, or far ahead of the others."""
        share = 2 * max(BLOCK_BYTES // len(self._fetched), 1 << 18)
        resting = {p for p in self._fetched if self._merge.held(p) > share}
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
                if type(error) is not errors.OffsetOutOfRangeError:
                    raise
                each, offset = next(iter(error.args[0].items()))
                earliest = self._cluster.offsets(self._topic, [each.partition], EARLIEST)
                raise self._loss(each.partition, offset, earliest[each.partition]) from None

    def _keep(self, partition: int, fetched: batches.Fetched) -> None:
        if self._stops is not None and fetched.offset > (stop := self._stops[partition]):
            wanted = fetched.messages[fetched.messages["offset"] < stop]
            fetched = replace(fetched, messages=wanted, offset=max(stop, self._fetched[partition]))
        self._fetched[partition] = fetched.offset
        self._merge.add(partition, fetched)

    def _check(self, facts: TopicFacts | None) -> TopicFacts:
        if facts is None or facts.id != self._facts.id:
            raise SourceError(
                f"The topic {self._topic!r} was deleted{' and re-created' if facts else ''}. "
                "To carry the model on to a new one, add --new-source."
            )
        return facts

    def _follow_changes(self) -> None:
        facts = self._check(self._watch.facts)
        if self._stops is None and (new := set(self._chosen(facts)) - set(self._fetched)):
            log.info("%s has new partitions: %s.", self._topic, ", ".join(map(str, sorted(new))))
            beginnings = dict.fromkeys(new, 0)
            self._fetched = self._fetched | beginnings
            self._merge.begin({str(partition): 0 for partition in new})
            self._assign(beginnings)

    @property
    def answers(self) -> bool:  # type: ignore[override]
        return self._watch.answers

    def start(self) -> Position:
        return self._start

    def backlog(self) -> tuple[int, str]:
        ends, offsets = self._watch.ends, self._merge.position["offsets"]
        return sum(
            max(ends.get(p, 0) - offsets.get(str(p), 0), 0) for p in self._fetched
        ), "records"

    def saved(self, position: Position) -> None:
        self._watch.to_mirror = position["offsets"]

    def close(self) -> None:
        self._stack.close()
