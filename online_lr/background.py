"""Work that goes on behind the loop."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


def ahead(jobs: Iterable[Callable[[], T]], threads: int) -> Iterator[T]:
    """The jobs' results in order, with that many of the next ones under way."""
    with ThreadPoolExecutor(max(threads, 1), "ahead") as pool:
        started = deque[Future[T]]()
        for job in jobs:
            started.append(pool.submit(job))
            if len(started) > threads:
                yield started.popleft().result()
        yield from (each.result() for each in started)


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
