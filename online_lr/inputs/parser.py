"""Turn a block into records, once its file's dialect is known. Blocks can go in parallel."""

import json
import re
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from online_lr.inputs.batch import Batch
from online_lr.inputs.formats import markers, times
from online_lr.inputs.formats.cells import CellReader
from online_lr.inputs.formats.conditions import conditions
from online_lr.inputs.formats.sniffer import HEAD_LINES, Content
from online_lr.inputs.trickle import FEW, Trickle
from online_lr.schema.counts import Reason
from online_lr.schema.dialect import Dialect, Names
from online_lr.schema.labels import Labels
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
        self, dialect: Dialect, columns: Columns, settings: Settings, block: Block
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
        self._trickle = None
        if self._read.may_be_plain and not self._repeats:
            labels = list(dict.fromkeys(filter(None, (self._key, *self._where))))
            is_timed = bool(dialect.time or settings.expire)
            self._trickle = Trickle(self._read, labels, self._time, self._keys, is_timed)

    def __call__(
        self, block: Block, data: Content, skip: int, dialects: dict[int, Dialect]
    ) -> Batch:
        """The records in `data`, the block's content in UTF-8, after its first `skip` lines."""
        if self._trickle and 0 < block.count <= FEW and not skip and isinstance(data, bytes):
            try:
                records, owners = self._trickle(block, data)
            except ValueError:
                pass
            else:
                places = _places(np.arange(len(records)), owners)
                return Batch(
                    records, self._columns, dialects, block, block.line, *places, block.count
                )
        cells = self._read(block, data, skip)
        values, faults, reasons = cells.values, cells.faults, cells.reasons
        if repeats := self._repeats:
            values, faults = values[:, repeats], None if faults is None else faults[:, repeats]
        keys = self._keys(cells.texts, reasons)
        records = Records(values, reasons, faults, None if keys is None else Labels(keys))
        if self._time:
            stamps, records.times = self._times(cells.texts, reasons)
            records.stamps = Labels(stamps)
        text = block.line if isinstance(data, bytes | pl.DataFrame) else data.line
        for row in np.flatnonzero(reasons == Reason.CONTROL_MESSAGE) if self._signs else ():
            message = text(int(row if cells.owners is None else cells.owners[row]))
            if all(sign.search(message) for sign in self._signs):
                reasons[row] = Reason.OTHER_LAYOUT
        rows = np.flatnonzero(reasons != np.uint8(Reason.NOT_A_RECORD))
        if len(rows) < len(reasons):
            records = records[slice(skip, None) if len(rows) == len(reasons) - skip else rows]
        places = _places(rows, cells.owners)
        odd = () if self._settings.missing else markers.evident(records.values)
        return Batch(records, self._columns, dialects, block, text, *places, block.count, 0, odd)

    def _keys(self, texts: dict[str, pl.Series], reasons: Array) -> pl.Series | None:
        """Records that `--where` leaves out get their reason too, as do those with no key."""
        for name, condition in self._where.items():
            is_whole = (reasons == Reason.NONE) | (reasons == Reason.CONTROL_MESSAGE)
            reasons[is_whole & ~condition.holds(texts[name])] = Reason.FILTERED_OUT
        if not self._key:
            return None
        keys = texts[self._key].cast(pl.String).str.strip_chars()
        sizes = keys.str.len_bytes().to_numpy()  # A null is NaN.
        _reject(reasons, sizes > MAX_TEXT_BYTES, Reason.BROKEN_LINE)
        _reject(reasons, ~(sizes > 0), Reason.MISSING_VALUE)
        return keys

    def _times(self, texts: dict[str, pl.Series], reasons: Array) -> tuple[pl.Series, Array | None]:
        """As text, and as numbers where the run needs them."""
        for cells in (parts := [texts[name] for name in self._time]):
            if cells.dtype == pl.String:
                _reject(
                    reasons, cells.str.len_bytes().to_numpy() > MAX_TEXT_BYTES, Reason.BROKEN_LINE
                )
        stamps = times.join(parts)
        if self.dialect.time:
            clock = times.parse(stamps, self.dialect.time)
            _reject(reasons, clock == times.NO_TIME, Reason.BAD_TIME)
            return stamps, clock
        _reject(reasons, times.is_word(stamps), Reason.BAD_TIME)
        return stamps, self._for_expiry(stamps) if self._settings.expire else None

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


def _reject(reasons: Array, rows: Array, reason: Reason) -> None:
    if np.count_nonzero(rows):
        reasons[rows & (reasons == Reason.NONE)] = reason


def _places(rows: Array, owners: Array | None) -> tuple[Array, Array | None]:
    """The message of each of these rows, and its number there if one may have several."""
    if owners is None:
        return rows, None
    return owners[rows], rows - owners.searchsorted(owners[rows])
