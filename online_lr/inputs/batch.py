"""A block's records, together with where each came from."""

from dataclasses import dataclass, replace

from consumers.source import Block, Position
from online_lr.schema.counts import Reason, is_bad
from online_lr.schema.dialect import Dialect
from online_lr.schema.records import Columns, Records
from online_lr.utils.arrays import Array


@dataclass(frozen=True)
class Batch:
    records: Records
    columns: Columns
    dialects: dict[int, Dialect]
    """Of the recent files, as they were known when this block was read."""
    block: Block
    messages: Array
    """Each record's message in the block."""
    end: int
    """How many of the block's messages are done with once these records are."""

    def __len__(self) -> int:
        return len(self.messages)

    @property
    def position(self) -> Position:
        """After these records."""
        return self.block.position(self.end)

    def before_first_fault(self) -> int:
        """How many records come before the first that could not be read whole."""
        reasons, faults = self.records.reasons, self.records.faults
        bad = is_bad(reasons)
        if faults is not None:
            bad |= faults.any(axis=1) & (reasons == Reason.NONE)
        return int(bad.argmax()) if bad.any() else len(self)

    def split(self, count: int) -> tuple["Batch", "Batch"]:
        """The first `count` records, which are not all, and the others."""
        records, messages, end = self.records, self.messages, int(self.messages[count])
        first = replace(self, records=records[:count], messages=messages[:count], end=end)
        return first, replace(self, records=records[count:], messages=messages[count:])
