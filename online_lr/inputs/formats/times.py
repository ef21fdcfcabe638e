"""Times as feeds spell them, read as microseconds since 1970. With no zone, a time is in UTC."""

import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from online_lr.schema.dialect import EPOCH, SERIAL, Spelling
from online_lr.utils.arrays import Array, Floats
from online_lr.utils.jit import kernel

NO_TIME = np.iinfo(np.int64).min

FIRST_DATE = 365 * 86_400 * 10**6
"""Earlier times are times of day, or counters, which may start again."""

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = (
    r"(?i)^\s*(?:[a-z]{3,9},? )?(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?"
    rf"|\d\d?[- ]?{_MONTH}[- ]?\d{{2,4}}|{_MONTH} +\d\d?,? \d[\d:]+|\d{{8}}[ T-]\d\d:?\d\d[\d:]*"
    rf"|(?:\d{{4}}-\d\d|{_MONTH}[- ]\d\d(?:\d\d)?)$)(?:$|[ T,._Z])"
)
CLOCK = r"(?i)^\s*\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?\s*$"

_DAY_FIRST = ["%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y", "%d-%m-%y"]
_MONTH_FIRST = ["%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y", "%m-%d-%y", "%m.%d.%Y"]
_EITHER = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d.%m.%Y", "%d.%m.%y"),
    *("%d %B %Y", "%d-%B-%Y", "%d-%B-%y", "%d %B %y", "%B %d, %Y", "%B %d %Y"),
    *("%a, %d %B %Y", "%A, %B %d, %Y", "%d%B%Y", "%B %d, %y", "%a %B %d %Y", "%a %B %d"),
    *("%Y-%m", "%B %Y", "%B-%Y", "%B %y", "%B-%y"),
]
_CLOCKS = [
    *("T%H:%M:%S%.f%#z", "T%H:%M:%S%.f", "", " %H:%M:%S%.f", " %H:%M:%S%.f%#z", " %H:%M"),
    *("T%H:%M", "T%H:%M%#z", " %H:%M%#z", " %H:%M:%S%.f ZONE", " %H:%M ZONE"),
    *(" %I:%M:%S %p", " %I:%M %p", ", %H:%M:%S", ", %I:%M:%S %p", " %H%M%S", "T%H%M%S%#z"),
    *("T%H%M%S", " %H%M%S%3f", "-%H:%M:%S%.f", " %H:%M:%S %Y", " %H%M"),
    *(" %H:%M:%S%.f %#z", " %H:%M %#z"),
]
_TIMES_OF_DAY = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"]
_ZONES = {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "PST": -8, "PDT": -7, "UTC": 0, "GMT": 0}
_ZONES |= {"MST": -7, "MDT": -6, "WET": 0, "WEST": 1, "MSK": 3, "KST": 9, "AEST": 10, "AEDT": 11}
_ZONES |= {"BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "HKT": 8, "SGT": 8}
_YEAR_AND_MONTH = r"^(?:1[89]|20)\d\d(?:0[1-9]|1[0-2])"
COMPACT = {"%Y%m": _YEAR_AND_MONTH + "$"} | {
    "%Y%m%d" + clock: rf"{_YEAR_AND_MONTH}[0-3]\d\d{{{len(clock)}}}$"
    for clock in ("", "%H%M", "%H%M%S")
}
"""Dates that look like epochs, and their shapes."""
UNITS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
_NUMBERS = (EPOCH, SERIAL, *UNITS)
_ORNAMENTS = {
    r"\s(?:-|–|to)\s.*\d.*|\s*\[[\w/+-]+\]$|\s*\([\w /]+\)$": "",  # A period's end; a zone's name.
    r"(:\d\d),(\d)": "${1}.${2}",
    r"(?:GMT|UTC)([-+]\d\d)": "${1}",
    r"(?:GMT|UTC)([-+])(\d)$": "${1}0${2}",
}
_YEAR_2050 = 2_524_608_000 * 10**6
"""A year of two digits is before it."""
_EARLIEST, _LATEST = -(10**16), 10**16  # The years 1653 and 2286.


def join(parts: list[pl.Series]) -> pl.Series:
    """One text for a time that is in one column or in two."""
    if len(parts) == 1:
        return parts[0]
    return (
        parts[0].cast(pl.String).str.strip_chars()
        + " "
        + parts[1].cast(pl.String).str.strip_chars()
    )


def parse(stamps: pl.Series, spelling: Spelling) -> Array:
    """Microseconds, or `NO_TIME`. A row in another spelling is read too, in the same day order."""
    if stamps.dtype != pl.String:
        typed = stamps.dt.epoch("us").fill_null(NO_TIME).to_numpy()
        return np.where((typed > _EARLIEST) & (typed < _LATEST), typed, NO_TIME)
    text = stamps.str.strip_chars()
    times = _read(text, fixed := _fixed_width(spelling.format, text))
    if fixed != spelling.format and len(unread := np.flatnonzero(times == NO_TIME)):
        times[unread] = _read(text.gather(unread), spelling.format)
    unread = np.flatnonzero(times == NO_TIME)
    if len(unread) and spelling.format not in _NUMBERS:
        text = text.scatter(unread, plain := _plain(text.gather(unread)))
        times[unread] = _read(plain, spelling.format)
        unread = unread[times[unread] == NO_TIME]
        unread = unread[text.gather(unread).str.contains(DATE).fill_null(False).to_numpy()]
        for pattern in _patterns(text.gather(unread), spelling.day_first):
            times[unread] = _read(text.gather(unread), pattern)
            if not len(unread := unread[times[unread] == NO_TIME]):
                break
    return times


def _plain(text: pl.Series) -> pl.Series:
    for ornament, rest in _ORNAMENTS.items():
        text = text.str.replace(ornament, rest)
    return text


def _fixed_width(pattern: str, text: pl.Series) -> str:
    """The pattern, narrowed to the last time's own shape. polars reads that six times as fast."""
    found = re.search(r":\d\d(?:\.((?:\d{3}){1,3}))?(Z?)$", str(text.last()))
    if found and pattern.endswith(ending := "%.f%#z" if found[2] else "%.f"):
        return pattern.removesuffix(ending) + (f".%{len(found[1])}f" if found[1] else "") + found[2]
    return pattern


def spellings(stamps: pl.Series, name: str, dates: str | None) -> list[Spelling]:
    """The readings that fit a sample best: two where the day order is open, none for no times."""
    if stamps.dtype != pl.String:
        return [Spelling(EPOCH, True)]  # Any will do.
    text = _plain(stamps.drop_nulls().str.strip_chars())
    if not len(text):
        return []
    numbers = text.cast(pl.Float64, strict=False).drop_nulls()
    if 2 * len(numbers) > len(text):
        for compact, shape in COMPACT.items():
            fits_it = text.str.contains(shape)
            if fits_it.mean() > (0.9 if compact == "%Y%m" else 0.5):  # type: ignore[operator]
                return [Spelling(compact, True)]
        is_serial = "date" in name.lower() and _mostly(numbers.is_between(10_000, 80_000))
        return [Spelling(SERIAL if is_serial else EPOCH, True)]
    if _mostly(text.str.contains(CLOCK)):
        return [Spelling(each, True) for each in _TIMES_OF_DAY if _reads(text.head(3), each)][:1]

    fits: dict[Spelling, Array] = {}
    for day_first in [dates == "day-first"] if dates else [True, False]:
        probe = text.filter(text.str.contains(DATE)).head(3)
        if pattern := next((p for p in _patterns(probe, day_first) if _reads(probe, p)), None):
            fits[Spelling(pattern, day_first)] = parse(text, Spelling(pattern, day_first))
    # `Jan 20` is a month only if the months move, or else it is a day of some year.
    months = text.unique(maintain_order=True).str.head(3)
    if any(each.format[:2] == "%B" and each.format[3:] == "%y" for each in fits):
        fits = {} if (months[1:] == months[:-1]).any() else fits
    if len(fits) == 2 and len({each.format for each in fits}) == 1:
        fits.popitem()
    # The data settle the order if one reading has fewer impossible dates, or else is in order.
    merits = {each: ((t != NO_TIME).sum(), _is_sorted(t)) for each, t in fits.items()}
    best = [each for each in fits if merits[each] == max(merits.values())]
    return best[:1] if best and best[0].format.startswith("%d.") else best  # Dots go day-first.


def may_be_since_midnight(stamps: pl.Series) -> bool:
    """Milliseconds, that is. As seconds since 1970, they would be from before 1973."""
    return _mostly(stamps.cast(pl.Float64, strict=False).is_between(1e7, 8.64e7))


def direction(times: Array) -> int:
    """1 where times rise, -1 where they clearly fall, 0 where they say nothing."""
    steps = np.sign(np.diff(times[times != NO_TIME]))
    rises, falls = (steps > 0).sum(), (steps < 0).sum()
    return -1 if falls > 4 * rises else 1 if rises > 4 * falls else 0


def is_word(stamps: pl.Series) -> Array:
    """Where a word stands for the time, as in a row of totals."""
    if stamps.dtype != pl.String or not (stamps >= "A").any():  # A digit sorts before any letter.
        return np.zeros(len(stamps), bool)
    return stamps.str.contains(r"^[^0-9]*\p{L}{4}[^0-9]*$").fill_null(False).to_numpy()


def _mostly(truths: pl.Series) -> bool:
    return 2 * int(truths.sum()) > len(truths)


def _is_sorted(times: Array) -> bool:
    steps = np.diff(times[times != NO_TIME])
    return bool((steps >= 0).all() or (steps <= 0).all())


def _patterns(text: pl.Series, day_first: bool) -> Iterator[str]:
    """The patterns whose date fits the start of some of `text`."""
    for date in (_DAY_FIRST if day_first else _MONTH_FIRST) + _EITHER:
        shape = re.sub(r"%[dm]", r"\\d\\d?", re.escape(date)).replace("%y", r"\d\d\b")
        shape = re.sub(r"%[aAB]", "[A-Za-z]+", shape).replace("%Y", r"\d{4}").replace("\\ ", " ")
        if text.str.contains("^" + shape).any():
            yield from (date + clock for clock in _CLOCKS)


def _reads(text: pl.Series, pattern: str) -> bool:
    return bool((_read(text, pattern) != NO_TIME).any())


def _read(text: pl.Series, pattern: str) -> Array:
    if pattern in _NUMBERS:
        times = _from_number(text, pattern)
    else:
        if pattern in _TIMES_OF_DAY:
            text, pattern = "1970-01-01 " + text, "%Y-%m-%d " + pattern
        elif "%d" not in pattern:  # A month stands for its first day.
            text, pattern = "1 " + text, "%d " + pattern
        elif pattern.endswith("ZONE"):
            offsets = {f" {name}": f" {hours:+03}00" for name, hours in _ZONES.items()}
            text, pattern = text.str.replace_many(offsets), pattern.replace("ZONE", "%z")
        parsed = text.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
        if "%y" in pattern:
            parsed = parsed.dt.offset_by("-100y").zip_with(
                parsed.to_physical() >= _YEAR_2050, parsed
            )
        times = parsed.to_physical().fill_null(NO_TIME).to_numpy()
    return np.where((times > _EARLIEST) & (times < _LATEST), times, NO_TIME)


def _from_number(text: pl.Series, pattern: str) -> Array:
    numbers = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).to_numpy()
    return of_numbers(numbers, pattern)


def of_numbers(numbers: Floats, pattern: str) -> Array:
    """An epoch's unit follows from its size: seconds, milli-, micro- or nanoseconds."""
    _to_micros(
        np.array(numbers),
        pattern == SERIAL,
        UNITS.get(pattern, 0.0),
        found := np.empty(len(numbers), np.int64),
    )
    return found


@kernel
def _to_micros(numbers: Floats, are_days: bool, unit: float, found: Array) -> None:
    for i, number in enumerate(numbers):
        size = abs(number)
        likely = 1e6 if size < 1e11 else 1e3 if size < 1e14 else 1.0 if size < 1e17 else 1e-3
        micros = (
            np.rint((number - 25569) * 86400e3) * 1e3 if are_days else number * (unit or likely)
        )
        found[i] = np.int64(np.rint(micros)) if abs(micros) < _LATEST else NO_TIME


def in_order(found: Array) -> Array:
    """The order of rows with these times. One that has none stays behind the row before."""
    known = np.maximum.accumulate(np.arange(len(found)) * (found != NO_TIME))
    if direction(found) < 0:  # Then so are the records of one time.
        return np.asarray(len(found) - 1 - found[known][::-1].argsort(kind="stable"))
    return found[known].argsort(kind="stable")
