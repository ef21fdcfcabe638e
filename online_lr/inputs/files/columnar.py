"""Parquet and Arrow files, whose blocks are frames that need no parsing."""

import json
import logging
import os
import re
from collections.abc import Callable, Iterator
from itertools import pairwise

import polars as pl
from msgspec.structs import replace

from consumers.cursor import Cursor, FileBlock, Mark
from consumers.replay import changed
from consumers.source import BLOCK_BYTES
from online_lr.inputs.formats.sniffer import HEAD_LINES, Sniffer
from online_lr.schema.dialect import MAX_COLUMNS
from online_lr.settings import Settings
from online_lr.utils import memory
from online_lr.utils.errors import UsageError
from online_lr.utils.threads import ahead

log = logging.getLogger(__name__)

# Or polars would panic at a zone such as +05:30, which pandas writes.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")

SCANNERS: dict[bytes, Callable[[str], pl.LazyFrame]] = {
    b"PAR1": lambda path: pl.scan_parquet(path, glob=False, hive_partitioning=False),
    b"ARROW1": lambda path: pl.scan_ipc(path, glob=False, hive_partitioning=False),
}
_PERIODS = {"D": "{}d", "M": "{}mo", "Q": "{}q", "Y": "{}y", "A": "{}y", "h": "{}h", "min": "{}m"}
"""pandas counts them from 1970."""
WIDE = 100
ROWS_IN_A_READ = 1 << 17
"""A read decodes whole pages of each column, however few of their rows it wants."""
MOST_BYTES_IN_A_READ = 1 << 30
"""Or an eighth of the free memory."""


class FrameBlock(FileBlock):
    """Rows of a frame. The cursor counts rows, and knows the file by its footer."""

    def __init__(self, start: Cursor, frame: pl.DataFrame) -> None:
        super().__init__(start, b"")
        self._frame, self.count = frame, frame.height

    @property
    def content(self) -> pl.DataFrame:
        return self._frame

    def mark(self, count: int) -> Mark:
        return self.start.past(b"", count).mark()

    def line(self, index: int) -> bytes:
        return str(self._frame.row(index, named=True)).encode()

    def place(self, index: int) -> str:
        return f"{self.name}, row {self.start.numbering(self.start.line + index + 1)}"


def blocks(
    path: str,
    sign: bytes,
    start: Cursor,
    saved: Mark | None,
    settings: Settings,
    wanted: Callable[[int], list[str] | None],
) -> Iterator[tuple[FrameBlock, int]]:
    stored = os.path.getsize(path)
    with open(path, "rb") as file:
        file.seek(max(stored - 65536, 0))
        start = start.past(file.read(), 0)
    if saved and saved.crc != start.crc:
        raise changed(start, saved)
    scan = SCANNERS[sign](os.path.abspath(path))
    if (width := len(scan.collect_schema())) > MAX_COLUMNS:
        raise UsageError(f"There are {width:,} columns. The limit is {MAX_COLUMNS:,}.")
    scan, done = _readable(_flat(scan)), saved.line if saved else 0
    total = scan.select(pl.len()).collect().item()
    if width > WIDE and total <= ROWS_IN_A_READ and 8 * width * total <= _most_bytes():
        scan = scan.collect().lazy()  # Its head alone would take as long.
    head = scan.head(HEAD_LINES).collect()
    sniffer = Sniffer(head, settings)
    if settings.order == "time":  # In memory.
        order = sniffer.in_time(whole := scan.collect())
        start = replace(start, numbering=lambda row: int(order[row - 1]) + 1)
        scan, head = whole[order].lazy(), whole[order[:HEAD_LINES]]
    backwards = settings.order != "time" and sniffer.direction() < 0
    start = replace(start, numbering=lambda row: total + 1 - row) if backwards else start

    def read(columns: pl.LazyFrame, first: int, end: int) -> pl.DataFrame:
        count = min(end, total) - first
        frame = columns.slice(total - first - count if backwards else first, count).collect()
        return frame.reverse() if backwards else frame

    def block(frame: pl.DataFrame) -> tuple[FrameBlock, int]:
        nonlocal done
        made, done = FrameBlock(replace(start, line=done), frame), done + frame.height
        return made, stored * done // total

    if done == total:
        return
    yield block(read(scan, done, done + HEAD_LINES) if done or backwards else head)
    if (names := wanted(start.stream)) and not settings.rejects:  # Rejects are kept whole.
        used = pl.nth([head.get_column_index(name) for name in names])
        scan, head = scan.select(used), head.select(used)
    row_bytes = int(head.estimated_size()) // len(head) + 1
    rows = max(BLOCK_BYTES // row_bytes, HEAD_LINES)
    size = max(min(ROWS_IN_A_READ, _most_bytes() // row_bytes), rows)
    ends = range(done - done % size + size, total + size, size)  # Where pages are likely to end.
    for frame in ahead(read(scan, *span) for span in pairwise([done, *ends])):
        yield from map(block, frame.iter_slices(rows))


def _most_bytes() -> int:
    return min(MOST_BYTES_IN_A_READ, memory.free() // 8)


def _flat(scan: pl.LazyFrame) -> pl.LazyFrame:
    """Fields of structs become columns with dotted names, as in JSON."""
    while nested := [name for name, kind in scan.collect_schema().items() if kind == pl.Struct]:
        scan = scan.unnest(nested, separator=".")
    return scan


def _readable(scan: pl.LazyFrame) -> pl.LazyFrame:
    """With the types that pandas and Arrow have, and polars cannot spell, as some that it can."""
    columns = []
    for at, (name, kind) in enumerate(scan.collect_schema().items()):
        column = pl.nth(at)
        if isinstance(kind, pl.Decimal) and (kind.precision or 0) > 38:
            log.info("Column %r has over 38 digits, and cannot be read.", name)
            continue
        if isinstance(kind, pl.Datetime) and (kind.time_zone or "")[:1] in ("+", "-"):
            column = column.to_physical().cast(pl.Datetime(kind.time_unit, "UTC"))
        elif isinstance(kind, pl.BaseExtension):
            column = column.ext.storage()
            if kind.ext_name() == "pandas.period":
                step = json.loads(kind.ext_metadata() or "{}").get("freq", "").partition("-")[0]
                if step not in _PERIODS:
                    continue
                column = pl.datetime(1970, 1, 1).dt.offset_by(pl.format(_PERIODS[step], column))
        levels = re.fullmatch(r"\('([^']*)', '([^']*)'\)", name)  # pandas' two header rows.
        columns.append(column.alias(" ".join(levels.groups()).strip() if levels else name))
    return scan.select(columns)
