"""A sheet of a workbook as CSV, so that it is read by the same rules as its export would be."""

import io
import logging
import re
import warnings
import zipfile
from decimal import Decimal
from itertools import repeat
from typing import IO, Any

import numpy as np
import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from online_lr.utils.arrays import Array
from online_lr.utils.errors import UsageError

log = logging.getLogger(__name__)

MAX_BYTES = 1 << 30
"""Unpacked. A workbook is held in memory whole."""
FEWEST_ROWS = 10
_STYLES = "xl/styles.xml"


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
        sheet, rows = (sheet, _rows(book, sheet)) if sheet else _first_with_a_table(book)
        is_styled = any(member.filename == _STYLES for member in members)
        if is_styled and re.search(
            rb'numFmtId="(9|10)"|formatCode="[^"]*%', zipfile.ZipFile(file).read(_STYLES)
        ):
            _as_percentages(file, sheet, rows)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise UsageError(f"This is no workbook ({error}).") from None
    cells = _as_text(np.array(rows, object).ravel("F"))
    starts = range(0, len(cells), len(rows) or 1)
    table = pl.DataFrame({str(start): cells.slice(start, len(rows)) for start in starts})
    table.write_csv(text := io.BytesIO(), include_header=False)
    return text.getvalue()


def _rows(book: CalamineWorkbook, sheet: str) -> list[list[Any]]:
    return book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(skip_empty_area=False)


def _first_with_a_table(book: CalamineWorkbook) -> tuple[str, list[list[Any]]]:
    """Of the visible sheets. A cover has few rows with numbers in them."""
    names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    best: tuple[int, str, list[list[Any]]] = -1, "", []
    for name in names:
        rows = _rows(book, name)
        if (count := sum(float in map(type, row) for row in rows[:100])) > best[0]:
            best = count, name, rows
        if count >= FEWEST_ROWS:
            break
    if names[1:]:
        log.info("Reading the sheet %r. --sheet chooses another.", best[1])
    return best[1:]


def _as_percentages(file: IO[bytes], sheet: str, rows: list[list[Any]]) -> None:
    """A cell that shows 1.5% holds 0.015, but its export reads as 1.5. openpyxl can tell which."""
    import openpyxl

    with warnings.catch_warnings(action="ignore"):
        styled = openpyxl.load_workbook(file, read_only=True, data_only=True)[sheet]
        styled.reset_dimensions()
        for row, cells in zip(rows, styled.iter_rows(), strict=False):
            for at, cell in enumerate(cells[: len(row)]):
                shown = re.sub(r'"[^"]*"|\\.', "", cell.number_format or "")
                if type(row[at]) is float and "%" in shown:
                    row[at] = float(Decimal(f"{row[at]:.15g}").scaleb(2))


def _as_text(cells: Array) -> pl.Series:
    """polars spells the ordinary numbers, which are most cells, several times faster."""
    is_number = np.fromiter(map(isinstance, cells, repeat(float)), bool, len(cells))
    numbers = np.where(is_number, cells, 0).astype(float)
    others = np.flatnonzero(~is_number | (np.abs(numbers) >= 1e15))  # No exponent for epoch times.
    text = pl.Series(numbers).cast(pl.String).str.strip_suffix(".0")
    return text.scatter(others, pl.Series(map(_spelled, cells[others]), dtype=pl.String))


def _spelled(cell: Any) -> str | None:
    return f"{cell:.0f}" if isinstance(cell, float) else " ".join(str(cell).splitlines()) or None
