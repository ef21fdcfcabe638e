"""Errors that are shown as a message with no traceback, and help with wording them."""

import difflib
import re
from collections.abc import Iterable

_UNSAFE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class UsageError(ValueError):
    """Something wrong in the options, the config or the input. Exit status 2."""


class Diverged(UsageError):
    """The learning rate is too large for the data."""


class RunError(RuntimeError):
    """Something that no change of options mends, such as a full disk. Exit status 1."""


def safe(text: object, lines: bool = False) -> str:
    """Text that cannot steer a terminal. It keeps its line breaks only if `lines` is set."""
    plain = str(text) if lines else str(text).replace("\n", "\\n")
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), plain)


def suggest(name: str, known: Iterable[str], most: int = 12) -> str:
    """A sentence that offers the names nearest to `name`, or else lists what there is."""
    folded = {candidate.casefold(): candidate for candidate in known if candidate}
    if near := difflib.get_close_matches(name.casefold(), folded, n=3):
        return f"Did you mean {' or '.join(repr(folded[match]) for match in near)}?"
    return f"There are: {listed(folded.values(), most)}."


def listed(names: Iterable[object], most: int = 12) -> str:
    """Names for a message, cut short where there are many."""
    shown = [shorten(str(name), 60) for name in names]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return (", ".join(shown[:most]) or "none") + rest


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"
