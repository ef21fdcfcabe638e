"""Pack messages into Kafka's record batches, with no Python object for each."""

from collections.abc import Iterator

import numpy as np

from online_lr.outputs.messages import Messages
from online_lr.utils.arrays import Array
from online_lr.utils.jit import inline, kernel

_MOST_OVERHEAD = 24
"""Of a record, besides its key and value."""
_BATCH_HEADER = 61


def batches(messages: Messages, batch_bytes: int) -> Iterator[tuple[memoryview, int]]:
    """Each batch's records, and how many they are."""
    values, keys = (np.frombuffer(each, np.uint8) for each in (messages.values, messages.keys))
    packed = np.empty(messages.size + _MOST_OVERHEAD * len(messages), np.uint8)
    cuts = np.empty((len(messages), 3), np.int64)
    made = _pack(values, keys, messages.rows, batch_bytes - _BATCH_HEADER, packed, cuts)
    return ((packed[start:end].data, count) for start, end, count in cuts[:made].tolist())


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
