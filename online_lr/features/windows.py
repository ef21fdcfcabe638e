"""Lags and moving means: the derived columns that remember, for each key apart."""

import math
from abc import ABC, abstractmethod

import numpy as np

from online_lr.settings.values import Span
from online_lr.utils import rings
from online_lr.utils.arrays import LARGEST, Array, Arrays, Floats, fields, fill, grown
from online_lr.utils.jit import kernel

_EMA = ("mean", "last", "low", "high", "typical_move", "held")
EMA = np.dtype([("seen", "i8"), *((name, "f8") for name in _EMA)])
ABSURD_MOVE = 100.0
MOST_COPIED = 1 << 18
"""Values at a time, to `peek`."""


class Window(ABC):
    """A function of the last so many usable values. `guard` asks it to resist bad ticks."""

    def __init__(self, span: Span, guard: bool) -> None:
        self.span, self.guard = span, guard

    @abstractmethod
    def reserve(self, keys: int) -> None: ...

    @abstractmethod
    def save(self, keys: int) -> dict[str, Array]: ...

    @abstractmethod
    def restore(self, saved: Arrays, keys: int) -> None: ...

    @abstractmethod
    def __call__(self, x: Floats, keys: Array, times: Array, result: Floats) -> None: ...

    @abstractmethod
    def _try(self, x: Floats, keys: Array, times: Array, result: Floats) -> None:
        """A call on a copy of the state for each of the `keys`."""

    def peek(self, x: Floats, keys: Array, times: Array, result: Floats) -> None:
        """What each value would give if it were its key's next. Nothing is remembered."""
        size = max(MOST_COPIED // int(self.span.records or MOST_COPIED // 16), 1)
        for at in range(0, len(x), size):
            self._try(*(each[at : at + size] for each in (x, keys, times, result)))


class Lag(rings.Rings, Window):
    """The value n usable values ago."""

    def __init__(self, span: Span, guard: bool) -> None:
        super().__init__(1, int(span.records))
        self.span = span

    def __call__(self, x: Floats, keys: Array, times: Array, result: Floats) -> None:
        self.expect(len(x))
        _lag(x, keys, self.pool, result)

    def _try(self, x: Floats, keys: Array, times: Array, result: Floats) -> None:
        _lag(x, numbered(keys), self.only(keys).pool, result)


class Ema(Window):
    """A moving mean. If guarded, it shows a lone absurd tick once and does not keep it."""

    _states = np.zeros(0, EMA)

    def reserve(self, keys: int) -> None:
        self._states = grown(self._states, keys)

    def save(self, keys: int) -> dict[str, Array]:
        return fields(self._states[:keys])

    def restore(self, saved: Arrays, keys: int) -> None:
        fill(self.save(keys), saved)

    def __call__(self, x: Floats, keys: Array, times: Array, result: Floats) -> None:
        _ema(x, keys, 2 / (self.span.records + 1), self.guard, self._states, result)

    def _try(self, x: Floats, keys: Array, times: Array, result: Floats) -> None:
        states = self._states.take(keys)
        _ema(x, numbered(keys), 2 / (self.span.records + 1), self.guard, states, result)


def numbered(keys: Array) -> Array:
    return np.arange(len(keys), dtype=keys.dtype)


def dense(x: Array) -> Array:
    """One layout for every call, so that each kernel is compiled once."""
    return x if x.flags.carray else np.array(x, order="C")


@kernel
def _lag(x: Floats, keys: Array, pool: rings.Pool, result: Floats) -> None:
    for i in range(len(x)):
        ring = pool.rings[keys[i]]
        is_full = ring.length == pool.most
        result[i] = pool.rows[rings.place(ring, 0), 0] if is_full else math.nan
        if abs(x[i]) <= LARGEST:
            if is_full:
                rings.pop(ring)
            pool.rows[rings.push(pool, ring), 0] = x[i]


@kernel
def _ema(x: Floats, keys: Array, gain: float, guard: bool, states: Array, result: Floats) -> None:
    for i in range(len(x)):
        state, value = states[keys[i]], x[i]
        count = state.seen
        if not abs(value) <= LARGEST:
            result[i] = math.nan
            continue
        if count == 0:
            state.mean = state.last = state.low = state.high = value
        result[i], move = state.mean + gain * (value - state.mean), abs(value - state.last)
        is_new = count >= 20 and not state.low <= value <= state.high
        if guard and is_new and 0.0 < ABSURD_MOVE * state.typical_move < move and state.held < 2:
            state.held += 1
            continue
        state.mean, state.last, state.held = result[i], value, 0.0
        state.low, state.high = min(state.low, value), max(state.high, value)
        if move > 0.0:
            gain_of_move = max(0.01, 1.0 / count) if state.typical_move else 1.0
            state.typical_move += gain_of_move * (move - state.typical_move)
        state.seen += 1
