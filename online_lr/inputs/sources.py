"""The kinds of source, in one table."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from consumers.replay import Replay
from consumers.source import Position, Source
from consumers.tail import NONE_YET, Tail
from online_lr.settings import Settings
from online_lr.settings.options import Group, Schemas, Topic, names_of, spell
from online_lr.utils.errors import UsageError, shorten

if TYPE_CHECKING:
    from online_lr.inputs.reader import Reader


@dataclass(frozen=True)
class Input:
    """What a command is to read."""

    kind: str
    names: tuple[str, ...]
    """Files, or topics."""

    def __post_init__(self) -> None:
        if SOURCES[self.kind].position == "topic":  # No topic has a comma in its name.
            topics = (each.strip() for name in self.names for each in name.split(","))
            object.__setattr__(self, "names", tuple(dict.fromkeys(topics)))

    def __str__(self) -> str:
        return self.names[0] + (f" and {len(self.names) - 1} more" if self.names[1:] else "")

    @property
    def is_live(self) -> bool:
        return SOURCES[self.kind].is_live

    @property
    def files(self) -> list[str]:
        return [
            name for name in self.names if SOURCES[self.kind].position == "file" and name != "-"
        ]

    def size(self) -> int | None:
        """The bytes to replay, where they are known."""
        if self.is_live or not all(map(os.path.isfile, self.names)):
            return None
        return sum(map(os.path.getsize, self.names))

    def check(self, settings: Settings) -> None:
        """Refuse what this source would ignore."""
        if self.is_live and self.files[1:]:
            raise UsageError(f"{self.kind} reads one file, not {self}.")
        for name in sorted(settings.given - set(SOURCES[self.kind].options)):
            takers = [kind for kind, source in SOURCES.items() if name in source.options]
            if takers and settings.asks_for(name):
                raise UsageError(f"{spell(name)} is for {' and '.join(takers)}, not {self.kind}.")

    def open(self, settings: Settings, position: Position | None, reader: Reader | None) -> Source:
        """The `reader` that will parse it can tell which columns are used, and records' times."""
        return SOURCES[self.kind].open(self, settings, position, reader)


def _replay(
    given: Input, settings: Settings, position: Position | None, reader: Reader | None
) -> Source:
    from online_lr.inputs.files.opener import Opener

    for name in given.files:
        if not os.path.exists(name):
            raise UsageError(f"Cannot read {name}: there is no such file.")
    return Replay(
        given.names, position, Opener(settings, reader.columns_used if reader else lambda _: None)
    )


def _tail(given: Input, settings: Settings, position: Position | None, _: Reader | None) -> Source:
    if settings.start not in ("earliest", "latest"):
        raise UsageError("For a file, --start is earliest or latest.")
    if (settings.encoding or "").startswith(("utf-16", "utf-32")):
        raise UsageError(f"A file in {settings.encoding} can be replayed, but not tailed.")
    return Tail(given.names[0], position, from_end=settings.start == "latest")


def _kafka(
    given: Input, settings: Settings, position: Position | None, reader: Reader | None
) -> Source:
    from consumers.kafka import start, topic
    from consumers.kafka.subscription import Subscription
    from online_lr.inputs.times import RecordClock
    from online_lr.settings.connection import connection

    span = settings.partitions, start.parse_start(settings.start), settings.stop_at_end
    topics = Subscription(given.names, settings.output_topic)
    reading = start.Reading(topics, *span, settings.mirror_group, accept_loss=settings.new_source)
    # Time matters across partitions only where one model takes the records of them all.
    clock = RecordClock(reader.twin()) if reader and settings.timed and not settings.key else None
    return topic.Topics(connection(settings), reading, position, clock)


@dataclass(frozen=True)
class SourceKind:
    open: Callable[[Input, Settings, Position | None, Reader | None], Source]
    is_live: bool
    position: str
    """The `kind` of its positions."""
    options: tuple[str, ...]
    """Options that are only for it, or for it and some others."""


SOURCES = {
    "replay": SourceKind(_replay, False, "file", ("order", "sheet", "table")),
    "tail": SourceKind(_tail, True, "file", ("start",)),
    "kafka": SourceKind(_kafka, True, "topic", ("start", *names_of(Topic, Group, Schemas))),
}


def describe(position: Position | None) -> str:
    match position:
        case {"files": [*_, last]} if last["stream"] != NONE_YET:
            return f"{last['path']}, after line {last['line']:,}"
        case {"files": _}:
            return "waiting for the file"
        case {"topic": topic, "offsets": offsets}:
            listed = "; ".join(f"{number}: {offset:,}" for number, offset in offsets.items())
            return f"topic {topic}, next offsets {shorten(listed, 200)}"
    return "none"
