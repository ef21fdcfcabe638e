"""Turn a block into records, once its file's dialect is known. Blocks can go in parallel."""

import json
import re
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from online_lr.inputs.batch import Batch
from online_lr.inputs.formats import times
from online_lr.inputs.formats.cells import CellReader
from online_lr.inputs.formats.conditions import conditions
from online_lr.inputs.formats.sniffer import HEAD_LINES, Content
from online_lr.schema.counts import Reason
from online_lr.schema.dialect import Dialect, Names
from online_lr.schema.records import Columns, Records
from online_lr.settings import Settings
from online_lr.utils.arrays import Array
from online_lr.utils.errors import UsageError

if TYPE_CHECKING:
    from consumers.source import Block

MAX_TEXT_BYTES = 1000
"""Of a key or a time."""


class Parser:
    def __init__(
        self, dialect: Dialect, columns: Columns, settings: Settings, block: "Block"
    ) -> None:
        """For blocks like this one."""
        if settings.expire and not columns.time:
            raise UsageError("--expire goes by each record's time. Name its column with --time.")
        self._settings, self._spelling, where = settings, dialect.time, conditions(settings)
        names = Names(dialect, block.fields())

        def find(name: str) -> str:  # These messages may lack a header that others have.
            return name if block.has_field(name) else names.find(name)

        self.dialect, self._columns = dialect, columns
        inputs = [find(name) for name in columns.present]  # Two spellings may name one column.
        distinct = list(dict.fromkeys(inputs))
        self._repeats = [*map(distinct.index, inputs)] if inputs != distinct else None
        self._key, self._time = columns.key and find(columns.key), list(map(find, columns.time))
        self._where = {find(name): condition for name, condition in where.items()}
        texts = dict.fromkeys(filter(None, (self._key, *self._time, *self._where)))
        self.used = list(dict.fromkeys([*distinct, *texts]))
        self._read = CellReader(dialect, distinct, list(texts), self._where)
        leaves = [dialect.paths[name][-1] for name in distinct if name in dialect.paths]
        self._signs = [
            re.compile(re.escape(json.dumps(leaf, ensure_ascii=False).encode()) + rb'\s*:\s*"?-?\d')
            for leaf in leaves
        ]
        """A message that has all these numbers, but elsewhere, is no heartbeat."""

    def __call__(
        self, block: "Block", data: Content, skip: int, dialects: dict[int, Dialect]
    ) -> Batch:
        """The records in `data`, the block's content in UTF-8, after its first `skip` lines."""
        cells = self._read(block, data, skip)
        values, faults, reasons = cells.values, cells.faults, cells.reasons
        if repeats := self._repeats:
            values, faults = values[:, repeats], None if faults is None else faults[:, repeats]
        records = Records(values, reasons, faults, *self._interpret(cells.texts, reasons))
        text = block.line if isinstance(data, bytes | pl.DataFrame) else data.line
        for row in np.flatnonzero(reasons == Reason.CONTROL_MESSAGE) if self._signs else ():
            message = text(int(row if cells.owners is None else cells.owners[row]))
            if all(sign.search(message) for sign in self._signs):
                reasons[row] = Reason.OTHER_LAYOUT
        rows = messages = np.flatnonzero(reasons != np.uint8(Reason.NOT_A_RECORD))
        if len(rows) < len(reasons):
            records = records[slice(skip, None) if len(rows) == len(reasons) - skip else rows]
        items = None
        if (owners := cells.owners) is not None:
            messages, items = owners[rows], rows - owners.searchsorted(owners[rows])
        return Batch(records, self._columns, dialects, block, text, messages, items, block.count)

    def _interpret(
        self, texts: dict[str, pl.Series], reasons: Array
    ) -> tuple[pl.Series | None, pl.Series | None, Array | None]:
        """The keys, and the times as text and as numbers. Lines that fail get their reason."""

        def reject(lines: Array, reason: Reason) -> None:
            reasons[lines & (reasons == Reason.NONE)] = reason

        for name, condition in self._where.items():
            is_whole = (reasons == Reason.NONE) | (reasons == Reason.CONTROL_MESSAGE)
            reasons[is_whole & ~condition.holds(texts[name])] = Reason.FILTERED_OUT
        keys = stamps = clock = None
        if self._key:
            keys = texts[self._key].cast(pl.String).str.strip_chars()
        for cells in (*(texts[name] for name in self._time), keys):
            if cells is not None and cells.dtype == pl.String:
                sizes = cells.str.len_bytes().to_numpy()  # A null is NaN.
                reject(sizes > MAX_TEXT_BYTES, Reason.BROKEN_LINE)
                if cells is keys:
                    reject(~(sizes > 0), Reason.MISSING_VALUE)
        if self._time:
            stamps = times.join([texts[name] for name in self._time])
            if self.dialect.time:
                clock = times.parse(stamps, self.dialect.time)
                reject(clock == times.NO_TIME, Reason.BAD_TIME)
            else:
                reject(times.is_word(stamps), Reason.BAD_TIME)
                clock = self._for_expiry(stamps) if self._settings.expire else None
        return keys, stamps, clock

    def _for_expiry(self, stamps: pl.Series) -> Array:
        """The model does not depend on the times, so the dialect says nothing of them."""
        if not self._spelling:
            found = times.spellings(stamps.head(HEAD_LINES), self._time[0], self._settings.dates)
            if found[1:]:
                raise UsageError("--expire needs --dates day-first or --dates month-first here.")
            if not found:
                return np.full(len(stamps), times.NO_TIME)
            self._spelling = found[0]
        return times.parse(stamps, self._spelling)
