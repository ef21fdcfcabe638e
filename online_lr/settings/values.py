"""Read an option's value from its text. A `ValueError` says what was expected."""

import codecs
import math
import os
import re
from collections.abc import Callable
from dataclasses import dataclass

_MICROS = {"ms": 10**3, "s": 10**6, "m": 60 * 10**6, "h": 3600 * 10**6, "d": 86400 * 10**6}
_UNIT_NAMES = {"sec": "s", "min": "m"}


@dataclass(frozen=True)
class Span:
    """A count of records, or a duration."""

    records: float = 0
    micros: int = 0

    def __str__(self) -> str:
        if self.records:
            return f"{self.records:.15g}"
        unit = max((u for u in _MICROS if self.micros % _MICROS[u] == 0), key=_MICROS.__getitem__)
        return f"{self.micros // _MICROS[unit]}{unit}"


def span(text: str) -> Span:
    match = re.fullmatch(r"([\d_.]+(?:e[-+]?\d+)?) ?(ms|s|sec|m|min|h|d|)", text.strip())
    if not match:
        raise ValueError("expected a count such as 500, or a duration such as 30s, 5m, 1h or 2d")
    amount, unit = positive(match[1]), _UNIT_NAMES.get(match[2], match[2])
    if not unit:
        return Span(records=amount)
    if not 1 <= (milliseconds := round(amount * _MICROS[unit] / 1000)) <= 10**13:
        raise ValueError("expected a duration between 1ms and 300 years")
    return Span(micros=milliseconds * 1000)


def whole_span(text: str) -> Span:
    if (value := span(text)).records % 1 or value.records > 10**15:
        raise ValueError("expected a whole number of records")
    return value


def duration(text: str) -> Span:
    if not (value := span(text)).micros:
        raise ValueError("expected a duration with its unit, such as 30s or 5m")
    return value


def has_duration(expression: str) -> bool:
    """As `mean(x, 5m)` has."""
    return bool(
        re.search(
            r"(?i)\b(sum|mean|std|zscore|min|max)\s*\(.*,\s*[\d_.]+[a-z]{1,3}\s*\)", expression
        )
    )


def positive(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise ValueError("expected a number above 0")


def whole(text: str, most: int = 2**31 - 1) -> int:
    if not text.strip().replace("_", "").isdecimal() or int(text) > most:
        raise ValueError(f"expected a whole number from 0 to {most:,}")
    return int(text)


def counting(text: str) -> int:
    if not (number := whole(text)):
        raise ValueError("expected a whole number above 0")
    return number


def expanded(text: str) -> str:
    """With the value of each environment variable that is named as in `${HOME}`."""
    try:
        return re.sub(r"\$\{(\w+)\}", lambda match: os.environ[match[1]], text)
    except KeyError as error:
        raise ValueError(f"the variable {error.args[0]} is not set") from None


def wholes(text: str) -> tuple[int, ...]:
    return tuple(map(whole, names(text)))


def port(text: str) -> int:
    return whole(text, 65535)


def penalty(text: str) -> float:
    return positive(text) if text.strip("0. ") else 0.0


def fraction(text: str) -> float:
    if (value := positive(text)) >= 1:
        raise ValueError("expected a fraction between 0 and 1, such as 0.9")
    return value


def names(text: str) -> tuple[str, ...]:
    """Split at commas, except inside brackets and backticks."""
    parts, depth = [""], 0
    for piece in re.findall(r"`[^`]*`|.", text, re.DOTALL):
        depth += (piece in "([") - (piece in ")]" and depth > 0)
        if piece == "," and not depth:
            parts.append("")
        else:
            parts[-1] += piece
    if not (found := tuple(part.strip() for part in parts if part.strip())):
        raise ValueError("expected names separated by commas")
    return found


def addresses(text: str) -> tuple[str, ...]:
    for address in (found := names(text)):
        match = re.fullmatch(r"(?:[\w.-]+|\[[\w:.%]+\])(?::(\d{1,5}))?", address)
        if not match or int(match[1] or 0) > 65535:
            raise ValueError("expected HOST:PORT")
    return found


def condition(text: str) -> str:
    name, equals, value = text.partition("=")
    if not (equals and name.strip(" !")):
        raise ValueError("expected FIELD=VALUE or FIELD!=VALUE")
    return f"{name.strip()}={value.strip()}"


def separator(text: str) -> str:
    text = "\t" if text.lower() in ("tab", "\\t") else text
    if len(text.encode()) != 1 or text in '"\r\n' or text.isalnum():
        raise ValueError("expected one punctuation character, or tab")
    return text


def encoding(text: str) -> str:
    try:
        b"".decode(text) + "a".encode(text).decode(text)
    except LookupError:
        raise ValueError("expected an encoding such as cp1252 or utf-16") from None
    return codecs.lookup(text).name


def switch(text: str) -> bool:
    return one_of("true", "false", "yes", "no", "on", "off")(text) in ("true", "yes", "on")


def one_of(*choices: str) -> Callable[[str], str]:
    def read(text: str) -> str:
        if match := next((c for c in choices if c.lower() == text.strip().lower()), None):
            return match
        raise ValueError(f"expected one of {', '.join(choices)}")

    return read


def path(text: str) -> str:
    """A file name. In a config file it is relative to that file."""
    if not text:
        raise ValueError("expected a file name")
    return text
