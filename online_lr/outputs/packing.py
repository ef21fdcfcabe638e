"""Hand messages to kafka-python in bulk, as `consumers.kafka.batches` takes them out.

Its `send()` costs twenty times more than learning a record. This replaces only the packing of a
batch: the library still numbers, checksums, sends and retries it, and runs the transaction.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from kafka import TopicPartition
from kafka.producer.future import FutureRecordMetadata
from kafka.producer.producer_batch import ProducerBatch
from kafka.record.memory_records import MemoryRecordsBuilder

from online_lr.outputs.messages import Messages
from online_lr.utils.arrays import Array
from online_lr.utils.jit import inline, kernel

_MOST_OVERHEAD = 24
"""Of a record, besides its key and value."""
_BATCH_HEADER = 61


def adapt(producer: Any) -> None:
    """Splitting a batch that is too large needs a future for each message. Have it fail instead."""
    producer._sender._can_split = lambda batch, error: False


def abandon(producer: Any) -> None:
    """Its `close()` leaves it running if messages are stuck, and fails again when it is freed."""
    producer._closed = True
    producer._sender.force_close()


def enqueue(
    producer: Any,
    place: TopicPartition,
    messages: Messages,
    batch_bytes: int,
    on_error: Callable[[Exception], object],
) -> Any:
    """Queue messages for one partition, behind those sent before. Return the last one's future."""
    if (transactions := producer._transaction_manager) and transactions.is_transactional():
        transactions.maybe_add_partition_to_transaction(place)

    values, keys = (np.frombuffer(each, np.uint8) for each in (messages.values, messages.keys))
    packed = np.empty(messages.size + _MOST_OVERHEAD * len(messages), np.uint8)
    cuts = np.empty((len(messages), 3), np.int64)
    made = _pack(values, keys, messages.rows, batch_bytes - _BATCH_HEADER, packed, cuts)

    accumulator = producer._accumulator
    for start, end, count in cuts[:made].tolist():
        batch = ProducerBatch(place, _records(packed[start:end].data, count))
        sent = FutureRecordMetadata(batch.produce_future, 0, -1, None, -1, -1, -1)
        sent.add_errback(on_error)
        with accumulator._tp_lock(place):
            accumulator._batches[place].append(batch)
            accumulator._incomplete.add(batch)
    producer._sender.wakeup()
    return sent


def _records(packed: memoryview, count: int) -> Any:
    records = MemoryRecordsBuilder(2, 0, batch_size=len(packed))  # Full, so `send()` adds no more.
    builder = records._builder
    builder._buffer += packed
    builder._first_timestamp = builder._max_timestamp = int(time.time() * 1000)
    records._next_offset, builder._num_records, builder._last_offset = count, count, count - 1
    return records


@kernel
def _pack(values: Array, keys: Array, rows: Array, room: int, out: Array, cuts: Array) -> int:
    """Write records of Kafka's message format 2. Return how many batches they make, each a row of
    `cuts`: its start, its end and its count."""
    at = start = count = batch = 0
    for row in rows:
        key = keys[row.key_at : row.key_at + max(row.key_size, 0)]
        value = values[row.value_at : row.value_at + row.value_size]
        if count and at - start + len(key) + len(value) + _MOST_OVERHEAD > room:
            start, count, batch = at, 0, batch + 1
        widths = _width(count) + _width(row.key_size) + _width(len(value))
        at = _varint(out, at, widths + len(key) + len(value) + 3)
        out[at] = out[at + 1] = 0  # No attributes, and the batch's own time.
        at = _varint(out, at + 2, count)
        at = _copy(out, _varint(out, at, row.key_size), key)
        at = _copy(out, _varint(out, at, len(value)), value)
        at, count = _varint(out, at, 0), count + 1  # No headers.
        cuts[batch, 0], cuts[batch, 1], cuts[batch, 2] = start, at, count
    return batch + (count > 0)


@inline
def _width(number: int) -> int:
    width = 1
    while number >> (7 * width - 1) > 0:
        width += 1
    return width


@inline
def _varint(out: Array, at: int, number: int) -> int:
    zigzag, width = (number << 1) ^ (number >> 63), _width(number)
    for i in range(width):
        out[at + i] = (zigzag >> (7 * i)) & 0x7F | (0x80 if i < width - 1 else 0)
    return at + width


@inline
def _copy(out: Array, at: int, text: Array) -> int:
    target = out[at:]
    for i in range(len(text)):
        target[i] = text[i]
    return at + len(text)
