"""Work that goes on behind the loop."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

T = TypeVar("T")
THREADS = min(os.cpu_count() or 1, 8)


class Background:
    """One job at a time, in order. Once a job has failed, every wait raises its error."""

    def __init__(self, name: str) -> None:
        self._thread, self._job = ThreadPoolExecutor(1, name), Future[object]()
        self._job.set_result(None)

    @property
    def is_busy(self) -> bool:
        return not self._job.done()

    def start(self, job: Callable[..., object], *arguments: Any) -> None:
        self.wait()
        self._job = self._thread.submit(job, *arguments)

    def wait(self) -> None:
        self._job.result()

    def close(self) -> None:
        with self._thread:
            self.wait()


def in_parallel(calls: Sequence[Callable[[], T]]) -> list[T]:
    """Their results. This thread takes part, so calls may themselves use this."""
    if len(calls) < 2:
        return [call() for call in calls]
    helped = [_helpers.submit(call) for call in calls[1:]]
    try:
        first = calls[0]()
        own = {at: calls[at + 1]() for at in reversed(range(len(helped))) if helped[at].cancel()}
    finally:
        wait([each for each in helped if not each.cancel()])
    return [first, *(own[at] if at in own else each.result() for at, each in enumerate(helped))]


def _new_helpers() -> None:
    global _helpers
    _helpers = ThreadPoolExecutor(max(THREADS - 1, 1), "helper")


_helpers: ThreadPoolExecutor
_new_helpers()
os.register_at_fork(after_in_child=_new_helpers)  # A child has none of its parent's threads.
