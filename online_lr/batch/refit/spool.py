"""Examples kept in a temporary file, so that a second pass needs no memory and no second parse."""

import mmap
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from typing import IO

import numpy as np

from online_lr.utils.arrays import Floats
from online_lr.utils.errors import RunError
from online_lr.utils.threads import Background

MOST_HELD = 1 << 20
"""Bytes. So few records need no file."""


class Spool:
    def __init__(self, most_held: float = MOST_HELD) -> None:
        self._file: IO[bytes] | None = None
        self._chunks: list[tuple[int | list[Floats], int, list[str]]] = []
        """Each one's offset in the file, or else the chunk itself; its count; and its columns."""
        self._names: list[str] = []
        self._width, self._size, self._room = 0, 0, most_held
        self._writer = Background("spool")

    def __len__(self) -> int:
        return len(self._chunks)

    def add(self, x: Floats, columns: dict[str, Floats]) -> None:
        """Keep some records: `x` has a row for each feature, and must not be changed."""
        self._names, self._width = list(columns), len(x)
        # A column of zeros takes no room.
        columns = {n: np.array(v, np.float64) for n, v in columns.items() if np.count_nonzero(v)}
        size = 8 * x.shape[1] * (len(x) + len(columns))
        if size <= self._room:
            self._room -= size
            self._chunks.append(([x, *columns.values()], x.shape[1], list(columns)))
            return
        self._chunks.append((self._size, x.shape[1], list(columns)))
        self._size += size
        self._writer.start(self._write, [x, *columns.values()])

    def _write(self, arrays: list[Floats]) -> None:
        try:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            self._file.writelines(np.ascontiguousarray(array).data for array in arrays)
            self._file.flush()
        except OSError as error:
            raise RunError(
                f"Cannot write to {tempfile.gettempdir()}: {error.strerror}. The second pass needs "
                "8 bytes for each value there. Set TMPDIR to a folder with more room."
            ) from error

    def read(
        self, order: Iterable[int] | None = None
    ) -> Iterator[tuple[Floats, dict[str, Floats]]]:
        """The records as they were added, or chunk by chunk in another order."""
        self._writer.wait()
        return map(self._chunk, range(len(self)) if order is None else order)

    def _chunk(self, index: int) -> tuple[Floats, dict[str, Floats]]:
        place, count, names = self._chunks[index]
        x, *kept = self._mapped(place, count, len(names)) if isinstance(place, int) else place
        return x, dict.fromkeys(self._names, np.zeros(count)) | dict(zip(names, kept, strict=True))

    def _mapped(self, offset: int, count: int, columns: int) -> list[Floats]:
        assert self._file
        shape, skip = (self._width + columns, count), offset % mmap.ALLOCATIONGRANULARITY
        size, file = skip + 8 * shape[0] * count, self._file.fileno()
        pages = mmap.mmap(file, size, access=mmap.ACCESS_COPY, offset=offset - skip)
        table = np.ndarray(shape, np.float64, pages, skip)
        return [table[: self._width], *table[self._width :]]

    def close(self) -> None:
        try:
            self._writer.close()
        finally:
            if self._file:
                self._file.close()


def weights_of(columns: dict[str, Floats]) -> Floats:
    """The column is there only with `--weight`."""
    return columns["weight"] if "weight" in columns else np.ones(len(columns["y"]))


class Spools(ExitStack):
    """Makes spools, and closes them all at its end."""

    def __call__(self, most_held: float = MOST_HELD) -> Spool:
        return self.enter_context(closing(Spool(most_held)))
