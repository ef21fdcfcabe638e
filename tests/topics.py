import json
import threading
import time
from contextlib import contextmanager, suppress

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition, errors


class Topic:
    """A topic on the real broker, through kafka-python's stock clients."""

    def __init__(self, address, name):
        self.address, self.name = address, name
        self.words = f"{name} --brokers {address}"
        self.admin = KafkaAdminClient(bootstrap_servers=address.split(","), metadata_max_age_ms=500)
        self._producers = []

    def create(self, partitions=1, **configs):
        """Messages with old timestamps are kept too."""
        options = {"num_partitions": partitions, "configs": {"retention.ms": "-1"} | configs}
        self.admin.create_topics({self.name: options}, wait_for_metadata=True)
        return self

    def create_on(self, replicas, **configs):
        """With each partition on the given brokers, of which the first leads."""
        options = {"assignments": dict(enumerate(replicas)), "configs": configs}
        self.admin.create_topics({self.name: options}, wait_for_metadata=True)
        return self

    def recreate(self):
        self.admin.delete_topics([self.name])
        while True:
            with suppress(errors.TopicAlreadyExistsError):
                return self.create()

    def producer(self, **options):
        options = {
            "linger_ms": 5,
            "reconnect_backoff_max_ms": 500,
            "delivery_timeout_ms": 600_000,
        } | options
        self._producers.append(KafkaProducer(bootstrap_servers=self.address.split(","), **options))
        return self._producers[-1]

    def send(self, values, key=None, partition=None, producer=None):
        """Send a frame's rows as JSON, keyed by a column, or else the given values."""
        sender = producer or self.producer()
        sent = [
            sender.send(self.name, v, k, partition=partition) for k, v in _messages(values, key)
        ]
        sender.flush()
        assert all(each.succeeded() for each in sent)

    @contextmanager
    def streaming(self, table, key=None, rate=500):
        """Send the rows at a steady rate during the block, and the rest at its end."""
        sender, hurry = self.producer(), threading.Event()

        def work():
            for part in table.iter_slices(rate // 20):
                self.send(part, key, producer=sender)
                hurry.wait(0.05)

        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        try:
            yield
        finally:
            hurry.set()
            thread.join(120)

    def read(self, name=None):
        """All committed messages."""
        name = name or self.name
        options = {"isolation_level": "read_committed", "auto_offset_reset": "earliest"}
        consumer = KafkaConsumer(bootstrap_servers=self.address.split(","), **options)
        places = [TopicPartition(name, each) for each in consumer.partitions_for_topic(name)]
        consumer.assign(places)
        ends, found, deadline = consumer.end_offsets(places), [], time.monotonic() + 60
        while any(consumer.position(each) < ends[each] for each in places):
            found += [message for batch in consumer.poll(100).values() for message in batch]
            assert time.monotonic() < deadline
        consumer.close()
        return found

    def close(self):
        for client in (*self._producers, self.admin):
            client.close()


def _messages(values, key):
    if not hasattr(values, "iter_rows"):
        return [(key, value) for value in values]
    rows = values.iter_rows(named=True)
    return [(key and row[key].encode(), json.dumps(row).encode()) for row in rows]
