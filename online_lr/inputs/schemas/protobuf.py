"""Protobuf. Google's library reads any message, and ptars reads many at once."""

from collections.abc import Callable, Sequence
from datetime import UTC, date
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import ptars
import pyarrow as pa
from google.protobuf import json_format, message_factory
from google.protobuf.message import DecodeError

from online_lr.inputs.formats.documents import Path
from online_lr.inputs.schemas.codec import Codec, Schema, as_in_json, as_json
from online_lr.inputs.schemas.protoc import describe
from online_lr.utils.arrays import Array
from online_lr.utils.binary import concatenate
from online_lr.utils.errors import listed

_TIMESTAMP = "google.protobuf.Timestamp"
_WRAPPERS = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String")
_IN_BULK = {_TIMESTAMP, *(f"google.protobuf.{name}Value" for name in _WRAPPERS)}
_VALUES: dict[str, Callable[[Any], Any]] = dict.fromkeys(
    (*_IN_BULK, "google.type.Decimal"), lambda message: message.value
) | {
    _TIMESTAMP: lambda message: message.ToDatetime(UTC),
    "google.type.Date": lambda message: date(message.year, message.month, message.day),
    "google.type.Money": lambda message: message.units + Decimal(message.nanos).scaleb(-9),
    "confluent.type.Decimal": lambda m: f"{int.from_bytes(m.value, signed=True)}e{-m.scale}",
}
"""Messages that stand for one value."""


class Protobuf(Codec):
    def __init__(self, descriptor: Any) -> None:
        self._descriptor, self._class = descriptor, message_factory.GetMessageClass(descriptor)
        self._others: dict[tuple[int, ...], Protobuf] = {}

    @classmethod
    def of(cls, schema: Schema) -> Protobuf:
        """A file's message is the one that is named, or else the one that no other contains."""
        messages = dict(describe(schema).message_types_by_name)
        inner = {
            f.message_type
            for each in messages.values()
            for f in each.fields
            if f.message_type != each
        }
        chosen = [each for each in messages.values() if each not in inner]
        if schema.message:
            chosen = [m for m in messages.values() if schema.message in (m.name, m.full_name)]
        if not chosen or (chosen[1:] and schema.folder):
            raise ValueError(f"name its message, as in FILE#NAME. There are: {listed(messages)}")
        return cls(chosen[0])

    def framed(self, buffer: Array, starts: Array, sizes: Array) -> list[tuple[Codec, Array, int]]:
        """After the id comes a count of indexes and the indexes, which choose a message. A count of
        0 stands for the first. Each is one zigzag byte, in any file of under 64 messages."""
        groups: list[tuple[Codec, Array, int]] = []
        left = np.flatnonzero(sizes > 0)
        while len(left):
            first = buffer[starts[left[0]] :][: sizes[left[0]]]
            if len(indexes := first[: 1 + first[0] // 2]) <= first[0] // 2:
                left = left[1:]
                continue
            alike = sizes[left] >= len(indexes)
            for at, byte in enumerate(indexes):
                alike &= buffer.take(starts[left] + at, mode="clip") == byte
            if codec := self._other(tuple((indexes[1:] // 2).tolist()) or (0,)):
                groups.append((codec, left[alike], len(indexes)))
            left = left[~alike]
        return groups

    def _other(self, indexes: tuple[int, ...]) -> Protobuf | None:
        if indexes not in self._others:
            level = list(self._descriptor.file.message_types_by_name.values())
            for index in indexes:
                if index >= len(level):
                    return None
                descriptor, level = level[index], list(level[index].nested_types)
            self._others[indexes] = Protobuf(descriptor)
        return self._others[indexes]

    def frame(self) -> bytes:
        index = list(self._descriptor.file.message_types_by_name).index(self._descriptor.name)
        return bytes([2, 2 * index]) if index else b"\0"

    def document(self, body: bytes) -> bytes:
        return as_json(_as_dict(self._class.FromString(body)))

    @cached_property
    def _handler(self) -> Any:
        """None for a message that contains itself, which has no columns."""
        if _is_recursive(self._descriptor, set()):
            return None
        config = ptars.PtarsConfig(enum_repr="string", timestamp_unit="us")
        return ptars.HandlerPool([self._descriptor.file], config).get_for_message(self._descriptor)

    def columns(
        self, buffer: Array, starts: Array, sizes: Array, paths: Sequence[Path]
    ) -> tuple[list[pl.Series], Array] | None:
        if not (self._handler and all(map(self._is_plain, paths))):
            return None
        bounds = np.concatenate([[0], sizes.cumsum()]).astype(np.int32)
        parts = map(pa.py_buffer, (bounds, concatenate(buffer, starts, sizes)))
        bodies, rows = (
            pa.Array.from_buffers(pa.binary(), len(starts), [None, *parts]),
            np.arange(len(starts)),
        )
        try:
            table = self._handler.array_to_record_batch(bodies)
        except ValueError:  # One bad message fails them all.
            rows = np.flatnonzero(list(map(self._is_sound, bodies.to_pylist())))
            table = self._handler.array_to_record_batch(bodies.take(rows))
        found = []
        for top, *steps in paths:
            cells = pl.Series(table[top])
            for step in steps:
                cells = cells.struct[str(step)]
            found.append(as_in_json(cells))
        return found, rows

    def _is_sound(self, body: bytes) -> bool:
        try:
            self._class.FromString(body)
        except DecodeError:
            return False
        return True

    def _is_plain(self, path: Path) -> bool:
        inner = self._descriptor
        for step in path:
            field = inner.fields_by_name.get(step) if inner and type(step) is str else None
            if not field or field.is_repeated or field.type == field.TYPE_BYTES:
                return False
            inner = field.message_type
        return not inner or inner.full_name in _IN_BULK

    def encode(self, record: dict[str, Any]) -> bytes:
        message = json_format.ParseDict(record, self._class(), ignore_unknown_fields=True)
        return bytes(message.SerializeToString())


def _is_recursive(descriptor: Any, outer: set[Any]) -> bool:
    inner = {field.message_type for field in descriptor.fields} - {None}
    return descriptor in outer or any(_is_recursive(each, outer | {descriptor}) for each in inner)


def _as_dict(message: Any) -> Any:
    if value := _VALUES.get(message.DESCRIPTOR.full_name):
        return value(message)
    found: dict[str, Any] = {}
    for field in message.DESCRIPTOR.fields:
        given = getattr(message, field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            inner = field.message_type.fields_by_name["value"]
            found[field.name] = {str(key): _value(inner, given[key]) for key in sorted(given)}
        elif field.is_repeated:
            found[field.name] = [_value(field, each) for each in given]
        elif not field.has_presence or message.HasField(field.name):
            found[field.name] = _value(field, given)
        elif not field.containing_oneof or len(field.containing_oneof.fields) == 1:
            found[field.name] = None
    return found


def _value(field: Any, given: Any) -> Any:
    if field.enum_type and given in field.enum_type.values_by_number:
        return field.enum_type.values_by_number[given].name
    return _as_dict(given) if field.message_type else given
