"""Work that goes on behind the loop."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import islice
from typing import Any

THREADS = min(os.process_cpu_count() or 1, 8)
LONGEST_KEPT = 15


class Background:
    """One job at a time, in order. Once a job has failed, every wait raises its error."""

    def __init__(self, name: str) -> None:
        self._thread = ThreadPoolExecutor(1, name)
        self._job: Future[object] | None = None

    @property
    def is_busy(self) -> bool:
        return self._job is not None and not self._job.done()

    def start(self, job: Callable[..., object], *arguments: Any) -> None:
        self.wait()
        self._job = self._thread.submit(job, *arguments)

    def wait(self) -> None:
        if self._job:
            self._job.result()
            self._job = None

    def close(self) -> None:
        with self._thread:
            self.wait()


class Rationed[T]:
    """A costly value that many may ask for. Making it takes about a hundredth of the time."""

    def __init__(self, make: Callable[[], T], seconds: float = 0.0) -> None:
        """It is kept for at least so many `seconds`."""
        self._make, self._seconds, self._lock, self._due = make, seconds, threading.Lock(), 0.0

    def __call__(self) -> T:
        with self._lock:
            if time.monotonic() >= self._due:
                start = time.thread_time()
                self._value = self._make()
                cost = time.thread_time() - start
                self._due = time.monotonic() + max(self._seconds, min(100 * cost, LONGEST_KEPT))
            return self._value


def in_parallel[T](calls: Sequence[Callable[[], T]]) -> list[T]:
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


def ahead[T](items: Iterator[T]) -> Iterator[T]:
    """The same items. Each is made on another thread while the one before is used."""
    with ThreadPoolExecutor(1, "ahead") as pool:
        coming = pool.submit(lambda: list(islice(items, 1)))
        while found := coming.result():
            coming = pool.submit(lambda: list(islice(items, 1)))
            yield found.pop()


def _new_helpers() -> None:
    global _helpers
    _helpers = ThreadPoolExecutor(max(THREADS - 1, 1), "helper")


_helpers: ThreadPoolExecutor
_new_helpers()
os.register_at_fork(after_in_child=_new_helpers)  # A child has none of its parent's threads.
