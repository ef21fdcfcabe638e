"""Predictions to a topic."""

import polars as pl

from online_lr.outputs.messages import Messages, json_lines
from online_lr.outputs.producer import Producer
from online_lr.outputs.sink import Sink


class TopicSink(Sink):
    """Rows as JSON messages, keyed by symbol."""

    def __init__(self, producer: Producer, topic: str) -> None:
        self._producer, self._topic = producer, topic

    def write(self, rows: pl.DataFrame) -> None:
        # A constant key keeps the predictions of a single model in one partition, in order.
        keys = rows["key"] if "key" in rows.columns else b""
        self._producer.send_all(self._topic, Messages.of_lines(json_lines(rows), keys))

    def sync(self) -> None:
        self._producer.flush()
