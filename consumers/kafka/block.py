"""Messages of topics, as a block."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from kafka import TopicPartition

from consumers.kafka import batches
from consumers.kafka.subscription import keyed, spell
from consumers.lines import gather, spans
from consumers.source import Block, Position
from online_lr.utils.arrays import Array
from online_lr.utils.errors import spelled

KEY, TIMESTAMP, TOPIC, HEADER = "@key", "@timestamp", "@topic", "@header."


class MessageBlock(Block):
    are_messages = True
    _keys: bytes | None = None

    def __init__(
        self,
        buffer: Array,
        messages: Array,
        places: Sequence[TopicPartition],
        which: Array,
        before: Position,
        after: Position,
    ) -> None:
        """Message i is from the partition `places[which[i]]`."""
        self.name, self.count, self.extent = after["topic"], len(messages), len(messages)
        self.size = len(buffer)
        self._places, self._which, self.offsets = places, which, messages["offset"]
        self._buffer, self._messages, self._before, self._after = buffer, messages, before, after

    @cached_property
    def spans(self) -> tuple[Array, Array, Array]:
        return self._buffer, self._messages["value_at"], np.maximum(self._messages["value_size"], 0)

    @cached_property
    def content(self) -> bytes:
        return gather(self._buffer, self._messages["value_at"], self._messages["value_size"])

    def fields(self) -> list[str]:
        names = batches.header_names(self._buffer, self._messages[:2000])
        return [KEY, TIMESTAMP, TOPIC, *(HEADER + name.decode(errors="replace") for name in names)]

    def has_field(self, name: str) -> bool:
        return name in (KEY, TIMESTAMP, TOPIC) or name.startswith(HEADER)

    def read_keys(self, decode: Callable[[bytes], bytes]) -> None:
        self._keys = self._keys or decode(bytes(self.field(KEY)))

    def field(self, name: str) -> bytes | Array:
        if name == KEY and self._keys:
            return self._keys
        if name == TIMESTAMP:
            return self._messages["timestamp"]
        if name == TOPIC:
            text, starts, sizes = spans("".join(f"{t}\n" for t, _ in self._places).encode())
            return gather(text, starts[self._which], sizes[self._which])
        if name == KEY:
            starts, sizes = self._messages["key_at"], np.maximum(self._messages["key_size"], 0)
        else:
            wanted = name.removeprefix(HEADER).encode()
            starts, sizes = batches.header(self._buffer, self._messages, wanted)
        lines = gather(self._buffer, starts, sizes, for_newline=b"\0")
        if lines.replace(b"\n", b"").decode(errors="surrogateescape").isprintable():
            return lines
        keys = (bytes(self._buffer[at : at + size]) for at, size in zip(starts, sizes, strict=True))
        return "".join(f"{spelled(each)}\n" for each in keys).encode()

    def position(self, messages: int) -> Position:
        if messages == self.count:
            return self._after
        taken = zip(self._which[:messages].tolist(), self.offsets[:messages].tolist(), strict=True)
        moved = {self._places[which]: offset + 1 for which, offset in dict(taken).items()}
        return self._before | {"offsets": self._before["offsets"] | keyed(self._before, moved)}

    def place(self, index: int) -> str:
        return f"{spell(self._places[self._which[index]])}, offset {self.offsets[index]}"

    def address(self, index: int) -> str:
        place = self._places[self._which[index]]
        return f"{place.topic}:{place.partition}@{self.offsets[index]}"

    def find(self, address: str) -> int | None:
        alike = np.flatnonzero(self.offsets == int(address.rpartition("@")[2])).tolist()
        return next((index for index in alike if self.address(index) == address), None)

    def locate(self, indices: Array) -> dict[str, Any]:
        which, found = self._which[indices], {}
        if set(self.name) & set("*,"):
            found["topic"] = np.array([topic for topic, _ in self._places], str)[which]
        found["partition"] = np.array([number for _, number in self._places], int)[which]
        return found | {"offset": self.offsets[indices]}

    def epochs(self, indices: Array) -> Array:
        return self._messages["epoch"][indices]
