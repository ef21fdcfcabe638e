"""A place in a file, with enough about the file to know it again."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import msgspec
from crc32c import crc32c
from msgspec.structs import replace

from consumers import lines
from consumers.source import Block, Position, expect_kind
from online_lr.utils.arrays import Array
from online_lr.utils.files import WITNESS_BYTES, digest


class Mark(msgspec.Struct, frozen=True):
    """A cursor as it is saved. It holds hashes, and none of the file's text."""

    path: str
    stream: int
    offset: int = 0
    line: int = 0
    crc: int = 0
    """CRC-32C of all the bytes before the offset."""
    head: str = ""
    edge: str = ""
    inode: int = 0
    size: int = 0
    modified: int = 0
    """The file's size, and its time in nanoseconds, when it was last read."""
    folder: str = ""
    """Where it is stored, if it was reached through a link."""
    since: int = 0
    """Files whose last write is before this time have been read, or are older than the feed."""
    bystanders: tuple[int, ...] = ()
    """Tags of the files that were beside it while it was live."""
    retired: bool = False
    """The file is no longer followed, and is remembered so that it is not taken for a new one."""


class Cursor(msgspec.Struct, frozen=True):
    path: str
    stream: int
    offset: int = 0
    line: int = 0
    crc: int = 0
    head: bytes = b""
    """The file's first bytes."""
    edge: bytes = b""
    """The bytes just before the offset."""
    known: Mark = Mark("", 0)
    """What else is known of the file, in the fields from `inode` on."""
    others: Sequence[Mark] = ()
    """How far the feed's other files have been read."""
    numbering: Callable[[int], int] = int
    """A line's number in the file as it is stored, which may be read backwards."""

    def past(self, data: bytes, lines: int) -> Cursor:
        """The cursor after `data`, which holds this many lines."""
        return replace(
            self,
            offset=self.offset + len(data),
            line=self.line + lines,
            crc=crc32c(data, self.crc),
            head=self.head + data[: WITNESS_BYTES - len(self.head)],
            edge=(self.edge + data[-WITNESS_BYTES:])[-WITNESS_BYTES:],
        )

    def mark(self) -> Mark:
        place = {name: getattr(self, name) for name in ("path", "stream", "offset", "line", "crc")}
        hashes = {"head": digest(self.head), "edge": digest(self.edge)}
        return replace(self.known, **place, **hashes)


class FileBlock(Block):
    """The lines that follow `start`. A `stand_in` is parsed in the place of `data`."""

    def __init__(
        self, start: Cursor, data: bytes, sample: bool = False, stand_in: bytes = b""
    ) -> None:
        self.start, self.stream, self.name, self.sample = start, start.stream, start.path, sample
        self._text = stand_in or (data if data.endswith(b"\n") or not data else data + b"\n")
        self.count, self.extent = lines.count(self._text), 0 if sample else len(data)
        self.size, self.end = len(data), start.past(data, self.count)

    @property
    def content(self) -> Any:
        return self._text

    @cached_property
    def spans(self) -> tuple[Array, Array, Array]:
        return lines.spans(self._text)

    def mark(self, count: int) -> Mark:
        if count == self.count:
            return self.end.mark()
        return self.start.past(self._text[: self.spans[1][count]], count).mark()

    def position(self, messages: int) -> Position:
        return position_of([*self.start.others, self.mark(messages)])

    def place(self, index: int) -> str:
        return f"{self.name}, line {self.start.numbering(self.start.line + index + 1)}"

    def address(self, index: int) -> str:
        return f"{self.stream}@{self.start.line + index}"

    def find(self, address: str) -> int | None:
        index = int(address.rpartition("@")[2]) - self.start.line
        return index if 0 <= index < self.count and self.address(index) == address else None


def position_of(marks: Sequence[Mark]) -> Position:
    return {"kind": "file", "files": msgspec.to_builtins(sorted(marks, key=lambda m: m.stream))}


def marks_of(position: Position | None) -> list[Mark]:
    if position is None:
        return []
    expect_kind(position, "file")
    return msgspec.convert(position["files"], list[Mark])


def was_replayed(position: Position | None) -> bool:
    """Whether it is in a file, and was reached by a replay rather than a tail."""
    return any(not mark["inode"] for mark in (position or {}).get("files", [])[-1:])
