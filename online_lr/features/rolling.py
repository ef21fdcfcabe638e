"""Sums, means, deviations and extremes over a window, in constant time and with no drift.

Nothing is ever subtracted. The window is two stacks in one ring: each row of the older part holds
the totals from itself to that part's end, and the newer part has one running total. When the older
part is used up, the newer becomes it. Totals are taken about a value that is still in the window.
"""

import math

import numpy as np

from online_lr.features.windows import Window, numbered
from online_lr.settings.values import Span
from online_lr.utils import rings
from online_lr.utils.arrays import LARGEST, Array, Arrays, Floats, Struct, fields, fill, grown
from online_lr.utils.jit import inline, kernel

KINDS = ("sum", "mean", "std", "zscore", "min", "max")
SUM, MEAN, STD, ZSCORE, MIN, MAX = range(len(KINDS))
TIME, VALUE, TOTAL, SQUARES = range(4)
STACKS = np.dtype([("older", "i8"), ("origin", "f8"), ("total", "f8"), ("squares", "f8")])


class Rolling(Window):
    def __init__(self, kind: str, span: Span, guard: bool) -> None:
        super().__init__(span, guard)
        self._kind, self._stacks = KINDS.index(kind), np.zeros(0, STACKS)
        self._rings = rings.Rings(4, int(span.records) or rings.UNBOUNDED)

    def reserve(self, keys: int) -> None:
        self._rings.reserve(keys)
        self._stacks = grown(self._stacks, keys)

    def save(self, keys: int) -> dict[str, Array]:
        return self._rings.save(keys) | fields(self._stacks[:keys])

    def restore(self, saved: Arrays, keys: int) -> None:
        self._rings.restore(saved, keys)
        fill(fields(self._stacks[:keys]), saved)
        if not ((saved["older"] >= 0) & (saved["older"] <= saved["length"])).all():
            raise ValueError("a window's parts do not add up")

    def __call__(self, x: Floats, keys: Array, times: Array, result: Floats) -> None:
        self._rings.expect(len(x))
        _roll(
            self._kind, self.span.micros, self._rings.pool, self._stacks, (x, keys, times), result
        )

    def _try(self, x: Floats, keys: Array, times: Array, result: Floats) -> None:
        copy = self._rings.only(keys).pool, self._stacks.take(keys)
        _roll(self._kind, self.span.micros, *copy, (x, numbered(keys), times), result)


@kernel
def _roll(
    kind: int,
    micros: int,
    pool: rings.Pool,
    stacks: Array,
    records: tuple[Array, ...],
    result: Floats,
) -> None:
    (x, keys, times), rows = records, pool.rows
    for i in range(len(x)):
        ring, stack, result[i] = pool.rings[keys[i]], stacks[keys[i]], math.nan
        if not abs(x[i]) <= LARGEST:
            continue
        if micros and ring.length and times[i] < rows[rings.place(ring, ring.length - 1), TIME]:
            ring.length = stack.older = 0  # The clock was set back.
        while ring.length == pool.most or (
            micros and ring.length and rows[rings.place(ring, 0), TIME] <= times[i] - micros
        ):
            rings.pop(ring)
            stack.older -= 1
        row = rows[rings.push(pool, ring)]
        row[TIME], row[VALUE] = times[i], x[i]
        if stack.older > 0:
            _include(kind, stack, x[i])
        else:
            _turn_over(kind, rows, ring, stack)
        if micros or ring.length == pool.most:
            result[i] = _figure(kind, rows[rings.place(ring, 0)], stack, ring.length, x[i])


@inline
def _include(kind: int, stack: Struct, value: float) -> None:
    if kind >= MIN:
        stack.total = min(stack.total, value) if kind == MIN else max(stack.total, value)
    else:
        stack.total += value - stack.origin
        stack.squares += (value - stack.origin) ** 2


@inline
def _turn_over(kind: int, rows: Floats, ring: Struct, stack: Struct) -> None:
    stack.older, stack.origin = ring.length, rows[rings.place(ring, ring.length - 1), VALUE]
    stack.total, stack.squares = stack.origin * (kind >= MIN), 0.0
    for age in range(ring.length - 1, -1, -1):
        row = rows[rings.place(ring, age)]
        _include(kind, stack, row[VALUE])
        row[TOTAL], row[SQUARES] = stack.total, stack.squares
    stack.total, stack.squares = stack.origin * (kind >= MIN), 0.0


@inline
def _figure(kind: int, oldest: Floats, stack: Struct, count: int, value: float) -> float:
    if kind >= MIN:
        return float(
            min(oldest[TOTAL], stack.total) if kind == MIN else max(oldest[TOTAL], stack.total)
        )
    total = oldest[TOTAL] + stack.total
    if kind <= MEAN:
        return float(stack.origin * count + total if kind == SUM else stack.origin + total / count)
    deviation = math.sqrt(
        max(oldest[SQUARES] + stack.squares - total * total / count, 0.0) / (count - 1)
    )
    if kind == STD or not deviation > 0.0:
        return deviation
    return float((value - stack.origin - total / count) / deviation)
