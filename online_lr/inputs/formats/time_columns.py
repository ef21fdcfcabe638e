"""Recognise the columns that hold a record's time, from their names and first cells."""

import re

from online_lr.inputs.formats.times import CLOCK, DATE

_DAY = rf"{DATE}(?!.*:)|\d{{8}}$"
_NAME = re.compile(r"(?i)(^|[^a-z])(date|time|datetime|timestamp|ts|unix|epoch|day)([^a-z]|$)")
_PLAIN_NAME = re.compile(r"(?i)\W*(date|time|datetime|timestamp|ts)\W*")


def evident(first: dict[str, list[str]]) -> list[str]:
    """From each column's first cells, those that plainly hold a time, best first."""
    dates = [name for name, cells in first.items() if _most_match(DATE, cells)]
    clocks = [name for name, cells in first.items() if _most_match(CLOCK, cells)]
    numbered = [name for name, cells in first.items() if _is_numbered_time(name, cells)]
    # Of several dates, such as a trade's and an expiry's, the one named as the time wins.
    return sorted(dates + numbered + clocks, key=lambda name: not _PLAIN_NAME.fullmatch(name))


def with_clock(name: str, candidates: list[str], first: dict[str, list[str]]) -> list[str]:
    """`name`, completed by the date or the time of day if that is in a column of its own."""
    clocks = [each for each in candidates if _is_clock(each, first[each])]
    days = [each for each in (name, *candidates) if _most_match(_DAY, first[each])]
    if clocks and days and (name == days[0] or name in clocks):
        return [days[0], name if name in clocks else clocks[0]]
    return [name]


def _is_clock(name: str, cells: list[str]) -> bool:
    is_compact = "time" in name.lower() and _most_match(r"[0-2]\d[0-5]\d([0-5]\d)?$", cells)
    return is_compact or _most_match(CLOCK, cells)


def _is_numbered_time(name: str, cells: list[str]) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    if _PLAIN_NAME.fullmatch(name):
        return _most_match(r"\s*-?\d+([.,]\d*)?(?i:e\+?\d+)?\s*$", cells)
    is_named = _NAME.search(words) or name.rpartition(".")[2] in ("T", "E")
    return bool(is_named) and _most_match(r"\s*\d{8,}([.,]\d*)?\s*$", cells)


def _most_match(pattern: str, cells: list[str]) -> bool:
    return 2 * sum(map(bool, map(re.compile(pattern).match, cells))) > len(cells)
