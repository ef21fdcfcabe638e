"""Give each message of a block its codec. In Confluent's framing, a message begins with a zero byte
and the four of its schema's id."""

import json
import re
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from consumers.lines import gather
from consumers.source import Block
from online_lr.inputs.formats import numbers
from online_lr.inputs.formats.documents import Path, leaves
from online_lr.inputs.schemas.codec import Codec, Schema
from online_lr.settings import Settings
from online_lr.utils.arrays import Array
from online_lr.utils.errors import RunError, UsageError

if TYPE_CHECKING:
    from online_lr.inputs.schemas.registry import Registry

FRAME = 5
MOST_WITH_UNKNOWN_ID = 3
"""More are no garbage that happens to begin with a zero."""
PLAIN_JSON = Codec()
_BINARY = re.compile("[\0-\b\x0e-\x1f\ufffd]")


class Decoded:
    """A block's messages. They are decoded only as far as they are asked for."""

    def __init__(
        self, spans: tuple[Array, Array, Array], groups: list[tuple[Codec, Array, int]]
    ) -> None:
        """Each group has a codec, its messages, and how many bytes come before their bodies."""
        self._buffer, self._starts, self._sizes = spans
        self.count, self._groups = len(self._starts), groups
        self._which = np.full(self.count, -1)
        for number, (_, rows, _) in enumerate(groups):
            self._which[rows] = number

    def line(self, index: int) -> bytes:
        """As JSON, or else as words that no one could take for it."""
        message = self._buffer[self._starts[index] :][: self._sizes[index]].tobytes()
        if self._which[index] < 0:
            return b"no known schema: 0x" + message[:200].hex().encode()
        codec, _, before = self._groups[self._which[index]]
        try:
            return codec.document(message[before:]) if message else b""
        except Exception:  # Each library has its own, and garbage can cause any.
            return b"does not fit its schema: 0x" + message[:200].hex().encode()

    def lines(self, indices: Array) -> list[bytes]:
        return list(map(self.line, indices.tolist()))

    def columns(
        self, values: Sequence[Path], texts: Sequence[Path]
    ) -> tuple[pl.DataFrame, list[pl.Series], Array]:
        """As a format's `parse_fast` gives them."""
        parts: list[pl.DataFrame] = []
        order = np.full(self.count, -1)
        for codec, rows, before in self._groups:
            spans = self._buffer, self._starts[rows] + before, self._sizes[rows] - before
            try:
                found = codec.columns(*spans, [*values, *texts])
            except ValueError, pl.exceptions.PolarsError:
                found = None
            if found:
                cells, read = found[0], rows[found[1]]
                typed = [
                    *map(numbers.as_floats, cells[: len(values)]),
                    *map(_text, cells[len(values) :]),
                ]
                order[read] = sum(map(len, parts)) + np.arange(len(read))
                parts.append(pl.DataFrame({str(at): each for at, each in enumerate(typed)}))
        if not parts:
            raise pl.exceptions.ComputeError("each message must be read alone")
        frame = pl.concat(parts)
        if not np.array_equal(order, np.arange(self.count)):
            frame = frame[pl.Series(order).set(pl.Series(order < 0), None)]
        found_texts = [each.alias("") for each in frame.get_columns()[len(values) :]]
        return frame[:, : len(values)], found_texts, order < 0


def _text(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_float():
        return cells.cast(pl.Float64).cast(pl.String).str.strip_suffix(".0")
    return cells.cast(pl.String)


class Decoder:
    def __init__(self, registry: Registry | None, plain: Codec) -> None:
        """`plain` is for the messages that are not framed."""
        self.registry, self._plain = registry, plain
        self._codecs: dict[int, Codec] = {}
        self._of_keys: dict[int, Codec | None] = {}
        self._unknown = Counter[int]()

    @classmethod
    def of(cls, settings: Settings) -> Decoder | None:
        if not (settings.schema or settings.schema_registry):
            return None
        plain = compiled(Schema.read(settings.schema), settings.schema) if settings.schema else None
        return cls(open_registry(settings), plain or PLAIN_JSON)

    def __call__(self, block: Block) -> bytes | Decoded:
        buffer, starts, sizes = block.spans
        ids = schema_ids(block) if self.registry else np.full(block.count, -1)
        groups = []
        for number in (
            [int(ids[0])] if len(ids) and (ids == ids[0]).all() else np.unique(ids).tolist()
        ):
            rows = np.flatnonzero(ids == number)
            if number < 0:
                groups.append((self._plain, rows, 0))
            elif codec := self._codec(number, block.place(rows[0]), len(rows)):
                inner = codec.framed(buffer, starts[rows] + FRAME, sizes[rows] - FRAME)
                groups += [(each, rows[its], FRAME + before) for each, its, before in inner]
        if sum(len(rows) for codec, rows, _ in groups if type(codec) is Codec) == block.count:
            return gather(buffer, starts + FRAME * (ids >= 0), sizes - FRAME * (ids >= 0))
        return Decoded(block.spans, groups)

    def _codec(self, number: int, place: str, messages: int) -> Codec | None:
        assert self.registry
        if number not in self._codecs:
            # A copy of the registry may not have heard of a new schema yet.
            for pause in (0, 0.3, 1) if number < 1 << 24 else (0,):
                time.sleep(pause)
                if schema := self.registry.schema(number):
                    self._codecs[number] = compiled(schema, f"number {number}")
                    break
            else:
                self._unknown[number] += messages
                if self._unknown[number] > MOST_WITH_UNKNOWN_ID:
                    raise RunError(
                        f"{place} and others need schema {number}, which {self.registry} lacks."
                    )
        return self._codecs.get(number)

    def keys(self, lines: bytes) -> bytes:
        """A block's keys, with those that have a schema as their values, joined by slashes."""
        if not (self.registry and b"0x00" in lines):
            return lines
        keys = lines.split(b"\n")
        return b"\n".join(map({key: self._key(key) for key in set(keys)}.__getitem__, keys))

    def _key(self, spelled: bytes) -> bytes:
        assert self.registry
        if not re.fullmatch(rb"0x00([0-9a-f]{2}){5,}", spelled):
            return spelled
        message = bytes.fromhex(spelled[2:].decode())
        if (number := int.from_bytes(message[1:FRAME])) not in self._of_keys:
            schema = self.registry.schema(number)
            self._of_keys[number] = compiled(schema, f"number {number}") if schema else None
        if codec := self._of_keys[number]:
            body = np.frombuffer(message, np.uint8)[FRAME:].copy()
            with suppress(Exception):  # It only looks framed.
                ((codec, _, before),) = codec.framed(body, np.zeros(1, int), np.array([len(body)]))
                value = json.loads(codec.document(body[before:].tobytes()))
                parts = [each for _, each in leaves({"key": value}) if each not in (None, "")]
                if (text := "/".join(map(str, parts))).isprintable():
                    return text.encode()
        return spelled

    @property
    def is_up(self) -> bool:
        return not self.registry or self.registry.is_up

    def close(self) -> None:
        if self.registry:
            self.registry.close()


def open_registry(settings: Settings) -> Registry | None:
    if not settings.schema_registry:
        return None
    from online_lr.inputs.schemas.registry import Registry
    from online_lr.settings.connection import registries

    return Registry(registries(settings))


def compiled(schema: Schema, name: str) -> Codec:
    try:
        return schema.codec()
    except UsageError:
        raise
    except (ValueError, RecursionError) as error:
        raise UsageError(f"Cannot use the schema {name}: {str(error).rstrip('.')}.") from None


def schema_ids(block: Block) -> Array:
    """Of each message, or -1 where it is not framed."""
    buffer, starts, sizes = block.spans
    if len(buffer) < FRAME:
        return np.full(block.count, -1)
    heads = np.lib.stride_tricks.sliding_window_view(buffer, FRAME)[
        starts.clip(max=len(buffer) - FRAME)
    ]
    ids = np.ascontiguousarray(heads[:, 1:]).view(">u4")[:, 0].astype(np.int64)
    return np.where((sizes >= FRAME) & (heads[:, 0] == 0), ids, -1)


def advice(blocks: Sequence[Block], decoder: Decoder | None) -> str | None:
    """Why a topic's first messages cannot be read, if that is a matter of schemas."""
    framed = np.concatenate([schema_ids(block) for block in blocks]) >= 0
    if 2 * framed.sum() > len(framed) and not (decoder and decoder.registry):
        return "Its messages are framed for a schema registry. Give --schema-registry URL."
    block = max(blocks, key=lambda each: each.count)
    read = decoder(block) if decoder else block.content
    first = (
        read.split(b"\n", 20)[:-1]
        if isinstance(read, bytes)
        else read.lines(np.arange(min(block.count, 20)))
    )
    if not isinstance(read, bytes):
        if not any(line[:1] in b"{[" for line in first if line):
            return f"No message can be read. The first: {first[0][:80].decode(errors='replace')}"
    elif 2 * sum(bool(_BINARY.search(each.decode(errors="replace"))) for each in first) > len(
        first
    ):
        return "Its messages are not UTF-8 text. Give their --schema FILE, or their --encoding."
    return None
