"""Predictions to a topic."""

from typing import NamedTuple

import polars as pl

from online_lr.outputs.messages import Messages
from online_lr.outputs.producer import Producer
from online_lr.outputs.sink import Sink
from online_lr.outputs.table import Table
from online_lr.utils.arrays import Array


class Sent(NamedTuple):
    """The place in one partition of the last record whose predictions have gone out."""

    offset: int
    item: int
    epoch: int
    """Its leader epoch. A record of a later one is new, even if a cut log has reused its offset."""


class TopicSink(Sink):
    """Rows as JSON messages, keyed by symbol."""

    def __init__(self, producer: Producer, topic: str, sent: Sent | None = None) -> None:
        """The records up to the one that was `sent` may be learned again, and their predictions
        are not repeated."""
        self._producer, self._topic, self._before = producer, topic, sent
        self.sent = sent
        """Where that may be ahead of the last checkpoint."""

    def checkpointed(self) -> None:
        self.sent = self._before

    def write(self, rows: Table) -> None:
        epochs = rows.epochs
        if self._before and len(rows):
            rows = Table.of(_after(self._before, rows.frame, epochs))
        if not len(rows):
            return
        # A constant key keeps the predictions of a single model in one partition, in order.
        text, has_keys = b"".join(rows.json_lines()), "key" in rows.names
        if rows.plain is None:
            keys = rows.frame["key"] if has_keys else b""
            self._producer.send_all(self._topic, Messages.of_lines(text, keys))
        else:
            for row, line in zip(rows.plain, text.splitlines(), strict=True):
                self._producer.send(
                    self._topic, line, row[rows.names.index("key")].encode() if has_keys else b""
                )
        last = dict(
            zip(rows.names, rows.plain[-1] if rows.plain else rows.frame.row(-1), strict=True)
        )
        self._before = None
        self.sent = Sent(last.get("offset", -1), last.get("item", 0), int(epochs[-1]))

    def sync(self) -> None:
        self._producer.flush()


def _after(sent: Sent, rows: pl.DataFrame, epochs: Array) -> pl.DataFrame:
    offset, item = pl.col("offset"), pl.col("item") if "item" in rows.columns else pl.lit(0)
    is_later = (offset > sent.offset) | ((offset == sent.offset) & (item > sent.item))
    return rows.filter(is_later | pl.Series(epochs > sent.epoch))
