"""The topics that a run asks for, and how a position names their partitions."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from kafka import TopicPartition

from consumers.source import Position

_NO_FEEDS = r"__|.*\.online-lr\.(?:state|registry)$"
"""Kafka's own topics, and those of groups."""


@dataclass(frozen=True)
class Subscription:
    names: tuple[str, ...]
    """In a name, `*` stands for anything."""
    unwanted: str | None = None
    """A topic that no `*` matches, since the run writes to it."""

    def __str__(self) -> str:
        return ",".join(sorted(set(self.names)))

    @property
    def exact(self) -> list[str]:
        return sorted({name for name in self.names if "*" not in name})

    @property
    def is_open(self) -> bool:
        """Whether topics may come and go."""
        return "*" in str(self)

    @property
    def is_single(self) -> bool:
        return self.exact == [str(self)]

    @cached_property
    def pattern(self) -> str:
        never = _NO_FEEDS + (f"|{re.escape(self.unwanted)}$" if self.unwanted else "")
        wild = (".*".join(map(re.escape, name.split("*"))) for name in self.names if "*" in name)
        choices = [*map(re.escape, self.exact), *(f"(?!{never}){each}" for each in wild)]
        return f"(?:{'|'.join(choices)})$"

    def among(self, topics: Iterable[str]) -> list[str]:
        return sorted(topic for topic in topics if re.match(self.pattern, topic))


def key(position: Position, place: TopicPartition) -> str:
    """A partition goes by its number, and where there are several topics as `TOPIC:NUMBER`."""
    return str(place.partition) if place.topic == position["topic"] else f"{place[0]}:{place[1]}"


def keyed(position: Position, values: Mapping[TopicPartition, int]) -> dict[str, int]:
    return {key(position, place): value for place, value in values.items()}


def by_place(position: Position, field: str = "offsets") -> dict[TopicPartition, int]:
    parts = ((each.rpartition(":"), value) for each, value in position.get(field, {}).items())
    return {TopicPartition(topic or position["topic"], int(n)): v for (topic, _, n), v in parts}


def spell(place: TopicPartition) -> str:
    return f"{place.topic}, partition {place.partition}"
