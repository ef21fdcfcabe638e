"""Every record is learned, skipped for a reason, or waiting for its label."""

from collections.abc import Mapping
from enum import IntEnum

import msgspec
import numpy as np

from online_lr.schema.steps import Flag
from online_lr.utils.arrays import Array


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
    OTHER_LAYOUT = 11
    # The ordinary course of a feed.
    FILTERED_OUT = 12
    EMPTY_MESSAGE = 13
    WARMING_UP = 14
    JOINED = 15
    MISSING_LABEL = 16
    GAP = 17
    OUTLIER = 18
    STUCK = 19
    IN_THE_HISTORY = 20
    CONTROL_MESSAGE = 21
    ZERO_WEIGHT = 22
    NOT_A_RECORD = 23  # An empty row or a header. It goes no further than the reader.

    @property
    def text(self) -> str:
        return self.name.lower().replace("_", " ")


HELD_BACK = {Flag.OUTLIER: Reason.OUTLIER, Flag.ABSURD: Reason.OUTLIER, Flag.STUCK: Reason.STUCK}
NOT_LEARNED = HELD_BACK | {Flag.WEIGHTLESS: Reason.ZERO_WEIGHT}
UNUSABLE = {Flag.MISSING: Reason.MISSING_VALUE, Flag.INFINITE: Reason.INFINITE_VALUE}


def is_bad(reasons: Array) -> Array:
    return (reasons > Reason.NONE) & (reasons < Reason.FILTERED_OUT)


class Counts(msgspec.Struct):
    """Over the model's whole life. `skipped` is replaced, never changed, so copies may share it."""

    records: int = 0
    learned: int = 0
    skipped: dict[str, int] = {}

    @property
    def waiting(self) -> int:
        return self.records - self.learned - sum(self.skipped.values())

    def skip(self, reason: str, count: int) -> None:
        if count:
            self.skipped = self.skipped | {reason: self.skipped.get(reason, 0) + int(count)}

    def add_flags(self, flags: Array, reasons: Mapping[Flag, Reason] = NOT_LEARNED) -> None:
        """Count what became of steps that had a label."""
        if not np.count_nonzero(flags):
            self.learned += len(flags)
            return
        flagged = flags[flags != 0]
        by_flag = np.bincount(flagged, minlength=len(Flag))
        self.learned += len(flags) - len(flagged) + int(by_flag[Flag.JUMP])
        for flag, reason in reasons.items():
            self.skip(reason.text, by_flag[flag])

    def __add__(self, other: Counts) -> Counts:
        both = Counts(self.records + other.records, self.learned + other.learned, self.skipped)
        for reason, count in other.skipped.items():
            both.skip(reason, count)
        return both
