"""What every source offers: blocks of whole messages, and the position after any of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from online_lr.utils.arrays import Array
from online_lr.utils.errors import RunError, UsageError

type Position = dict[str, Any]
"""Plain JSON data from which a source is rebuilt. Its `kind` says which sources can take it."""

BLOCK_BYTES = 4 << 20
MAX_LINE_BYTES = 16 << 20


class Unreachable(RunError):
    """No connection could be made."""


class Deleted(RunError):
    """The source has gone while it was read."""


class OtherSource(UsageError):
    """The source is not the one that the position is from."""


class Block(ABC):
    """The messages that have arrived together. In a file, a message is a line."""

    name: str
    """The file or topic."""
    count: int
    size: int = 0
    """About how many bytes they take."""
    extent: int = 0
    """How much of the source's lag it makes up."""
    stream: int = 0
    """Which file the messages are from. Each has its own header."""
    sample: bool = False
    """They only show what the file looks like, and are not to be learned."""
    are_messages: bool = False
    """Unlike a file's lines, each is accounted for, even if it is empty."""

    @property
    @abstractmethod
    def spans(self) -> tuple[Array, Array, Array]:
        """A buffer, and where in it each message starts, and its size."""

    @property
    @abstractmethod
    def content(self) -> Any:
        """What a format parses: text with a line for each message, or else a frame."""

    def line(self, index: int) -> bytes:
        """One message, as a line of text without its end."""
        buffer, starts, sizes = self.spans
        message = bytes(buffer[starts[index] :][: sizes[index]])
        return message.replace(b"\n", b" ").rstrip(b"\r")

    def fields(self) -> list[str]:
        """The names of what is known of these messages besides their bytes."""
        return []

    def has_field(self, name: str) -> bool:
        """Whether messages of this source could have it."""
        return False

    def read_keys(self, decode: Callable[[bytes], bytes]) -> None:  # noqa: B027
        """Have the lines of the messages' keys put through this."""

    def field(self, name: str) -> bytes | Array:
        """One field of every message: as numbers, or as lines of text."""
        raise KeyError(name)

    @abstractmethod
    def position(self, messages: int) -> Position:
        """Where a new source would start in order to skip so many of the messages."""

    @abstractmethod
    def place(self, index: int) -> str:
        """Where a person would find this message."""

    @abstractmethod
    def address(self, index: int) -> str:
        """What a later run can know this message by."""

    @abstractmethod
    def find(self, address: str) -> int | None:
        """The index of that message, if it is in this block."""

    def locate(self, indices: Array) -> dict[str, Any]:
        """Columns that tell a program where these messages are."""
        return {"place": [self.place(index) for index in indices]}

    def epochs(self, indices: Array) -> Array:
        """Where a log has been cut, the messages that reuse its places have higher ones."""
        return np.zeros(len(indices), np.int64)


class Source(ABC):
    finished: bool = False
    """No more will come."""
    live: bool = True
    """Records may still be on their way."""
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

    @property
    def is_up(self) -> bool:
        """False during an outage."""
        return True

    def lag(self) -> tuple[int, str] | None:
        """How much is known to be unread, and in what unit. Any thread may ask."""
        return None

    def saved(self, position: Position) -> None:  # noqa: B027
        """Hear, from any thread, that a checkpoint now holds `position`."""


def expect_kind(position: Position, kind: str) -> None:
    if position["kind"] != kind:
        raise OtherSource(
            f"The checkpoint was reading a {position['kind']}, and this source is a {kind}."
        )
