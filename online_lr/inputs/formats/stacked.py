"""A file that holds a second table below its first."""

import re
from collections.abc import Sequence

from online_lr.inputs.formats.header import is_names, is_value, letters, split
from online_lr.schema.dialect import Dialect
from online_lr.utils.errors import UsageError

REACH = 8
"""The most lines from an empty row to the next table's first record."""


def next_table(lines: Sequence[str], dialect: Dialect) -> int | None:
    """Where one begins: at an empty row, above a header and records. The same title and header
    again only carry the first table on."""
    for at, line in enumerate(lines):
        if not re.fullmatch(rf'[\s"{re.escape(dialect.separator)}]*', line):
            continue
        rows = [split(each, dialect.separator) for each in lines[at + 1 : at + REACH]]
        first = next(
            (n for n, row in enumerate(rows) if 2 * sum(map(is_value, row)) >= len(row) > 1), 0
        )
        if first and is_names(header := rows[first - 1]) and any(rows[0]):
            is_same = letters(header) == letters(dialect.header)
            title = letters([cell for row in rows[: first - 1] for cell in row])
            if not (is_same and title in ("", dialect.title)):
                return at + 1
    return None


def refusal(place: str) -> UsageError:
    return UsageError(f"{place} begins a second table. Choose one, as with --table 1.")
