"""Recognise the columns that hold a record's time, from their names and first cells."""

import re
from collections.abc import Collection

import numpy as np

from online_lr.inputs.formats.times import CLOCK, COMPACT, DATE, direction

_DAY = rf"{DATE}(?!.*:)|\d{{8}}$"
_NAME = re.compile(r"(?i)(^|[^a-z])(date|time|datetime|timestamp|ts|unix|epoch|day)([^a-z]|$)")
_PLAIN_NAME = re.compile(r"(?i)\W*(date|time|datetime|timestamp|ts)\W*")
_OF_CONTRACTS = re.compile("(?i)expir|matur|deliver")


def evident(first: dict[str, list[str]], asked: Collection[str]) -> list[str]:
    """From each column's first cells, those that plainly hold a time, best first. Those that are
    `asked` for as numbers need a time's name."""
    dates = [name for name, cells in first.items() if _most_match(DATE, cells)]
    clocks = [name for name, cells in first.items() if _most_match(CLOCK, cells)]
    numbered = [name for name, cells in first.items() if _is_numbered_time(name, cells)]

    def doubts(name: str) -> tuple[bool, ...]:
        """Of several dates, such as a trade's and an expiry's, the one with the fewest wins."""
        is_constant = len(first[name]) > 2 and len(set(first[name])) == 1
        return not _PLAIN_NAME.fullmatch(name), bool(_OF_CONTRACTS.search(name)), is_constant

    found = sorted(dates + numbered + clocks, key=doubts)
    others = {name: cells for name, cells in first.items() if cells and name not in asked}
    found = found or [name for name, cells in others.items() if _runs_like_a_time(cells)][:1]
    return found or [name for name in others if _PLAIN_NAME.fullmatch(name)][:1]


def _runs_like_a_time(cells: list[str]) -> bool:
    """Under any name: compact dates, or epochs of our era, that run one way."""
    if len(cells) < 3 or not all(re.fullmatch(r"\s*\d{6,19}(\.\d+)?\s*", cell) for cell in cells):
        return False
    is_epoch = all(re.fullmatch(r"\s*(9\d{8}|[12]\d{9})(\d{3}){0,3}(\.\d+)?\s*", c) for c in cells)
    is_date = any(all(re.match(shape, c.strip()) for c in cells) for shape in COMPACT.values())
    values = np.array(cells, float)
    is_close = np.ptp(values) < 0.01 * len(cells) * values.min()
    is_one_day = is_date and len(cells[0]) >= 8 and not np.ptp(values)
    return bool((is_epoch or is_date) and is_close and (direction(values) or is_one_day))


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
    is_named = _NAME.search(words) or name.rpartition(".")[2] in ("T", "E", "t")
    return bool(is_named) and _most_match(r"\s*\d{8,}([.,]\d*)?\s*$", cells)


def _most_match(pattern: str, cells: list[str]) -> bool:
    return 2 * sum(map(bool, map(re.compile(pattern).match, cells))) > len(cells)
