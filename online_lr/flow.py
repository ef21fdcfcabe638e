"""What passes between the stages: `Records`, then `Examples`, and at the end `Counts`."""

from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from consumers.source import Block
from online_lr.arrays import Array, Floats
from online_lr.learners.state import Flag

if TYPE_CHECKING:
    import polars as pl


class Reason(IntEnum):
    """Why a record was not learned."""

    NONE = 0
    # Bad input.
    MISSING_VALUE = 1
    NOT_A_NUMBER = 2
    INFINITE_VALUE = 3
    AMBIGUOUS_NUMBER = 4
    UNDEFINED_VALUE = 5
    BAD_TIME = 6
    BROKEN_LINE = 7
    NESTED_TOO_DEEPLY = 8
    LATE = 9
    STALE_PRICE = 10
    # The ordinary course of a feed.
    FILTERED_OUT = 11
    EMPTY_MESSAGE = 12
    WARMING_UP = 13
    JOINED = 14
    MISSING_LABEL = 15
    GAP = 16
    OUTLIER = 17
    STUCK = 18
    NOT_A_RECORD = 19  # An empty row or a header. It goes no further than the reader.

    @property
    def text(self) -> str:
        return self.name.lower().replace("_", " ")


HELD_BACK = {Flag.OUTLIER: Reason.OUTLIER, Flag.STUCK: Reason.STUCK}
"""The guard's flags, as the reasons that they are counted under."""


def is_bad(reasons: Array) -> Array:
    return (reasons > Reason.NONE) & (reasons < Reason.FILTERED_OUT)


class Counts(msgspec.Struct):
    """Over the model's whole life. Every record is learned, skipped or waiting for its label."""

    records: int = 0
    learned: int = 0
    skipped: dict[str, int] = {}

    @property
    def waiting(self) -> int:
        return self.records - self.learned - sum(self.skipped.values())

    def skip(self, reason: str, count: int) -> None:
        if count:
            self.skipped = self.skipped | {reason: self.skipped.get(reason, 0) + int(count)}

    def add_flags(self, flags: Array) -> None:
        """Count what became of the steps that had a label."""
        flagged = flags[flags != 0]
        by_flag = np.bincount(flagged, minlength=len(Flag))
        self.learned += len(flags) - len(flagged) + int(by_flag[Flag.JUMP])
        for flag, reason in HELD_BACK.items():
            self.skip(reason.text, by_flag[flag])


def fold(name: str) -> str:
    """A column's name without its case and spacing."""
    return " ".join(name.replace("_", " ").split()).casefold()


class Columns(msgspec.Struct, frozen=True):
    """What a run reads and fits. It is settled once, from the settings and the feed's head."""

    target: str
    features: list[str]
    inputs: list[str]
    """The numeric columns that the target and the features are made from."""
    time: list[str] = []
    """One column, or a date and a time of day."""
    key: str | None = None
    """The symbol's column, for `--key` or `--join`."""
    timed: bool = False
    """Whether the model depends on the times, and not only the output."""
    absent: list[str] = []
    """Inputs that only the target needs and the feed does not have."""

    @property
    def present(self) -> list[str]:
        return [name for name in self.inputs if name not in self.absent]


@dataclass(frozen=True)
class Records:
    """A block's records as typed columns, good and bad alike."""

    block: Block
    lines: Array
    """Each record's line in the block."""
    end: int
    """How many of the block's lines are done with once these records are."""
    columns: Columns
    dialects: dict[int, Any]
    values: Floats
    """A column for each input that is present. NaN wherever `faults` has a reason."""
    faults: Array | None
    reasons: Array
    """What is wrong with the record as a whole."""
    keys: "pl.Series | None"
    stamps: "pl.Series | None"
    """The times, as the feed spells them."""
    times: Array | None
    """Microseconds since 1970, if the run is timed."""

    def __len__(self) -> int:
        return len(self.lines)

    def before_first_fault(self) -> int:
        """How many records come before the first that could not be read whole."""
        bad = is_bad(self.reasons)
        if self.faults is not None:
            bad |= self.faults.any(axis=1) & (self.reasons == Reason.NONE)
        return int(bad.argmax()) if bad.any() else len(self)

    def split(self, count: int) -> tuple["Records", "Records"]:
        """The first `count` records, and the others."""

        def part(rows: slice, end: int) -> Records:
            names = ("lines", "values", "faults", "reasons", "keys", "stamps", "times")
            arrays = {name: getattr(self, name) for name in names}
            cut: dict[str, Any] = {n: a if a is None else a[rows] for n, a in arrays.items()}
            return replace(self, end=end, **cut)

        end = int(self.lines[count]) if count < len(self) else self.end
        return part(slice(count), end), part(slice(count, None), self.end)


@dataclass
class Examples:
    """What the learner is to do about some records. It writes its results into `steps`."""

    steps: Array
    x: Floats
    rows: Array
    """For each step, the record that caused it."""
    reasons: Array
    """For each record, why it will not be learned."""
    culprits: Array
    """For each bad record, the input at fault, or -1."""
    keys: int = 1
    tickets: int = 0
    dropped: dict[Reason, int] = field(default_factory=dict)
    """Earlier records whose label will never come."""
