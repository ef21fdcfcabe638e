"""Lags and moving means: the derived columns that remember, for each key apart."""

import math

import numpy as np

from consumers.jit import kernel
from online_lr.arrays import LARGEST, Array, Floats, grown

EMA = np.dtype([(name, "f8") for name in ("mean", "last", "low", "high", "typical_move", "held")])
ABSURD_MOVE = 100.0


class Lag:
    """The value n usable values ago."""

    values: Array

    def __init__(self, n: int) -> None:
        self.seen, self.values = np.zeros(0, np.int64), np.zeros((0, n))

    def reserve(self, keys: int) -> None:
        self.seen, self.values = grown(self.seen, keys), grown(self.values, keys)

    def __call__(self, x: Floats, keys: Array) -> Floats:
        result = np.empty(len(keys))
        _lag(dense(x), keys, self.seen, self.values, result)
        return result


class Ema(Lag):
    """A moving mean. If guarded, it shows a lone absurd tick once and does not keep it."""

    def __init__(self, n: int, guard: bool) -> None:
        self.seen, self.values = np.zeros(0, np.int64), np.zeros(0, EMA)
        self._gain, self._guard = 2 / (n + 1), guard

    def __call__(self, x: Floats, keys: Array) -> Floats:
        result = np.empty(len(keys))
        _ema(dense(x), keys, self._gain, self._guard, self.seen, self.values, result)
        return result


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
            share = max(0.01, 1.0 / count) if state.typical_move else 1.0
            state.typical_move += share * (move - state.typical_move)
        seen[keys[i]] += 1
