"""Send messages to Kafka, never far ahead of what the brokers have confirmed."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from kafka import KafkaProducer, TopicPartition, errors

from consumers.kafka import internals
from consumers.kafka.cluster import Cluster, explain
from online_lr.outputs import packing
from online_lr.outputs.messages import NO_KEY, Messages
from online_lr.utils.arrays import Array
from online_lr.utils.errors import RunError

log = logging.getLogger(__name__)

MOST_UNCONFIRMED_BYTES, MOST_IN_A_TRANSACTION = 16 << 20, 1 << 18
"""Before more is sent. A transaction must be able to end soon, even under a quota."""
FUTURE_BYTES = 2000
"""About what a message that goes alone takes up besides its value."""
BATCH_BYTES, SAFE_BATCH_BYTES = 500_000, 60_000
"""The second is for where a topic's limit is not known. By default that is 1 MB."""
FEW = 20
"""So few messages for a partition go one by one, which lets them join a batch that waits."""
PATIENCE_SECONDS = 5
REMIND_SECONDS = 60


class Producer:
    def __init__(self, cluster: Cluster, stop: threading.Event, **options: Any) -> None:
        self._address, self._stop = cluster.address, stop
        # An outage is waited out, however long it lasts.
        defaults = {"delivery_timeout_ms": 2**31 - 1, "max_block_ms": 30_000}
        defaults |= {"batch_size": SAFE_BATCH_BYTES, "request_timeout_ms": 2000 * PATIENCE_SECONDS}
        self.client = cluster.client(KafkaProducer, **defaults | options)
        internals.never_split(self.client)
        self._batch_limit = cache(cluster.batch_limit)
        self._in_transactions = "transactional_id" in options
        self._unconfirmed = deque[tuple[Any, int]]()  # Futures, and the bytes that each stands for.
        self._bytes = self._turn = 0
        self._warn_at = 0.0
        self._errors: list[Exception] = []

    def send(
        self, topic: str, value: bytes, key: bytes | None, partition: int | None = None
    ) -> None:
        with self._explaining():
            self._throttle()
            sent = self.client.send(topic, value, key, partition=partition)
            self._track(sent, len(value) + FUTURE_BYTES)

    def send_all(self, topic: str, messages: Messages) -> None:
        """A key goes to the partition that Java clients choose. Messages with none take turns."""
        with self._explaining():
            self._throttle()
            partitions = self._partitions(topic, messages)
            for partition in np.flatnonzero(np.bincount(partitions)).tolist():
                its = messages.only(np.flatnonzero(partitions == partition))
                if len(its) >= FEW:
                    size = min(self._batch_limit(topic) or SAFE_BATCH_BYTES, BATCH_BYTES)
                    place = TopicPartition(topic, partition)
                    for packed, count in packing.batches(its, size):
                        sent = internals.enqueue(self.client, place, packed, count)
                        self._track(sent, len(packed))
                else:
                    for key, value in its:
                        self.send(topic, value, key, partition)

    def _partitions(self, topic: str, messages: Messages) -> Array:
        hashes, turns = messages.rows["hash"], self._turn + np.arange(len(messages))
        self._turn += len(messages)
        return np.where(hashes == NO_KEY, turns, hashes) % len(self.client.partitions_for(topic))

    def _track(self, sent: Any, size: int) -> None:
        self._unconfirmed.append((sent.add_errback(self._errors.append), size))
        self._bytes += size

    def _throttle(self) -> None:
        """Wait for the oldest messages while too many bytes are on their way."""
        most = MOST_IN_A_TRANSACTION if self._in_transactions else MOST_UNCONFIRMED_BYTES
        queue = self._unconfirmed
        while queue and (queue[0][0].is_done or self._bytes > most):
            self.wait(lambda: queue[0][0].is_done or queue[0][0].get(1))
            self._bytes -= queue.popleft()[1]
        self._check()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except errors.KafkaError as error:
            raise self._failure(error) from error

    def flush(self) -> None:
        with self._explaining():
            self.wait(lambda: self.client.flush(1))
        self._check()

    def _check(self) -> None:
        if self._errors:
            raise self._failure(self._errors[0]) from self._errors[0]

    def wait(self, attempt: Callable[[], object]) -> None:
        """Repeat an attempt that times out. Slow is not dead: give up only after a silence, and
        only if the run is being stopped or this is a transaction, which kafka-python may never
        resume after an outage."""
        alive_at, left = time.monotonic(), None
        while True:
            try:
                attempt()
                return
            except errors.KafkaTimeoutError as error:
                before, left = left, sum(not sent.is_done for sent, _ in self._unconfirmed.copy())
                if internals.is_throttled(self.client):
                    self._warn("Kafka at %s is slowing this run to its quota.")
                    alive_at = time.monotonic()
                elif before and left < before:
                    alive_at = time.monotonic()
                elif (silence := time.monotonic() - alive_at) >= PATIENCE_SECONDS:
                    is_lost = self._in_transactions and silence >= 2 * PATIENCE_SECONDS
                    if is_lost or self._stop.is_set():
                        raise self._failure(error) from error
                    self._warn("Kafka at %s is not taking messages. Waiting.")

    def _warn(self, message: str) -> None:
        if time.monotonic() >= self._warn_at:
            self._warn_at = time.monotonic() + REMIND_SECONDS
            log.warning(message, self._address)

    def promptly(self, call: Callable[[], object]) -> None:
        """Make a call that has no timeout of its own, and give up on it if it hangs."""
        outcome = Future[object]()

        def work() -> None:
            try:
                outcome.set_result(call())
            except BaseException as error:
                outcome.set_exception(error)

        def look() -> None:
            if not wait([outcome], 1).done:
                raise errors.KafkaTimeoutError("no answer about the transaction")

        threading.Thread(target=work, daemon=True).start()
        self.wait(look)
        outcome.result()

    def _failure(self, error: Exception) -> RunError:
        return RunError(f"Cannot write to Kafka at {self._address}: {explain(error)}")

    def close(self) -> None:
        try:
            self.client.close(timeout=1)
        except errors.KafkaError:
            internals.abandon(self.client)
