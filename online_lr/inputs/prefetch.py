"""Read and parse on a thread of their own.

A backlog is parsed ahead, and taken by the calling thread. A trickle is taken on the reading thread
itself, since waking another costs more than a few records do. The two take turns.
"""

import logging
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Protocol

from consumers.source import Block, Source

log = logging.getLogger(__name__)

TICK = 0.2
"""Seconds between looks at the clock and the stop flag, on a quiet feed."""
BLOCKS_AHEAD = 3
FEW_RECORDS, FEW_BYTES = 200, 200_000
DOUBT_SECONDS, REMIND_SECONDS = 5, 60
PARSERS = 2
"""polars parses a block on many threads, but not all the time. A second block fills the gaps."""


class Parses[Parsed](Protocol):
    """Turns blocks into calls that parse them, as `Reader` does."""

    doubt: str | None

    @property
    def is_up(self) -> bool: ...
    def close(self) -> None: ...
    def read(self, block: Block) -> Iterator[Callable[[], Parsed]]: ...
    def insist(self) -> Iterator[Callable[[], Parsed]]: ...
    def finish(self) -> Iterator[Callable[[], Parsed]]: ...


class _Enough(Exception):
    """Either thread may find that no more is wanted."""


class Prefetcher[Parsed]:
    def __init__(self, source: Source, reader: Parses[Parsed]) -> None:
        self.source, self._reader = source, reader
        self.ended = False
        """Whether the source's last record has been taken."""
        self._queue = queue.Queue[Future[Parsed] | BaseException | None](BLOCKS_AHEAD)
        self._is_busy = False
        self._held, self._on_the_way = 0, deque[int]()
        """The extents of the blocks that the reader holds back, and of those not done with."""
        self._closing, self._turn = threading.Event(), threading.Lock()
        self._take: Callable[[Parsed | None], bool] | None = None
        self._thread = threading.Thread(target=self._read, name="prefetch", daemon=True)

    def run(self, take: Callable[[Parsed | None], bool]) -> None:
        """Give `take` the records as they come, and None now and then, until it returns false."""
        self._take = take
        self._thread.start()
        try:
            while True:
                try:
                    item = self._queue.get(timeout=TICK)
                except queue.Empty:
                    self._give(None)
                    continue
                if isinstance(item, BaseException):
                    raise item
                if item is None:
                    self.ended = True
                    return
                self._give(item.result())
        except _Enough:
            pass
        finally:
            with self._turn:
                self._take = None

    def _give(self, parsed: Parsed | None) -> None:
        """After `take` has failed or has had enough, it is not called again."""
        with self._turn:
            take, self._take = self._take, None
            if take and not take(parsed):
                raise _Enough
            self._take = take
            if parsed is not None:
                self._on_the_way.popleft()

    @property
    def is_up(self) -> bool:
        return self.source.is_up and self._reader.is_up

    @property
    def doubt(self) -> str | None:
        return self._reader.doubt

    def lag(self) -> tuple[int, str] | None:
        """The source's, with what has been read from it and not learned yet. Any thread may ask."""
        if lag := self.source.lag():
            held = self._held if self._reader.doubt else 0
            return lag[0] + held + sum(self._on_the_way.copy()), lag[1]
        return None

    def close(self) -> None:
        self._closing.set()
        self._reader.close()
        with suppress(queue.Empty):
            while True:
                self._queue.get_nowait()
        if self._thread.ident:
            self._thread.join(3)  # It may be stuck on a pipe or a dead broker.
        if not self._thread.is_alive():
            self.source.close()

    def _read(self) -> None:
        try:
            with ThreadPoolExecutor(PARSERS, "parser") as pool:
                for parse in self._parses():
                    self._on_the_way.append(self._held)
                    self._held = 0
                    if self._is_busy or len(self._on_the_way) > 1:
                        self._queue.put(pool.submit(parse))
                    else:
                        self._give(parse())
                    if self._closing.is_set():
                        return
            self._queue.put(None)
        except BaseException as error:
            self._queue.put(error)

    def _parses(self) -> Iterator[Callable[[], Parsed]]:
        said, since, sure_at = None, time.monotonic(), time.monotonic()
        while not (self.source.finished or self._closing.is_set()):
            if block := self.source.poll(TICK):
                self._is_busy = block.count > FEW_RECORDS or block.size > FEW_BYTES
                self._held += block.extent
                yield from self._reader.read(block)
            if (doubt := self._reader.doubt) is None:
                since = sure_at = time.monotonic()
            elif time.monotonic() - since > (REMIND_SECONDS if doubt == said else 2):
                log.warning("Waiting for more records. %s", said := doubt)
                since = time.monotonic()
            if time.monotonic() - sure_at > DOUBT_SECONDS:
                yield from self._reader.insist()
        if self.source.finished:
            yield from self._reader.finish()
