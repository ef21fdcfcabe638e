"""A file that is one JSON document, as a message on each line."""

import codecs
import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec

from online_lr.inputs.formats import nesting
from online_lr.inputs.formats.times import DATE
from online_lr.settings import Settings
from online_lr.utils.errors import UsageError

MAX_BYTES = 256 << 20
"""The document is held in memory whole."""
_INDEX = re.compile(DATE + r"|^\d+$")
_SPACE = re.compile(r"\s+")


def is_one(head: bytes, may_go_on: bool) -> bool:
    """Rather than lines that are each a message. Down a pipe, more lines `may_go_on` to come."""
    text = head.removeprefix(codecs.BOM_UTF8)
    if re.match(rb'\s*\{[^\n}]*\n\s*"', text[: 1 << 16]):
        return True
    if re.match(rb"\s*\[\s*[\[{]", text):
        return not re.match(rb'\s*\[[^\n]*\][ \t\r]*\n\s*[\[{"\w]', text[: 1 << 20])
    line = re.match(rb"\s*\{[^\n]*", text)
    return bool(
        line and not text[line.end() :][:1000].strip() and not (may_go_on and b"\n" in text)
    )


def lines(chunks: Iterator[bytes], settings: Settings) -> Iterator[bytes]:
    whole = bytearray()
    for chunk in chunks:
        whole += chunk
        if len(whole) > MAX_BYTES:
            raise UsageError("One JSON document can be at most 256 MB. Write it as JSON Lines.")
    try:
        messages = _messages(whole.removeprefix(codecs.BOM_UTF8), settings)
        while some := list(islice(messages, 20_000)):
            yield b"\n".join(some) + b"\n"
    except (json.JSONDecodeError, RecursionError) as error:
        raise UsageError(f"This JSON is broken or nested too deeply: {error}") from None


def _messages(whole: bytearray, settings: Settings) -> Iterator[Any]:
    try:
        return iter(msgspec.json.decode(whole.replace(b"\n", b" "), type=list[msgspec.Raw]))
    except msgspec.DecodeError:  # Python's own parser also takes NaN, and one value after another.
        text, found, at = whole.decode(errors="replace").strip(), [], 0
    while at < len(text):
        value, at = json.JSONDecoder().raw_decode(text, at)
        found.append(value)
        at = gap.end() if (gap := _SPACE.match(text, at)) else at
    if len(found) == 1:
        found = (
            document
            if type(document := _with_arrays(found[0])) is list
            else _each(document, settings)
        )
    return (json.dumps(each).encode() for each in found)


def _with_arrays(value: Any, depth: int = 0) -> Any:
    """With each table in it as an array of records: from columns, or from rows by their dates."""
    if type(value) is not dict or not value or depth > 4:
        return value
    parts = list(value.values())
    if type(names := value.get("columns", value.get("column_names"))) is list and _are(
        value.get("data"), list
    ):
        rows = [dict(zip(map(str, names), row, strict=False)) for row in value["data"]]
        if type(index := value.get("index")) is list and len(index) == len(rows):
            return [_label(str(key)) | row for key, row in zip(index, rows, strict=True)]
        return rows
    if _are(parts, dict) and all(map(_INDEX.match, value)):
        return [_label(key) | row for key, row in value.items()]
    is_indexed = _are(parts, dict) and all(_INDEX.match(key) for part in parts for key in part)
    if is_indexed and parts[0] and dict not in map(type, parts[0].values()):
        return [_label(key) | {name: value[name].get(key) for name in value} for key in parts[0]]
    columns = {
        n: c
        for n, c in value.items()
        if type(c) is list and c[2:] and not {*map(type, c)} & {dict, list}
    }
    if len(columns) > 1 and len({len(column) for column in columns.values()}) == 1:
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return {name: _with_arrays(inner, depth + 1) for name, inner in value.items()}


def _are(values: Any, kind: type) -> bool:
    return type(values) is list and {*map(type, values)} == {kind}


def _label(key: str) -> dict[str, str]:
    return {"index" if key.isdecimal() and len(key) < 8 else "date": key}


def _each(document: Any, settings: Settings) -> list[Any]:
    """A message for each record, which keeps the small parts of the envelope."""

    def singly(value: Any, path: nesting.Steps) -> list[Any]:
        if not path:
            return [value]
        if type(value) is list:
            return [[each] for item in value for each in singly(item, path[1:])]
        if type(value) is not dict or path[0] not in value:
            return [value]
        small = {n: v for n, v in value.items() if n != path[0] and len(json.dumps(v)) < 200}
        return [small | {path[0]: each} for each in singly(value[path[0]], path[1:])]

    return singly(document, nesting.find([document], settings) or ())
