"""A block's records, together with where each came from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from online_lr.schema.counts import Reason, is_bad
from online_lr.schema.dialect import Dialect
from online_lr.schema.records import Columns, Records
from online_lr.utils.arrays import Array

if TYPE_CHECKING:
    from consumers.source import Block, Position

type Within = Mapping[str, int]
"""For messages that a position has not passed, how many of their records are done with."""


@dataclass(slots=True)
class Batch:
    records: Records
    columns: Columns
    dialects: dict[int, Dialect]
    """Of the recent files, as they were known when this block was read."""
    block: Block
    text: Callable[[int], bytes]
    """One of the block's messages, for people to read."""
    messages: Array
    """Each record's message in the block."""
    items: Array | None
    """Each record's number in its message, where one may have several."""
    end: int
    """How many of the block's messages are done with once these records are."""
    beyond: int = 0
    """And how many records of the next."""
    markers: Sequence[str] = ()
    """Values in the block that seem to stand for missing ones."""

    def __len__(self) -> int:
        return len(self.messages)

    def __getitem__(self, rows: slice | Array) -> Batch:
        items = None if self.items is None else self.items[rows]
        return replace(self, records=self.records[rows], messages=self.messages[rows], items=items)

    @property
    def position(self) -> Position:
        """After these records. It may be in the middle of a message: see `within`."""
        return self.block.position(self.end)

    def within(self, before: Within) -> Within:
        """As it stands after these records."""
        places = {address: self.block.find(address) for address in before}
        left = {a: before[a] for a, index in places.items() if index is None or index >= self.end}
        return left | {self.block.address(self.end): self.beyond} if self.beyond else left

    def after(self, within: Within) -> Batch:
        """Without the records that are done with."""
        done = np.zeros(len(self), bool)
        for address, count in within.items():
            if self.items is not None and (index := self.block.find(address)) is not None:
                done |= (self.messages == index) & (self.items < count)
        return self[np.flatnonzero(~done)] if done.any() else self

    def before_first_fault(self) -> int:
        """How many records come before the first that could not be read whole."""
        reasons, faults = self.records.reasons, self.records.faults
        bad = is_bad(reasons)
        if faults is not None:
            bad |= faults.any(axis=1) & (reasons == Reason.NONE)
        return int(bad.argmax()) if bad.any() else len(self)

    def split(self, count: int) -> tuple[Batch, Batch | None]:
        """The first `count` records, and any others."""
        if count >= len(self):
            return self, None
        end, beyond = int(self.messages[count]), 0 if self.items is None else int(self.items[count])
        return replace(self[:count], end=end, beyond=beyond), self[count:]
