"""Rows in a Parquet file, which can be written only whole."""

import io
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl
from polars.io.plugins import register_io_source

from online_lr.outputs.file import FileSink
from online_lr.outputs.sink import Written
from online_lr.outputs.table import Table
from online_lr.utils.errors import RunError


class ParquetSink(FileSink):
    """The rows gather in a hidden file beside it, as Arrow frames that each follow their length."""

    def __init__(
        self,
        keeps_rows: bool,
        name: str,
        saved: Written | None,
        stop: threading.Event,
        rolled_back: bool,
    ) -> None:
        """If it `keeps_rows`, the hidden file stays for a resume to carry on."""
        self._path, self._keeps_rows = Path(name), keeps_rows
        self._rows = self._path.with_name(f".{self._path.name}.rows")
        super().__init__(str(self._rows), saved, stop, rolled_back)

    def _format(self, rows: Table, header: bool) -> list[bytes]:
        if not len(rows) and not header:
            return []
        rows.frame.cast({pl.Categorical: pl.String}).write_ipc(data := io.BytesIO())
        return [data.tell().to_bytes(8), data.getvalue()]

    def _check_header(self, rows: Table) -> None:
        if next(self._frames()).columns != rows.names:
            raise self._other_columns(self._path)

    def _frames(self, *_: Any) -> Iterator[pl.DataFrame]:
        with self._rows.open("rb") as file:
            while size := int.from_bytes(file.read(8)):
                yield pl.read_ipc(file.read(size))

    def finish(self) -> None:
        super().finish()
        temporary, first = self._rows.with_suffix(".writing"), next(self._frames(), pl.DataFrame())
        try:
            register_io_source(self._frames, schema=first.schema).sink_parquet(temporary.absolute())
            os.replace(temporary, self._path)
        except (OSError, pl.exceptions.PolarsError) as error:
            raise RunError(f"Cannot write {self._path}: {error}") from None

    def close(self) -> None:
        super().close()
        if not self._keeps_rows:
            self._rows.unlink(missing_ok=True)
