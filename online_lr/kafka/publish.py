"""`publish`: a file's records as JSON messages, at a chosen rate."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing

import numpy as np
import polars as pl

from consumers.kafka.cluster import Cluster
from consumers.source import Block
from online_lr.flow import Reason
from online_lr.inputs.sources import Input, open_source
from online_lr.kafka.connect import connection
from online_lr.kafka.sink import Sender, json_lines
from online_lr.records import numbers
from online_lr.records.frames import FrameBlock
from online_lr.records.parser import FORMS, pick
from online_lr.records.survey import Survey
from online_lr.result import Result
from online_lr.settings import Settings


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
                sender = Sender(cluster, stop, linger_ms=0 if rate else 20)
                stack.callback(sender.close)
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
    survey, numeric = None, list[str]()
    for block in blocks:
        first = 0
        if survey is None:
            if isinstance(block, FrameBlock):
                survey = Survey.of_frame(block.frame, settings)
            else:
                survey = Survey.of_text(block.data, settings)
            first, numeric = survey.dialect.skip, survey.numeric_columns(final=True)
            survey.refuse_ambiguous(numeric)
        rows = pick(block, block.data, np.arange(first, block.count))
        for key, value, reason in zip(*_encode(rows, survey, numeric), strict=True):
            if reason != Reason.NOT_A_RECORD:
                yield key, None if reason else value


def _encode(
    rows: pl.Series | pl.DataFrame, survey: Survey, numeric: list[str]
) -> tuple[Sequence[bytes | None], list[bytes], list[int]]:
    """The keys, the messages, and the `Reason` for each row that is no record."""
    dialect, key = survey.dialect, survey.settings.key and survey.names.find(survey.settings.key)
    names = (
        list(dict.fromkeys(dialect.names)) if dialect.format == "table" else [key] if key else []
    )
    found, reasons = FORMS[dialect.format].careful(rows, dialect, names)
    cells = dict(zip(names, found, strict=True))
    keys = cells[key].str.strip_chars().cast(pl.Binary).to_list() if key else [None] * len(rows)
    if dialect.format == "table":
        for name in set(numeric) - {key}:
            cells[name] = pl.Series(numbers.parse(cells[name], survey.decimal)[0], nan_to_null=True)
        rows = pl.DataFrame(cells)
    values = json_lines(rows) if isinstance(rows, pl.DataFrame) else rows.cast(pl.Binary).to_list()
    return keys, values, reasons.tolist()
