"""Lines of JSON. A column is a path into the message, such as `data.b` or `1.c.0`."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
import polars as pl

from online_lr.inputs.formats import documents, nesting, numbers
from online_lr.inputs.formats.documents import ABSENT, Path
from online_lr.inputs.formats.nesting import dotted
from online_lr.schema.counts import Reason
from online_lr.schema.dialect import ITEM, MAX_COLUMNS, Dialect, Undecided
from online_lr.settings import Settings
from online_lr.utils.arrays import Array
from online_lr.utils.errors import UsageError

if TYPE_CHECKING:
    from online_lr.inputs.schemas.decoder import Decoded

SELF_DESCRIBING = True
MOST_SAMPLED = 2000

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
    is_table = settings.columns and all(type(documents.decode(n)) is Reason for n in lines[:3])
    if is_table or settings.separator or not _is_json(lines):
        if lines and lines[0].strip() in ("{", "["):
            raise UsageError("This JSON is spread over lines. Give a message on each line.")
        return None
    messages, numbering = list(map(documents.decode, lines)), np.arange(len(lines))
    if records := nesting.find(messages, settings):
        messages, numbering = nesting.split(messages, records)
        messages, numbering = messages[:MOST_SAMPLED], numbering[:MOST_SAMPLED]
    found = _fields(messages, numbering)
    paths, aliases = _names(list(found), records, settings.columns)
    quoted = [n for n, path in paths.items() if any(type(v) is str for v in found[path].values())]
    sample = {
        name: pl.Series(
            [documents.text(found[path].get(n)) for n in range(len(messages))], dtype=pl.String
        )
        for name, path in paths.items()
    }
    dialect = Dialect(
        "json",
        list(paths),
        aliases=aliases,
        paths={name: list(path) for name, path in paths.items()},
        records=list(records or ()),
        quoted=quoted,
    )
    return dialect, sample, numbering


def _fields(messages: Sequence[Any], lines: Array) -> dict[Path, dict[int, Any]]:
    """The values at each path, by their message."""
    found: dict[Path, dict[int, Any]] = {}
    problem = "There are no JSON messages with fields in them."
    for number, (message, line) in enumerate(zip(messages, lines + 1, strict=True)):
        if message is Reason.NESTED_TOO_DEEPLY:
            problem = f"Line {line} is nested too deeply. Keep it under 900 levels."
        for count, (path, value) in enumerate(documents.leaves(message)):
            if count == MAX_COLUMNS:
                raise UsageError(f"Line {line} has more fields than the limit of {count:,}.")
            if path in found or len(found) < MAX_COLUMNS:
                found.setdefault(path, {})[number] = value
    if not found:
        raise Undecided(problem)
    return found


def _names(
    paths: list[Path],
    records: nesting.Steps | None,
    columns: Sequence[str],
) -> tuple[dict[str, Path], dict[str, str]]:
    """Each column's path, and its other names. A record's own fields come first, and have the short
    ones. `columns` name the places in a row."""
    own = (
        {p[1:]: p for p in paths if p[0] == ITEM and p[1:]}
        if records
        else dict(zip(paths, paths, strict=True))
    )
    by_place: dict[Path, str] = {(place,): name for place, name in enumerate(columns)}
    named = {by_place.get(inner, ".".join(map(str, inner))): path for inner, path in own.items()}
    aliases: dict[str, str] = {}
    if records:
        aliases = {dotted((*records, name), each): name for name in named for each in ("0", None)}
        for path in (path for path in paths if path[0] != ITEM):
            whole = nesting.in_message(path, records)
            name = f"message.{dotted(whole)}" if dotted(whole) in named else dotted(whole)
            named[name] = path
            aliases = {dotted(whole, "0"): name, dotted(whole[-len(path) :]): name} | aliases
    return named, {alias: name for alias, name in aliases.items() if alias not in named}


def parse_fast(
    data: bytes | Decoded,
    count: int,
    dialect: Dialect,
    values: Sequence[str],
    texts: Sequence[str],
) -> tuple[pl.DataFrame, list[pl.Series], Array]:
    if not isinstance(data, bytes):
        return data.columns(*([tuple(dialect.paths[n]) for n in each] for each in (values, texts)))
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
    read, doubtful = [column(name).alias("") for name in texts], np.zeros(count, bool)
    for cells in read if b"\\" in data else ():  # polars reads half a character as a NUL.
        doubtful |= cells.str.contains("\0", literal=True).fill_null(False).to_numpy()
    return floats, read, doubtful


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
    except ValueError, RecursionError:
        return False
    return line.startswith(b"{")


def parse_lenient(
    lines: pl.Series | list[Any], dialect: Dialect, values: Sequence[str], texts: Sequence[str]
) -> tuple[list[pl.Series], Array]:
    """A message that has none of the `values` is of another kind, such as a heartbeat. Records
    that were in arrays come decoded."""
    messages = lines if isinstance(lines, list) else list(map(documents.decode, lines))
    reasons = np.array([m if type(m) is Reason else 0 for m in messages], np.uint8)
    mark, is_control = "," if dialect.decimal == "," else ".", (reasons == 0) & bool(values)
    columns = []
    for name in (*values, *texts):
        cells = messages
        for step in dialect.paths[name]:
            cells = [documents.enter(cell, step) for cell in cells]
        if name in values and is_control.any():
            is_control &= np.array([cell is ABSENT for cell in cells])
        columns.append(pl.Series([documents.text(cell, mark) for cell in cells], dtype=pl.String))
    reasons[is_control] = Reason.CONTROL_MESSAGE
    return columns, reasons
