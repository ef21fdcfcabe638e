"""`publish`: a file's records as JSON messages, at a chosen rate."""

import math
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import compress

import numpy as np
import polars as pl

from consumers.kafka.cluster import Cluster
from consumers.source import Block
from online_lr.arrays import Array
from online_lr.flow import Reason, is_bad
from online_lr.inputs.sources import Input, open_source
from online_lr.kafka.connect import connection
from online_lr.kafka.sender import Sender
from online_lr.kafka.sink import json_lines
from online_lr.records import numbers
from online_lr.records.parser import FORMS, pick
from online_lr.records.survey import Survey
from online_lr.result import Result
from online_lr.settings import Settings

SENDS_A_SECOND = 1000
"""At a higher rate, several messages go together."""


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
        for keys, values, left_out in _messages(iter(lambda: source.poll(0), None), settings):
            broken += left_out
            if values and not sender:  # Only now, so that a mistake leaves no topic behind.
                cluster.ensure(topic, partitions)
                sender = stack.enter_context(closing(Sender(cluster, stop)))
                started = time.monotonic()
            size = math.ceil(rate / SENDS_A_SECOND) if rate else max(len(values), 1)
            for at in range(0, len(values), size):
                if not sender or stop.wait(started + sent / rate - time.monotonic() if rate else 0):
                    break
                sender.send_all(topic, keys[at : at + size], part := values[at : at + size])
                sent += len(part)
            if stop.is_set():
                break
        if sender:
            sender.flush()
    return {"topic": topic, "sent": sent, "broken": broken}


def _messages(
    blocks: Iterator[Block], settings: Settings
) -> Iterator[tuple[list[bytes | None], list[bytes], int]]:
    """Each block's keys and values, and its count of broken lines."""
    survey, numeric = None, list[str]()
    for block in blocks:
        first = 0
        if survey is None:
            survey = Survey.of_block(block, block.data, settings)
            first, numeric = survey.dialect.skip, survey.numeric_columns(final=True)
            survey.refuse_ambiguous(numeric)
        rows = pick(block, block.data, np.arange(first, block.count))
        keys, values, reasons = _encode(rows, survey, numeric)
        good, broken = (reasons == Reason.NONE).tolist(), int(is_bad(reasons).sum())
        yield list(compress(keys, good)), list(compress(values, good)), broken


def _encode(
    rows: pl.Series | pl.DataFrame, survey: Survey, numeric: list[str]
) -> tuple[Sequence[bytes | None], list[bytes], Array]:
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
    elif isinstance(rows, pl.DataFrame):  # JSON has no bytes.
        rows = rows.with_columns(pl.col(pl.Binary).bin.encode("base64"))
    values = json_lines(rows) if isinstance(rows, pl.DataFrame) else rows.cast(pl.Binary).to_list()
    return keys, values, reasons
