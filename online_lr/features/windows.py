"""Lags and moving means: the derived columns that remember, for each key apart."""

import math
from abc import ABC, abstractmethod

import numpy as np

from online_lr.utils.arrays import LARGEST, Array, Floats, fields, grown
from online_lr.utils.jit import kernel

EMA = np.dtype([(name, "f8") for name in ("mean", "last", "low", "high", "typical_move", "held")])
ABSURD_MOVE = 100.0


class Window(ABC):
    """A function of the last n or so usable values. `guard` asks it to resist bad ticks."""

    def __init__(self, n: int, guard: bool) -> None:
        self.n, self.guard = n, guard
        self.seen, self.values = np.zeros(0, np.int64), self.allocate()

    def reserve(self, keys: int) -> None:
        self.seen, self.values = grown(self.seen, keys), grown(self.values, keys)

    def views(self, keys: int) -> dict[str, Array]:
        return {"seen": self.seen[:keys]} | (
            fields(self.values[:keys]) or {"values": self.values[:keys]}
        )

    @abstractmethod
    def allocate(self) -> Array:
        """What it remembers, with no keys yet."""

    @abstractmethod
    def __call__(self, x: Floats, keys: Array, result: Floats) -> None: ...


class Lag(Window):
    """The value n usable values ago."""

    def allocate(self) -> Array:
        return np.zeros((0, self.n))

    def __call__(self, x: Floats, keys: Array, result: Floats) -> None:
        _lag(x, keys, self.seen, self.values, result)


class Ema(Window):
    """A moving mean. If guarded, it shows a lone absurd tick once and does not keep it."""

    def allocate(self) -> Array:
        return np.zeros(0, EMA)

    def __call__(self, x: Floats, keys: Array, result: Floats) -> None:
        _ema(x, keys, 2 / (self.n + 1), self.guard, self.seen, self.values, result)


def dense(x: Floats) -> Floats:
    """One layout for every call, so that each kernel is compiled once."""
    return np.require(x, np.float64, ["C", "W"])


@kernel
def _lag(x: Floats, keys: Array, seen: Array, rings: Floats, result: Floats) -> None:
    n = rings.shape[1]
    for i in range(len(x)):
        key = keys[i]
        oldest = seen[key] % n
        result[i] = rings[key, oldest] if seen[key] >= n else math.nan
        if abs(x[i]) <= LARGEST:
            rings[key, oldest] = x[i]
            seen[key] += 1


@kernel
def _ema(
    x: Floats, keys: Array, gain: float, guard: bool, seen: Array, states: Array, result: Floats
) -> None:
    for i in range(len(x)):
        state, count, value = states[keys[i]], seen[keys[i]], x[i]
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
        seen[keys[i]] += 1
