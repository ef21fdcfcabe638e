"""`publish`: a file's records as JSON messages, at a chosen rate."""

import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial

import numpy as np
import polars as pl
from msgspec.structs import replace

from consumers.kafka.cluster import Cluster
from consumers.kafka.outgoing import Messages
from consumers.source import Block, Source
from online_lr.background import ahead
from online_lr.flow import Reason, is_bad
from online_lr.inputs.sources import Input, open_source
from online_lr.kafka.connect import connection
from online_lr.kafka.encoding import as_messages, json_lines
from online_lr.kafka.sender import Sender
from online_lr.records.cells import CellReader, Cells
from online_lr.records.frames import FrameBlock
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
    threads = 2 if os.path.isfile(file) else 0  # A pipe's next block may be long in coming.
    with ExitStack() as stack:
        source = stack.enter_context(closing(open_source(Input("replay", (file,)), settings, None)))
        cluster = stack.enter_context(closing(Cluster(connection(settings))))
        sender, started = None, 0.0
        for messages, left_out in ahead(_encodings(source, settings), threads):
            broken += left_out
            if messages and not sender:  # Only now, so that a mistake leaves no topic behind.
                cluster.ensure(topic, partitions)
                sender = stack.enter_context(closing(Sender(cluster, stop)))
                started = time.monotonic()
            size = math.ceil(rate / SENDS_A_SECOND) if rate else max(len(messages), 1)
            for at in range(0, len(messages), size):
                if not sender or stop.wait(started + sent / rate - time.monotonic() if rate else 0):
                    break
                sender.send_all(
                    topic, part := messages.only(np.arange(at, min(at + size, len(messages))))
                )
                sent += len(part)
            if stop.is_set():
                break
        if sender:
            sender.flush()
    return {"topic": topic, "sent": sent, "broken": broken}


def _encodings(source: Source, settings: Settings) -> Iterator[Callable[[], tuple[Messages, int]]]:
    """For each block, a call that gives its records and its count of broken lines."""
    if not (first := source.poll(0)):
        return
    survey = Survey.of_block(first, first.data, settings)
    key = settings.key and survey.names.find(settings.key)
    read = _reader(survey, key)

    def encode(block: Block, skip: int = 0) -> tuple[Messages, int]:
        cells = read(block, block.data, skip)
        keys = cells.texts[key].str.strip_chars() if key else None
        good, broken = np.flatnonzero(cells.reasons == Reason.NONE), is_bad(cells.reasons).sum()
        return as_messages(_as_json(block, read, cells), keys).only(good), int(broken)

    yield partial(encode, first, survey.dialect.skip)
    while block := source.poll(0):
        yield partial(encode, block)


def _reader(survey: Survey, key: str | None) -> CellReader:
    """For all of a table. Other records go as they are, so one field shows if they are whole."""
    dialect = replace(survey.dialect, decimal=survey.decimal)
    names = list(dict.fromkeys(dialect.names))
    if dialect.format != "table":
        return CellReader(dialect, [], [key or names[0]], {})
    numeric = [name for name in survey.numeric_columns(final=True) if name != key]
    survey.refuse_ambiguous(numeric)
    return CellReader(dialect, numeric, [name for name in names if name not in numeric], {})


def _as_json(block: Block, read: CellReader, cells: Cells) -> bytes:
    """A line for each of the block's."""
    if isinstance(block, FrameBlock):  # JSON has no bytes.
        return json_lines(block.frame.with_columns(pl.col(pl.Binary).bin.encode("base64")))
    if read.dialect.format == "json":
        return block.data.replace(b"\r\n", b"\n")
    numbers = (pl.Series(each, nan_to_null=True) for each in cells.values.T)
    columns = cells.texts | dict(zip(read.numeric, numbers, strict=True))
    return json_lines(pl.DataFrame({name: columns[name] for name in read.dialect.names}))
