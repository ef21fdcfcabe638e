"""What a command hands to a run: its source, its stop signal, and those who watch it."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from online_lr.inputs.sources import Input
from online_lr.schema.results import OnlineModel, Result

if TYPE_CHECKING:
    from online_lr.pipeline.loop import Loop
    from online_lr.pipeline.model import Model


STUCK_SECONDS = 10


class Health(NamedTuple):
    keys: int
    lag: tuple[int, str] | None
    """How much is known to be unread, and in what unit."""
    is_up: bool
    unsaved: int
    """Records since the last checkpoint."""
    checkpoint_age: float | None
    blocked: float
    """Seconds for which the loop has been held up, as by an output that nothing reads."""
    silence: float | None
    """Seconds since the last record, once there has been one."""
    trouble: str | None
    """Why records come and none is learned, if that is so."""
    progress: float | None = None
    """The fraction of a replay that is done."""

    @property
    def is_stuck(self) -> bool:
        return self.blocked > STUCK_SECONDS


class Run(Protocol):
    """A loop, or a worker that has several. Any thread may ask it these."""

    def health(self) -> Health: ...

    def loops(self) -> Mapping[str, Loop[Any]]:
        """By the part of the feed that each learns."""

    def models(self) -> Sequence[Model[Any]]:
        """No two have a key in common."""

    def whole_result(self) -> Result[OnlineModel]:
        """What the run would print if it ended now."""


class Observer(Protocol):
    seconds: float
    """How long until it wants the next result."""
    models: int
    """How many keys' models that result should hold. The busiest are chosen."""

    def __call__(self, result: Result[OnlineModel], run: Run) -> None:
        """Called between blocks. Both may be kept."""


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

    def __call__(self, result: Callable[[int], Result[OnlineModel]], run: Run) -> None:
        if (observers := self._observers) and (now := time.monotonic()) >= self._due:
            taken = result(max(observer.models for observer in observers))
            cost = time.monotonic() - now
            for observer in observers:
                observer(taken, run)
            self._due = now + max(min(observer.seconds for observer in observers), 30 * cost)
