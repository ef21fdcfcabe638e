"""A file that is still being written, and may be rotated."""

import logging
import os
import time
from contextlib import suppress
from dataclasses import dataclass
from os.path import abspath
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from consumers import rotation
from consumers.bell import Bell
from consumers.cursor import Cursor, FileBlock, Mark, marks_of, position_of
from consumers.logfile import LogFile
from consumers.source import BLOCK_BYTES, MAX_LINE_BYTES, Block, OtherSource, Position, Source
from online_lr.utils.errors import UsageError
from online_lr.utils.files import witnesses

log = logging.getLogger(__name__)

REMEMBERED = 30
"""Retired files."""
HEADING = 50
"""The most lines that a title and a header take."""
ROTATION_SECONDS = 5
NONE_YET = -1
"""The stream of a mark that stands in until the first file appears."""
_BROKEN = b'"The rest of a line that was too long, or was read unfinished\n'
"""Stands in for that text. With its open quote, it is a broken line in any format."""


@dataclass
class _Followed:
    file: LogFile
    cursor: Cursor
    exhausted: tuple[int, int, int] | None = None
    """The size and times at which there was last nothing to read."""

    def note(self, **known: Any) -> None:
        self.cursor = replace(self.cursor, known=replace(self.cursor.known, **known))


class Tail(Source):
    """Follows the file at `path`, and the one before it for the sake of late writes."""

    def __init__(self, path: str, position: Position | None, from_end: bool = False) -> None:
        self._path = Path(path)
        self._followed: list[_Followed] = []  # Oldest first.
        self._coming: list[LogFile] = []  # Rotated away before they could be followed.
        self._dismissed: set[tuple[int, int]] = set()  # Inodes and times of such files' copies.
        self._samples: list[Block] = []
        self._retired: list[Mark] = []
        self._active, self._was_up = time.monotonic(), False
        if self._path.exists() and not self._path.is_file():
            raise UsageError(f"{path} is not a regular file. To read a pipe, use `replay`.")
        if marks := marks_of(position):
            self._resume(marks)
        else:
            self._begin(from_end and position is None)
        self._start, self._bell = position_of(self._marks()), Bell(self._path)

    def _begin(self, from_end: bool) -> None:
        """The files that are already there beside the live one are history, and are not read."""
        since, bystanders = rotation.survey(self._path)
        since = min(since, time.time_ns())
        self._remember(Mark(str(self._path), NONE_YET, since=since, bystanders=bystanders))
        try:
            self._follow(file := LogFile(self._path), Mark("", 0))
        except FileNotFoundError:
            return log.info("Waiting for %s to appear.", self._path)
        if from_end:
            followed, end = self._followed[0], file.size
            while followed.cursor.offset < end and self._read(followed):
                pass
            self._add_sample(followed)

    def _resume(self, marks: list[Mark]) -> None:
        self._retired, newest = [mark for mark in marks if mark.retired], marks[-1]
        for mark in reversed([mark for mark in marks if not mark.retired]):
            file = rotation.find(self._path, mark, self._marks())
            if mark is newest:
                is_ours = file and file.path == self._path
                if not is_ours and abspath(mark.path) != abspath(self._path):
                    raise OtherSource(f"The checkpoint was reading {mark.path}, not {self._path}.")
            elif file and (file.path == self._path or self._is_later(file, mark)):
                file = None  # It only has the same header.
            if file:
                # A replay's mark has no time.
                mark = replace(mark, since=mark.since or (not mark.inode) * file.modified)
                self._followed.insert(0, self._reopen(file, mark))
                self._warn_if_copy(file, mark)
            else:
                self._lose(mark) if mark is newest else self._remember(mark)
        for followed in self._followed:
            self._add_sample(followed)

    def _is_later(self, file: LogFile, mark: Mark) -> bool:
        later = [each.file.modified for each in self._followed]
        return file.inode != mark.inode and file.modified > min(later, default=mark.modified)

    def _reopen(self, file: LogFile, mark: Mark) -> _Followed:
        place = (str(self._path), mark.stream, mark.offset, mark.line, mark.crc)
        known = replace(mark, inode=file.inode, retired=False)
        return _Followed(file, Cursor(*place, *witnesses(file.descriptor, mark.offset), known))

    def _lose(self, mark: Mark) -> None:
        self._remember(mark)
        unread = mark.size - mark.offset
        log.warning(
            "%s was truncated or replaced after line %s, and no copy of it is near it. Any lines "
            "that followed are lost%s. Reading the new file from its start.",
            *(self._path, f"{mark.line:,}", f": at least {unread:,} bytes" if unread > 0 else ""),
        )

    def _warn_if_copy(self, file: LogFile, mark: Mark) -> None:
        if file.inode != mark.inode == rotation.inode_of(self._path) and not file.is_compressed:
            loss = "Any lines written between the two are lost."
            log.warning("%s was copied to %s and truncated. %s", self._path, file.path, loss)

    def _remember(self, mark: Mark) -> None:
        retired = [replace(each, bystanders=()) for each in self._retired[-REMEMBERED:]]
        self._retired = [*retired, replace(mark, retired=True)]

    def _add_sample(self, followed: _Followed) -> None:
        """Show the head of a file that is joined midway, since its header is there."""
        cursor = followed.cursor
        data = followed.file.read(0, min(cursor.offset, BLOCK_BYTES)).lstrip(b"\0")
        if data := data[: data.rfind(b"\n") + 1]:
            self._samples.append(FileBlock(Cursor(cursor.path, cursor.stream), data, sample=True))

    def start(self) -> Position:
        return self._start

    def poll(self, timeout: float) -> Block | None:
        deadline = time.monotonic() + timeout
        while not self._samples:
            # Looking before reading means that all written to the old file before the new one
            # began is read first.
            live, inodes = None if self._coming else self._look(), self._inodes()
            for followed in list(self._followed):
                if block := self._read(followed):
                    self._active = time.monotonic()
                    return block
            if inodes != self._inodes():  # A file was truncated, so there is more to look for.
                continue
            self._retire()
            if self._coming or live:
                self._move_on(live)
            elif (now := time.monotonic()) >= deadline:
                was_up, self._was_up = self._was_up, self.is_up
                if was_up and not self._was_up:
                    log.warning("%s has gone. Waiting for it to come back.", self._path)
                return None
            else:
                self._bell.wait(inodes[-1] if inodes else 0, now - self._active)
        return self._samples.pop(0)

    def _look(self) -> LogFile | None:
        """If the writer has moved on, note the files that have come and gone, and give the live
        one once it has begun."""
        if rotation.inode_of(self._path) in self._inodes():
            return None
        newest = self._newest()
        old = next((f.file for f in self._followed if f.cursor.stream == newest.stream), None)
        rotated, live = rotation.successors(self._path, newest, old)
        rotated = [file for file in rotated if file.inode not in self._inodes()]
        self._coming = [f for f in rotated if (f.inode, f.modified) not in self._dismissed]
        return live if live and live.size and live.inode not in self._inodes() else None

    def _move_on(self, live: LogFile | None) -> None:
        """Follow the next file, from the end of the most that has been read of any like it."""
        is_rotated, marks = bool(self._coming), self._marks()
        file = self._coming.pop(0) if is_rotated else live
        assert file
        # Compressing keeps a file's time, so it need not be unpacked to be known.
        is_read = file.is_compressed and any(file.modified == mark.modified for mark in marks)
        start = Mark("", 0)
        if not is_read:
            start = max((start, *filter(file.holds, marks)), key=lambda mark: mark.offset)
        if is_rotated and (is_read or self._has_nothing_new(file, start)):
            return self._dismissed.add((file.inode, file.modified))
        for last in self._followed[-1:]:
            if last.file.size > last.cursor.offset and not start.offset:
                log.warning("The rotated file ends in an unfinished line. It is not learned yet.")
        if not start.offset and self._newest().stream != NONE_YET:
            log.info("Following a new file: %s.", file.path)
        self._add_sample(self._follow(file, start))

    def _has_nothing_new(self, file: LogFile, start: Mark) -> bool:
        others = [each.file for each in self._followed]
        with suppress(FileNotFoundError):
            others.append(LogFile(self._path))
        rest = file.read(start.offset, MAX_LINE_BYTES + 1)
        is_unfinished = b"\n" not in rest and len(rest) <= MAX_LINE_BYTES
        return is_unfinished or any(map(file.is_start_of, others))

    def _follow(self, file: LogFile, start: Mark) -> _Followed:
        newest = self._newest()
        # What was read before the last file is behind us. That one may still get late writes.
        since = max([newest.since, *(mark.modified for mark in self._retired[-1:])])
        bystanders, stored = newest.bystanders, file.path.resolve().parent
        if file.path == self._path:
            self._dismissed.clear()
            found = rotation.survey(self._path)[1]
            if rotation.inode_of(self._path) == file.inode:  # It has not been rotated meanwhile.
                bystanders = found
        followed = self._reopen(file, replace(start, stream=newest.stream + 1))
        followed.note(since=since, bystanders=bystanders, modified=file.modified, size=file.size)
        followed.note(folder="" if stored == self._path.parent.resolve() else str(stored))
        self._followed.append(followed)
        self._retired = [mark for mark in self._retired if mark.stream != NONE_YET]
        return followed

    def _inodes(self) -> list[int]:
        return [each.file.inode for each in self._followed]

    def _newest(self) -> Mark:
        return max(self._marks(), key=lambda mark: mark.stream)

    def _retire(self) -> None:
        """Let go of all but the last two files. They have just been read to their ends."""
        while len(self._followed) > 2:
            self._remember(self._followed.pop(0).cursor.mark())

    def _read(self, followed: _Followed) -> FileBlock | None:
        status, cursor = os.fstat(followed.file.descriptor), followed.cursor
        state = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        if state == followed.exhausted and status.st_size >= cursor.offset:
            return None
        # A truncation does not show where all that was read is a header, which is written anew.
        if cursor.line <= HEADING and rotation.inode_of(self._path) == followed.file.inode:
            copy = rotation.find(self._path, cursor.mark(), self._marks(followed))
            if copy and copy.inode != followed.file.inode and copy.path != self._path:
                return self._go_on_in(copy, followed)
        # One read takes the witness and what is new together, so no truncation can fall between.
        for size in (BLOCK_BYTES, MAX_LINE_BYTES + 1):
            wanted = len(cursor.edge) + min(size, max(status.st_size - cursor.offset, 0))
            data = followed.file.read(cursor.offset - len(cursor.edge), wanted)
            if not data.startswith(cursor.edge):
                copy = rotation.find(self._path, cursor.mark(), self._marks(followed))
                return self._go_on_in(copy, followed)
            data = data[len(cursor.edge) :]
            if b"\n" in data or data.startswith(b"\0") or len(data) < size:
                break
        hole = len(data) - len(data.lstrip(b"\0"))  # Left by a writer whose file was truncated.
        size = 0 if hole else data.rfind(b"\n") + 1
        if not (hole or size or len(data) > MAX_LINE_BYTES):
            # A write within the same clock tick leaves the times as they are.
            followed.exhausted = state if time.time_ns() - status.st_ctime_ns > 10**8 else None
            return None
        modified = cursor.known.modified if followed.file.is_compressed else status.st_mtime_ns
        known = replace(cursor.known, size=status.st_size, modified=modified)
        cursor = replace(cursor, known=known, others=self._marks(followed))
        if not size:
            block = FileBlock(cursor.past(data[: hole or None], 0), b"")
        elif cursor.edge[-1:] not in (b"", b"\n", b"\0") and data[:1] not in b"\r\n":
            # What is left of a line that was too long must not pass for a record.
            block = FileBlock(cursor, data[: data.find(b"\n") + 1], stand_in=_BROKEN)
        else:
            block = FileBlock(cursor, data[:size])
        followed.cursor = block.end
        return block

    def _go_on_in(self, copy: LogFile | None, followed: _Followed) -> FileBlock | None:
        """The file was truncated. Finish its copy, if there is one."""
        mark, index = followed.cursor.mark(), self._followed.index(followed)
        del self._followed[index]
        if copy:
            self._warn_if_copy(copy, mark)
            self._followed.insert(index, self._reopen(copy, mark))
            return self._read(self._followed[index])
        self._lose(mark) if index == len(self._followed) else self._remember(mark)
        return None

    def _marks(self, but: _Followed | None = None) -> list[Mark]:
        return self._retired + [each.cursor.mark() for each in self._followed if each is not but]

    @property
    def is_up(self) -> bool:
        """A rotation takes the file away for a moment."""
        was_read = self._followed and time.monotonic() - self._active < ROTATION_SECONDS
        return bool(was_read) or self._path.exists()

    def lag(self) -> tuple[int, str]:
        followed, coming = list(self._followed), list(self._coming)
        unread = sum(max(each.file.size - each.cursor.offset, 0) for each in followed)
        unread += sum(file.stored.st_size for file in coming)
        with suppress(OSError):
            if (live := self._path.stat()).st_ino not in [each.file.inode for each in followed]:
                unread += live.st_size
        return unread, "bytes"

    def close(self) -> None:
        self._followed, self._coming = [], []
        self._bell.close()
