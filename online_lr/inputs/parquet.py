"""Parquet files, whose blocks are frames that need no parsing."""

import os
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from consumers.cursor import Cursor, Mark
from consumers.replay import changed
from consumers.source import BLOCK_BYTES
from online_lr.errors import Mistake
from online_lr.records.dialect import MAX_COLUMNS
from online_lr.records.frames import FrameBlock
from online_lr.records.survey import HEAD_LINES, Survey
from online_lr.settings import Settings


def blocks(
    path: str, start: Cursor, saved: Mark | None, settings: Settings
) -> Iterator[FrameBlock]:
    with open(path, "rb") as file:
        file.seek(max(os.path.getsize(path) - 65536, 0))
        start = start.past(file.read(), 0)
    if saved and saved.crc != start.crc:
        raise changed(start, saved)
    scan = pl.scan_parquet(os.path.abspath(path), glob=False, hive_partitioning=False)
    if (width := len(scan.collect_schema())) > MAX_COLUMNS:
        raise Mistake(f"There are {width:,} columns. The limit is {MAX_COLUMNS:,}.")
    total, done = scan.select(pl.len()).collect().item(), saved.line if saved else 0
    head = _flat(scan.head(HEAD_LINES).collect())
    backwards = Survey.of_frame(head, settings).direction() < 0
    # A read decodes whole row groups, so read several blocks' worth at a time.
    rows = max(BLOCK_BYTES // (8 * width), HEAD_LINES)
    while done < total:
        count = min(12 * rows, total - done)
        frame = _flat(scan.slice(total - done - count if backwards else done, count).collect())
        for part in (frame.reverse() if backwards else frame).iter_slices(rows):
            block = FrameBlock(replace(start, line=done), part)
            if backwards:
                block.renumber = lambda row: total + 1 - row
            done += part.height
            block.stored = os.path.getsize(path) * done // total
            yield block


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    """Fields of structs become columns with dotted names, as in JSON."""
    while nested := [name for name, kind in frame.schema.items() if kind == pl.Struct]:
        frame = frame.unnest(nested, separator=".")
    return frame
