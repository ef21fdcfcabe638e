"""Several records in one JSON message: where they are, and taking them out.

Their path has a `*` for each array, as in `events.*.trades.*`.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from online_lr.inputs.formats.documents import MAX_DEPTH, Path, leaves
from online_lr.schema.counts import Reason
from online_lr.schema.dialect import ITEM, Undecided
from online_lr.schema.records import fold
from online_lr.settings import Settings
from online_lr.utils.arrays import Array
from online_lr.utils.errors import UsageError, listed

type Steps = tuple[str, ...]

EACH = "*"
_OF_EVENTS = re.compile(r"(?i)data|payload|.*(trade|tick|event|result|record|item|row|message)s?")
_OF_TIMES = re.compile(r"(?i)[te]|ts|.*(time|date).*")


def dotted(path: Sequence[str | int], each: str | None = None) -> str:
    """A path as users write it: with nothing for an array, or else with `each`."""
    return ".".join(str(each if step == EACH else step) for step in path if each or step != EACH)


def find(messages: Sequence[Any], settings: Settings) -> Steps | None:
    """Where the records are, unless each message is one. The target's name mostly settles it."""
    arrays: dict[Steps, set[str]] = {}
    kinds = Counter[Any]()
    for message in messages:
        kinds[kind := tuple(message) if type(message) is dict else None] += 1
        if kinds[kind] > 50 and kinds[kind] % 10:  # Of each kind, a sample will do.
            continue
        for path, items in _arrays(message, ()):
            names = (dotted(leaf) for item in items[:3] for leaf, _ in leaves(item))
            arrays.setdefault(path, set()).update(map(fold, names))
    if settings.records:
        return None if settings.records == "none" else _named(settings.records, arrays, messages)
    if change := next(filter(None, map(_changed_row, messages[:20])), None):
        return change
    if settings.columns:
        return next((path for path, names in arrays.items() if "0" in names), None)
    asked = _words(settings.price if settings.join else settings.target)
    top = (EACH,) in arrays and any(not name[0].isdigit() for name in asked & arrays[EACH,])
    plain = {
        fold(dotted(path)) for each in messages[: 200 * bool(arrays)] for path, _ in leaves(each)
    }
    if asked & plain and not top:
        return _indexed(arrays, asked, _words(" ".join(settings.expressions)))
    found = [p for p, ns in arrays.items() if asked & {*ns, *(fold(dotted((*p, n))) for n in ns)}]
    if len(found) > 1:
        choices = listed(dotted(path) or "." for path in found)
        raise UsageError(f"The records could be in any of: {choices}. Choose one with --records.")
    found = found or [p for p in arrays if _holds_events(p, arrays[p]) and not asked & plain]
    return max(found, key=len, default=None)


def _arrays(value: Any, path: Steps) -> Iterator[tuple[Steps, list[Any]]]:
    """Those of objects, or of rows."""
    if len(path) < MAX_DEPTH and type(value) is dict:
        for name, inner in value.items():
            yield from _arrays(inner, (*path, name)) if type(inner) in (dict, list) else ()
    elif type(value) is list and {*map(type, value)} in ({dict}, {list}) and len(path) < MAX_DEPTH:
        yield (*path, EACH), value
        for item in value[:3] if type(value[0]) is dict else ():
            yield from _arrays(item, (*path, EACH))


def _named(name: str, arrays: Collection[Steps], messages: Sequence[Any]) -> Steps:
    wanted = fold(re.sub(r"\[[*\d]?\]|\.\*|^[$*]", "", name).strip("."))
    objects = {path[:-1] for each in messages[:200] for path, _ in leaves(each) if path[1:]}
    for path in (*arrays, *(each for each in objects if int not in map(type, each))):
        if fold(dotted(path)) == wanted:
            return tuple(map(str, path))
    known = listed(dotted(path) or "." for path in arrays)
    raise Undecided(f"--records {name}: no message has it. The arrays of records are: {known}.")


def _changed_row(message: Any) -> Steps | None:
    """In Debezium's envelope."""
    if type(message) is dict and {"after", "source", "op"} <= message.keys():
        return ("after",)
    inner = message.get("payload") if type(message) is dict else None
    return (
        ("payload", "after") if type(inner) is dict and _changed_row(inner) == ("after",) else None
    )


def _words(text: str) -> set[str]:
    return set(map(fold, [text, *re.findall(r"`([^`]+)`", text), *re.findall(r"[\w.]+", text)])) - {
        ""
    }


def _holds_events(path: Steps, names: set[str]) -> bool:
    """Rather than the levels of an order book, say, whose places mean something."""
    is_named = len(path) == 1 or _OF_EVENTS.fullmatch(path[-2])
    return "0" not in names and bool(is_named or any(map(_OF_TIMES.fullmatch, names)))


def _indexed(arrays: dict[Steps, set[str]], target: set[str], used: set[str]) -> Steps | None:
    """`data.0.p` means every trade in `data`, unless the run also uses `data.1`."""
    for path in sorted(arrays, key=len, reverse=True):
        first = fold(dotted(path, "0")) + "."
        other = re.compile(re.escape(first[:-2]) + "[1-9]")
        is_meant = any(n.startswith(first) for n in target) and not any(map(other.match, used))
        if is_meant and _holds_events(path, arrays[path]):
            return path
    return None


def in_message(path: Sequence[str | int], records: Sequence[str]) -> Path:
    """From a field's path in what `split` gives, to its path in the message."""
    if not records:
        return tuple(path)
    at, _, name = str(path[0]).partition("$")
    return (*records, *path[1:]) if path[0] == ITEM else (*records[: int(at)], name, *path[1:])


def split(messages: Sequence[Any], path: Sequence[str]) -> tuple[list[Any], Array]:
    """Each record, with the fields of its envelope beside it; and each one's message. A message
    with no records has an empty one, or the `Reason` why it is no message."""

    def records(value: Any, at: int, around: dict[str, Any]) -> Iterator[dict[str, Any]]:
        if at == len(path):
            yield from [around | {ITEM: value}] * (value is not None)
        elif path[at] == EACH:  # An object in the place of an array is its one item.
            for item in value if type(value) is list else [value] * (type(value) is dict):
                yield from records(item, at + 1, around)
        elif type(value) is dict and path[at] in value:
            others = {f"{at}${name}": each for name, each in value.items() if name != path[at]}
            yield from records(value[path[at]], at + 1, around | others)

    found = [[m] if type(m) is Reason else [*records(m, 0, {})] or [{}] for m in messages]
    owners = np.arange(len(found)).repeat(list(map(len, found)))
    return list(chain.from_iterable(found)), owners
