"""Lines of JSON. A column is a path into the message, such as `data.b` or `1.c.0`."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import msgspec
import numpy as np
import polars as pl

from online_lr.inputs.formats import numbers
from online_lr.schema.counts import Reason
from online_lr.schema.dialect import MAX_COLUMNS, Dialect, Undecided
from online_lr.settings import Settings
from online_lr.utils.arrays import Array
from online_lr.utils.errors import UsageError

Path: TypeAlias = tuple[str | int, ...]

SELF_DESCRIBING = True
MAX_DEPTH = 32
MAX_ITEMS = 100
"""How far into an array a name can reach."""

_decode_fast = msgspec.json.Decoder().decode
_check = msgspec.json.Decoder(msgspec.Raw).decode


def _is_json(lines: Sequence[str]) -> bool:
    """Whether most lines open as JSON does. A header such as `[bid],[ask]` is outvoted."""
    starts = [line.lstrip()[:1] for line in lines[:50] if line.strip()]
    if starts.count("{") and not any("," in line for line in lines[:50] if "{" not in line):
        return True  # Messages among lines of plain noise.
    return 2 * (starts.count("{") + starts.count("[")) > len(starts)


def sniff(
    lines: Sequence[str], settings: Settings, before: Dialect | None
) -> tuple[Dialect, dict[str, pl.Series], Array] | None:
    if settings.columns or settings.separator or not _is_json(lines):
        if lines and lines[0].strip() in ("{", "["):
            raise UsageError(
                "This JSON is spread over lines. Give one array of records, or one on each line."
            )
        return None
    found: dict[Path, dict[int, Any]] = {}
    problem = "There are no JSON messages with fields in them."
    for number, line in enumerate(lines):
        message = _decode(line)
        if message is Reason.NESTED_TOO_DEEPLY:
            problem = f"Line {number + 1} is nested too deeply. Keep it under 900 levels."
        for count, (path, value) in enumerate(_leaves(message, ())):
            if count == MAX_COLUMNS:
                raise UsageError(f"Line {number + 1} has more fields than the limit of {count:,}.")
            if path in found or len(found) < MAX_COLUMNS:
                found.setdefault(path, {})[number] = value
    if not found:
        raise Undecided(problem)
    paths = {".".join(map(str, path)): path for path in found}
    quoted = [n for n, path in paths.items() if any(type(v) is str for v in found[path].values())]
    sample = {
        name: pl.Series([_text(found[path].get(n)) for n in range(len(lines))], dtype=pl.String)
        for name, path in paths.items()
    }
    lists = {name: list(path) for name, path in paths.items()}
    return Dialect("json", list(paths), paths=lists, quoted=quoted), sample, np.arange(len(lines))


def _leaves(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, dict | list):
        if len(path) < MAX_DEPTH:
            items = value.items() if isinstance(value, dict) else enumerate(value[:MAX_ITEMS])
            for step, inner in items:
                yield from _leaves(inner, (*path, _valid(step) if type(step) is str else step))
    elif path:
        yield path, value


def parse_fast(
    data: bytes, count: int, dialect: Dialect, values: Sequence[str], texts: Sequence[str]
) -> tuple[pl.DataFrame, list[pl.Series], Array]:
    kinds = {n: pl.String if n in dialect.quoted or n in texts else pl.Float64 for n in values}
    kinds |= dict.fromkeys(texts, pl.String)
    schema: dict[str, Any] = {}
    for name, kind in kinds.items():
        *parents, leaf = dialect.paths[name]
        level: Any = schema
        for step in parents:
            level = level.setdefault(step, {}) if isinstance(level, dict) else None
        if dialect.decimal == "," or level is None or int in map(type, dialect.paths[name]):
            raise pl.exceptions.SchemaError("polars cannot type these fields")
        level[leaf] = kind

    try:
        frame = _read(data, count, schema)
    except pl.exceptions.PolarsError:  # One bad line fails them all, so take the bad ones out.
        lines = [line if _is_sound(line) else b"{}" for line in data.split(b"\n")[:-1]]
        frame = _read(b"\n".join(lines), count, schema)

    def column(name: str) -> pl.Series:
        top, *steps = map(str, dialect.paths[name])
        cells = frame.get_column(top)
        for step in steps:
            cells = cells.struct[step]
        return cells.alias(name) if steps else cells

    floats = pl.DataFrame([numbers.as_floats(column(name)) for name in values])
    return floats, [column(name).alias("") for name in texts], np.zeros(count, bool)


def _read(data: bytes, count: int, schema: dict[str, Any]) -> pl.DataFrame:
    def kind(level: Any) -> Any:
        nested = isinstance(level, dict)
        return pl.Struct({name: kind(inner) for name, inner in level.items()}) if nested else level

    if not re.match(rb"\s*{", data):
        raise pl.exceptions.ComputeError("polars would look for signs of compression")
    frame = pl.read_ndjson(data, schema={n: kind(v) for n, v in schema.items()}, ignore_errors=True)
    if frame.height != count:
        raise pl.exceptions.ComputeError("the rows are not the lines")
    return frame


def _is_sound(line: bytes) -> bool:
    try:
        _check(line)
    except (ValueError, RecursionError):
        return False
    return line.startswith(b"{")


def parse_lenient(
    lines: pl.Series, dialect: Dialect, names: Sequence[str]
) -> tuple[list[pl.Series], Array]:
    messages = [_decode(line) for line in lines]
    reasons = np.array([m if type(m) is Reason else 0 for m in messages], np.uint8)
    mark = "," if dialect.decimal == "," else "."
    columns = []
    for name in names:
        cells = messages
        for step in dialect.paths[name]:
            cells = [_enter(cell, step) for cell in cells]
        columns.append(pl.Series([_text(cell, mark) for cell in cells], dtype=pl.String))
    return columns, reasons


def _decode(line: str) -> Any:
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
        return Reason.BROKEN_LINE
    return message if isinstance(message, dict | list) else Reason.BROKEN_LINE


def _enter(value: Any, step: str | int) -> Any:
    if type(value) is dict:
        return value.get(step)
    return value[step] if type(value) is list and type(step) is int and step < len(value) else None


def _text(value: Any, decimal: str = ".") -> str | None:
    """A value spelled as polars spells it."""
    if value is None:
        return None
    if type(value) is str:
        return value if value.isascii() else _valid(value)
    if type(value) is float:
        return repr(value).removesuffix(".0").replace(".", decimal)
    return "[…]" if isinstance(value, dict | list) else str(value).lower()


def _valid(text: str) -> str:
    """JSON can spell half a character, which UTF-8 cannot."""
    return text.encode(errors="backslashreplace").decode()
