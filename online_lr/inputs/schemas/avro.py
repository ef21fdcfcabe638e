"""Avro. fastavro reads any message, and polars reads many at once where the schema is plain."""

import io
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path as File
from typing import IO, Any

import fastavro
import numpy as np
import polars as pl
from fastavro.schema import SchemaParseException, UnknownType

from online_lr.inputs.formats.documents import Path
from online_lr.inputs.schemas.codec import Codec, Schema, as_in_json, as_json
from online_lr.utils.arrays import Array
from online_lr.utils.binary import concatenate, zigzag
from online_lr.utils.jit import kernel

FIXED, NUMBER, BYTES, OPTIONAL = range(4)
"""The steps of a layout. Each has two numbers: a size, bounds, or which branch is null and how many
steps the other has."""
_ANY, _INT = (-(2**63), 2**63 - 1), (-(2**31), 2**31 - 1)
_PRIMITIVES = {"float": (FIXED, 4, 0), "double": (FIXED, 8, 0), "boolean": (NUMBER, -1, 0)}
_PRIMITIVES |= {"int": (NUMBER, *_INT), "long": (NUMBER, *_ANY)}
_PRIMITIVES |= dict.fromkeys(("string", "bytes"), (BYTES, 0, 2**31))
_TIMES = {"date": 1, "timestamp-millis": 86_400_000, "timestamp-micros": 86_400_000_000}
"""With their units in a day."""
_SYNC = b"online-lr, avro."


class _NotPlain(Exception):
    """polars cannot read it: an array, a map, a wider union, or a record within itself."""


class Avro(Codec):
    def __init__(self, schema: Schema) -> None:
        self._named: dict[str, Any] = {}
        try:
            for text in schema.references.values():
                fastavro.parse_schema(json.loads(text), self._named)
            self._schema = self._parse(json.loads(schema.text), schema.folder)
        except (SchemaParseException, UnknownType, TypeError, KeyError, AttributeError) as error:
            raise ValueError(f"{type(error).__name__}: {error}") from None
        self._steps: list[tuple[int, int, int]] = []
        self._leaves: dict[Path, list[str] | bool] = {}
        """Whether a field can be read in bulk, or else its enum's symbols."""
        self._header: bytes | None = None
        with suppress(_NotPlain, RecursionError):
            if (plain := self._plain(self._schema, ()))["type"] == "record":
                fastavro.writer(header := io.BytesIO(), plain, [], sync_marker=_SYNC)
                self._header, self._layout = header.getvalue(), np.array(self._steps, np.int64)

    def _parse(self, schema: Any, folder: str | None) -> Any:
        """A type that it lacks may be in `NAME.avsc` beside its file."""
        try:
            fastavro.parse_schema(schema, dict(self._named))  # A failure would leave half of it.
        except UnknownType as unknown:
            if not (folder and (file := File(folder, f"{unknown.name}.avsc")).is_file()):
                raise
            self._parse(json.loads(file.read_bytes()), folder)
            return self._parse(schema, folder)
        return fastavro.parse_schema(schema, self._named)

    def _plain(self, kind: Any, path: Path) -> Any:
        """The same encoding in the terms that polars knows. It notes the layout on the way."""
        if isinstance(kind, list):
            if len(kind) != 2 or "null" not in kind or len(self._steps) > 100_000:
                raise _NotPlain
            at, null = len(self._steps), kind.index("null")
            self._steps.append((OPTIONAL, null, 0))
            inner = self._plain(kind[1 - null], path)
            self._steps[at] = OPTIONAL, null, len(self._steps) - at - 1
            return [inner, "null"] if null else ["null", inner]
        kind = self._named.get(kind, {"type": kind}) if isinstance(kind, str) else kind
        name, logical = kind["type"], kind.get("logicalType")
        unique = f"T{len(self._steps)}_{len(path)}"
        if name == "record" and kind["fields"] and len(path) < 32 and len(self._steps) < 100_000:
            fields = [
                (f["name"], self._plain(f["type"], (*path, f["name"]))) for f in kind["fields"]
            ]
            return {
                "type": name,
                "name": unique,
                "fields": [{"name": n, "type": t} for n, t in fields],
            }
        plain: dict[str, Any] = {"type": name}
        self._leaves[path] = name not in ("bytes", "fixed") and logical is None
        if name == "enum":
            step, plain["type"] = (NUMBER, 0, len(kind["symbols"]) - 1), "int"
            self._leaves[path] = kind["symbols"]
        elif name == "fixed":
            step, plain = (FIXED, kind["size"], 0), plain | {"name": unique, "size": kind["size"]}
        elif isinstance(name, str) and name in _PRIMITIVES:
            step = _PRIMITIVES[name]
        else:
            raise _NotPlain
        if logical == "decimal" and kind["precision"] <= 38 and kind.get("size", 1) <= 16:
            digits = len(str(2 ** (8 * kind.get("size", 16) - 1))) - 1
            plain |= {"logicalType": logical, "precision": digits, "scale": kind.get("scale", 0)}
            step, self._leaves[path] = step if name == "fixed" else (BYTES, 1, 15), True
        elif logical in _TIMES and step[0] == NUMBER:  # Within Python's years.
            step = NUMBER, -700_000 * _TIMES[logical], 2_900_000 * _TIMES[logical]
            plain["logicalType"], self._leaves[path] = logical, True
        self._steps.append(step)
        return plain if len(plain) > 1 or not path else plain["type"]

    def document(self, body: bytes) -> bytes:
        record = fastavro.schemaless_reader(stream := io.BytesIO(body), self._schema, None)
        if stream.tell() < len(body):
            raise ValueError("it is longer than its schema")
        return as_json(record)

    def columns(
        self, buffer: Array, starts: Array, sizes: Array, paths: Sequence[Path]
    ) -> tuple[list[pl.Series], Array] | None:
        """Bodies laid end to end are a block of an Avro file. One bad message would shift all that
        follow it, so each is first held to the layout."""
        if not (self._header and all(map(self._leaves.get, paths))):
            return None
        _fit(self._layout, buffer, starts, sizes, fits := np.empty(len(starts), bool))
        if not len(rows := np.flatnonzero(fits)):
            return None
        file = io.BytesIO()
        file.write(self._header)
        for number in (len(rows), int(sizes[rows].sum())):
            fastavro.schemaless_writer(file, "long", number)
        file.writelines([concatenate(buffer, starts[rows], sizes[rows]).data, _SYNC])
        file.seek(0)
        frame = pl.read_avro(file)
        return [self._column(frame, path) for path in paths], rows

    def _column(self, frame: pl.DataFrame, path: Path) -> pl.Series:
        cells = frame.get_column(str(path[0]))
        for step in path[1:]:
            cells = cells.struct[str(step)]
        symbols = self._leaves[path]
        return pl.Series(symbols).gather(cells) if isinstance(symbols, list) else as_in_json(cells)

    def encode(self, record: dict[str, Any]) -> bytes:
        fastavro.schemaless_writer(body := io.BytesIO(), self._schema, record)
        return body.getvalue()


def file_lines(file: IO[bytes]) -> Iterator[bytes]:
    """The records of an Avro file, as JSON."""
    return (as_json(record) + b"\n" for record in fastavro.reader(file))


@kernel
def _fit(layout: Array, buffer: Array, starts: Array, sizes: Array, fits: Array) -> None:
    for i in range(len(starts)):
        at, end, step = starts[i], starts[i] + sizes[i], 0
        while step < len(layout) and at <= end:
            kind, low, high = layout[step, 0], layout[step, 1], layout[step, 2]
            step += 1
            if kind == FIXED:
                at += low
                continue
            value, at = zigzag(buffer, at, end)
            if kind == OPTIONAL:
                step += high * (value == low)
                low, high = 0, 1
            at = at + value * (kind == BYTES) if low <= value <= high else end + 1
        fits[i] = at == end
