"""Hand messages to kafka-python in bulk, as `batches` takes them out.

Its `send()` costs twenty times more than learning a record. This replaces only the packing of a
batch: the library still numbers, checksums, sends and retries it, and runs the transaction.
"""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from kafka import TopicPartition
from kafka.producer.future import FutureRecordMetadata
from kafka.producer.producer_batch import ProducerBatch
from kafka.record.memory_records import MemoryRecordsBuilder

from consumers.jit import inline, kernel
from consumers.lines import Array

BATCH_BYTES = 60_000
"""About a sixteenth of what a topic takes by default."""
_MOST_OVERHEAD = 24


def enqueue(
    producer: Any,
    place: TopicPartition,
    keys: Sequence[bytes | None],
    values: Sequence[bytes],
    on_error: Callable[[Exception], object],
) -> None:
    """Queue messages for one partition, behind those that were sent before."""
    if (transactions := producer._transaction_manager) and transactions.is_transactional():
        transactions.maybe_add_partition_to_transaction(place)
    # Splitting a batch that is too large needs a future for each message. It fails instead.
    producer._sender._can_split = lambda batch, error: False

    key_sizes = np.array([-1 if key is None else len(key) for key in keys])
    value_sizes = np.fromiter(map(len, values), np.int64, len(values))
    texts = [np.frombuffer(b"".join(filter(None, each)), np.uint8) for each in (keys, values)]
    packed = np.empty(sum(map(len, texts)) + _MOST_OVERHEAD * len(values), np.uint8)
    cuts = np.empty((len(values), 3), np.int64)
    made = _pack(texts[0], key_sizes, texts[1], value_sizes, packed, cuts)

    accumulator = producer._accumulator
    for start, end, count in cuts[:made].tolist():
        batch = ProducerBatch(place, _records(packed[start:end].data, count))
        FutureRecordMetadata(batch.produce_future, 0, -1, None, -1, -1, -1).add_errback(on_error)
        with accumulator._tp_lock(place):
            accumulator._batches[place].append(batch)
            accumulator._incomplete.add(batch)
    producer._sender.wakeup()


def _records(packed: memoryview, count: int) -> Any:
    records = MemoryRecordsBuilder(2, 0, BATCH_BYTES)
    builder = records._builder
    builder._buffer += packed
    builder._first_timestamp = builder._max_timestamp = int(time.time() * 1000)
    records._next_offset, builder._num_records, builder._last_offset = count, count, count - 1
    return records


@kernel
def _pack(
    keys: Array, key_sizes: Array, values: Array, value_sizes: Array, out: Array, cuts: Array
) -> int:
    """Write records of Kafka's message format 2. Return how many batches they make, each a row of
    `cuts`: its start, its end and its count."""
    at = key_at = value_at = start = count = batch = 0
    for i in range(len(key_sizes)):
        key = keys[key_at : key_at + max(key_sizes[i], 0)]
        value = values[value_at : value_at + value_sizes[i]]
        key_at, value_at = key_at + len(key), value_at + len(value)
        if count and at - start + len(key) + len(value) > BATCH_BYTES:
            start, count, batch = at, 0, batch + 1
        widths = _width(count) + _width(key_sizes[i]) + _width(len(value))
        at = _varint(out, at, widths + len(key) + len(value) + 3)
        out[at] = out[at + 1] = 0  # No attributes, and the batch's own time.
        at = _varint(out, at + 2, count)
        at = _copy(out, _varint(out, at, key_sizes[i]), key)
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
