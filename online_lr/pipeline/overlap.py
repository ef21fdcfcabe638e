"""A live feed may begin before the end of the history that a model has learned from files."""

from dataclasses import replace

import numpy as np
import polars as pl

from online_lr.inputs.formats import times
from online_lr.schema.counts import Reason
from online_lr.schema.records import HistoryEnds, Records
from online_lr.utils.arrays import Array

MOST_PARTS, MARGIN = 20, 1000


class History:
    """Notes each key's last time in the files. Only those stamps are ever parsed."""

    def __init__(self, ends: HistoryEnds, dates: str | None) -> None:
        self._ends, self._dates = ends, dates
        self._parts: list[pl.DataFrame] = []
        self._sample: pl.Series | None = None

    def __call__(self, records: Records) -> Records:
        if records.stamps is None or not len(records):
            return records
        stamps, keys = records.stamps.series, records.keys.series if records.keys else None
        self._sample = stamps.gather_every(len(records) // 200 + 1)
        start = _start_of_last_times(stamps, keys)
        rows = pl.DataFrame({"stamp": stamps[start:]})
        rows = rows.with_columns(key=pl.lit("") if keys is None else keys[start:], count=1)
        self._parts.append(_last_of_each(rows.filter(records.reasons[start:] == Reason.NONE)))
        if len(self._parts) > MOST_PARTS:
            self._parts = [_last_of_each(pl.concat(self._parts))]
        return records

    def ends(self) -> HistoryEnds:
        if self._parts and self._sample is not None:
            last, self._parts = _last_of_each(pl.concat(self._parts)), []
            found = _times(last["stamp"], self._sample, self._dates).tolist()
            self._ends = dict(self._ends)
            for key, time, count in zip(last["key"], found, last["count"], strict=True):
                before, ties = self._ends.get(key, (times.NO_TIME, 0))
                if time > times.FIRST_DATE:
                    self._ends[key] = time, count + ties * (time == before)
        return self._ends


class Overlap:
    """Skips a live feed's records until each key has come past the end of its history."""

    def __init__(self, ends: HistoryEnds, dates: str | None) -> None:
        self._ends, self._dates = dict(ends), dates

    def ends(self) -> HistoryEnds:
        return dict(self._ends)

    def __call__(self, records: Records) -> Records:
        if not self._ends or records.stamps is None:
            return records
        keys = [""] * len(records) if records.keys is None else records.keys.to_list()
        if self._ends.keys().isdisjoint(keys):
            return records
        found = records.times
        if found is None:
            found = _times(stamps := records.stamps.series, stamps.head(200), self._dates)
        reasons = records.reasons.copy()
        for row in np.flatnonzero((reasons == Reason.NONE) & (found != times.NO_TIME)).tolist():
            if (key := keys[row]) in self._ends:
                end, ties = self._ends.pop(key)
                if found[row] < end or (found[row] == end and ties):
                    reasons[row] = Reason.IN_THE_HISTORY
                    self._ends[key] = end, ties - int(found[row] == end)
        return replace(records, reasons=reasons)


def _start_of_last_times(stamps: pl.Series, keys: pl.Series | None) -> int:
    """A row from which on each key has all its records of its last time. Grouping all is slow."""
    start = len(stamps) - 1 - (0 if keys is None else keys.reverse().arg_unique()[-1])
    return 0 if start < MARGIN or stamps[start - MARGIN] == stamps[start] else int(start - MARGIN)


def _last_of_each(rows: pl.DataFrame) -> pl.DataFrame:
    """Each key's last stamp, and how many records have it."""
    ties = pl.col("count").filter(pl.col("stamp") == pl.col("stamp").last()).sum()
    return rows.group_by("key").agg(pl.col("stamp").last(), ties).select(rows.columns)


def _times(stamps: pl.Series, sample: pl.Series, dates: str | None) -> Array:
    """A time that could be read in two ways counts as none."""
    readings = [times.parse(stamps, each) for each in times.spellings(sample, "time", dates)]
    if not readings:
        return np.full(len(stamps), times.NO_TIME)
    return np.where(readings[0] == readings[-1], readings[0], times.NO_TIME)
