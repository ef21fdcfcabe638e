"""Compute the target and the features from the input columns, for each key apart."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from consumers.jit import kernel
from online_lr.arrays import LARGEST, Array, Floats, grown
from online_lr.features.expressions import Call, Expression, walk

_ARITHMETIC: dict[str, Any] = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
_ARITHMETIC |= {"sqrt": np.sqrt, "abs": np.abs}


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
        _lag(_dense(x), keys, self.seen, self.values, result)
        return result


class Ema(Lag):
    """A moving mean. If guarded, it shows a lone absurd tick once and does not keep it."""

    def __init__(self, n: int, guard: bool) -> None:
        self.seen, self.values = np.zeros(0, np.int64), np.zeros(0, EMA)
        self._gain, self._guard = 2 / (n + 1), guard

    def __call__(self, x: Floats, keys: Array) -> Floats:
        result = np.empty(len(keys))
        _ema(_dense(x), keys, self._gain, self._guard, self.seen, self.values, result)
        return result


class Derived:
    def __init__(
        self, inputs: Sequence[str], features: list[Expression], target: Expression, guard: bool
    ) -> None:
        self._inputs, self._features, self._target = list(inputs), features, target
        self._parts = list(walk(*features, target))
        self.computes = features != self._inputs[: len(features)]
        self.windows = {
            part: Lag(part.n) if part.function == "lag" else Ema(part.n, guard)
            for part in self._parts
            if isinstance(part, Call) and part.n
        }

    def __call__(self, values: Floats, keys: Array) -> tuple[Floats, Floats, Array]:
        """The features, the target, and the rows for which some lag has no value yet."""
        known: dict[Expression, Floats] = dict(zip(self._inputs, values.T, strict=True))
        early = np.zeros(len(keys), bool)
        for part in self._parts:
            if isinstance(part, float):
                known[part] = np.full(len(keys), part)
            elif isinstance(part, str) and part not in known:
                known[part] = np.full(len(keys), np.nan)
            elif isinstance(part, Call):
                with np.errstate(all="ignore"):
                    known[part] = self._apply(part, [known[each] for each in part.arguments], keys)
                if part.function == "lag":
                    early |= np.isnan(known[part])
        y = known[self._target]
        if not self.computes:
            return values[:, : len(self._features)], y, early
        return np.array([known[feature] for feature in self._features]).T, y, early

    def _apply(self, call: Call, arguments: list[Floats], keys: Array) -> Floats:
        if call in self.windows:
            return self.windows[call](arguments[0], keys)
        if call.function in _ARITHMETIC:
            return np.asarray(_ARITHMETIC[call.function](*arguments))
        result = np.empty(len(keys))
        compiled: Any = _log if call.function == "log" else _power
        compiled(*map(_dense, arguments), result)
        return result


def _dense(x: Floats) -> Floats:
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
            state.typical_move += (
                max(0.01, 1.0 / count) * (move - state.typical_move) if state.typical_move else move
            )
        seen[keys[i]] += 1


# numpy's own log and power can round differently from one array layout to another.


@kernel
def _log(x: Floats, result: Floats) -> None:
    for i in range(len(x)):
        result[i] = math.log(x[i])


@kernel
def _power(x: Floats, exponent: Floats, result: Floats) -> None:
    for i in range(len(x)):
        result[i] = math.pow(x[i], exponent[i])
