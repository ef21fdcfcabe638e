"""Rows in a CSV or JSON Lines file, or down a pipe."""

import logging
import os
import select
import sys
import threading
import time
from pathlib import Path

from consumers.rotation import inode_of
from online_lr.outputs import rotated
from online_lr.outputs.sink import Sink, Written
from online_lr.outputs.table import Table
from online_lr.utils.errors import RunError, UsageError
from online_lr.utils.files import sync_folder
from online_lr.utils.threads import Background

log = logging.getLogger(__name__)

_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
LOOK_SECONDS = 0.1
"""Between looks at whether a file that gets no rows has been rotated."""
MANY_ROWS = 1000
"""So many are written to a file on another thread, while the next records are learned."""


class FileSink(Sink):
    """A file that a resume cuts back to its checkpoint's length, or a stream that it cannot."""

    def __init__(
        self, name: str, saved: Written | None, stop: threading.Event, rolled_back: bool = False
    ) -> None:
        path, self._stop = Path(name), stop
        if path.suffix.lower() in (".xlsx", ".gz", ".zst"):
            raise UsageError(f"Cannot write {name}. Outputs are .csv, .jsonl or .parquet.")
        self._name = "standard output" if name == "-" else name
        self._explaining = _Explaining(self._name)
        self._is_json = path.suffix.lower() in _JSON_SUFFIXES
        self._is_file = name != "-" and (path.is_file() or not path.exists())
        self._descriptor, self._length = _open(name, self._is_file), 0
        self.is_stale = self._is_file and not saved and os.fstat(self._descriptor).st_size > 0
        self._file, self._is_terminal = path, os.isatty(self._descriptor)
        self._writer, self._looked_at = Background("output"), 0.0
        self._rotated: rotated.Rotated | None = None
        self._has_moved = self._is_checked = False
        if saved and self._is_file:
            self._cut_back(saved, rolled_back)
        self.is_new = self._is_file and (not saved or saved.length != self._length)

    def _cut_back(self, saved: Written, rolled_back: bool) -> None:
        status = os.fstat(self._descriptor)
        is_ours = rotated.holds(self._descriptor, saved)
        if not (rolled_back or (is_ours and (saved.length or status.st_size))):
            self._rotated = rotated.Rotated.find(self._file, saved)
        if is_ours:
            self._length = saved.length
            os.ftruncate(self._descriptor, saved.length)
        elif status.st_size and not self._rotated:
            self.close()
            raise self._not_ours()
        elif not self._rotated:
            log.warning("%s starts anew: it will lack the rows from before this run.", self._name)

    def _not_ours(self) -> UsageError:
        return UsageError(
            f"{self._name} does not hold the bytes that the checkpoint wrote, so it cannot be "
            "continued. Move it away, or name another file."
        )

    def reopen(self) -> bool:
        if time.monotonic() > self._looked_at + LOOK_SECONDS and not self._writer.is_busy:
            self._settle()
        has_moved, self._has_moved = self._has_moved, False
        return has_moved

    def write(self, rows: Table) -> None:
        self._empty_if_stale()
        self._settle()
        if self._is_file and self._length and not self._is_checked:
            self._check_header(rows)
        self._is_checked = True
        if self._is_file and len(rows) >= MANY_ROWS:
            self._writer.start(self._write, rows)
        else:
            self._write(rows)

    def _check_header(self, rows: Table) -> None:
        header = self._header(rows)
        if os.pread(self._descriptor, len(header), 0) != header:
            raise self._other_columns(self._name)

    def _other_columns(self, name: object) -> UsageError:
        return UsageError(f"{name} has other columns than this run writes. Name another file.")

    def _write(self, rows: Table) -> None:
        if self._rotated:
            pieces = self._after_rotated(self._rotated, rows)
        else:
            pieces = self._format(rows, header=not self._length)
        with self._explaining:
            for piece in pieces:
                self._length, data = self._length + len(piece), memoryview(piece)
                while data:
                    data = data[os.write(self._descriptor, data[: self._room()]) :]

    def _after_rotated(self, old: rotated.Rotated, rows: Table) -> list[bytes]:
        """The text with which the new file begins, once the old one's rows have been passed."""
        header, text = self._header(rows), b"".join(self._format(rows, header=True))
        rest = old.pass_over(text.removeprefix(header) if old.written().length else text, header)
        if not (rest := rest.removeprefix(header)):
            return []
        # A crash may have left the same beginning there. Anything else is someone's own.
        if not (header + rest).startswith(os.pread(self._descriptor, len(header + rest), 0)):
            raise self._not_ours()
        os.ftruncate(self._descriptor, 0)
        self._rotated, self._has_moved, self._length = None, True, 0
        return [header + rest]

    def _header(self, rows: Table) -> bytes:
        return b"".join(self._format(Table.of(rows.frame.clear()), header=True))

    def _format(self, rows: Table, header: bool) -> list[bytes]:
        return rows.json_lines() if self._is_json else rows.csv(header, self._is_terminal)

    def _room(self) -> int | None:
        """How much can be written without blocking where a stop would go unheard."""
        if self._is_file:
            return None
        while not select.select([], [self._descriptor], [], 2)[1]:
            if self._stop.is_set():
                raise RunError(f"Nothing reads {self._name}. Stopping at the last checkpoint.")
        return select.PIPE_BUF

    def finish(self) -> None:
        self._empty_if_stale()
        self._settle()

    def _empty_if_stale(self) -> None:
        if self.is_stale:
            with self._explaining:
                os.ftruncate(self._descriptor, 0)
            self.is_stale, self._has_moved, self._length = False, True, 0

    def _settle(self) -> None:
        """Take the file as it is: it may have been truncated, renamed or deleted."""
        self._writer.wait()
        self._looked_at = time.monotonic()
        if self._is_file:
            with self._explaining:
                if inode_of(self._file) != (status := os.fstat(self._descriptor)).st_ino:
                    os.fsync(self._descriptor)
                    # In place, since another thread may be syncing it.
                    os.dup2(new := _open(self._name, True), self._descriptor, inheritable=False)
                    os.close(new)
                    log.info("%s was rotated or deleted. Writing a new one.", self._name)
                    status, self._has_moved = os.fstat(self._descriptor), True
            self._has_moved |= status.st_size < self._length
            self._length = status.st_size

    def written(self) -> Written | None:
        self._empty_if_stale()
        self._settle()
        if self._rotated or not self._is_file:
            return self._rotated.written() if self._rotated else None
        status = os.fstat(self._descriptor)
        return rotated.written(self._descriptor, self._length, status.st_ino, status.st_mtime_ns)

    def sync(self) -> None:
        if self._is_file:
            with self._explaining:
                os.fsync(self._descriptor)

    def close(self) -> None:
        try:
            self._writer.close()
        finally:
            os.close(self._descriptor)


class _Explaining:
    """Words a failure to write this output."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if isinstance(error, OSError) and not isinstance(error, BrokenPipeError):
            raise RunError(
                f"Cannot write {self._name}: {error.strerror}. Earlier checkpoints are unharmed."
            ) from error


def _open(name: str, is_file: bool) -> int:
    try:
        if not is_file:
            return os.dup(sys.stdout.fileno()) if name == "-" else os.open(name, os.O_WRONLY)
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(name, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o666)
        sync_folder(Path(name).parent)
        return descriptor
    except OSError as error:
        raise UsageError(f"Cannot write {name}: {error.strerror}.") from None
