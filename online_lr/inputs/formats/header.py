"""Find a table's separator and its header, among titles, units and empty rows."""

import csv
import re
from collections import Counter
from collections.abc import Sequence

from online_lr.inputs.formats import numbers
from online_lr.schema.dialect import MAX_COLUMNS, Dialect, NoRecords, Undecided
from online_lr.schema.records import fold
from online_lr.utils.errors import UsageError

_WITH_COMMA = re.compile(
    r"[^\d,]{0,5}(\d{1,3}(,\d{2,3})+(\.\d*)?|[\d.'’\s]+,\d+([eE][-+]?\d+)?)[^\d,]{0,4}"
    r"|[A-Za-z]{3,9}( \d\d?)?, .{4,30}"
)
"""A number or a date that has a comma of its own."""
_FEWEST_TO_JUDGE, _ROWS_TO_JUDGE = 5, 100


def sniff(
    lines: Sequence[str],
    asked: Sequence[str],
    separator: str | None,
    columns: Sequence[str],
    before: Dialect | None,
) -> Dialect:
    """Find the separator and the header.

    `asked` are the user's names and expressions, which tell a header from a title. A file with no
    header takes its names from `columns`, or else from the file `before` it.
    """
    head = {number: line for number, line in enumerate(lines[:_ROWS_TO_JUDGE]) if line.strip()}
    if max((max(map(line.count, ",;\t|")) for line in head.values()), default=0) > 2 * MAX_COLUMNS:
        raise _too_wide()
    candidates = separator or ",;\t|"
    last = list(head.values())[-10:]
    separator = max(candidates, key=lambda each: _merit([split(line, each) for line in last]))
    rows = {number: row for number, line in head.items() if any(row := split(line, separator))}
    valued = [number for number, row in rows.items() if any(map(is_value, row))]
    if not valued:
        raise NoRecords("There are no records with numbers in them.")

    first = _first_record(rows, valued)
    text = fold(" ".join(asked))
    merits = {
        number: (_mentions(row, text), len({cell for cell in row if cell and not is_value(cell)}))
        for number, row in rows.items()
        if number < first or (number == first and not columns and _is_asked_header(row, asked))
    }
    at = max(merits, key=lambda number: merits[number], default=None)
    width = Counter(len(_trimmed(rows[number])) for number in valued).most_common(1)[0][0]
    if at is not None and not merits[at][0] and 2 * len(_trimmed(rows[at])) <= width:
        at = None  # Only a title.
    header = [] if at is None else _trimmed(rows[at])
    if columns or not header:
        names = list(columns or (before.names if before and before.format == "table" else ()))
        if not names:
            raise Undecided(f"There is no header. Name the {width} columns with --columns A,B,…")
        if columns and len(names) < width:
            raise UsageError(f"--columns gives {len(names)} names, but there are {width} columns.")
    else:
        cells = rows[at or 0][: max(width, len(header))]
        names = [cell or f"column {index + 1}" for index, cell in enumerate(cells)]
    if len(names) > MAX_COLUMNS:
        raise _too_wide()
    if at is None:
        return Dialect(
            "table", names, separator, header, skip=first if merits and not before else 0
        )
    # Further header rows, such as tickers or units, hold no value at all.
    skip = next((n for n, row in rows.items() if n > at and _is_record(row, header)), None)
    if skip is None:
        raise NoRecords("There are no records under the header.")
    widths = {len(row) for n, row in rows.items() if n >= skip and n in valued}
    is_sure = len(valued) >= _FEWEST_TO_JUDGE and not columns
    if is_sure and width > len(names) and min(widths) > len(names):
        raise UsageError(
            f"The header has {len(names)} names, but the records have {width} fields. "
            "Name them all with --columns A,B,…"
        )
    short_by = max(len(names) - max(widths, default=0), 0) * (is_sure and len(widths) == 1)
    aliases: dict[str, str] = {}
    if not columns and (both := _both_rows(rows, at, skip, len(names))):
        if len(set(header)) < len(header) or not all(header[1:]):
            names, both = both, names
        aliases = {a: n for a, n in zip(both, names, strict=True) if both.count(a) == 1 and a != n}
    title = letters([cell for number, row in rows.items() if number < at for cell in row])
    return Dialect("table", names, separator, header, title, short_by, aliases, skip)


def _both_rows(rows: dict[int, list[str]], at: int, skip: int, width: int) -> list[str] | None:
    """The names under a header of two rows. A top cell may span those to its right."""
    for first in (at - 1, at):
        top: list[str] = rows.get(first, [])
        bottom = rows.get(first + 1, []) if first + 1 < skip else []
        is_spanning = any(top) and not top[0] and not any(map(is_value, top))
        if (
            (is_names(top) or is_spanning)
            and is_names(bottom)
            and min(len(top), len(bottom)) >= width
        ):
            spanning = [next(filter(None, top[place::-1]), "") for place in range(width)]
            pairs = enumerate(zip(spanning, bottom, strict=False), start=1)
            return [" ".join(pair).strip() or f"column {place}" for place, pair in pairs]
    return None


def is_names(row: Sequence[str]) -> bool:
    cells = [cell for cell in row if cell.lower() not in numbers.MISSING]
    return len(cells) > 1 and not any(map(is_value, cells))


def letters(cells: Sequence[str]) -> str:
    return re.sub(r"[\W\d]", "", "".join(cells)).casefold()[:200]


def _too_wide() -> UsageError:
    return UsageError(f"There are more columns than the limit of {MAX_COLUMNS:,}.")


def split(line: str, separator: str) -> list[str]:
    try:
        row = next(csv.reader([line], delimiter=separator, skipinitialspace=separator != " "))
    except csv.Error:
        return []
    return [cell.strip() for cell in row]


def _trimmed(row: list[str]) -> list[str]:
    return row[: next((end for end in range(len(row), 0, -1) if row[end - 1]), 0)]


def is_value(cell: str) -> bool:
    """Roughly: a number or a date."""
    if re.fullmatch(r"(?i)[-+]?(nan|inf|infinity)", cell):
        return True
    if re.search('[;|\t"]', cell) or ("," in cell and not _WITH_COMMA.fullmatch(cell)):
        return False
    return bool(re.match(r"([A-Z]{0,3}\W{1,3})?\d|(\D*\d){5}", cell))


def _is_record(row: list[str], header: list[str]) -> bool:
    is_empty = all(cell.lower() in numbers.MISSING for cell in row)
    return any(map(is_value, row)) or is_empty or len(row) < len(header)


def _merit(rows: list[list[str]]) -> int:
    """How much of the text turns into values, when split into these rows."""
    return sum(len(cell) for row in rows if len(row) > 1 for cell in row if is_value(cell))


def _first_record(rows: dict[int, list[str]], valued: list[int]) -> int:
    """The first row with values in most of the places where the later rows have them."""
    later = [rows[number] for number in valued[-10:]]
    counts = Counter(i for row in later for i, cell in enumerate(row) if is_value(cell))
    places = [index for index, count in counts.items() if 2 * count >= len(later)]
    for number in valued:
        row = rows[number]
        if 2 * sum(i < len(row) and is_value(row[i]) for i in places) > len(places):
            return number
    return valued[0]


def _mentions(row: list[str], text: str) -> int:
    cells = {fold(cell) for cell in row if cell and fold(cell) in text}
    return sum(bool(re.search(rf"(?<!\w){re.escape(cell)}(?!\w)", text)) for cell in cells)


def _is_asked_header(row: list[str], asked: Sequence[str]) -> bool:
    """A header that looks like values, as with the tenors 1M and 3M."""
    return not {fold(cell) for cell in row}.isdisjoint(map(fold, asked))
