"""Send messages to Kafka, never far ahead of what the brokers have confirmed."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from kafka import KafkaProducer, TopicPartition, errors

from consumers.kafka.cluster import Cluster
from online_lr.outputs import packing
from online_lr.outputs.messages import NO_KEY, Messages
from online_lr.utils.arrays import Array
from online_lr.utils.errors import RunError

log = logging.getLogger(__name__)

MOST_UNCONFIRMED_BYTES = 16 << 20
FUTURE_BYTES = 2000
"""About what a message that goes alone takes up besides its value."""
BATCH_BYTES, SAFE_BATCH_BYTES = 500_000, 60_000
"""The second is for where a topic's limit is not known. By default that is 1 MB."""
FEW = 20
"""So few messages for a partition go one by one, which lets them join a batch that waits."""
PATIENCE_SECONDS = 5


class Producer:
    def __init__(self, cluster: Cluster, stop: threading.Event, **options: Any) -> None:
        self._address, self._stop = cluster.address, stop
        # An outage is waited out, however long it lasts.
        defaults = {"delivery_timeout_ms": 2**31 - 1, "max_block_ms": 30_000}
        defaults["batch_size"] = SAFE_BATCH_BYTES
        self.client = cluster.client(KafkaProducer, **defaults | options)
        packing.adapt(self.client)
        self._batch_limit = cache(cluster.batch_limit)
        self._in_transactions = "transactional_id" in options
        self._unconfirmed = deque[tuple[Any, int]]()  # Futures, and the bytes that each stands for.
        self._bytes = self._turn = 0
        self._errors: list[Exception] = []

    def send(
        self, topic: str, value: bytes, key: bytes | None, partition: int | None = None
    ) -> None:
        with self._explaining():
            sent = self.client.send(topic, value, key, partition=partition)
            self._throttle(sent.add_errback(self._errors.append), len(value) + FUTURE_BYTES)

    def send_all(self, topic: str, messages: Messages) -> None:
        """A key goes to the partition that Java clients choose. Messages with none take turns."""
        with self._explaining():
            partitions = self._partitions(topic, messages)
            for partition in np.flatnonzero(np.bincount(partitions)).tolist():
                its = messages.only(np.flatnonzero(partitions == partition))
                if len(its) >= FEW:
                    size = min(self._batch_limit(topic) or SAFE_BATCH_BYTES, BATCH_BYTES)
                    place = TopicPartition(topic, partition)
                    sent = packing.enqueue(self.client, place, its, size, self._errors.append)
                    self._throttle(sent, its.size)
                else:
                    for key, value in its:
                        self.send(topic, value, key, partition)

    def _partitions(self, topic: str, messages: Messages) -> Array:
        hashes, turns = messages.rows["hash"], self._turn + np.arange(len(messages))
        self._turn += len(messages)
        return np.where(hashes == NO_KEY, turns, hashes) % len(self.client.partitions_for(topic))

    def _throttle(self, sent: Any, size: int) -> None:
        """Wait for the oldest messages while too many are on their way."""
        queue = self._unconfirmed
        queue.append((sent, size))
        self._bytes += size
        while queue and (queue[0][0].is_done or self._bytes > MOST_UNCONFIRMED_BYTES):
            self.wait(lambda: queue[0][0].is_done or queue[0][0].get(PATIENCE_SECONDS))
            self._bytes -= queue.popleft()[1]
        self._check()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except errors.KafkaError as error:
            raise self._failure(error) from error

    def flush(self) -> None:
        self.wait(lambda: self.client.flush(PATIENCE_SECONDS))
        self._check()

    def _check(self) -> None:
        if self._errors:
            raise self._failure(self._errors[0]) from self._errors[0]

    def wait(self, attempt: Callable[[], object]) -> None:
        """Repeat an attempt that times out, unless the run is being stopped.

        A transaction is given up instead: after an outage kafka-python may never resume it.
        """
        said = False
        while True:
            try:
                attempt()
                return
            except errors.KafkaTimeoutError as error:
                if self._stop.is_set() or (self._in_transactions and said):
                    raise self._failure(error) from error
                if not said:
                    log.warning("Kafka at %s is not taking messages. Waiting.", self._address)
                said = True

    def promptly(self, call: Callable[[], object]) -> None:
        """Make a call that has no timeout of its own, and give up on it if it hangs."""
        outcome = Future[object]()

        def work() -> None:
            try:
                outcome.set_result(call())
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        if not wait([outcome], 2 * PATIENCE_SECONDS).done:
            raise errors.KafkaTimeoutError("no answer about the transaction")
        outcome.result()

    def _failure(self, error: Exception) -> RunError:
        cause = str(error)
        if isinstance(error, errors.MessageSizeTooLargeError):
            cause = "a message or a batch is larger than the topic's max.message.bytes allows."
        return RunError(f"Cannot write to Kafka at {self._address}: {cause}")

    def close(self) -> None:
        try:
            self.client.close(timeout=1)
        except errors.KafkaError:
            packing.abandon(self.client)
