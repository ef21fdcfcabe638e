"""Parquet files, whose blocks are frames that need no parsing."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain, pairwise

import polars as pl

from consumers.cursor import Cursor, Mark
from consumers.replay import changed
from consumers.source import BLOCK_BYTES
from online_lr.errors import Mistake
from online_lr.records.dialect import MAX_COLUMNS
from online_lr.records.frames import FrameBlock
from online_lr.records.survey import HEAD_LINES, Survey
from online_lr.settings import Settings

ROWS_IN_A_READ = 1 << 17
"""A read decodes whole pages of each column, however few of their rows it wants."""
MOST_BYTES_IN_A_READ = 256 << 20


def blocks(
    path: str, start: Cursor, saved: Mark | None, settings: Settings
) -> Iterator[FrameBlock]:
    stored = os.path.getsize(path)
    with open(path, "rb") as file:
        file.seek(max(stored - 65536, 0))
        start = start.past(file.read(), 0)
    if saved and saved.crc != start.crc:
        raise changed(start, saved)
    scan = pl.scan_parquet(os.path.abspath(path), glob=False, hive_partitioning=False)
    if (width := len(scan.collect_schema())) > MAX_COLUMNS:
        raise Mistake(f"There are {width:,} columns. The limit is {MAX_COLUMNS:,}.")
    scan, done = _flat(scan), saved.line if saved else 0
    total, head = scan.select(pl.len()).collect().item(), scan.head(HEAD_LINES).collect()
    backwards = Survey.of_frame(head, settings).direction() < 0

    def read(columns: pl.LazyFrame, first: int, end: int) -> pl.DataFrame:
        count = min(end, total) - first
        frame = columns.slice(total - first - count if backwards else first, count).collect()
        return frame.reverse() if backwards else frame

    def block(frame: pl.DataFrame) -> FrameBlock:
        nonlocal done
        made, done = FrameBlock(replace(start, line=done), frame), done + frame.height
        if backwards:
            made.renumber = lambda row: total + 1 - row
        made.stored = stored * done // total
        return made

    if done == total:
        return
    yield (opening := block(read(scan, done, done + HEAD_LINES) if done or backwards else head))
    # Its reader has now said which columns it uses. But rejected records are kept whole.
    if opening.used and not settings.rejects:
        used = pl.nth([head.get_column_index(name) for name in opening.used])
        scan, head = scan.select(used), head.select(used)
    row_bytes = int(head.estimated_size()) // len(head) + 1
    rows = max(BLOCK_BYTES // row_bytes, HEAD_LINES)
    size = max(min(ROWS_IN_A_READ, MOST_BYTES_IN_A_READ // row_bytes), rows)
    ends = range(done - done % size + size, total + size, size)  # Where pages are likely to end.
    with ThreadPoolExecutor(1, "parquet") as pool:
        reads = (pool.submit(read, scan, *span) for span in pairwise([done, *ends]))
        for current, _ in pairwise(chain(reads, [None])):  # The next is under way.
            yield from map(block, current.result().iter_slices(rows) if current else ())


def _flat(scan: pl.LazyFrame) -> pl.LazyFrame:
    """Fields of structs become columns with dotted names, as in JSON."""
    while nested := [name for name, kind in scan.collect_schema().items() if kind == pl.Struct]:
        scan = scan.unnest(nested, separator=".")
    return scan
