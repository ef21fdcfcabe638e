"""Predictions to a topic."""

import polars as pl

from consumers.kafka.merge import MessageBlock
from online_lr.arrays import Array
from online_lr.flow import Records
from online_lr.kafka.encoding import as_messages, json_lines
from online_lr.kafka.sender import Sender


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
            places = pl.Series([block.place(line) for line in lines], dtype=pl.String)
            rows = rows.with_columns(place=places)
        # A constant key keeps the predictions of a single model in one partition, in order.
        keys = rows["key"] if "key" in rows.columns else b""
        self._sender.send_all(self._topic, as_messages(json_lines(rows), keys))

    def written(self) -> None:
        """Messages cannot be taken back."""

    def sync(self) -> None:
        self._sender.flush()

    finish = sync

    def close(self) -> None:
        """The sender is its owner's to close."""
