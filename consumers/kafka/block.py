"""Messages of a topic, as a block."""

from functools import cached_property

import numpy as np

from consumers.lines import gather
from consumers.source import Block, Position
from online_lr.utils.arrays import Array

KEY, TIMESTAMP = "@key", "@timestamp"


class MessageBlock(Block):
    fields = (KEY, TIMESTAMP)

    def __init__(
        self, buffer: Array, messages: Array, partitions: Array, before: Position, after: Position
    ) -> None:
        self.name, self.count, self.extent = after["topic"], len(messages), len(messages)
        self.partitions, self.offsets = partitions, messages["offset"]
        self._buffer, self._messages, self._before, self._after = buffer, messages, before, after

    @cached_property
    def spans(self) -> tuple[Array, Array, Array]:
        return self._buffer, self._messages["value_at"], np.maximum(self._messages["value_size"], 0)

    @cached_property
    def content(self) -> bytes:
        return gather(*self.spans)

    def field(self, name: str) -> bytes | Array:
        if name == TIMESTAMP:
            return self._messages["timestamp"]
        starts, sizes = self._messages["key_at"], np.maximum(self._messages["key_size"], 0)
        text = gather(self._buffer, starts, sizes, for_newline=b"\0")
        if _is_text(text.replace(b"\n", b"")):
            return text
        keys = (bytes(self._buffer[at : at + size]) for at, size in zip(starts, sizes, strict=True))
        shown = (key if _is_text(key) else b"0x" + key.hex().encode() for key in keys)
        return b"\n".join([*shown, b""])

    def position(self, messages: int) -> Position:
        if messages == self.count:
            return self._after
        taken = zip(
            *(each[:messages].tolist() for each in (self.partitions, self.offsets)), strict=True
        )
        moved = {str(partition): offset + 1 for partition, offset in dict(taken).items()}
        return self._before | {"offsets": self._before["offsets"] | moved}

    def place(self, index: int) -> str:
        return f"{self.name}, partition {self.partitions[index]}, offset {self.offsets[index]}"

    def locate(self, indices: Array) -> dict[str, Array]:
        return {"partition": self.partitions[indices], "offset": self.offsets[indices]}


def _is_text(key: bytes) -> bool:
    """Binary keys, such as integers, are shown in hexadecimal so that they stay distinct."""
    return key.decode(errors="surrogateescape").isprintable()
