"""What can be seen only as a file goes by: a second table, markers, and times out of order."""

import logging

import numpy as np
import polars as pl

from online_lr.inputs.batch import Batch
from online_lr.inputs.formats import stacked, times
from online_lr.schema.counts import Reason
from online_lr.schema.dialect import Spelling
from online_lr.settings import Settings
from online_lr.utils.errors import UsageError

log = logging.getLogger(__name__)

SAMPLED = 200
"""Of each block's times."""
FEWEST_BEHIND, WORTH_A_WARNING, TOO_MANY = 4, 0.02, 0.25


class FileChecks:
    def __init__(self, settings: Settings, needs_order: bool) -> None:
        """A model that `needs_order` looks back or ahead, and so would be wrong without it."""
        self._settings, self._needs_order = settings, needs_order and not settings.lenient
        self._spellings: dict[int, list[Spelling]] = {}
        self._latest: dict[str | None, list[int]] = {}
        self._seen = self._behind = 0.0
        self._first_behind = ""
        self._said: set[str] = set()

    def __call__(self, batch: Batch) -> None:
        dialect = batch.dialects[batch.block.stream]
        if dialect.format == "table" and len(batch) < batch.block.count:
            self._look_for_a_table(batch)
        if found := batch.markers:
            message = (
                f"{batch.block.name} has values of {found[0]}, far from all others. "
                f"If they stand for missing ones, give --missing {found[0]}."
            )
            if not (
                self._settings.guard or self._settings.lenient
            ):  # Nothing would hold them back.
                raise UsageError(f"{message} If they are real, add --lenient.")
            self._warn("marker", message)
        if (
            self._settings.order in (None, "time")
            and batch.records.stamps is not None
            and len(batch)
        ):
            self._check_order(batch, batch.records.stamps.series)

    def _warn(self, subject: str, message: str) -> None:
        if subject not in self._said:
            self._said.add(subject)
            log.warning("%s", message)

    def _look_for_a_table(self, batch: Batch) -> None:
        block, dialect = batch.block, batch.dialects[batch.block.stream]
        is_clean = np.zeros(block.count + 1, bool)
        is_clean[batch.messages] = batch.records.reasons != Reason.BROKEN_LINE
        if batch.records.faults is not None:
            is_clean[batch.messages[batch.records.faults.any(axis=1)]] = False
        # An empty row and a header make at least two odd lines in a row.
        for at in np.flatnonzero(is_clean[:-3] & ~is_clean[1:-2] & ~is_clean[2:-1])[:100].tolist():
            near = range(at + 1, min(at + 2 * stacked.REACH, block.count))
            lines = [block.line(each).decode(errors="replace") for each in near]
            if found := stacked.next_table(lines, dialect):
                raise stacked.refusal(block.place(near[found]))

    def _check_order(self, batch: Batch, stamps: pl.Series) -> None:
        """By the share of records that are behind two earlier ones of their key."""
        rows = np.arange(0, len(batch), len(batch) // SAMPLED + 1)
        rows = rows[batch.records.reasons[rows] == Reason.NONE]
        if not len(rows) or (found := self._times(batch, stamps.gather(rows))) is None:
            return
        keys = batch.records.keys
        symbols = [None] * len(rows) if keys is None else keys[rows].to_list()
        behind, weight = 0, len(batch) / len(rows)
        # A few times from the far future must not put all the others behind.
        low, high = np.quantile(
            [time for time in found if time != times.NO_TIME] or [0], [0.1, 0.9]
        )
        ceiling = high + 2 * (high - low)
        for row, symbol, time in zip(rows.tolist(), symbols, found, strict=True):
            if times.NO_TIME < time <= ceiling:
                latest = self._latest.setdefault(symbol, [times.NO_TIME] * 2)
                if time < latest[0]:
                    behind += 1
                    self._first_behind = self._first_behind or batch.block.place(
                        batch.messages[row]
                    )
                latest[:] = sorted([*latest, time])[1:]
        self._seen, self._behind = self._seen + len(batch), self._behind + behind * weight
        if self._behind >= max(FEWEST_BEHIND * weight, WORTH_A_WARNING * self._seen):
            advice = "" if self._settings.order else "Give --order time to sort each file. "
            message = (
                f"The times are out of order, as at {self._first_behind}. {advice}Name several "
                "files oldest first, or give --order oldest-first to read all as it stands. If "
                "there are several symbols, give --key."
            )
            if self._needs_order and self._behind >= TOO_MANY * self._seen:
                raise UsageError(message)
            self._warn("order", message)

    def _times(self, batch: Batch, stamps: pl.Series) -> list[int] | None:
        if (stream := batch.block.stream) not in self._spellings:
            found = times.spellings(stamps, batch.columns.time[0], self._settings.dates)
            self._spellings = {stream: found}
            if not found:
                self._warn(
                    "unreadable",
                    f"The times in {batch.block.name} are unreadable. "
                    "If it is newest first, give --order newest-first.",
                )
        if len(self._spellings[stream]) != 1:
            return None
        read = times.parse(stamps, self._spellings[stream][0])
        return None if 0 <= read.max() < times.FIRST_DATE else read.tolist()
