"""A sheet of a workbook as CSV, so that it is read by the same rules as its export would be."""

import io
import zipfile
from itertools import repeat
from typing import IO, Any

import numpy as np
import polars as pl
from python_calamine import CalamineError, CalamineWorkbook

from online_lr.utils.arrays import Array
from online_lr.utils.errors import UsageError

MAX_BYTES = 1 << 30
"""Unpacked. A workbook is held in memory whole."""


def as_csv(file: IO[bytes], sheet: str | None) -> bytes:
    try:
        members = zipfile.ZipFile(file).infolist() if zipfile.is_zipfile(file) else []
        if sum(member.file_size for member in members) > MAX_BYTES:
            raise UsageError(
                "This workbook unpacks to more than the limit of 1 GB. Save it as CSV."
            )
        file.seek(0)
        book = CalamineWorkbook.from_filelike(file)
        if sheet is not None and sheet not in book.sheet_names:
            raise UsageError(
                f"There is no sheet {sheet!r}. There are: {', '.join(book.sheet_names)}."
            )
        chosen = book.get_sheet_by_name(sheet or book.sheet_names[0], load_merged_cells=False)
        rows = chosen.to_python(skip_empty_area=False)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise UsageError(f"This is no workbook ({error}). If it is a zip, unpack it.") from None
    cells = _as_text(np.array(rows, object).ravel("F"))
    starts = range(0, len(cells), len(rows) or 1)
    table = pl.DataFrame({str(start): cells.slice(start, len(rows)) for start in starts})
    table.write_csv(text := io.BytesIO(), include_header=False)
    return text.getvalue()


def _as_text(cells: Array) -> pl.Series:
    """polars spells the ordinary numbers, which are most cells, several times faster."""
    is_number = np.fromiter(map(isinstance, cells, repeat(float)), bool, len(cells))
    numbers = np.where(is_number, cells, 0).astype(float)
    others = np.flatnonzero(~is_number | (np.abs(numbers) >= 1e15))  # No exponent for epoch times.
    text = pl.Series(numbers).cast(pl.String).str.strip_suffix(".0")
    return text.scatter(others, pl.Series(map(_spelled, cells[others]), dtype=pl.String))


def _spelled(cell: Any) -> str | None:
    return f"{cell:.0f}" if isinstance(cell, float) else " ".join(str(cell).splitlines()) or None
