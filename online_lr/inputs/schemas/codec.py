"""What is made of a schema."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
import polars as pl

from online_lr.inputs.formats.documents import Path
from online_lr.utils.arrays import Array
from online_lr.utils.errors import UsageError, needing

AVRO, PROTOBUF, JSON = "AVRO", "PROTOBUF", "JSON"
MAX_BYTES = 8 << 20


class Codec:
    """This one is for JSON Schema, whose messages are plain JSON."""

    def document(self, body: bytes) -> bytes:
        """As a line of JSON. It may raise anything, for a bad message."""
        return body.replace(b"\n", b" ")

    def columns(
        self, buffer: Array, starts: Array, sizes: Array, paths: Sequence[Path]
    ) -> tuple[list[pl.Series], Array] | None:
        """These fields in bulk, and the messages that they are of. The others need `document`."""
        return None

    def encode(self, record: dict[str, Any]) -> bytes:
        return msgspec.json.encode(record)

    def framed(self, buffer: Array, starts: Array, sizes: Array) -> list[tuple[Codec, Array, int]]:
        """What follows a schema's id: groups of messages, each with its codec and the number of
        bytes before their bodies."""
        return [(self, np.arange(len(starts)), 0)]

    def frame(self) -> bytes:
        """Those bytes, for a writer."""
        return b""


@dataclass(frozen=True)
class Schema:
    text: str
    kind: str | None = None
    references: Mapping[str, str] = field(default_factory=dict)
    """The texts of all that it refers to, by name, each after those that it needs."""
    folder: str | None = None
    """Where a file's imports are."""
    message: str | None = None
    """Of several in a Protobuf file."""

    def guess_kind(self) -> str:
        try:
            parsed = json.loads(self.text)
        except ValueError:
            return PROTOBUF
        is_json = (
            type(parsed) is dict and {"$schema", "properties", "oneOf", "$ref"} & parsed.keys()
        )
        return JSON if is_json else AVRO

    def codec(self) -> Codec:
        """A `ValueError` says what is wrong with it."""
        if (kind := self.kind or self.guess_kind()) == AVRO:
            with needing("avro"):
                from online_lr.inputs.schemas.avro import Avro
            return Avro(self)
        if kind == PROTOBUF:
            with needing("protobuf"):
                from online_lr.inputs.schemas.protobuf import Protobuf
            return Protobuf.of(self)
        return Codec()

    @classmethod
    def read(cls, name: str) -> Schema:
        """From a file. `FILE#NAME` chooses a Protobuf message."""
        path, _, message = (name, "", "") if os.path.exists(name) else name.rpartition("#")
        try:
            with open(path or name, encoding="utf-8-sig", errors="replace") as file:
                text = file.read(MAX_BYTES)
        except OSError as error:
            raise UsageError(f"Cannot read {path or name}: {error.strerror}.") from None
        kind = {".avsc": AVRO, ".proto": PROTOBUF}.get(os.path.splitext(path)[1].lower())
        return cls(text, kind, {}, os.path.dirname(path) or ".", message or None)


def as_json(value: Any) -> bytes:
    """Decimals keep their digits, and times are in ISO 8601."""
    return msgspec.json.encode(value, enc_hook=str)


def as_in_json(cells: pl.Series) -> pl.Series:
    """The same for a column. Numbers stay numbers."""
    if isinstance(kind := cells.dtype, pl.Datetime):
        pattern = "%Y-%m-%dT%H:%M:%S%.6f" + "Z" * bool(kind.time_zone)
        return cells.dt.to_string(pattern).str.replace(".000000", "", literal=True)
    return cells if kind.is_float() or kind.is_integer() else cells.cast(pl.String)
