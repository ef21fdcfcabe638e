"""A file that is one JSON array, as a record on each line."""

import codecs
import json
import re
from collections.abc import Iterator

import msgspec

from online_lr.utils.errors import UsageError

MAX_BYTES = 256 << 20
"""The array is held in memory whole."""


def is_one(head: bytes) -> bool:
    """Whether the file is one array of records, rather than lines that are each an array."""
    text = head[: 1 << 16].removeprefix(codecs.BOM_UTF8)
    if not re.match(rb"\s*\[\s*[\[{]", text):
        return False
    return not re.match(rb"\s*\[[^\n]*\][ \t\r]*\n\s*[\[{]", text)


def lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    whole = bytearray()
    for chunk in chunks:
        whole += chunk
        if len(whole) > MAX_BYTES:
            raise UsageError("One JSON array can be at most 256 MB. Write it as JSON Lines.")
    whole = whole.removeprefix(codecs.BOM_UTF8).replace(b"\n", b" ")
    try:
        try:
            items = [bytes(each) for each in msgspec.json.decode(whole, type=list[msgspec.Raw])]
        except msgspec.DecodeError:  # Python's own parser also takes NaN and Infinity.
            items = [json.dumps(each).encode() for each in json.loads(whole)]
    except (ValueError, RecursionError) as error:
        raise UsageError(f"This JSON array is broken or nested too deeply: {error}") from None
    for start in range(0, len(items), 20_000):
        yield b"\n".join(items[start : start + 20_000]) + b"\n"
