"""Compute the target and the features from the input columns, for each key apart."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from consumers.jit import kernel
from online_lr.arrays import Array, Floats
from online_lr.features.expressions import Call, Expression, walk
from online_lr.features.windows import Ema, Lag, dense

_ARITHMETIC: dict[str, Any] = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
_ARITHMETIC |= {"sqrt": np.sqrt, "abs": np.abs}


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
        compiled(*map(dense, arguments), result)
        return result


# numpy's own log and power can round differently from one array layout to another.


@kernel
def _log(x: Floats, result: Floats) -> None:
    for i in range(len(x)):
        result[i] = math.log(x[i])


@kernel
def _power(x: Floats, exponent: Floats, result: Floats) -> None:
    for i in range(len(x)):
        result[i] = math.pow(x[i], exponent[i])
