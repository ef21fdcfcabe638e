"""A group's checkpoints, in a compacted topic with a partition for each one that is read."""

import threading
import time
from contextlib import closing, suppress
from typing import Any

import msgspec
from kafka import TopicPartition, errors

from consumers.kafka.cluster import EARLIEST, LATEST, Cluster, commits
from consumers.kafka.subscription import spell
from consumers.source import Unreachable
from online_lr.checkpoint.contents import Checkpoint
from online_lr.checkpoint.format import Damaged, TooNew
from online_lr.outputs.producer import Producer
from online_lr.outputs.topic import Sent
from online_lr.utils.errors import UsageError

PIECE_BYTES = 900_000
"""Under Kafka's default limit on a message."""
TRANSACTION_SECONDS = 60
_OURS = "online-lr"
_SENT = b"sent"


def state_topic(group: str) -> str:
    return f"{group}.online-lr.state"


def prepare(cluster: Cluster, group: str, partitions: int) -> None:
    topic = state_topic(group)
    segments = {"segment_ms": "600000", "segment_bytes": str(128 << 20)}
    cluster.ensure(topic, partitions, cleanup_policy="compact", **segments)
    cluster.require(topic, cleanup_policy="compact")
    with cluster.explaining(), suppress(errors.InvalidPartitionsError):  # Another has added them.
        # Asking for more needs the right to alter the topic, even where it has enough.
        if any(len(facts.leaders) < partitions for facts in cluster.describe(topic).values()):
            cluster.ask(cluster.admin.create_partitions, {topic: partitions})


class Changelog:
    """The checkpoints in one `partition` of that topic. Opening it fences its last holder.

    A transaction is always open. What `producer` sends becomes visible with the next checkpoint,
    or sooner by `publish`. Then a note says how far the predictions are ahead of the checkpoint.
    """

    def __init__(self, cluster: Cluster, group: str, partition: int, stop: threading.Event) -> None:
        self._cluster, self._group, self._partition = cluster, group, partition
        self.producer = Producer(
            cluster,
            stop,
            transactional_id=f"{group}.online-lr.{partition}",
            transaction_timeout_ms=TRANSACTION_SECONDS * 1000,
            max_block_ms=5000,
            retry_backoff_ms=30,
        )
        try:
            with cluster.explaining():
                self.producer.wait(self.producer.client.init_transactions)
                self.producer.client.begin_transaction()
        except BaseException:
            self.close()
            raise

    def newest(
        self, place: TopicPartition, has_keys: bool
    ) -> tuple[Checkpoint | None, Sent | None]:
        """None only for a new partition. The group's offsets, which are committed with
        each checkpoint, show whether there has been one. So do keys that it has claimed."""
        if (found := _read(self._cluster, self._group, self._partition))[0]:
            return found
        with self._cluster.explaining():
            offsets = self._cluster.ask(self._cluster.admin.list_group_offsets, self._group)
        known = offsets[self._group].get(place)
        if known and known.offset >= 0 and (has_keys or known.metadata == _OURS):
            raise UsageError(
                f"The group has learned {spell(place)}, up to offset {known.offset:,}, "
                f"but its checkpoint has gone from {state_topic(self._group)}. "
                "To learn everything again, use another --group."
            )
        return None, None

    def write(self, checkpoint: Checkpoint, sent: Sent | None) -> None:
        data, client = b"".join(checkpoint.encode()), self.producer.client
        for number, start in enumerate(range(0, len(data), PIECE_BYTES)):
            piece = data[start : start + PIECE_BYTES]
            self.producer.send(state_topic(self._group), piece, b"%d" % number, self._partition)
        offsets = commits(checkpoint.position or {}, _OURS)  # They serve lag dashboards.
        with self._cluster.explaining():
            self.producer.promptly(lambda: client.send_offsets_to_transaction(offsets, self._group))
        self.publish(sent)

    def publish(self, sent: Sent | None) -> None:
        if sent:
            self.producer.send(
                state_topic(self._group), msgspec.json.encode(sent), _SENT, self._partition
            )
        self.producer.flush()
        with self._cluster.explaining():
            self.producer.promptly(self.producer.client.commit_transaction)
            self.producer.client.begin_transaction()

    def close(self) -> None:
        self.producer.close()


def read(cluster: Cluster, group: str, partition: int) -> Checkpoint | None:
    return _read(cluster, group, partition)[0]


def _read(cluster: Cluster, group: str, partition: int) -> tuple[Checkpoint | None, Sent | None]:
    """The last committed checkpoint: the last piece 0, the pieces after it, and any later note."""
    place = TopicPartition(state_topic(group), partition)
    with cluster.explaining():
        first, end = (cluster.offsets([place], when)[place] for when in (EARLIEST, LATEST))
        if first == end:
            return None, None
        with closing(cluster.reader()) as consumer:
            consumer.assign([place])
            # Compaction lags, so look back ever further rather than read from the start.
            pieces, back = list[Any](), 4
            while end > first and not any(piece.key == b"0" for piece in pieces):
                start, back = max(end - back, first), 4 * back
                pieces, end = _between(consumer, place, start, end) + pieces, start
    if not pieces:
        return None, None
    last = max((index for index, piece in enumerate(pieces) if piece.key == b"0"), default=0)
    notes = [piece.value for piece in pieces[last:] if piece.key == _SENT]
    try:
        data = b"".join(piece.value for piece in pieces[last:] if piece.key != _SENT)
        return Checkpoint.decode(data), msgspec.json.decode(notes[-1], type=Sent) if notes else None
    except (Damaged, TooNew, msgspec.DecodeError) as cause:
        raise UsageError(f"The checkpoint in {spell(place)}, cannot be used: {cause}.") from None


def _between(consumer: Any, place: TopicPartition, start: int, end: int) -> list[Any]:
    consumer.seek(place, start)
    found, deadline = [], time.monotonic() + TRANSACTION_SECONDS
    while consumer.position(place) < end:
        found += consumer.poll(20).get(place, [])
        if time.monotonic() > deadline:
            raise Unreachable(
                f"Kafka has not delivered {place.topic} within {TRANSACTION_SECONDS} s."
            )
    return [message for message in found if message.offset < end]
