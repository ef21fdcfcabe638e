"""Rows, and the records of a file, as JSON messages."""

import io
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import polars as pl
from msgspec.structs import replace

from consumers import lines
from consumers.kafka.outgoing import Messages
from consumers.source import Block
from online_lr.flow import Reason, is_bad
from online_lr.records.cells import CellReader, Cells
from online_lr.records.frames import FrameBlock
from online_lr.records.survey import Survey
from online_lr.settings import Settings


def json_lines(rows: pl.DataFrame) -> bytes:
    rows.write_ndjson(text := io.BytesIO())
    return text.getvalue()


def as_messages(text: bytes, keys: pl.Series | bytes | None) -> Messages:
    """A message for each line. They have a key each, or all the same one."""
    bounds = lines.bounds(text)
    values = text, bounds[:-1], np.diff(bounds) - 1
    if not isinstance(keys, pl.Series):
        return Messages.of(*values, [keys], np.zeros(len(bounds) - 1, np.intp))
    distinct = keys.unique().drop_nulls()
    which = keys.cast(pl.Enum(distinct)).to_physical().cast(pl.Int64).fill_null(len(distinct))
    return Messages.of(*values, [*distinct.cast(pl.Binary).to_list(), None], which.to_numpy())


class Encoder:
    """In a `Feed`, it gives each block's records as messages, and its count of broken lines."""

    doubt: str | None = None

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._encode: Callable[[Block, int], tuple[Messages, int]] | None = None

    def read(self, block: Block) -> Iterator[Callable[[], tuple[Messages, int]]]:
        skip = 0
        if not self._encode:
            survey = Survey.of_block(block, block.data, self._settings)
            key = self._settings.key and survey.names.find(self._settings.key)
            self._encode, skip = partial(_encode, _reader(survey, key), key), survey.dialect.skip
        yield partial(self._encode, block, skip)

    def finish(self) -> Iterator[Callable[[], tuple[Messages, int]]]:
        yield from ()


def _encode(read: CellReader, key: str | None, block: Block, skip: int) -> tuple[Messages, int]:
    cells = read(block, block.data, skip)
    keys = cells.texts[key].str.strip_chars() if key else None
    good, broken = np.flatnonzero(cells.reasons == Reason.NONE), is_bad(cells.reasons).sum()
    return as_messages(_as_json(block, read, cells), keys).only(good), int(broken)


def _reader(survey: Survey, key: str | None) -> CellReader:
    """For all of a table. Other records go as they are, so one field shows if they are whole."""
    dialect = replace(survey.dialect, decimal=survey.decimal)
    names = list(dict.fromkeys(dialect.names))
    if dialect.format != "table":
        return CellReader(dialect, [], [key or names[0]], {})
    numeric = [name for name in survey.numeric_columns(final=True) if name != key]
    survey.refuse_ambiguous(numeric)
    return CellReader(dialect, numeric, sorted(set(names) - set(numeric)), {})


def _as_json(block: Block, read: CellReader, cells: Cells) -> bytes:
    """A line for each of the block's."""
    if isinstance(block, FrameBlock):  # JSON has no bytes.
        return json_lines(block.frame.with_columns(pl.col(pl.Binary).bin.encode("base64")))
    if read.dialect.format == "json":
        return block.data.decode(errors="replace").replace("\r\n", "\n").encode()
    numbers = (pl.Series(each, nan_to_null=True) for each in cells.values.T)
    columns = cells.texts | dict(zip(read.numeric, numbers, strict=True))
    return json_lines(pl.DataFrame({name: columns[name] for name in read.dialect.names}))
