"""Read a few messages without polars, each call of which costs more than learning them does.

It takes only blocks that are plain beyond doubt, and leaves any other to the parser. So it needs no
rule for what is wrong with a record. What a key or a condition makes of a text, it asks the parser
once and remembers.
"""

import csv
import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from online_lr.inputs.formats import times
from online_lr.inputs.formats.cells import CellReader
from online_lr.schema.dialect import EPOCH
from online_lr.schema.labels import Labels
from online_lr.schema.records import Records
from online_lr.utils.arrays import LARGEST, Array

if TYPE_CHECKING:
    from consumers.source import Block

FEW = 40
REMEMBERED = 1 << 17
type Judge = Callable[[dict[str, pl.Series], Array], pl.Series | None]
"""The parser's way from texts to keys, which gives each record that it rejects a reason."""

_NUMBERS = re.compile(r"(?:-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,2})?,)*")
_UNCOMMON = re.compile(rb'["\0]|\r(?!\n)')
_STAMP = re.compile(r"[0-9][-0-9:./+ TZ]{0,40}")
_WHOLE = re.compile(r"[0-9]{1,19}(?:\.[0-9]+)?")
_ISO = re.compile(
    r"(?:19|20)\d\d-\d\d-\d\d([T ])(?:[01]\d|2[0-3]):\d\d:\d\d(?:\.\d{1,9})?(Z|[-+][01]\d:[0-5]\d)?"
)
_1970, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


class Doubt(ValueError):
    """The block is not plain. Any other `ValueError` says the same."""


class Trickle:
    def __init__(
        self,
        cells: CellReader,
        labels: Sequence[str],
        time: Sequence[str],
        judge: Judge,
        needs_times: bool,
    ) -> None:
        """`labels` are the columns of the key and the conditions."""
        self._cells, self._dialect, self._labels, self._time = cells, cells.dialect, labels, time
        self._judge, self._needs_times = judge, needs_times
        self._verdict = lru_cache(REMEMBERED)(self._ask)
        if self._dialect.format == "table":
            self._numbers, self._texts = map(self._dialect.places, (cells.values, cells.texts))

    def __call__(self, block: Block, data: bytes) -> tuple[Records, Array | None]:
        """The records, and each one's message where one may have several."""
        values, texts, owners = self._read(data, block.count)
        for name in self._cells.fields:
            field = block.field(name)
            own = (
                field.decode().split("\n")[:-1]
                if isinstance(field, bytes)
                else [*map(str, field.tolist())]
            )
            texts[name] = own if owners is None else [own[each] for each in owners.tolist()]
        if not sum(map(abs, values.ravel().tolist())) <= LARGEST:
            raise Doubt
        records = Records(values, np.zeros(len(values), np.uint8))
        if self._labels:
            verdicts = [*map(self._verdict, *(texts[name] for name in self._labels), strict=True)]
            records.reasons[:] = [reason for _, reason in verdicts]
            if verdicts[0][0] is not None:
                records.keys = Labels([key for key, _ in verdicts])
        if self._time:
            stamps = texts[self._time[0]]
            if self._time[1:] or not all(
                type(each) is str and _STAMP.fullmatch(each) for each in stamps
            ):
                raise Doubt
            records.stamps = Labels(stamps)
            records.times = self._times(stamps) if self._needs_times else None
        return records, owners

    def _read(self, data: bytes, count: int) -> tuple[Array, dict[str, list[Any]], Array | None]:
        cells = self._cells
        if cells.typed:
            if not self._dialect.records:
                values, words = cells.typed.few(data.split(b"\n")[:-1])
                return values, dict(zip(cells.texts, words, strict=True)), None
            values, words, owners, _ = cells.typed(data.split(b"\n")[:-1])
            if len(set(owners.tolist())) < count:
                raise Doubt
            return values, dict(zip(cells.texts, words, strict=True)), owners
        is_plain = data.isascii() and not _UNCOMMON.search(data)
        if not is_plain or len(data) > csv.field_size_limit():
            raise Doubt
        rows = list(csv.reader(data.decode().split("\n")[:-1], delimiter=self._dialect.separator))
        if any(len(row) != len(self._dialect.names) or not row[-1].strip() for row in rows):
            raise Doubt
        numbers = [row[place] for row in rows for place in self._numbers]
        if not _NUMBERS.fullmatch(",".join(numbers) + ","):
            raise Doubt
        values = np.array(list(map(float, numbers))).reshape(count, -1)
        texts = {
            name: [row[place] for row in rows]
            for name, place in zip(cells.texts, self._texts, strict=True)
        }
        return values, texts, None

    def _ask(self, *labels: str | None) -> tuple[str | None, int]:
        """The key, and the record's `Reason`."""
        if not all(labels):
            raise Doubt
        texts = {
            name: pl.Series("", [each], pl.String)
            for name, each in zip(self._labels, labels, strict=True)
        }
        keys = self._judge(texts, reasons := np.zeros(1, np.uint8))
        return None if keys is None else keys[0], int(reasons[0])

    def _times(self, stamps: list[str]) -> Array:
        """Those that are numbers, or are in ISO 8601 as the feed's first were."""
        pattern = self._dialect.time.format if self._dialect.time else ""
        if pattern in (EPOCH, *times.UNITS) and all(map(_WHOLE.fullmatch, stamps)):
            found = times.of_numbers(np.array(list(map(float, stamps))), pattern)
            if times.NO_TIME not in found.tolist():
                return found
        shapes = list(map(_ISO.fullmatch, stamps))
        if not all(
            s and pattern == f"%Y-%m-%d{s[1]}%H:%M:%S%.f{'%#z' * bool(s[2])}" for s in shapes
        ):
            raise Doubt
        moments = (
            each if each.tzinfo else each.replace(tzinfo=UTC)
            for each in map(datetime.fromisoformat, stamps)
        )
        return np.array([(each - _1970) // _MICROSECOND for each in moments])
