"""Errors that are shown as a message with no traceback, and help with wording them."""

import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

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
    names = list(dict.fromkeys(filter(None, known)))
    near = difflib.get_close_matches(name.casefold(), set(map(str.casefold, names)), n=3)
    if found := [each for match in near for each in names if each.casefold() == match]:
        return f"Did you mean {' or '.join(map(repr, found))}?"
    return f"There are: {listed(names, most)}."


def listed(names: Iterable[object], most: int = 12) -> str:
    """Names for a message, cut short where there are many."""
    shown = [shorten(str(name), 60) for name in names]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return (", ".join(shown[:most]) or "none") + rest


def plural(count: int, noun: str = "record") -> str:
    """Such as "1 record" or "1,500 records"."""
    return f"{count:,} {noun}" + "s" * (count != 1)


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def spelled(data: bytes) -> str:
    """A binary key, such as an integer, is shown in hexadecimal so that it stays distinct."""
    text = data.decode(errors="surrogateescape")
    return text if text.isprintable() else f"0x{data.hex()}"


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Around the import of a library that is installed only with an extra."""
    try:
        yield
    except ImportError as error:
        raise UsageError(
            f"This needs {error.name}. Install it with: pip install 'online-lr[{extra}]'"
        ) from None
