"""Interleave the partitions by time, so that a backlog is learned in its own order."""

import math
import time
from collections import deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from kafka import TopicPartition
from numpy.lib.stride_tricks import sliding_window_view

from consumers.kafka.batches import MESSAGE, Fetched
from consumers.kafka.block import TIMESTAMP, MessageBlock
from consumers.kafka.subscription import by_place, keyed
from consumers.source import Block, Position
from online_lr.utils.arrays import Array

IDLE_SECONDS = 0.5
WRONG_TIMES = 15
"""So many in a row do no harm."""


class Clock(Protocol):
    """Reads the records' own times. It may need several blocks before it can tell any."""

    def read(self, block: Block) -> Iterable[tuple[Block, Array]]:
        """Blocks with the time of each message, which is negative where it has none."""

    def finish(self) -> Iterable[tuple[Block, Array]]: ...


@dataclass
class _Piece:
    fetched: Fetched
    messages: Array
    order: Array
    """The times, held up so that they never fall: a partition's own order comes first."""
    due: float = 0.0
    """When it stops waiting for idle partitions."""


class Merge:
    """Holds fetched messages until no partition can still bring an earlier one."""

    def __init__(self, start: Position, clock: Clock | None = None) -> None:
        """With no `clock`, it goes by the messages' timestamps, and waits for no idle partition."""
        self.position, self._clock = start, clock
        self._pieces: dict[TopicPartition, deque[_Piece]] = {}
        self._latest: dict[TopicPartition, int] = {}
        self._untimed: dict[Block, tuple[TopicPartition, Fetched]] = {}
        self._unread: list[MessageBlock] = []
        """Those of them that the clock has yet to be shown."""

    def add(self, partition: TopicPartition, fetched: Fetched) -> None:
        if self._clock:
            origin = [partition], np.zeros(len(fetched.messages), int)
            self._unread.append(
                MessageBlock(fetched.buffer, fetched.messages, *origin, *[self.position] * 2)
            )
            self._untimed[self._unread[-1]] = partition, fetched
        else:
            self._add(partition, fetched, fetched.messages["timestamp"])

    def _add(self, partition: TopicPartition, fetched: Fetched, times: Array) -> None:
        pieces = self._pieces.setdefault(partition, deque())
        earliest = max(self._latest.get(partition, 0), 0) if pieces else 0
        is_in_order = len(times) == 1 and times[0] >= earliest
        order = times if is_in_order else np.maximum.accumulate(times).clip(earliest)
        pieces.append(_Piece(fetched, fetched.messages, order, time.monotonic() + IDLE_SECONDS))
        if len(order):
            self._latest[partition] = int(order[-1])

    def _read_times(self, clock: Clock, is_last: bool) -> None:
        # Any header is in the earliest message.
        first: dict[TopicPartition, int] = {}
        for block in self._unread:
            first.setdefault(self._untimed[block][0], min(block.field(TIMESTAMP)[:1], default=0))
        self._unread.sort(key=lambda block: first[self._untimed[block][0]])
        timed = {b: times for block in self._unread for b, times in clock.read(block)}
        timed |= dict(clock.finish()) if is_last else {}
        self._unread = []
        if timed or is_last:  # Then the clock holds nothing back.
            for each, (partition, fetched) in self._untimed.items():
                self._add(partition, fetched, _steadied(timed.get(each, np.full(each.count, -1))))
            self._untimed = {}

    def held(self, partition: TopicPartition) -> int:
        return sum(len(piece.fetched.buffer) for piece in self._pieces.get(partition, ()))

    @property
    def patience(self) -> float:
        """How long the caller may wait for more, before it takes again."""
        return IDLE_SECONDS / 10 if self._clock and any(self._pieces.values()) else math.inf

    def take(
        self, behind: Collection[TopicPartition], live: Collection[TopicPartition], is_last: bool
    ) -> MessageBlock | None:
        """All that is safe to pass on. Some partitions have more to fetch, and `live` ones may."""
        seen = {*self._pieces, *(partition for partition, _ in self._untimed.values())}
        if self._clock and (seen.issuperset(behind) or self._pieces):
            self._read_times(self._clock, is_last)
        taken: list[tuple[TopicPartition, _Piece]] = []
        until, moved, epochs = self._until(behind, live), {}, {}
        for partition, pieces in sorted(self._pieces.items()):
            while pieces:
                piece, epochs[partition] = pieces[0], pieces[0].fetched.epoch
                if len(piece.order) and piece.order[-1] > until:
                    if count := int(np.searchsorted(piece.order, until, side="right")):
                        head = _Piece(piece.fetched, piece.messages[:count], piece.order[:count])
                        taken.append((partition, head))
                    piece.messages, piece.order = piece.messages[count:], piece.order[count:]
                    moved[partition] = int(piece.messages["offset"][0])
                    break
                if len(piece.order):
                    taken.append((partition, piece))
                moved[partition] = pieces.popleft().fetched.offset
        before = self.position | {"epochs": self.position["epochs"] | keyed(self.position, epochs)}
        self.position = before | {"offsets": before["offsets"] | keyed(before, moved)}
        if self.position == before:
            return None
        # With no messages, it moves the position past the markers of transactions.
        return MessageBlock(*_interleave(taken), before, self.position)

    def _until(self, behind: Collection[TopicPartition], live: Collection[TopicPartition]) -> int:
        until = min((self._latest.get(p, -1) for p in behind), default=2**63 - 1)
        if not (self._clock and live):
            return until
        now, pieces = time.monotonic(), (piece for each in self._pieces.values() for piece in each)
        overdue = (int(last) for piece in pieces if piece.due <= now for last in piece.order[-1:])
        return min(until, max([min(self._latest.get(p, -1) for p in live), *overdue]))

    def forget(self, topics: Collection[str], ids: dict[str, str]) -> None:
        """These have been made anew. The topics now have these `ids`."""
        self._pieces = {p: held for p, held in self._pieces.items() if p.topic not in topics}
        kept = {p: at for p, at in by_place(self.position).items() if p.topic not in topics}
        self.position = self.position | {"topic_ids": ids, "offsets": keyed(self.position, kept)}


def _steadied(times: Array) -> Array:
    """A few wrong times must not hold a partition back. A running median leaves the right ones."""
    known = np.flatnonzero(times >= 0)
    if (np.diff(times[known]) < 0).any():
        windows = sliding_window_view(
            np.pad(times[known], WRONG_TIMES, "edge"), 2 * WRONG_TIMES + 1
        )
        times[known] = np.partition(windows, WRONG_TIMES)[:, WRONG_TIMES]
    return times


def _interleave(
    taken: list[tuple[TopicPartition, _Piece]],
) -> tuple[Array, Array, list[TopicPartition], Array]:
    """One buffer, its messages in order, and their partitions as `MessageBlock` takes them."""
    if not taken:
        return np.zeros(0, np.uint8), np.zeros(0, MESSAGE), [], np.zeros(0, int)
    places = [place for place, _ in taken]
    if len(taken) == 1:
        piece = taken[0][1]
        return piece.fetched.buffer, piece.messages, places, np.zeros(len(piece.order), int)
    which = np.arange(len(taken)).repeat([len(piece.order) for _, piece in taken])
    buffers, tables, size = [], [], 0
    for _, piece in taken:
        table = piece.messages.copy()
        start, end = table["key_at"][0], table["end"][-1]
        for name in ("key_at", "value_at", "end"):
            table[name] += size - start
        buffers.append(piece.fetched.buffer[start:end])
        tables.append(table)
        size += end - start
    order = np.argsort(np.concatenate([piece.order for _, piece in taken]), kind="stable")
    return np.concatenate(buffers), np.concatenate(tables).take(order), places, which[order]
