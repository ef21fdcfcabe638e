"""An output file that was rotated away with rows that no checkpoint had claimed yet.

A resume makes those rows again. They are passed over, rather than cut from a file that is no longer
the run's own.
"""

from contextlib import suppress
from pathlib import Path

from consumers.logfile import LogFile
from online_lr.outputs.sink import Written
from online_lr.utils.files import digest, witnesses


class Rotated:
    def __init__(self, file: LogFile, length: int, later: list[LogFile]) -> None:
        """The `later` files were rotated in their turn, before any checkpoint knew of them."""
        self._file, self._length, self._later = file, length, later

    @classmethod
    def find(cls, path: Path, saved: Written) -> Rotated | None:
        """The file beside `path` that begins with what was saved, and those after it."""
        stem, found = path.name.partition(".")[0], []
        for other in set(path.parent.iterdir()) - {path}:
            with suppress(OSError):
                status = other.stat()
                is_copy = (stem if saved.length else path.name) in other.name
                is_likely = status.st_ino == saved.inode or is_copy
                if is_likely and status.st_mtime_ns >= saved.modified and other.is_file():
                    found.append(LogFile(other))
        found.sort(key=lambda file: file.modified)
        places = [at for at, file in enumerate(found) if holds(file.descriptor, saved)]
        # Any file begins with nothing, so then the first may be the one.
        for at in places[-1:] if saved.length else places[:1]:
            return cls(found[at], saved.length, found[at + 1 :])
        return None

    def pass_over(self, lines: bytes, header: bytes) -> bytes:
        """The rest of these lines, after those that the file has already."""
        there, size = self._file.read(self._length, len(lines)), 0
        for line, known in zip(lines.splitlines(True), there.splitlines(True), strict=False):
            if line != known:
                break
            size += len(line)
        self._length += size
        if (rest := lines[size:]) and self._later:
            self._file, self._length = self._later.pop(0), len(header)
            return self.pass_over(rest.removeprefix(header), header)
        return rest

    def written(self) -> Written:
        return written(self._file.descriptor, self._length, self._file.inode, self._file.modified)


def written(descriptor: int, length: int, inode: int = 0, modified: int = 0) -> Written:
    return Written(length, digest(witnesses(descriptor, length)[1]), inode, modified)


def holds(descriptor: int, saved: Written) -> bool:
    return written(descriptor, saved.length).edge == saved.edge
