"""Put a file's records in the order of their times, by way of a temporary copy."""

import codecs
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO

import numpy as np

from consumers import lines, replay
from consumers.cursor import Cursor
from consumers.source import BLOCK_BYTES, MAX_LINE_BYTES
from online_lr.inputs.formats import stacked, times
from online_lr.inputs.formats.cells import CellReader
from online_lr.inputs.formats.sniffer import Sniffer
from online_lr.schema.dialect import Undecided
from online_lr.settings import Settings

type Reordered = tuple[Iterator[bytes], Callable[[int], int]]
"""The lines, and each one's number as it was."""


def header_lines(head: bytes, settings: Settings) -> int | None:
    """How many lines stand above the records, or None if the file is not newest first."""
    with suppress(Undecided):  # The reader says what is wrong.
        if len(head) <= MAX_LINE_BYTES:
            text = head if head.endswith(b"\n") else head + b"\n"
            sniffer = Sniffer(text, settings)
            skip, direction = sniffer.dialect.skip, sniffer.direction()
            if not direction and sniffer.time_columns():  # Many symbols may share one time.
                rows = text.splitlines(keepends=True)
                thinned = rows[: skip + 1] + rows[skip + 1 :: len(rows) // 500 + 1]
                direction = Sniffer(b"".join(thinned), settings).direction()
            if (
                direction < 0 and sniffer.dialect.format == "table"
            ):  # Upside down, it would not show.
                first = text[: 1 << 20].decode(errors="replace").split("\n")[skip:]
                if found := stacked.next_table(first, sniffer.dialect):
                    raise stacked.refusal(f"Line {skip + found + 1}")
            return skip if direction < 0 else None
    return None


def sort(head: bytes, chunks: Iterator[bytes], settings: Settings, file: IO[bytes]) -> Reordered:
    """It holds some numbers for each line in memory."""
    sniffer = Sniffer(head if head.endswith(b"\n") else head + b"\n", settings)
    spelling, skip = sniffer.spelling(clock := sniffer.to_sort_by()), sniffer.dialect.skip
    read, sizes, found = CellReader(sniffer.dialect, [], clock, {}), [], []
    for block in replay.blocks(chunks, Cursor("the file", 0), None):
        cells = read(block, block.content, 0)
        stamps = times.parse(times.join([cells.texts[name] for name in clock]), spelling)
        firsts = slice(None) if cells.owners is None else np.unique(cells.owners, True)[1]
        found.append(stamps[firsts])
        sizes.append(block.spans[2])
        file.write(block.content)
    file.flush()
    order = np.concatenate([np.arange(skip), skip + times.in_order(np.concatenate(found)[skip:])])
    size, text = np.concatenate(sizes), np.asarray(np.memmap(file, np.uint8, "r"))
    starts, step = (size + 1).cumsum() - size - 1, max(BLOCK_BYTES * len(size) // len(text), 1)
    parts = (order[at : at + step] for at in range(0, len(order), step))
    return (
        lines.gather(text, starts[each], size[each]) for each in parts
    ), lambda n: int(order[n - 1]) + 1


def reverse(chunks: Iterator[bytes], skip: int, file: IO[bytes]) -> Reordered:
    """The first `skip` lines, and then the others from the end."""
    sizes, header, total = [], [], 0
    for block in replay.blocks(chunks, Cursor("the file", 0), None):
        rows = block.content.removeprefix(codecs.BOM_UTF8).split(b"\n")[:-1]
        above = max(skip - total, 0)
        header += rows[:above]
        sizes.append(file.write(b"\n".join([*reversed(rows[above:]), b""])))
        total += len(rows)

    def read() -> Iterator[bytes]:
        start, carried = sum(sizes), b"\n".join([*header, b""])
        for size in reversed(sizes):
            start = file.seek(start - size)
            carried += file.read(size)
            if len(carried) >= BLOCK_BYTES or not start:
                yield carried
                carried = b""

    return read(), lambda line: line if line <= skip else total + skip + 1 - line
