"""`publish`: a file's records as JSON messages, at a chosen rate."""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing

import numpy as np
import polars as pl

from consumers.kafka.cluster import Cluster
from consumers.source import Block
from online_lr.flow import Reason
from online_lr.kafka.connect import connection
from online_lr.kafka.sink import Sender, json_lines
from online_lr.records import messages, numbers, parquet, table
from online_lr.records.survey import Survey, head_of
from online_lr.result import Result
from online_lr.settings import Settings
from online_lr.sources import Input, open_source


def publish(
    file: str,
    topic: str,
    settings: Settings,
    rate: float | None,
    partitions: int,
    stop: threading.Event,
) -> Result:
    sent = broken = 0
    with ExitStack() as stack:
        source = stack.enter_context(closing(open_source(Input("replay", (file,)), settings, None)))
        cluster = stack.enter_context(closing(Cluster(connection(settings))))
        sender, started = None, 0.0
        for key, value in _messages(iter(lambda: source.poll(0), None), settings):
            if value is None:
                broken += 1
                continue
            if sender is None:  # Only now, so that a mistake leaves no topic behind.
                cluster.ensure(topic, partitions)
                sender = stack.enter_context(
                    closing(Sender(cluster, stop, linger_ms=0 if rate else 20))
                )
                started = time.monotonic()
            delay = started + sent / rate - time.monotonic() if rate else 0
            if stop.wait(delay) if delay > 0 else stop.is_set():
                break
            sender.send(topic, value, key)
            sent += 1
        if sender:
            sender.flush()
    return {"topic": topic, "sent": sent, "broken": broken}


def _messages(
    blocks: Iterator[Block], settings: Settings
) -> Iterator[tuple[bytes | None, bytes | None]]:
    """Each record's key and value. A broken line has no value."""
    survey, numeric = None, set[str]()
    for block in blocks:
        skip = 0
        if survey is None:
            if isinstance(block, parquet.FrameBlock):
                survey = parquet.survey(block, settings, None)
            else:
                survey = Survey.of_text(head_of(block.data), settings)
            skip, numeric = survey.dialect.skip, set(survey.numeric_columns(final=True))
            survey.refuse_ambiguous(sorted(numeric))
        dialect, key = survey.dialect, settings.key and survey.names.find(settings.key)
        if isinstance(block, parquet.FrameBlock):
            values, reasons = json_lines(block.frame), np.zeros(block.count)
            keys = block.frame[key].cast(pl.String) if key else None
        elif dialect.format == "json":
            lines = table.split_lines(block.data)
            found, reasons = messages.careful(lines, dialect, [key] if key else [])
            values, keys = lines.cast(pl.Binary).to_list(), found[0] if key else None
        else:
            names = list(dict.fromkeys(dialect.names))
            found, reasons = table.careful(table.split_lines(block.data)[skip:], dialect, names)
            columns = {
                name: pl.Series(numbers.parse(cells, survey.decimal)[0], nan_to_null=True)
                if name in numeric and name != key
                else cells
                for name, cells in zip(names, found, strict=True)
            }
            values, keys = json_lines(pl.DataFrame(columns)), columns[key] if key else None
        named = (
            [None] * len(values)
            if keys is None
            else keys.str.strip_chars().cast(pl.Binary).to_list()
        )
        for name, value, reason in zip(named, values, reasons.tolist(), strict=True):
            if reason != Reason.NOT_A_RECORD:
                yield name, None if reason else value
