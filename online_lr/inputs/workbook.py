"""A sheet of a workbook as CSV, so that it is read by the same rules as its export would be."""

import csv
import io
import zipfile
from typing import IO, Any

from python_calamine import CalamineError, CalamineWorkbook

from online_lr.errors import Mistake

MAX_BYTES = 1 << 30
"""Unpacked. A workbook is held in memory whole."""


def as_csv(file: IO[bytes], sheet: str | None) -> bytes:
    try:
        members = zipfile.ZipFile(file).infolist() if zipfile.is_zipfile(file) else []
        if sum(member.file_size for member in members) > MAX_BYTES:
            raise Mistake("This workbook unpacks to more than the limit of 1 GB. Save it as CSV.")
        file.seek(0)
        book = CalamineWorkbook.from_filelike(file)
        if sheet is not None and sheet not in book.sheet_names:
            raise Mistake(f"There is no sheet {sheet!r}. There are: {', '.join(book.sheet_names)}.")
        chosen = book.get_sheet_by_name(sheet or book.sheet_names[0], load_merged_cells=False)
        rows = chosen.to_python(skip_empty_area=False)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise Mistake(f"This is no workbook ({error}). If it is a zip, unpack it.") from None
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode()


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    return " ".join(value.splitlines()) if isinstance(value, str) else value
