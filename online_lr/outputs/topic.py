"""Predictions to a topic."""

from typing import NamedTuple

import polars as pl

from online_lr.outputs.messages import Messages
from online_lr.outputs.producer import Producer
from online_lr.outputs.sink import Sink
from online_lr.outputs.table import Table


class Sent(NamedTuple):
    """The place in one partition of the last record whose predictions have gone out."""

    offset: int
    item: int


class TopicSink(Sink):
    """Rows as JSON messages, keyed by symbol."""

    def __init__(
        self, producer: Producer, topic: str, sent: Sent | None = None, start: int = 0
    ) -> None:
        """The records from the offset `start` up to the one that was `sent` are being learned
        again, and their predictions are not repeated."""
        self._producer, self._topic, self._before, self._start = producer, topic, sent, start
        self.sent = sent
        """Where that is ahead of the last checkpoint."""

    def checkpointed(self, offset: int) -> None:
        self._see(offset)
        self.sent = self._before

    def _see(self, offset: int) -> None:
        if offset < self._start:  # The log was cut, so those offsets are now other records'.
            self._before = None

    def _unsent(self, rows: pl.DataFrame) -> pl.DataFrame:
        self._see(rows["offset"][0])
        if not (last := self._before):
            return rows
        offset, item = pl.col("offset"), pl.col("item") if "item" in rows.columns else pl.lit(0)
        return rows.filter((offset > last.offset) | ((offset == last.offset) & (item > last.item)))

    def write(self, rows: Table) -> None:
        if self._before and len(rows):
            rows = Table.of(self._unsent(rows.frame))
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
        self._before, self.sent = None, Sent(last.get("offset", -1), last.get("item", 0))

    def sync(self) -> None:
        self._producer.flush()
