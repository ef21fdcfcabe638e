"""Examples kept in a temporary file, so that a second pass needs no memory and no second parse."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from typing import IO

import numpy as np

from online_lr.utils.arrays import Floats
from online_lr.utils.errors import RunError
from online_lr.utils.threads import Background, ahead

MOST_HELD = 1 << 20
"""Bytes. So few records need no file."""


class Spool:
    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._chunks: list[tuple[int | Floats, int, list[str]]] = []
        """Each one's offset in the file, or else the chunk itself; its count; and its columns."""
        self._names: list[str] = []
        self._width = self._size = self._held = 0
        self._writer = Background("spool")

    def __len__(self) -> int:
        return len(self._chunks)

    def add(self, x: Floats, columns: dict[str, Floats]) -> None:
        """Keep some records: `x` has a row for each feature, and must not be changed."""
        self._names, self._width = list(columns), len(x)
        # A column of zeros takes no room.
        dense = {name: np.array(values, np.float64) for name, values in columns.items()}
        columns = {name: values for name, values in dense.items() if values[0] or values.any()}
        size = 8 * x.shape[1] * (len(x) + len(columns))
        if self._held + size <= MOST_HELD:
            self._held += size
            self._chunks.append((np.vstack([x, *columns.values()]), x.shape[1], list(columns)))
            return
        self._chunks.append((self._size, x.shape[1], list(columns)))
        self._size += size
        self._writer.start(self._write, [x, *columns.values()])

    def _write(self, arrays: list[Floats]) -> None:
        try:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            self._file.writelines(array.data for array in arrays)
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
        chunks = map(self._chunk, range(len(self)) if order is None else order)
        return ahead(chunks) if self._file else chunks

    def _chunk(self, index: int) -> tuple[Floats, dict[str, Floats]]:
        place, count, names = self._chunks[index]
        if isinstance(place, int):
            assert self._file
            table = np.empty((self._width + len(names), count))
            os.preadv(self._file.fileno(), [table.data], place)
        else:
            table = place.copy()
        kept = dict(zip(names, table[self._width :], strict=True))
        return table[: self._width], dict.fromkeys(self._names, np.zeros(count)) | kept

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

    def __call__(self) -> Spool:
        return self.enter_context(closing(Spool()))
