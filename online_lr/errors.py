"""Failures that are shown as a message, with no traceback."""

import difflib
from collections.abc import Iterable


class Mistake(ValueError):
    """Something wrong in the options, the config or the input. Exit status 2."""


class Diverged(Mistake):
    """The learning rate is too large for the data."""


class Failure(RuntimeError):
    """Something that no change of options mends, such as a full disk. Exit status 1."""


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
