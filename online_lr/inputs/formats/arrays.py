"""The first reading of records that are in arrays: a few by their types, and many by polars."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import polars as pl
from msgspec.structs import replace

from online_lr.inputs.formats import json_lines
from online_lr.inputs.formats.nesting import EACH
from online_lr.inputs.formats.typed import Typed
from online_lr.schema.dialect import Dialect
from online_lr.utils.arrays import Array, Floats

FEW_BYTES = 50_000


class ArrayReader:
    def __init__(
        self, dialect: Dialect, values: Sequence[str], texts: Sequence[str], whole: Typed | None
    ) -> None:
        """`whole` reads all these columns, if any type can."""
        self._values, self._texts = values, texts
        self._own = [[n for n in each if not dialect.is_envelope(n)] for each in (values, texts)]
        self._around = [[n for n in each if dialect.is_envelope(n)] for each in (values, texts)]
        self._of_items = replace(dialect, paths={n: path[1:] for n, path in dialect.paths.items()})
        self._whole, self._envelope = whole, None
        if whole and dialect.records[-1] == EACH and self._own[0]:
            with suppress(ValueError):
                self._envelope = Typed(dialect, self._around[0], self._around[1], leaves_items=True)

    def __call__(self, messages: list[bytes]) -> tuple[Floats, list[pl.Series], Array]:
        """As `Typed` gives them."""
        if self._envelope and sum(map(len, messages[: FEW_BYTES // 20])) > FEW_BYTES:
            with suppress(pl.exceptions.PolarsError):
                return self._in_bulk(self._envelope, messages)
        if not self._whole:
            return (
                np.zeros((0, len(self._values))),
                as_series([[] for _ in self._texts]),
                np.zeros(0, int),
            )
        values, texts, owners, _ = self._whole(messages)
        return values, as_series(texts), owners

    def _in_bulk(
        self, envelope: Typed, messages: list[bytes]
    ) -> tuple[Floats, list[pl.Series], Array]:
        outer, words, owners, items = envelope(messages)
        lines = b"\n".join([*items, b""])
        floats, inner, _ = json_lines.parse_fast(lines, len(items), self._of_items, *self._own)
        values = floats.to_numpy(order="fortran", writable=True)
        if names := self._around[0]:
            order = [*map([*self._own[0], *names].index, self._values)]
            values = np.asfortranarray(np.hstack([values, outer])[:, order])
        texts = dict(zip(self._own[1] + self._around[1], inner + as_series(words), strict=True))
        return values, [texts[name] for name in self._texts], owners


def as_series(columns: list[list[str | None]]) -> list[pl.Series]:
    return [pl.Series("", each, pl.String) for each in columns]
