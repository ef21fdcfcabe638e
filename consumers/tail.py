"""A file that is still being written, and may be rotated."""

import logging
import os
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from os.path import abspath
from pathlib import Path

import msgspec

from consumers import rotation
from consumers.cursor import Cursor, FileBlock, Mark, marks_of, position_of
from consumers.source import BLOCK_BYTES, MAX_LINE_BYTES, Block, OtherSource, Position, Source
from online_lr.utils.errors import UsageError
from online_lr.utils.files import witnesses

log = logging.getLogger(__name__)

REMEMBERED = 30
"""Retired files."""
_BROKEN = b'"The rest of a line that was too long, or was read unfinished\n'
"""Stands in for that text. With its open quote, it is a broken line in any format."""


@dataclass
class _File:
    descriptor: int
    cursor: Cursor
    exhausted: tuple[int, int, int] | None = None
    """The size and times at which there was last nothing to read."""


class Tail(Source):
    """Follows the file at `path`, and the one before it for the sake of late writes."""

    def __init__(self, path: str, position: Position | None, from_end: bool = False) -> None:
        self._path = Path(path)
        self._files: list[_File] = []  # Oldest first.
        self._samples: list[Block] = []
        self._retired: list[Mark] = []
        self._active = time.monotonic()
        if self._path.exists() and not self._path.is_file():
            raise UsageError(f"{path} is not a regular file. To read a pipe, use `replay`.")
        if marks := marks_of(position):
            self._resume(marks)
        elif not self._path.exists():
            log.info("Waiting for %s to appear.", path)
        elif from_end and position is None:
            self._skip_to_end()
        self._start = position_of(self._marks())
        for file in self._files:
            self._add_sample(file)

    def _resume(self, marks: list[Mark]) -> None:
        self._retired = [mark for mark in marks if mark.retired]
        for mark in reversed([mark for mark in marks if not mark.retired]):
            path = rotation.find(self._path, mark, self._inodes())
            is_ours = path == self._path or abspath(mark.path) == abspath(self._path)
            if mark is marks[-1] and not is_ours:
                raise OtherSource(f"The checkpoint was reading {mark.path}, not {self._path}.")
            if path and (mark is marks[-1] or path != self._path):
                self._files.insert(0, self._reopen(path, mark))
                if path != self._path and self._files[0].cursor.inode != mark.inode:
                    self._warn_of_copy(path)
            elif mark is marks[-1]:
                self._lose(mark)
            elif not mark.offset:
                log.warning("A rotated file of %s has gone before it could be read.", self._path)

    def _reopen(self, path: Path, mark: Mark) -> _File:
        descriptor = os.open(path, os.O_RDONLY)
        head, edge = witnesses(descriptor, mark.offset)
        place = (mark.stream, mark.offset, mark.line, mark.crc)
        inode = os.fstat(descriptor).st_ino
        found = mark.found or time.time_ns()  # A replay's mark has no such time.
        return _File(descriptor, Cursor(str(self._path), *place, head, edge, inode, found))

    def _lose(self, mark: Mark) -> None:
        self._remember(mark)
        log.warning(
            "%s was truncated or replaced after line %s, and no copy of it is beside it. Any lines "
            "that followed are lost. Reading the new file from its start.",
            self._path,
            f"{mark.line:,}",
        )

    def _warn_of_copy(self, copy: Path) -> None:
        loss = "Any lines written between the two are lost."
        log.warning("%s was copied to %s and truncated. %s", self._path, copy, loss)

    def _remember(self, mark: Mark) -> None:
        self._retired = [*self._retired[-REMEMBERED:], msgspec.structs.replace(mark, retired=True)]

    def _skip_to_end(self) -> None:
        file = self._follow(self._path)
        end = os.fstat(file.descriptor).st_size
        while file.cursor.offset < end and self._read(file):
            pass

    def _add_sample(self, file: _File) -> None:
        """Show the head of a file that is joined midway, since its header is there."""
        data = os.pread(file.descriptor, min(file.cursor.offset, BLOCK_BYTES), 0).lstrip(b"\0")
        if data := data[: data.rfind(b"\n") + 1]:
            self._samples.append(
                FileBlock(Cursor(file.cursor.path, file.cursor.stream), data, sample=True)
            )

    def start(self) -> Position:
        return self._start

    def poll(self, timeout: float) -> Block | None:
        if self._samples:
            return self._samples.pop(0)
        deadline = time.monotonic() + timeout
        while True:
            # Looking before reading means that all written to the old file before the new one
            # began is read first.
            newer = self._newer()
            for file in list(self._files):
                if block := self._read(file):
                    self._active = time.monotonic()
                    return block
            self._retire()
            if newer:
                with suppress(FileNotFoundError):  # It is being rotated again just now.
                    self._follow_newer()
                continue
            if (now := time.monotonic()) >= deadline:
                return None
            time.sleep(min(max((now - self._active) / 50, 0.0003), 0.02))

    def _newer(self) -> list[Path]:
        """Where the writer has moved on to: files that have come and gone, and the live one."""
        live = []
        with suppress(FileNotFoundError):
            if (status := self._path.stat()).st_ino in self._inodes():
                return []
            live = [self._path] if status.st_size else []
        newest = self._newest()
        between = rotation.successors(self._path, newest, self._inodes()) if newest else []
        heads = [file.cursor.head for file in self._files]
        new = (p for p in between if not rotation.is_known(p, self._path, heads, self._retired))
        return [*new, *live]

    def _inodes(self) -> list[int]:
        return [file.cursor.inode for file in self._files]

    def _follow_newer(self) -> None:
        if self._files and not os.fstat(self._files[-1].descriptor).st_nlink:
            mark = self._files[-1].cursor.mark()
            if rotation.find(self._path, mark, self._inodes()) == self._path:  # Saved anew, longer.
                old, self._files[-1] = self._files[-1], self._reopen(self._path, mark)
                os.close(old.descriptor)
                return
        for file in self._files[-1:]:
            size = os.fstat(file.descriptor).st_size
            if size and os.pread(file.descriptor, 1, size - 1) != b"\n":
                log.warning("The rotated file ends in an unfinished line. It is not learned yet.")
        for path in self._newer():
            self._follow(path)

    def _newest(self) -> Mark | None:
        return max(self._marks(), key=lambda mark: mark.stream, default=None)

    def _follow(self, path: Path) -> _File:
        newest, now = self._newest(), time.time_ns()
        descriptor, stream = os.open(path, os.O_RDONLY), newest.stream + 1 if newest else 0
        cursor = Cursor(str(self._path), stream, inode=os.fstat(descriptor).st_ino, found=now)
        self._files.append(_File(descriptor, cursor))
        if newest:
            log.info("Following a new file: %s.", path)
        return self._files[-1]

    def _retire(self) -> None:
        """Let go of all but the last two files. They have just been read to their ends."""
        while len(self._files) > 2:
            old = self._files.pop(0)
            self._remember(old.cursor.mark())
            os.close(old.descriptor)

    def _read(self, file: _File) -> FileBlock | None:
        status, cursor = os.fstat(file.descriptor), file.cursor
        state = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        if state == file.exhausted and status.st_size >= cursor.offset:
            return None
        # One read takes the witness and what is new together, so no truncation can fall between.
        for size in (BLOCK_BYTES, MAX_LINE_BYTES + 1):
            wanted = len(cursor.edge) + min(size, max(status.st_size - cursor.offset, 0))
            data = os.pread(file.descriptor, wanted, cursor.offset - len(cursor.edge))
            if not data.startswith(cursor.edge):
                return self._find_copy(file)
            data = data[len(cursor.edge) :]
            if b"\n" in data or data.startswith(b"\0") or len(data) < size:
                break
        hole = len(data) - len(data.lstrip(b"\0"))  # Left by a writer whose file was truncated.
        size = 0 if hole else data.rfind(b"\n") + 1
        if not (hole or size or len(data) > MAX_LINE_BYTES):
            # A write within the same clock tick leaves the times as they are.
            file.exhausted = state if time.time_ns() - status.st_ctime_ns > 10**8 else None
            return None
        cursor = replace(cursor, others=self._marks(file))
        if not size:
            block = FileBlock(cursor.past(data[: hole or None], 0), b"")
        elif cursor.edge[-1:] not in (b"", b"\n", b"\0") and data[:1] not in b"\r\n":
            # What is left of a line that was too long must not pass for a record.
            block = FileBlock(cursor, data[: data.find(b"\n") + 1], stand_in=_BROKEN)
        else:
            block = FileBlock(cursor, data[:size])
        file.cursor = block.end
        return block

    def _find_copy(self, file: _File) -> FileBlock | None:
        """The file was truncated. Finish its copy, if there is one."""
        mark, index = file.cursor.mark(), self._files.index(file)
        copy = rotation.find(self._path, mark, self._inodes())
        os.close(self._files.pop(index).descriptor)
        if copy:
            self._warn_of_copy(copy)
            self._files.insert(index, self._reopen(copy, mark))
            return self._read(self._files[index])
        if index == len(self._files):
            self._lose(mark)
        return None

    def _marks(self, but: _File | None = None) -> list[Mark]:
        return self._retired + [file.cursor.mark() for file in self._files if file is not but]

    def lag(self) -> tuple[int, str]:
        unread = 0
        for file in list(self._files):
            with suppress(OSError):  # The reading thread has just closed it.
                unread += max(os.fstat(file.descriptor).st_size - file.cursor.offset, 0)
        return unread, "bytes"

    def close(self) -> None:
        while self._files:
            os.close(self._files.pop().descriptor)
