"""Take messages out of kafka-python in bulk.

Its `poll()` makes a Python object of each record, which costs many times more than learning one.
This reaches into its private parts, and replaces only that step: the library still fetches,
checks, decompresses and knows which transactions were aborted. Its version is pinned, and a
test holds this reader to the stock one.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from kafka import OffsetAndMetadata, TopicPartition, errors
from kafka.consumer.fetcher import Fetcher

from consumers.source import BLOCK_BYTES
from online_lr.utils.arrays import Array
from online_lr.utils.errors import RunError
from online_lr.utils.jit import inline, kernel

PLACES = ("key_at", "key_size", "value_at", "value_size")
MESSAGE = np.dtype([(name, "i8") for name in ("offset", "timestamp", *PLACES)])
"""Where a message's key and value are in a buffer. A size of -1 is null."""
_BATCH = np.dtype([(name, "i8") for name in ("size", "count", "offset", "timestamp", "appended")])


@dataclass(frozen=True)
class Fetched:
    """The committed messages of one fetch from one partition."""

    buffer: Array
    messages: Array
    offset: int
    """Where the next fetch starts. Offsets have gaps, so it may be well past the last message."""
    epoch: int = -1
    """The leader epoch of the last batch. By it a broker can tell that its log has been cut."""


class _BulkRecords(Fetcher.PartitionRecords):  # type: ignore[misc]
    next_fetch_offset: int
    leader_epoch: int

    def _unpack_records(self, partition: Any, records: Any, *_: Any) -> Iterator[Fetched]:
        payloads, batches, size = [], [], 0
        while (batch := records.next_batch()) is not None:
            if batch.magic != 2:
                raise RunError(f"{partition.topic} is in a format from before Kafka 0.11.")
            if not batch.validate_crc():
                raise errors.CorruptRecordError(f"{partition}, offset {batch.base_offset}")
            self.leader_epoch = batch.leader_epoch
            self.next_fetch_offset = max(batch.next_offset, self.next_fetch_offset)
            if self._is_data(batch):
                batch._maybe_uncompress()
                payloads.append(payload := memoryview(batch._buffer)[batch._pos :])
                appended = batch.max_timestamp if batch.timestamp_type else -1
                first = batch.base_offset, batch.first_timestamp
                batches.append((len(payload), batch.records_count, *first, appended))
                if (size := size + len(payload)) >= 2 * BLOCK_BYTES:  # Well compressed data.
                    yield self._index(payloads, batches)
                    payloads, batches, size = [], [], 0
        yield self._index(payloads, batches)
        self.drain()

    def _is_data(self, batch: Any) -> bool:
        if batch.is_transactional:
            self._consume_aborted_transactions_up_to(batch.last_offset)
            # Compaction can leave a control batch empty.
            if batch.records_count and self._contains_abort_marker(batch):
                self.aborted_producer_ids.discard(batch.producer_id)
            return not (batch.is_control_batch or self._is_batch_aborted(batch))
        return not batch.is_control_batch

    def _index(self, payloads: list[memoryview], batches: list[Any]) -> Fetched:
        buffer = np.frombuffer(bytearray().join(payloads), np.uint8)
        table = np.array(batches, _BATCH)
        sound = ((table["count"] >= 0) & (table["count"] <= table["size"])).all()
        messages = np.empty(table["count"].sum() if sound else 0, MESSAGE)
        if not (sound and _locate(buffer, table, messages)):
            raise errors.CorruptRecordError(f"{self.topic_partition}, after {self.fetch_offset}")
        first = np.searchsorted(messages["offset"], self.fetch_offset)
        return Fetched(buffer, messages[first:], self.next_fetch_offset, self.leader_epoch)


def install(consumer: Any) -> None:
    """Make a `read_committed` consumer's `poll()` return `Fetched` in place of records."""
    consumer._fetcher.PartitionRecords = _BulkRecords


def seek(consumer: Any, place: TopicPartition, offset: int, epoch: int) -> None:
    """The consumer's own `seek` takes no epoch, and so would not notice a truncated log."""
    consumer._subscription.seek(place, OffsetAndMetadata(offset, "", epoch))


@kernel
def _locate(buffer: Array, batches: Array, messages: Array) -> bool:
    """Walk the records of Kafka's message format 2. False if they do not fit their batches."""
    at = row = 0
    for batch in batches:
        end = at + batch.size
        for _ in range(batch.count):
            message, row = messages[row], row + 1
            length, at = _varint(buffer, at, end)
            if not 0 < length <= end - at:
                return False
            after = at + length
            delta, at = _varint(buffer, at + 1, after)  # The first byte is unused.
            message.timestamp = batch.appended if batch.appended >= 0 else batch.timestamp + delta
            delta, at = _varint(buffer, at, after)
            message.offset = batch.offset + delta
            message.key_size, message.key_at = _varint(buffer, at, after)
            if message.key_size > after - message.key_at:
                return False
            at = message.key_at + max(message.key_size, 0)
            message.value_size, message.value_at = _varint(buffer, at, after)
            if max(message.value_size, 0) > after - message.value_at:
                return False
            at = after
        at = end
    return True


@inline
def _varint(buffer: Array, at: int, end: int) -> tuple[int, int]:
    """A zigzag number and the place after it, which is past `end` if it does not fit."""
    value: Any = 0
    shift = 0
    while at < end and shift < 64:
        byte, at = np.int64(buffer[at]), at + 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return (value >> 1) ^ -(value & 1), at
        shift += 7
    return 0, end + 1
