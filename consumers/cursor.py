"""A place in a file, with enough about the file to know it again."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import msgspec
from crc32c import crc32c

from consumers.source import Block, Position, expect_kind

WITNESS_BYTES = 1024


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
    found: int = 0
    """When the file was first followed, in nanoseconds."""
    retired: bool = False
    """The file is no longer followed, and is remembered so that it is not taken for a new one."""


@dataclass(frozen=True)
class Cursor:
    path: str
    stream: int
    offset: int = 0
    line: int = 0
    crc: int = 0
    head: bytes = b""
    """The file's first bytes."""
    edge: bytes = b""
    """The bytes just before the offset."""
    inode: int = 0
    found: int = 0

    def past(self, data: bytes, lines: int) -> "Cursor":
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
        place = self.path, self.stream, self.offset, self.line, self.crc
        return Mark(*place, digest(self.head), digest(self.edge), self.inode, self.found)


class FileBlock(Block):
    """Lines that follow `start`. The position also holds the marks of the `others` files."""

    def __init__(self, start: Cursor, data: bytes, others: Sequence[Mark] = ()) -> None:
        self.start, self.stream, self.others = start, start.stream, tuple(others)
        self.name = start.path
        self.stored = 0
        """How far into the file as it is stored, perhaps compressed, the block reaches."""
        self.renumber: Callable[[int], int] = lambda line: line
        self.data = data if data.endswith(b"\n") or not data else data + b"\n"
        self.end = start.past(data, self.count)

    def mark(self, lines: int) -> Mark:
        if lines == self.count:
            return self.end.mark()
        return self.start.past(self.data[: self.bounds[lines]], lines).mark()

    def position(self, lines: int) -> Position:
        return position_of([*self.others, self.mark(lines)])

    def place(self, line: int) -> str:
        return f"{self.name}, line {self.renumber(self.start.line + line + 1)}"


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def position_of(marks: Sequence[Mark]) -> Position:
    return {"kind": "file", "files": msgspec.to_builtins(sorted(marks, key=lambda m: m.stream))}


def marks_of(position: Position | None) -> list[Mark]:
    if position is None:
        return []
    expect_kind(position, "file")
    return msgspec.convert(position["files"], list[Mark])
