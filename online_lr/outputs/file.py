"""Rows in a CSV or JSON Lines file, or down a pipe."""

import io
import logging
import os
import select
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from consumers.cursor import digest
from consumers.rotation import witnesses
from online_lr.arrays import Array
from online_lr.checkpoint.folder import sync_folder
from online_lr.errors import Failure, Mistake
from online_lr.flow import Records
from online_lr.snapshots.snapshot import Written

log = logging.getLogger(__name__)

_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")


class FileSink:
    """A CSV or JSON Lines file that a resume cuts back to its checkpoint's length."""

    def __init__(self, name: str, saved: Written | None, stop: threading.Event) -> None:
        self._name, self._path, self._stop = name, Path(name), stop
        self._is_json = self._path.suffix.lower() in _JSON_SUFFIXES
        if self._path.suffix.lower() in (".parquet", ".xlsx", ".gz", ".zst"):
            raise Mistake(f"Cannot write {name}. Outputs are .csv or .jsonl.")
        self._length = 0
        self._is_stream = name == "-" or (self._path.exists() and not self._path.is_file())
        self._descriptor: int | None = None
        try:
            if name == "-":
                self._name, self._descriptor = "standard output", os.dup(sys.stdout.fileno())
            elif self._is_stream:
                self._descriptor = os.open(name, os.O_WRONLY)
            else:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._descriptor = os.open(name, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o666)
                sync_folder(self._path.parent)
        except OSError as error:
            raise Mistake(f"Cannot write {name}: {error.strerror}.") from None
        self._terminal = os.isatty(self._descriptor)
        # An old file that is not ours stays whole until there is something to put in its place.
        self._stale = not self._is_stream and not saved
        if saved and not self._is_stream:
            self._cut_back(self._descriptor, saved)
        self.is_new = not self._is_stream and (not saved or saved.length != self._length)

    def _cut_back(self, descriptor: int, saved: Written) -> None:
        size = os.fstat(descriptor).st_size
        if size >= saved.length and digest(witnesses(descriptor, saved.length)[1]) == saved.edge:
            self._length = saved.length
            os.ftruncate(descriptor, saved.length)
        elif size:
            self.close()
            raise Mistake(
                f"{self._name} does not hold the {saved.length:,} bytes that the checkpoint wrote, "
                "so it cannot be continued. Move it away, or name another file."
            )
        else:
            log.warning("%s starts anew: it will lack the rows from before this run.", self._name)

    def write(self, rows: pl.DataFrame, records: Records, lines: Array) -> None:
        assert self._descriptor is not None
        with self._writing():
            self._clear()
        pieces: Any = _Pieces()
        if self._is_json:
            rows.write_ndjson(pieces)
        else:
            _as_text(rows, self._terminal).write_csv(pieces, include_header=not self._length)
        with self._writing():
            for piece in pieces.written:
                self._put(self._descriptor, memoryview(piece))

    def _put(self, descriptor: int, data: memoryview) -> None:
        self._length += len(data)
        while data:
            while self._is_stream and not select.select([], [descriptor], [], 2)[1]:
                if self._stop.is_set():
                    raise Failure(f"Nothing reads {self._name}. Stopping at the last checkpoint.")
            data = data[os.write(descriptor, data) :]

    def finish(self) -> None:
        self._clear()

    def _clear(self) -> None:
        """Empty a stale file, and take the length as it is: the user may have truncated it."""
        if self._descriptor is not None and not self._is_stream:
            if self._stale:
                os.ftruncate(self._descriptor, 0)
            self._stale, self._length = False, os.fstat(self._descriptor).st_size

    def written(self) -> Written | None:
        if self._is_stream or self._descriptor is None:
            return None
        self._clear()
        return Written(self._length, digest(witnesses(self._descriptor, self._length)[1]))

    def sync(self) -> None:
        if not self._is_stream and self._descriptor is not None:
            with self._writing():
                os.fsync(self._descriptor)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            raise
        except OSError as error:
            raise Failure(
                f"Cannot write {self._name}: {error.strerror}. Earlier checkpoints are unharmed."
            ) from error


class _Pieces(io.RawIOBase):
    """Keeps what polars writes, without copying it into one buffer."""

    def __init__(self) -> None:
        self.written: list[bytes] = []

    def write(self, data: Any) -> int:
        self.written.append(data)
        return len(data)


def _as_text(rows: pl.DataFrame, terminal: bool) -> pl.DataFrame:
    """Keep a spreadsheet from running users' text as a formula, and a terminal from obeying it."""
    for name, kind in zip(rows.columns, rows.dtypes, strict=True):
        if isinstance(kind, pl.String):
            cells = rows[name].str.replace_all(r"\p{Cc}", "?") if terminal else rows[name]
            if (risky := cells.str.contains(r"^\s*[-=+@]")).any():
                risky &= cells.cast(pl.Float64, strict=False).is_null()
                cells = ("'" + cells).zip_with(risky.fill_null(False), cells)
            rows = rows.with_columns(cells.alias(name))
    return rows
