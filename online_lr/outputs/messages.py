"""Messages to send, with no Python object for each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import polars as pl
from kafka.partitioner import murmur2

from consumers.kafka.batches import PLACES
from consumers.lines import spans
from online_lr.utils.arrays import Array

NO_KEY = -1
"""As a key's size, and as its hash."""
ROW = np.dtype([(name, "i8") for name in (*PLACES, "hash")])


@dataclass(frozen=True)
class Messages:
    values: bytes
    keys: bytes
    rows: Array
    """A `ROW` for each message, which says where in those two its parts are."""

    @classmethod
    def of(
        cls, values: bytes, starts: Array, sizes: Array, keys: Sequence[bytes | None], which: Array
    ) -> Messages:
        """Message i is `values[starts[i]:][:sizes[i]]`, with the key `keys[which[i]]`."""
        by_key, lengths = np.zeros(len(keys), ROW), np.array([len(key or b"") for key in keys])
        by_key["hash"] = [NO_KEY if key is None else _hash(key) for key in keys]
        by_key["key_size"] = np.where(by_key["hash"] == NO_KEY, NO_KEY, lengths)
        by_key["key_at"] = lengths.cumsum() - lengths
        rows = by_key.take(which)
        rows["value_at"], rows["value_size"] = starts, sizes
        return cls(values, b"".join(filter(None, keys)), rows)

    @classmethod
    def of_lines(cls, text: bytes, keys: pl.Series | bytes | None) -> Messages:
        """A message for each line. They have a key each, or all the same one."""
        _, starts, sizes = spans(text)
        if not isinstance(keys, pl.Series):
            return cls.of(text, starts, sizes, [keys], np.zeros(len(starts), np.intp))
        distinct = keys.unique().drop_nulls()
        which = keys.cast(pl.Enum(distinct)).to_physical().cast(pl.Int64).fill_null(len(distinct))
        return cls.of(text, starts, sizes, [*distinct.cast(pl.Binary), None], which.to_numpy())

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[tuple[bytes | None, bytes]]:
        for key_at, key_size, at, size, _ in self.rows.tolist():
            key = None if key_size == NO_KEY else self.keys[key_at : key_at + key_size]
            yield key, self.values[at : at + size]

    def only(self, indices: Array) -> Messages:
        return replace(self, rows=self.rows.take(indices))

    def in_parts(self, size: int | None) -> Iterator[Messages]:
        size = size or len(self) + 1
        return (replace(self, rows=self.rows[at : at + size]) for at in range(0, len(self), size))

    @property
    def size(self) -> int:
        """At least the bytes of all the keys and values."""
        return int(self.rows["value_size"].sum() + self.rows["key_size"].sum()) + len(self)


@lru_cache(100_000)
def _hash(key: bytes) -> int:
    """The one by which Java clients choose a partition."""
    return int(murmur2(key)) & 0x7FFFFFFF
