"""Send messages to Kafka, never far ahead of what the brokers have confirmed."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any

import numpy as np
from kafka import KafkaProducer, TopicPartition, errors
from kafka.partitioner import murmur2

from consumers.kafka import packing
from consumers.kafka.cluster import Cluster
from online_lr.arrays import Array
from online_lr.errors import Failure

log = logging.getLogger(__name__)

MOST_UNCONFIRMED = 100_000
FEW = 20
"""So few messages for a partition go one by one, which lets them join a batch that waits."""
PATIENCE_SECONDS = 5


@lru_cache(100_000)
def _hash(key: bytes) -> int:
    return int(murmur2(key)) & 0x7FFFFFFF


class Sender:
    def __init__(self, cluster: Cluster, stop: threading.Event, **options: Any) -> None:
        self._address, self._stop = cluster.address, stop
        # An outage is waited out, however long it lasts.
        defaults = {"delivery_timeout_ms": 2**31 - 1, "max_block_ms": 30_000}
        defaults["batch_size"] = packing.BATCH_BYTES
        self.producer = cluster.client(KafkaProducer, **defaults | options)
        self._in_transactions = "transactional_id" in options
        self._unconfirmed = self._turn = 0
        self._errors: list[Exception] = []

    def send(
        self, topic: str, value: bytes, key: bytes | None, partition: int | None = None
    ) -> None:
        with self._sending(10):  # Each has a future, and so weighs more.
            sent = self.producer.send(topic, value, key, partition=partition)
            sent.add_errback(self._errors.append)

    def send_all(self, topic: str, keys: Sequence[bytes | None], values: Sequence[bytes]) -> None:
        """A key goes to the partition that Java clients choose. Messages with none take turns."""
        with self._sending(len(values)):
            partitions = self._partitions(topic, keys)
            all_keys, all_values = np.array(keys, object), np.array(values, object)
            for partition in np.unique(partitions).tolist():
                its = partitions == partition
                run = all_keys[its].tolist(), all_values[its].tolist()
                if its.sum() >= FEW:
                    place = TopicPartition(topic, partition)
                    packing.enqueue(self.producer, place, *run, self._errors.append)
                else:
                    for key, value in zip(*run, strict=True):
                        self.send(topic, value, key, partition)

    def _partitions(self, topic: str, keys: Sequence[bytes | None]) -> Array:
        hashes = {key: -1 if key is None else _hash(key) for key in set(keys)}
        numbers = np.fromiter(map(hashes.__getitem__, keys), np.int64, len(keys))
        turns = np.arange(self._turn, self._turn + len(keys))
        self._turn += len(keys)
        return np.where(numbers < 0, turns, numbers) % len(self.producer.partitions_for(topic))

    @contextmanager
    def _sending(self, weight: int) -> Iterator[None]:
        try:
            yield
        except errors.KafkaError as error:
            raise self._failure(error) from error
        self._unconfirmed += weight
        if self._unconfirmed >= MOST_UNCONFIRMED:
            self.flush()

    def flush(self) -> None:
        self._unconfirmed = 0
        self.wait(lambda: self.producer.flush(PATIENCE_SECONDS))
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

    def _failure(self, error: Exception) -> Failure:
        cause = str(error)
        if isinstance(error, errors.MessageSizeTooLargeError):
            cause = "a message or a batch is larger than the topic's max.message.bytes allows."
        return Failure(f"Cannot write to Kafka at {self._address}: {cause}")

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self.producer.close(timeout=1)
