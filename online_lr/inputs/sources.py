"""Open the source that a command names, at a saved position if that is of the same source."""

import logging
import os
from dataclasses import dataclass
from typing import Literal

from consumers.replay import Replay
from consumers.source import OtherSource, Position, Source
from consumers.tail import Tail
from online_lr.errors import Mistake
from online_lr.inputs.files import Files
from online_lr.settings import Settings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Input:
    kind: Literal["replay", "tail", "kafka"]
    names: tuple[str, ...]
    """Files, or a topic."""

    def __str__(self) -> str:
        return self.names[0] + (f" and {len(self.names) - 1} more" if self.names[1:] else "")

    def size(self) -> int | None:
        """The bytes to replay, where they are known."""
        if self.kind != "replay" or not all(map(os.path.isfile, self.names)):
            return None
        return sum(map(os.path.getsize, self.names))


def open_source(source: Input, settings: Settings, position: Position | None) -> Source:
    if source.kind == "kafka":
        from online_lr.kafka.connect import open_topic

        return open_topic(source.names[0], settings, position)
    if source.kind == "tail":
        if settings.start not in ("earliest", "latest"):
            raise Mistake("For a file, --start is earliest or latest.")
        if (settings.encoding or "").startswith(("utf-16", "utf-32")):
            raise Mistake(f"A file in {settings.encoding} can be replayed, but not tailed.")
        return Tail(source.names[0], position, from_end=settings.start == "latest")
    for name in source.names:
        if name != "-" and not os.path.exists(name):
            raise Mistake(f"Cannot read {name}: there is no such file.")
    return Replay(source.names, position, Files(settings))


def resume_source(
    source: Input, settings: Settings, position: Position | None, may_move: bool
) -> tuple[Source, bool]:
    """The source, and whether it carries on from `position`.

    The position is tried first even if the model may move, so that a command with `--new-source`
    can be run again after a crash without learning anything twice.
    """
    if position and not (may_move and "-" in source.names):
        try:
            return open_source(source, settings, position), True
        except OtherSource as cause:
            if not may_move:
                raise Mistake(
                    f"{cause} To carry the model on to this source, add --new-source. "
                    "To start a new model, add --fresh or use another --state."
                ) from None
            log.info("Carrying the model on to %s.", source)
    return open_source(source, settings, None), False
