"""A queue of recent values for each key. All share one pool, and each takes room as it fills."""

from typing import NamedTuple

import numpy as np

from online_lr.utils import memory
from online_lr.utils.arrays import Array, Arrays, Floats, Struct, grown, sparse_zeros
from online_lr.utils.jit import inline, kernel

RING = np.dtype([(name, "i8") for name in ("start", "capacity", "head", "length")])
FIRST_CAPACITY, UNBOUNDED = 8, 1 << 36


class Pool(NamedTuple):
    rings: Array
    rows: Floats
    used: Array
    """Its one element says how many of the rows are taken."""
    most: int
    """Of the rows in a ring."""


class Rings:
    def __init__(self, width: int, most: int) -> None:
        self.pool = Pool(np.zeros(0, RING), np.zeros((0, width)), np.zeros(1, np.int64), most)

    def reserve(self, keys: int) -> None:
        if keys > len(self.pool.rings):
            self.pool = self.pool._replace(rings=grown(self.pool.rings, keys))

    def expect(self, count: int) -> None:
        """Before so many rows are pushed. Any ring may double, but unused rows take no memory."""
        (rings, rows, _, most), used = self.pool, self.pool.used.item()
        wanted = used + min(4 * used + (FIRST_CAPACITY + 4) * count, 4 * len(rings) * most)
        if wanted > len(rows):
            size, advice = 8 * rows.shape[1], "Shorten them, or keep fewer keys with --expire."
            memory.afford(size * count, size * (2 * used + count), "The lags and windows", advice)
            larger = sparse_zeros((wanted + wanted // 2, rows.shape[1]), np.float64)
            larger[:used] = rows[:used]
            self.pool = self.pool._replace(rows=larger)

    def only(self, keys: Array) -> Rings:
        """A copy of these keys' rings, numbered from 0, each with room for one more row."""
        rings, rows, _, most = self.pool
        copy, own = Rings(0, most), rings.take(keys)
        room = int(own["length"].sum()) + len(keys)
        copy.pool = Pool(own, np.empty((room, rows.shape[1])), np.zeros(1, np.int64), most)
        _copy(rows, copy.pool)
        return copy

    def save(self, keys: int) -> dict[str, Array]:
        """Each key's rows in turn, oldest first."""
        rings = self.pool.rings[:keys]
        start, capacity, head = (
            rings[name].repeat(rings["length"]) for name in ("start", "capacity", "head")
        )
        age = np.arange(len(start)) - (rings["length"].cumsum() - rings["length"]).repeat(
            rings["length"]
        )
        return {"length": rings["length"], "rows": self.pool.rows[start + (head + age) % capacity]}

    def restore(self, saved: Arrays, keys: int) -> None:
        lengths, rows = saved["length"], saved["rows"]
        fits = lengths.shape == (keys,) and ((lengths >= 0) & (lengths <= self.pool.most)).all()
        if not (fits and rows.shape == (lengths.sum(), self.pool.rows.shape[1])):
            raise ValueError("a window's rows do not match its keys")
        rings = np.zeros(keys, RING)
        rings["start"], rings["capacity"], rings["length"] = (
            lengths.cumsum() - lengths,
            lengths,
            lengths,
        )
        self.pool = Pool(rings, np.array(rows, np.float64), np.array([len(rows)]), self.pool.most)


@kernel
def _copy(rows: Floats, copy: Pool) -> None:
    """Fill a pool whose rings still point into other `rows`."""
    for ring in copy.rings:
        start = copy.used[0]
        for age in range(ring.length):
            for j in range(rows.shape[1]):
                copy.rows[start + age, j] = rows[place(ring, age), j]
        ring.start, ring.capacity, ring.head = start, ring.length + 1, 0
        copy.used[0] += ring.capacity


@inline
def place(ring: Struct, age: int) -> int:
    """In the pool, of the row that has `age` older ones."""
    at = ring.head + age
    return int(ring.start + (at if at < ring.capacity else at - ring.capacity))


@inline
def push(pool: Pool, ring: Struct) -> int:
    """Add a row to a ring that has fewer than the most. Return its place."""
    if ring.length == ring.capacity:
        capacity, start = min(max(2 * ring.capacity, FIRST_CAPACITY), pool.most), pool.used[0]
        for age in range(ring.length):
            for j in range(pool.rows.shape[1]):
                pool.rows[start + age, j] = pool.rows[place(ring, age), j]
        ring.start, ring.capacity, ring.head, pool.used[0] = start, capacity, 0, start + capacity
    ring.length += 1
    return place(ring, ring.length - 1)


@inline
def pop(ring: Struct) -> None:
    ring.head, ring.length = ring.head + 1 if ring.head + 1 < ring.capacity else 0, ring.length - 1
