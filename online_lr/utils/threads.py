"""Work that goes on behind the loop."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any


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
