"""Rows on their way to an output, and their text."""

import re
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import polars as pl

from online_lr.utils.arrays import Array

PLAIN_TEXT = re.compile(r"(?!.*null)[A-Za-z0-9][-A-Za-z0-9_:./+ ]*")
"""It needs no quotes and no escapes, and no spreadsheet would run it."""
PLAIN_SIZE = 1e15
"""Below it, msgspec and polars spell a number alike."""
_json = msgspec.json.Encoder()


class Table:
    """polars takes a third of a millisecond to write even one row. So a few `plain` rows come as
    lists too, which give the same bytes, and their frame is made only if it is asked for."""

    epochs: Array
    """Of the rows' messages, once they are `beside` their places."""

    def __init__(
        self, make: Callable[[], pl.DataFrame], names: list[str], plain: list[list[Any]] | None
    ) -> None:
        self._make, self.names, self.plain = make, names, plain

    @classmethod
    def of(cls, frame: pl.DataFrame) -> Table:
        return cls(lambda: frame, frame.columns, None)

    @cached_property
    def frame(self) -> pl.DataFrame:
        return self._make()

    def __len__(self) -> int:
        return len(self.frame if self.plain is None else self.plain)

    def beside(self, columns: Mapping[str, Any], epochs: Array) -> Table:
        """With the columns that say where the rows' messages are, for JSON."""
        plain = None
        if self.plain is not None:
            more = zip(*(np.asarray(each).tolist() for each in columns.values()), strict=True)
            plain = [[*row, *cells] for row, cells in zip(self.plain, more, strict=True)]
        table = Table(
            lambda: self.frame.hstack(pl.DataFrame(columns)), [*self.names, *columns], plain
        )
        table.epochs = epochs
        return table

    def json_lines(self) -> list[bytes]:
        if self.plain is not None:
            return [
                _json.encode_lines([dict(zip(self.names, row, strict=True)) for row in self.plain])
            ]
        text: Any = _Pieces()
        self.frame.write_ndjson(text)
        return list(text)

    def csv(self, header: bool, for_terminal: bool) -> list[bytes]:
        if self.plain is not None and not header:
            return [_json.encode_lines(self.plain).translate(None, b'[]"').replace(b"null", b"")]
        text: Any = _Pieces()
        _as_text(self.frame, for_terminal).write_csv(text, include_header=header)
        return list(text)


class _Pieces(list[bytes]):
    """Keeps what polars writes, without copying it into one buffer."""

    def write(self, data: bytes) -> int:
        self.append(data)
        return len(data)

    def flush(self) -> None:
        pass


def _as_text(rows: pl.DataFrame, terminal: bool) -> pl.DataFrame:
    """Keep a spreadsheet from running users' text as a formula, and a terminal from obeying it."""
    for name, kind in zip(rows.columns, rows.dtypes, strict=True):
        if isinstance(kind, pl.String):
            cells = rows[name].str.replace_all(r"\p{Cc}", "?") if terminal else rows[name]
            if (risky := cells.str.contains(r"^\s*[-=+@]")).any():
                risky &= cells.cast(pl.Float64, strict=False).is_null()
                cells = ("'" + cells).zip_with(risky.fill_null(False), cells)
            rows = rows.with_columns(cells.alias(name))
    return rows
