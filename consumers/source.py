"""What every source offers: blocks of whole records, and the position after any of them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Position: TypeAlias = dict[str, Any]
"""Plain JSON data from which a source is rebuilt. Its `kind` says which sources can take it."""

BLOCK_BYTES = 4 << 20
MAX_LINE_BYTES = 16 << 20


class SourceError(Exception):
    """The source cannot go on. The message names the cause and the way out."""


class Unreachable(SourceError):
    """No connection could be made."""


class WrongSource(SourceError):
    """The source cannot be read as it was asked for. The user can mend that."""


class OtherSource(WrongSource):
    """The source is not the one that the position is from."""


class Block(ABC):
    """Whatever has arrived. Each record is one line of `data`, newline included."""

    data: bytes
    name: str
    """The file or topic, for messages."""
    stream: int = 0
    """Which file the lines are from. Each has its own header."""
    sample: bool = False
    """The lines only show what the file looks like, and are not to be learned."""
    fields: tuple[str, ...] = ()
    """Names for `field`: what is known of a record besides its text."""
    used: Sequence[str] = ()
    """The columns that its reader wants. Later blocks of the file need have no others."""

    @cached_property
    def count(self) -> int:
        from consumers import lines  # It loads numba, which reading a checkpoint does not need.

        return lines.count(self.data)

    @cached_property
    def bounds(self) -> NDArray[np.intp]:
        from consumers import lines

        return lines.bounds(self.data)

    def line(self, index: int) -> bytes:
        return self.data[self.bounds[index] : self.bounds[index + 1]].rstrip(b"\r\n")

    def field(self, name: str) -> bytes | NDArray[np.int64]:
        """One of `fields` for every line: as numbers, or as lines of text."""
        raise KeyError(name)

    @abstractmethod
    def position(self, lines: int) -> Position:
        """Where a new source would start in order to skip the first `lines` lines."""

    @abstractmethod
    def place(self, line: int) -> str:
        """Where a person would find this line."""


class Source(ABC):
    finished: bool = False
    """No more will come."""
    live: bool = True
    """Records may still be on their way."""
    answers: bool = True
    """False during an outage."""
    bytes_read: int = 0
    """How much of the files, as they are stored, a replay has come through."""

    @abstractmethod
    def poll(self, timeout: float) -> Block | None:
        """The next block, or None if there is none within about `timeout` seconds."""

    @abstractmethod
    def close(self) -> None: ...

    def start(self) -> Position | None:
        """The position before the first block, where that depends on when the run began."""
        return None

    def backlog(self) -> tuple[int, str] | None:
        """How much is known to be unread, and in what unit."""
        return None

    def saved(self, position: Position) -> None:  # noqa: B027
        """Hear, from any thread, that a checkpoint now holds `position`."""


def expect_kind(position: Position, kind: str) -> None:
    if position["kind"] != kind:
        raise OtherSource(
            f"The checkpoint was reading a {position['kind']}, and this source is a {kind}."
        )
