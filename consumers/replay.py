"""Files, or standard input, read once from start to end."""

import os
import select
import stat
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from itertools import chain
from typing import IO

from consumers.cursor import Cursor, FileBlock, Mark, marks_of
from consumers.source import BLOCK_BYTES, MAX_LINE_BYTES, Block, OtherSource, Position, Source
from online_lr.utils.errors import UsageError

type Opener = Callable[[Cursor, Mark | None], Iterator[tuple[FileBlock, int]]]
"""Gives the blocks of the file that a cursor names, from a saved mark on. With each, it says how
far it has come in the file as that is stored, perhaps compressed."""


class Replay(Source):
    """Several files in order, as one stream. A resume checks all that was read before."""

    live = False

    def __init__(self, paths: Sequence[str], position: Position | None, open_file: Opener) -> None:
        self._marks = marks_of(position)
        if len(self._marks) > len(paths):
            read = ", ".join(mark.path for mark in self._marks)
            raise OtherSource(f"The checkpoint has read more files than are given now: {read}.")
        self._blocks = self._read(paths, open_file)
        # Reading on at once shows whether these are the same files.
        self._first = next(self._blocks, None) if self._marks else None

    def _read(self, paths: Sequence[str], open_file: Opener) -> Generator[Block]:
        done: list[Mark] = []
        for number, path in enumerate(paths):
            saved = self._marks[number] if number < len(self._marks) else None
            stream = saved.stream if saved else done[-1].stream + 1 if done else 0
            start = Cursor(path, stream, others=tuple(done))
            mark, before = saved or start.mark(), self.bytes_read
            for block, stored in open_file(start, saved):
                is_finished = number < len(self._marks) - 1
                if block.sample:
                    yield from () if is_finished else [block]
                    continue
                if is_finished:
                    raise OtherSource(f"{path} has grown since the checkpoint moved on from it.")
                mark, self.bytes_read = block.mark(block.count), before + stored
                yield block
            done.append(mark)

    def poll(self, timeout: float) -> Block | None:
        block, self._first = self._first or next(self._blocks, None), None
        self.finished = block is None
        return block

    def close(self) -> None:
        self._blocks.close()


def blocks(chunks: Iterator[bytes], cursor: Cursor, saved: Mark | None) -> Iterator[FileBlock]:
    """Cut a file's bytes into whole lines, leaving out what a checkpoint has read already."""
    rest = b""
    if saved:
        start, first = cursor, b""
        while cursor.offset < saved.offset and (chunk := next(chunks, b"")):
            wanted = saved.offset - cursor.offset
            first = first or chunk[:wanted]
            cursor, rest = cursor.past(chunk[:wanted], 0), chunk[wanted:]
        cursor = cursor.past(b"", saved.line)
        if (cursor.offset, cursor.crc) != (saved.offset, saved.crc):
            raise changed(cursor, saved)
        rest = rest or next(chunks, b"")
        if rest and cursor.edge[-1:] not in (b"", b"\n", b"\r") and rest[:1] not in b"\r\n":
            raise UsageError(
                f"{cursor.path}, line {saved.line} was unfinished when it was learned. "
                "Roll back, or start again with --fresh. "
                "For a file that is being written, use `tail`."
            )
        yield FileBlock(start, first, sample=True)  # For the header, should it be needed anew.
    for chunk in chain([b""], chunks):
        rest += chunk
        if size := _whole_lines(rest, cursor):
            block = FileBlock(cursor, rest[:size])
            cursor, rest = block.end, rest[size:]
            yield block
    if rest:
        yield FileBlock(cursor, rest)


def _whole_lines(data: bytes, at: Cursor) -> int:
    """How many bytes of `data`, which follows `at`, are finished lines."""
    if len(data) > MAX_LINE_BYTES and data.find(b"\n", 0, MAX_LINE_BYTES + 1) < 0:
        raise UsageError(
            f"{at.path}, line {at.line + 1} is longer than the limit of {MAX_LINE_BYTES >> 20} MB. "
            "Each record must be on a line of its own."
        )
    return data.rfind(b"\n") + 1


def changed(cursor: Cursor, saved: Mark) -> OtherSource:
    return OtherSource(
        f"{cursor.path} does not begin with the {saved.line:,} lines "
        f"that the checkpoint read from {saved.path}."
    )


def file_chunks(file: IO[bytes]) -> Iterator[bytes]:
    """A regular file's bytes, in pieces that mostly end at a newline, and so need no copying."""
    while True:
        ahead = os.pread(file.fileno(), 1 << 16, file.tell() + BLOCK_BYTES)
        if not (chunk := file.read(BLOCK_BYTES + ahead.find(b"\n") + 1)):
            return
        yield chunk


def is_pipe(file: IO[bytes]) -> bool:
    return not stat.S_ISREG(os.fstat(file.fileno()).st_mode)


def pipe_chunks(file: IO[bytes]) -> Iterator[bytes]:
    """Whatever has come down a pipe, without waiting long for a block to fill."""
    descriptor = file.fileno()
    wait = 0.25  # The first piece decides the dialect, so it gets time to grow.
    while piece := os.read(descriptor, BLOCK_BYTES):
        pieces, size, deadline = [piece], len(piece), time.monotonic() + wait
        while piece and size < BLOCK_BYTES:
            if not select.select([descriptor], [], [], max(deadline - time.monotonic(), 0))[0]:
                break
            pieces.append(piece := os.read(descriptor, BLOCK_BYTES))
            size += len(piece)
        wait = 0.02 if size >= 1 << 16 else 0.0  # A full pipe means a writer that is ahead of us.
        yield b"".join(pieces)
