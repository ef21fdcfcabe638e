"""Numbers as people write them: `1.234,5`, `$28.90`, `(3.5)`, `101.41K`, `-0.78%`."""

import numpy as np
import polars as pl

from online_lr.schema.counts import Reason
from online_lr.utils.arrays import LARGEST, Array, Floats

MISSING = ["", *". .. - -- – — ? na n/a #n/a n.a. nd null none".split()]  # noqa: SIM905
EITHER = "?"
"""A decimal mark that is unknown, in a file where a point is no likelier than a comma."""
_POWERS = {"K": "e3", "k": "e3", "M": "e6", "B": "e9"}
_FLAGS = {"true": "1", "false": "0"}


def parse(cells: pl.Series, decimal: str | None) -> tuple[Floats, Array]:
    """The values, and a `Reason` for each that is NaN.

    With no known `decimal` mark, a point is one, and a comma is whatever it has to be.
    """
    text = cells.str.strip_chars()
    either, decimal = decimal == EITHER, None if decimal == EITHER else decimal
    certain = text.str.replace(r"\.", "?") if either else text
    values = _plain(certain, decimal or ".").to_numpy(writable=True)
    reasons = np.zeros(len(values), np.uint8)
    unread = np.flatnonzero(np.isnan(values))
    reasons[unread] = Reason.MISSING_VALUE
    odd = unread[~is_missing(text.gather(unread)).to_numpy()]
    if len(odd):
        text = text.gather(odd)
        read = _dressed(text, decimal or ".")
        reasons[odd] = Reason.NOT_A_NUMBER
        if decimal is None:
            has_mark = text.str.contains("[,.]" if either else ",").to_numpy()
            other = np.where(has_mark, _dressed(text, ","), np.nan)
            both = ~np.isnan(read) & ~np.isnan(other)
            read = np.where(both, np.nan, np.fmax(read, other))
            reasons[odd[both]] = Reason.AMBIGUOUS_NUMBER
        values[odd] = read
        reasons[odd[~np.isnan(read)]] = Reason.NONE
    infinite = np.abs(values) > LARGEST
    values[infinite], reasons[infinite] = np.nan, Reason.INFINITE_VALUE
    return values, reasons


def as_floats(cells: pl.Series) -> pl.Series:
    """Null wherever a cell is not a plain number."""
    if cells.dtype.is_decimal():  # By way of its digits, it is rounded once, as in a text file.
        cells = cells.cast(pl.String)
    return cells if cells.dtype == pl.Float64 else cells.cast(pl.Float64, strict=False)


def is_missing(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().is_in([*MISSING, "nan", "-nan"]).fill_null(True)


def flags_as_numbers(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars().str.to_lowercase().replace(_FLAGS)


def is_flag(cells: list[str]) -> bool:
    """Whether a column holds true and false."""
    words = [word for cell in cells if (word := cell.strip().lower()) not in MISSING]
    return 2 * sum(word in _FLAGS for word in words) > len(words)


def decimal_mark(cells: pl.Series) -> str | None:
    """The mark that most cells need, if any do. `1,234` and `1234` could have either."""
    text = cells.filter(cells.str.contains(r"^[^.,]*\d?[.,]\d")).str.strip_chars()
    if not text.str.contains(",", literal=True).any():
        text = text.head(200)
    point, comma = (~np.isnan(_dressed(text, mark)) for mark in ".,")
    for_point, for_comma = (point & ~comma).sum(), (comma & ~point).sum()
    return "." if for_point > for_comma else "," if for_comma > for_point else None


def _plain(text: pl.Series, decimal: str) -> pl.Series:
    if decimal == ",":
        text = text.str.replace_many([".", ","], ["?", "."])
    return text.cast(pl.Float64, strict=False)


def _dressed(text: pl.Series, decimal: str) -> Floats:
    group = r"[\s'’" + ("," if decimal == "." else ".") + "]"
    currency = r"(?:(?:[A-Z]{0,2}\p{Sc}|[A-Z]{3}\s)\s*)?"
    pattern = (
        rf"^(?<open>\()?(?<sign>[-+−–])?\s*{currency}(?<inner>[-−(])?\s*"
        rf"(?<whole>[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2,3}})*{group}[0-9]{{3}}|[0-9]*)"
        rf"(?:[{decimal}](?<fraction>[0-9]*))?"
        r"(?:(?<exponent>[eE][-+]?[0-9]+)|\s*(?<power>[KkMB]))?"
        r"\s*(?:%|\p{Sc}|\s[A-Z]{3})?(?<close>[)-])?$"
    )
    parts, part = text.str.extract_groups(pattern).struct.unnest(), pl.col
    bracketed = part("open").is_not_null() | part("inner").eq_missing("(")
    minuses = pl.sum_horizontal(
        part("sign").fill_null("+") != "+",
        part("inner").fill_null("(") != "(",
        part("close").is_not_null(),
    )
    number = pl.concat_str(
        part("whole").str.replace_all(r"[^0-9]", ""),
        pl.lit("."),
        part("fraction").fill_null(""),
        pl.coalesce(part("exponent"), part("power").replace(_POWERS), pl.lit("")),
    ).cast(pl.Float64, strict=False)
    sound = (bracketed == part("close").eq_missing(")")) & (minuses <= 1)
    signed = pl.when(sound).then(number * (1.0 - 2.0 * minuses.cast(pl.Float64)))
    return parts.select(signed).to_series().to_numpy()
