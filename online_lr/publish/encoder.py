"""The records of a file as JSON messages."""

import dataclasses
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import polars as pl
from msgspec.structs import replace

from consumers.source import Block
from online_lr.inputs.formats.cells import CellReader, Cells
from online_lr.inputs.formats.sniffer import Sniffer
from online_lr.outputs.messages import Messages
from online_lr.outputs.table import Table
from online_lr.schema.counts import Reason, is_bad
from online_lr.settings import Settings


class Encoder:
    """For a `Prefetcher`: each block's records as messages, and its count of broken lines."""

    doubt: str | None = None
    is_up = True

    def __init__(self, settings: Settings) -> None:
        self._settings = dataclasses.replace(settings, records="none")  # Messages go whole.
        self._encode: Callable[[Block, int], tuple[Messages, int]] | None = None

    def read(self, block: Block) -> Iterator[Callable[[], tuple[Messages, int]]]:
        skip = 0
        if not self._encode:
            sniffer = Sniffer(block.content, self._settings)
            key = self._settings.key and sniffer.names.find(self._settings.key)
            self._encode, skip = partial(_encode, _reader(sniffer, key), key), sniffer.dialect.skip
        yield partial(self._encode, block, skip)

    def finish(self) -> Iterator[Callable[[], tuple[Messages, int]]]:
        yield from ()

    insist = finish

    def close(self) -> None:
        pass


def _encode(read: CellReader, key: str | None, block: Block, skip: int) -> tuple[Messages, int]:
    cells = read(block, block.content, skip)
    keys = cells.texts[key].str.strip_chars() if key else None
    good, broken = np.flatnonzero(cells.reasons == Reason.NONE), is_bad(cells.reasons).sum()
    return Messages.of_lines(_as_json(block.content, read, cells), keys).only(good), int(broken)


def _reader(sniffer: Sniffer, key: str | None) -> CellReader:
    """For all of a table. Other records go as they are, so one field shows if they are whole."""
    dialect = replace(sniffer.dialect, decimal=sniffer.decimal, missing=sniffer.missing)
    names = list(dict.fromkeys(dialect.names))
    if dialect.format != "table":
        return CellReader(dialect, [], [key or names[0]], {})
    numeric = [name for name in sniffer.numeric_columns(final=True) if name != key]
    sniffer.refuse_ambiguous(numeric)
    return CellReader(dialect, numeric, sorted(set(names) - set(numeric)), {})


def _as_json(content: bytes | pl.DataFrame, read: CellReader, cells: Cells) -> bytes:
    """A line for each of a block's."""
    if isinstance(content, pl.DataFrame):  # JSON has no bytes.
        return _as_lines(content.with_columns(pl.col(pl.Binary).bin.encode("base64")))
    if read.dialect.format == "json":
        return content.decode(errors="replace").replace("\r\n", "\n").encode()
    numbers = (pl.Series(each, nan_to_null=True) for each in cells.values.T)
    columns = cells.texts | dict(zip(read.numeric, numbers, strict=True))
    return _as_lines(pl.DataFrame({name: columns[name] for name in read.dialect.names}))


def _as_lines(rows: pl.DataFrame) -> bytes:
    return b"".join(Table.of(rows).json_lines())
