"""A file of lines that is rotated by renaming, which `tail` follows exactly."""

import fcntl
import os
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Self

from online_lr.utils.errors import RunError, UsageError


class Log:
    def __init__(self, path: Path, most_bytes: int, keep: int | None) -> None:
        self.path, self._most, self._keep = path, most_bytes, keep
        self._file = self._open()
        status = os.fstat(self._file.fileno())
        self.last_written = datetime.fromtimestamp(status.st_mtime, UTC) if status.st_size else None
        """By an earlier run."""
        if status.st_size and os.pread(self._file.fileno(), 1, status.st_size - 1) != b"\n":
            self.write(b"")  # A crash has left half a line.

    def _open(self) -> IO[bytes]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            file = self.path.open("a+b")
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"Another recorder is writing {self.path}.") from None
        except OSError as error:
            raise UsageError(f"Cannot write {self.path}: {error.strerror}.") from None
        return file

    def write(self, line: bytes) -> None:
        try:
            status = os.fstat(self._file.fileno())
            is_ours = self.path.exists() and os.path.samestat(self.path.stat(), status)
            if not is_ours or status.st_size >= self._most:
                self._rotate(is_ours)
            self._file.write(line + b"\n")
            self._file.flush()
        except OSError as error:
            raise RunError(f"Cannot write {self.path}: {error.strerror}.") from None

    def _rotate(self, is_ours: bool) -> None:
        os.fsync(self._file.fileno())
        if is_ours:
            self.path.rename(f"{self.path}.{datetime.now(UTC):%Y%m%d-%H%M%S.%f}")
        self._file.close()
        self._file = self._open()
        if self._keep is not None:
            own = re.compile(re.escape(self.path.name) + r"\.\d{8}-\d{6}\.\d{6}")
            old = sorted(each for each in self.path.parent.iterdir() if own.fullmatch(each.name))
            for each in old[: max(len(old) - self._keep, 0)]:
                each.unlink()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()
