"""Find the messages in Kafka's record batches, with no Python object for each."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from online_lr.utils.arrays import Array
from online_lr.utils.binary import zigzag
from online_lr.utils.jit import kernel

PLACES = ("key_at", "key_size", "value_at", "value_size")
MESSAGE = np.dtype([(name, "i8") for name in ("offset", "epoch", "timestamp", *PLACES, "end")])
"""Where a message's key and value are in a buffer. A size of -1 is null. Its headers come last."""


@dataclass(frozen=True)
class Fetched:
    """The committed messages of one fetch from one partition."""

    buffer: Array
    messages: Array
    offset: int
    """Where the next fetch starts. Offsets have gaps, so it may be well past the last message."""
    epoch: int = -1
    """The leader epoch of the last batch. By it a broker can tell that its log has been cut."""

    @classmethod
    def nothing(cls, offset: int) -> Fetched:
        return cls(np.zeros(0, np.uint8), np.zeros(0, MESSAGE), offset)


def index(payloads: list[memoryview], heads: list[Any], first: int) -> tuple[Array, Array] | None:
    """A buffer, and its messages from the offset `first` on. None if the batches are corrupt.

    A head is a batch's size, count, leader epoch, first offset, first time, and the time of
    appending or -1.
    """
    if not all(0 <= count <= size for size, count, *_ in heads):
        return None
    buffer = np.frombuffer(bytearray().join(payloads), np.uint8)
    messages = np.empty(sum(head[1] for head in heads), MESSAGE)
    if not _locate(buffer, np.array(heads, np.int64).reshape(-1, 6), messages):
        return None
    if heads and heads[0][3] < first:
        messages = messages[np.searchsorted(messages["offset"], first) :]
    return buffer, messages


def header(buffer: Array, messages: Array, name: bytes) -> tuple[Array, Array]:
    """Where each message's last header of this name starts, and its size: 0 if it has none."""
    starts, sizes = np.zeros((2, len(messages)), np.int64)
    _find_header(buffer, messages, np.frombuffer(bytearray(name), np.uint8), -1, starts, sizes)
    return starts, sizes


def header_names(buffer: Array, messages: Array, most: int = 100) -> list[bytes]:
    names: dict[bytes, None] = {}
    for number in range(most):
        starts, sizes = np.zeros((2, len(messages)), np.int64)
        _find_header(buffer, messages, buffer[:0], number, starts, sizes)
        if not sizes.any():
            break
        names |= {bytes(buffer[at:][:size]): None for at, size in zip(starts, sizes, strict=True)}
    return [name for name in names if name]


@kernel
def _find_header(
    buffer: Array, messages: Array, name: Array, number: int, starts: Array, sizes: Array
) -> None:
    """The value under `name`; or, given the `number` of a header, its name."""
    for i in range(len(messages)):
        end = messages[i].end
        count, at = zigzag(buffer, messages[i].value_at + max(messages[i].value_size, 0), end)
        for each in range(count):
            name_size, name_at = zigzag(buffer, at, end)
            if not 0 <= name_size <= end - name_at:
                break
            size, at = zigzag(buffer, name_at + name_size, end)
            size = max(size, 0)
            if size > end - at:
                break
            is_it = number < 0 and name_size == len(name)
            for j in range(name_size * is_it):
                is_it &= buffer[name_at + j] == name[j]
            if is_it or each == number:
                starts[i], sizes[i] = (at, size) if is_it else (name_at, name_size)
            at += size


@kernel
def _locate(buffer: Array, batches: Array, messages: Array) -> bool:
    """Walk the records of Kafka's message format 2. False if they do not fit their batches."""
    at = row = 0
    for size, count, epoch, offset, time, appended in batches:
        end = at + size
        for _ in range(count):
            message, row = messages[row], row + 1
            length, at = zigzag(buffer, at, end)
            if not 0 < length <= end - at:
                return False
            after = at + length
            delta, at = zigzag(buffer, at + 1, after)  # The first byte is unused.
            message.timestamp = appended if appended >= 0 else time + delta
            delta, at = zigzag(buffer, at, after)
            message.offset, message.epoch = offset + delta, epoch
            message.key_size, message.key_at = zigzag(buffer, at, after)
            if message.key_size > after - message.key_at:
                return False
            at = message.key_at + max(message.key_size, 0)
            message.value_size, message.value_at = zigzag(buffer, at, after)
            if max(message.value_size, 0) > after - message.value_at:
                return False
            at = message.end = after
        at = end
    return True
