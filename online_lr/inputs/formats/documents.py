"""JSON messages one at a time, as Python's own dicts and lists."""

import json
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from online_lr.schema.counts import Reason

type Path = tuple[str | int, ...]

MAX_DEPTH = 32
MAX_ITEMS = 100
"""How far into an array a name can reach."""
ABSENT = object()

_decode_fast = msgspec.json.Decoder().decode


def decode(line: str) -> Any:
    """A message, or the `Reason` why the line is none."""
    if not (line := line.lstrip("\ufeff").strip().removesuffix(",")):
        return Reason.NOT_A_RECORD
    try:
        try:
            message = _decode_fast(line)
        except ValueError:  # Python's own parser also takes NaN and Infinity, as it writes them.
            message = json.loads(line)
    except RecursionError:
        return Reason.NESTED_TOO_DEEPLY
    except ValueError:
        message = line
    if isinstance(message, dict | list):
        return message
    is_control = str(message).lower() in ("ping", "pong", "heartbeat")
    return Reason.CONTROL_MESSAGE if is_control else Reason.BROKEN_LINE


def leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, dict | list):
        if len(path) < MAX_DEPTH:
            items = value.items() if isinstance(value, dict) else enumerate(value[:MAX_ITEMS])
            for step, inner in items:
                yield from leaves(inner, (*path, valid(step) if type(step) is str else step))
    elif path:
        yield path, value


def valid(text: str) -> str:
    """JSON can spell half a character, which UTF-8 cannot."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def enter(value: Any, step: str | int) -> Any:
    """`ABSENT` where there is no such field. An array in the place of an object is no absence."""
    if type(value) is dict:
        return value.get(step, ABSENT)
    if type(value) is list and type(step) is int:
        return value[step] if step < len(value) else ABSENT
    return value if type(value) is list and dict in map(type, value) else ABSENT


def text(value: Any, decimal: str = ".") -> str | None:
    """A value spelled as polars spells it."""
    if value is None or value is ABSENT:
        return None
    if type(value) is str:
        return valid(value)
    if type(value) is int and abs(value) < 10**30:
        return str(value)
    if type(value) is float:
        plain = repr(value).removesuffix(".0")
        return (np.format_float_positional(value, trim="-") if "e" in plain else plain).replace(
            ".", decimal
        )
    try:
        return json.dumps(value)
    except RecursionError:
        return "[…]"
