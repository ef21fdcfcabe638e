"""Learn a newest-first file oldest first, by way of a temporary copy."""

import codecs
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO

from consumers import replay
from consumers.cursor import Cursor
from consumers.source import BLOCK_BYTES, MAX_LINE_BYTES
from online_lr.inputs.formats.sniffer import Sniffer
from online_lr.schema.dialect import Undecided
from online_lr.settings import Settings


def header_lines(head: bytes, settings: Settings) -> int | None:
    """How many lines stand above the records, or None if the file is not newest first."""
    with suppress(Undecided):  # The reader says what is wrong.
        if len(head) <= MAX_LINE_BYTES:
            text = head if head.endswith(b"\n") else head + b"\n"
            sniffer = Sniffer(text, settings)
            skip, direction = sniffer.dialect.skip, sniffer.direction()
            if not direction and sniffer.time_columns():  # Many symbols may share one time.
                lines = text.splitlines(keepends=True)
                thinned = lines[: skip + 1] + lines[skip + 1 :: len(lines) // 500 + 1]
                direction = Sniffer(b"".join(thinned), settings).direction()
            return skip if direction < 0 else None
    return None


def reverse(
    chunks: Iterator[bytes], skip: int, file: IO[bytes]
) -> tuple[Iterator[bytes], Callable[[int], int]]:
    """The first `skip` lines and then the others from the end; and each line's first number."""
    sizes, header, total = [], [], 0
    for block in replay.blocks(chunks, Cursor("the file", 0), None):
        lines = block.content.removeprefix(codecs.BOM_UTF8).split(b"\n")[:-1]
        above = max(skip - total, 0)
        header += lines[:above]
        sizes.append(file.write(b"\n".join([*reversed(lines[above:]), b""])))
        total += len(lines)

    def read() -> Iterator[bytes]:
        start, carried = sum(sizes), b"\n".join([*header, b""])
        for size in reversed(sizes):
            start = file.seek(start - size)
            carried += file.read(size)
            if len(carried) >= BLOCK_BYTES or not start:
                yield carried
                carried = b""

    return read(), lambda line: line if line <= skip else total + skip + 1 - line
