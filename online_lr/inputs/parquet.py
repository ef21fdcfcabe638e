"""Parquet files, whose blocks are frames that need no parsing."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import polars as pl

from consumers.cursor import Cursor, Mark
from consumers.replay import changed
from consumers.source import BLOCK_BYTES
from online_lr.background import ahead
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
    total, done = scan.select(pl.len()).collect().item(), saved.line if saved else 0
    head = _flat(scan.head(HEAD_LINES).collect())
    backwards = Survey.of_frame(head, settings).direction() < 0
    row_bytes = int(head.estimated_size()) // max(len(head), 1) + 1
    rows = max(BLOCK_BYTES // row_bytes, HEAD_LINES)
    size = max(min(ROWS_IN_A_READ, MOST_BYTES_IN_A_READ // row_bytes), rows)

    def read(first: int) -> pl.DataFrame:
        count = min(size, total - first)
        frame = _flat(scan.slice(total - first - count if backwards else first, count).collect())
        return frame.reverse() if backwards else frame

    for frame in ahead([partial(read, first) for first in range(done, total, size)], threads=1):
        for part in frame.iter_slices(rows):
            block = FrameBlock(replace(start, line=done), part)
            if backwards:
                block.renumber = lambda row: total + 1 - row
            done += part.height
            block.stored = stored * done // total
            yield block


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    """Fields of structs become columns with dotted names, as in JSON."""
    while nested := [name for name, kind in frame.schema.items() if kind == pl.Struct]:
        frame = frame.unnest(nested, separator=".")
    return frame
