"""Interleave the partitions by timestamp, so that a backlog is learned in its own order."""

from collections import deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from consumers.kafka.batches import MESSAGE, Fetched
from consumers.lines import gather
from consumers.source import Block, Position
from online_lr.utils.arrays import Array

KEY, TIMESTAMP = "@key", "@timestamp"


class MessageBlock(Block):
    fields = (KEY, TIMESTAMP)

    def __init__(
        self, buffer: Array, messages: Array, partitions: Array, before: Position, after: Position
    ) -> None:
        self.name, self.count, self.extent = after["topic"], len(messages), len(messages)
        self.partitions, self.offsets = partitions, messages["offset"]
        self._buffer, self._messages, self._before, self._after = buffer, messages, before, after

    @cached_property
    def spans(self) -> tuple[Array, Array, Array]:
        return self._buffer, self._messages["value_at"], np.maximum(self._messages["value_size"], 0)

    @cached_property
    def content(self) -> bytes:
        return gather(*self.spans)

    def field(self, name: str) -> bytes | Array:
        if name == TIMESTAMP:
            return self._messages["timestamp"]
        starts, sizes = self._messages["key_at"], np.maximum(self._messages["key_size"], 0)
        text = gather(self._buffer, starts, sizes, for_newline=b"\0")
        if _is_text(text.replace(b"\n", b"")):
            return text
        keys = (bytes(self._buffer[at : at + size]) for at, size in zip(starts, sizes, strict=True))
        shown = (key if _is_text(key) else b"0x" + key.hex().encode() for key in keys)
        return b"\n".join([*shown, b""])

    def position(self, messages: int) -> Position:
        if messages == self.count:
            return self._after
        taken = zip(
            *(each[:messages].tolist() for each in (self.partitions, self.offsets)), strict=True
        )
        moved = {str(partition): offset + 1 for partition, offset in dict(taken).items()}
        return self._before | {"offsets": self._before["offsets"] | moved}

    def place(self, index: int) -> str:
        return f"{self.name}, partition {self.partitions[index]}, offset {self.offsets[index]}"

    def locate(self, indices: Array) -> dict[str, Array]:
        return {"partition": self.partitions[indices], "offset": self.offsets[indices]}


def _is_text(key: bytes) -> bool:
    """Binary keys, such as integers, are shown in hexadecimal so that they stay distinct."""
    return key.decode(errors="surrogateescape").isprintable()


@dataclass
class _Piece:
    fetched: Fetched
    messages: Array
    order: Array
    """The timestamps, held up so that they never fall: a partition's own order comes first."""


class Merge:
    """Holds fetched messages until no partition can still bring an earlier one."""

    def __init__(self, start: Position) -> None:
        self.position = start
        self._pieces: dict[int, deque[_Piece]] = {}

    def add(self, partition: int, fetched: Fetched) -> None:
        order = np.maximum.accumulate(fetched.messages["timestamp"])
        piece = _Piece(fetched, fetched.messages, order.clip(max(self._latest(partition), 0)))
        self._pieces.setdefault(partition, deque()).append(piece)

    def _latest(self, partition: int) -> int:
        pieces = self._pieces.get(partition, ())
        return max((piece.order[-1] for piece in pieces if len(piece.order)), default=-1)

    def held(self, partition: int) -> int:
        return sum(len(piece.fetched.buffer) for piece in self._pieces.get(partition, ()))

    def take(self, behind: Collection[int]) -> MessageBlock | None:
        """All that is safe to pass on, given the partitions that have more to fetch."""
        until = min(map(self._latest, behind), default=np.iinfo(np.int64).max)
        taken: list[tuple[int, _Piece]] = []
        moved = {}
        for partition, pieces in sorted(self._pieces.items()):
            while pieces:
                piece = pieces[0]
                if count := int(np.searchsorted(piece.order, until, side="right")):
                    head = _Piece(piece.fetched, piece.messages[:count], piece.order[:count])
                    taken.append((partition, head))
                piece.messages, piece.order = piece.messages[count:], piece.order[count:]
                if len(piece.messages):
                    moved[str(partition)] = int(piece.messages["offset"][0])
                    break
                moved[str(partition)] = pieces.popleft().fetched.offset
        before = self.position
        self.move_to(moved)
        if self.position == before:
            return None
        # With no messages, it moves the position past the markers of transactions.
        return MessageBlock(*_interleave(taken), before, self.position)

    def move_to(self, offsets: Mapping[str, int]) -> None:
        self.position = self.position | {"offsets": self.position["offsets"] | offsets}


def _interleave(taken: list[tuple[int, _Piece]]) -> tuple[Array, Array, Array]:
    """One buffer, its messages in order, and their partitions."""
    if not taken:
        return np.zeros(0, np.uint8), np.zeros(0, MESSAGE), np.zeros(0, int)
    partitions = np.concatenate([np.full(len(piece.order), number) for number, piece in taken])
    if len(taken) == 1:
        return taken[0][1].fetched.buffer, taken[0][1].messages, partitions
    buffers, tables, size = [], [], 0
    for _, piece in taken:
        table = piece.messages.copy()
        start, end = table["key_at"][0], table["value_at"][-1] + max(table["value_size"][-1], 0)
        table["key_at"] += size - start
        table["value_at"] += size - start
        buffers.append(piece.fetched.buffer[start:end])
        tables.append(table)
        size += end - start
    order = np.argsort(np.concatenate([piece.order for _, piece in taken]), kind="stable")
    return np.concatenate(buffers), np.concatenate(tables).take(order), partitions[order]
