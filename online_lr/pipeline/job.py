"""What a command hands to a run: its source, its stop signal, and those who watch it."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from online_lr.inputs.sources import Input
from online_lr.schema.results import OnlineModel, Result


class Health(NamedTuple):
    keys: int
    lag: tuple[int, str] | None
    """How much is known to be unread, and in what unit."""
    is_up: bool
    unsaved: int
    """Records since the last checkpoint."""
    checkpoint_age: float | None
    progress: float | None = None
    """The fraction of a replay that is done."""


class Observer(Protocol):
    seconds: float
    """How long until it wants the next result."""
    models: int
    """How many keys' models that result should hold. The busiest are chosen."""

    def __call__(self, result: Result[OnlineModel], health: Callable[[], Health]) -> None:
        """Called between blocks. `health` may be kept, and called later from any thread."""


@dataclass(frozen=True)
class Job:
    source: Input
    stop: threading.Event = field(default_factory=threading.Event)
    observers: Sequence[Observer] = ()
    among_topics: bool = False
    """Whether its topic is one of several that a group reads."""


class Notifier:
    """Gives observers results as often as they want, within a thirtieth of the run's time."""

    def __init__(self, observers: Sequence[Observer]) -> None:
        self._observers, self._due = observers, 0.0

    def __call__(
        self, result: Callable[[int], Result[OnlineModel]], health: Callable[[], Health]
    ) -> None:
        if (observers := self._observers) and (now := time.monotonic()) >= self._due:
            taken = result(max(observer.models for observer in observers))
            cost = time.monotonic() - now
            for observer in observers:
                observer(taken, health)
            self._due = now + max(min(observer.seconds for observer in observers), 30 * cost)
