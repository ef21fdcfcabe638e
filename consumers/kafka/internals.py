"""Every use of kafka-python's private parts. Its version is pinned, and a test checks each of them.

Its `poll()` and `send()` make a Python object of each record, which costs many times more than
learning one. Only those steps are replaced. The library still fetches, checks, decompresses,
numbers, retries and runs the transactions.
"""

import time
from collections.abc import Iterator
from contextlib import suppress
from selectors import EVENT_READ, SelectorKey
from typing import Any

from kafka import KafkaProducer, OffsetAndMetadata, TopicPartition, errors
from kafka.consumer.fetcher import Fetcher
from kafka.producer.future import FutureRecordMetadata
from kafka.producer.producer_batch import ProducerBatch
from kafka.record.memory_records import MemoryRecordsBuilder

from consumers.kafka import batches
from consumers.source import BLOCK_BYTES
from online_lr.utils.errors import RunError


def _overwrite(owner: Any, **attributes: Any) -> None:
    """Plain assignment would not notice that one of them has been renamed."""
    for name, value in attributes.items():
        getattr(owner, name)
        setattr(owner, name, value)


def _network(client: Any) -> Any:
    return client._sender._client._manager if isinstance(client, KafkaProducer) else client._manager


def connect(kind: Any, options: dict[str, Any], setup_ms: int) -> Any:
    """A client that creates no topic, and gives a broker only so long to accept a connection."""
    client = kind.__new__(kind)
    try:
        client.__init__(**options)
    except errors.KafkaTimeoutError:
        if kind is not KafkaProducer:  # Its thread and its sockets would stay for good.
            client._net.close()
        raise
    # It takes an option of the first name, but does not pass it on to where it is used.
    _network(client).cluster.config["allow_auto_create_topics"] = False
    _network(client).config["socket_connection_setup_timeout_ms"] = setup_ms
    return client


class _BulkRecords(Fetcher.PartitionRecords):  # type: ignore[misc]
    next_fetch_offset: int
    leader_epoch: int

    def _unpack_records(self, place: Any, records: Any, *_: Any) -> Iterator[batches.Fetched]:
        payloads, heads, size = [], [], 0
        while (batch := records.next_batch()) is not None:
            if batch.magic != 2:
                raise RunError(f"{place.topic} is in a format from before Kafka 0.11.")
            if not batch.validate_crc():
                raise errors.CorruptRecordError(f"{place}, offset {batch.base_offset}")
            self.leader_epoch = batch.leader_epoch
            self.next_fetch_offset = max(batch.next_offset, self.next_fetch_offset)
            if self._is_data(batch):
                batch._maybe_uncompress()
                payloads.append(payload := memoryview(batch._buffer)[batch._pos :])
                appended = batch.max_timestamp if batch.timestamp_type else -1
                first = batch.leader_epoch, batch.base_offset, batch.first_timestamp
                heads.append((len(payload), batch.records_count, *first, appended))
                if (size := size + len(payload)) >= 2 * BLOCK_BYTES:  # Well compressed data.
                    yield self._index(payloads, heads)
                    payloads, heads, size = [], [], 0
        yield self._index(payloads, heads)
        self.drain()

    def _is_data(self, batch: Any) -> bool:
        if batch.is_transactional:
            self._consume_aborted_transactions_up_to(batch.last_offset)
            # Compaction can leave a control batch empty.
            if batch.records_count and self._contains_abort_marker(batch):
                self.aborted_producer_ids.discard(batch.producer_id)
            return not (batch.is_control_batch or self._is_batch_aborted(batch))
        return not batch.is_control_batch

    def _index(self, payloads: list[memoryview], heads: list[Any]) -> batches.Fetched:
        if not (found := batches.index(payloads, heads, self.fetch_offset)):
            raise errors.CorruptRecordError(f"{self.topic_partition}, after {self.fetch_offset}")
        return batches.Fetched(*found, self.next_fetch_offset, self.leader_epoch)


class BulkFetcher:
    """Makes a `read_committed` consumer's `poll()` return `Fetched` in place of records. With its
    thread stopped, `poll()` does the input and output itself, and saves four hand-overs."""

    def __init__(self, consumer: Any) -> None:
        self._net, self._fetcher = consumer._net, consumer._fetcher
        self._net.stop()
        _overwrite(self._fetcher, PartitionRecords=_BulkRecords, fetch_records=self.fetch_records)
        self._connections, self._wake_tasks = _network(consumer)._conns, self._net._process_events
        _overwrite(self._net, _process_events=self._process_events)
        self._received = memoryview(bytearray(BLOCK_BYTES))
        self.has_faltered = True
        """Set whenever a fetch fails, or cannot be sent."""

    def _process_events(self, events: list[tuple[SelectorKey, int]]) -> None:
        for key, mask in events:
            if mask != EVENT_READ or not self._receive(key.data[0]):
                self._wake_tasks([(key, mask)])

    def _receive(self, reader: Any) -> bool:
        """Do the work of this task, which reads 4 kB at a time and is slow to wake. It is still
        woken for anything but data."""
        for connection in self._connections.values():
            if reader and (transport := connection.transport) and transport._read_task is reader:
                with suppress(OSError):
                    if size := transport._sock.recv_into(self._received):
                        break
        else:
            return False
        try:
            connection.data_received(self._received[:size])
        except errors.KafkaProtocolError as error:
            transport.abort(error)
        return True

    def fetch_records(self, most: int, update_offsets: bool, timeout_ms: float) -> tuple[Any, bool]:
        """What has come, and that `poll()` need not sleep. Its own makes a task of each wait."""
        fetcher, deadline = self._fetcher, time.monotonic() + (timeout_ms + 1) / 1000
        if found := fetcher.fetched_records(most)[0]:
            return found, False
        with suppress(StopIteration):
            fetcher._send_fetches_async().send(None)  # It never waits.
        if not (asked := len(pending := fetcher._nodes_with_pending_fetch_requests)):
            self._net.poll(min(timeout_ms + 1, 20))  # For metadata, or a position's validation.
        while asked and len(pending) == asked and (left := deadline - time.monotonic()) > 0:
            self._net._poll_once(left)
        codes = [each.partition_data.error_code for each in fetcher._completed_fetches]
        self.has_faltered |= (
            not asked or any(codes) or any(f.failed() for f in fetcher._fetch_futures)
        )
        return fetcher.fetched_records(most)[0], False


def seek(consumer: Any, place: TopicPartition, offset: int, epoch: int) -> None:
    """The consumer's own `seek` takes no epoch, and so would not notice a truncated log."""
    consumer._subscription.seek(place, OffsetAndMetadata(offset, "", epoch))


def finish_rebalance(member: Any) -> None:
    """One that new partitions have begun is dropped for good, if a `poll()` times out in it."""
    member._coordinator.request_rejoin()


def never_split(producer: Any) -> None:
    """Splitting a batch that is too large needs a future for each message. Have it fail instead."""
    _overwrite(producer._sender, _can_split=lambda batch, error: False)


def enqueue(producer: Any, place: TopicPartition, packed: memoryview, count: int) -> Any:
    """Queue so many packed records as a batch, behind those sent before. Return its future."""
    if (transactions := producer._transaction_manager) and transactions.is_transactional():
        transactions.maybe_add_partition_to_transaction(place)
    records = MemoryRecordsBuilder(2, 0, batch_size=len(packed))  # Full, so `send()` adds no more.
    builder, now = records._builder, int(time.time() * 1000)
    builder._buffer += packed
    _overwrite(builder, _first_timestamp=now, _max_timestamp=now)
    _overwrite(builder, _num_records=count, _last_offset=count - 1)
    _overwrite(records, _next_offset=count)
    batch, accumulator = ProducerBatch(place, records), producer._accumulator
    sent = FutureRecordMetadata(batch.produce_future, 0, -1, None, -1, -1, -1)
    with accumulator._tp_lock(place):
        accumulator._batches[place].append(batch)
        accumulator._incomplete.add(batch)
    producer._sender.wakeup()
    return sent


def is_throttled(producer: Any) -> bool:
    """Whether a broker has told it to wait, because of a quota."""
    connections = list(_network(producer)._conns.values())
    return any(each._throttle_time > time.monotonic() for each in connections)


def abandon(producer: Any) -> None:
    """Its `close()` leaves it running if messages are stuck, and fails again when it is freed."""
    _overwrite(producer, _closed=True)
    producer._sender.force_close()
