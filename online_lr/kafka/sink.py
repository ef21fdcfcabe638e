"""Send messages to Kafka, never far ahead of what the brokers have confirmed."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any

import polars as pl
from kafka import KafkaProducer, errors

from consumers.kafka.cluster import Cluster
from consumers.kafka.merge import MessageBlock
from online_lr.arrays import Array
from online_lr.errors import Failure
from online_lr.flow import Records

log = logging.getLogger(__name__)

MOST_UNCONFIRMED = 10_000
PATIENCE_SECONDS = 5


class Sender:
    def __init__(self, cluster: Cluster, stop: threading.Event, **options: Any) -> None:
        self._cluster, self._stop = cluster, stop
        # An outage is waited out, however long it lasts.
        defaults = {"batch_size": 1 << 18, "delivery_timeout_ms": 2**31 - 1, "max_block_ms": 30_000}
        self.producer = cluster.client(KafkaProducer, **defaults | options)
        self._in_transactions = "transactional_id" in options
        self._unconfirmed = 0
        self._errors: list[Exception] = []

    def send(
        self, topic: str, value: bytes, key: bytes | None, partition: int | None = None
    ) -> None:
        try:
            self.producer.send(topic, value, key, partition=partition).add_errback(
                self._errors.append
            )
        except errors.KafkaError as error:
            raise self._failure(error) from error
        self._unconfirmed += 1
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
                    log.warning(
                        "Kafka at %s is not taking messages. Waiting.", self._cluster.address
                    )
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
        return Failure(f"Cannot write to Kafka at {self._cluster.address}: {error}")

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self.producer.close(timeout=1)


class TopicSink:
    """Predictions as JSON messages, keyed by symbol and tagged with where their record was."""

    is_new = False

    def __init__(self, sender: Sender, topic: str) -> None:
        self._sender, self._topic = sender, topic

    def write(self, rows: pl.DataFrame, records: Records, lines: Array) -> None:
        block = records.block
        if isinstance(block, MessageBlock):
            rows = rows.with_columns(partition=block.partitions[lines], offset=block.offsets[lines])
        else:
            rows = rows.with_columns(
                place=pl.Series([block.place(line) for line in lines], dtype=pl.String)
            )
        # A constant key keeps the predictions of a single model in one partition, in order.
        keys = rows["key"].cast(pl.Binary).to_list() if "key" in rows.columns else [b""] * len(rows)
        for key, value in zip(keys, json_lines(rows), strict=True):
            self._sender.send(self._topic, value, key)

    def written(self) -> None:
        """Messages cannot be taken back."""

    def sync(self) -> None:
        self._sender.flush()

    finish = sync

    def close(self) -> None:
        """The sender is its owner's to close."""


def json_lines(rows: pl.DataFrame) -> list[bytes]:
    return rows.write_ndjson().encode().split(b"\n")[:-1]
