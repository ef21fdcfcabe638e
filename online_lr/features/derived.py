"""Compute the target and the features from the input columns, for each key apart."""

from collections.abc import Sequence

import numpy as np

from online_lr.features.expressions import Call, Expression, Formula
from online_lr.features.functions import FUNCTIONS
from online_lr.features.windows import Lag, dense
from online_lr.utils.arrays import Array, Floats


class Derived:
    def __init__(self, inputs: Sequence[str], formula: Formula, guard: bool) -> None:
        self._inputs, self._formula = list(inputs), formula
        self.computes = formula.features != self._inputs[: len(formula.features)]
        """False where the features are simply the first inputs."""
        self.windows = {
            call: window(call.n, guard)
            for call in formula.calls
            if (window := FUNCTIONS[call.function].window)
        }

    @np.errstate(all="ignore")
    def __call__(self, values: Floats, keys: Array) -> tuple[Floats, Floats, Array]:
        """The features, the target, and the rows for which some lag has no value yet."""
        known: dict[Expression, Floats] = dict(zip(self._inputs, values.T, strict=True))
        early = np.zeros(len(keys), bool)

        def value(part: Expression) -> Floats:
            """A name that is not among the inputs is missing throughout."""
            constant = part if isinstance(part, float) else np.nan
            return known[part] if part in known else np.full(len(keys), constant)

        for call in self._formula.calls:
            known[call] = self._apply(call, list(map(value, call.arguments)), keys)
            if isinstance(self.windows.get(call), Lag):
                early |= np.isnan(known[call])
        features, y = self._formula.features, value(self._formula.target)
        x = np.array(list(map(value, features))).T if self.computes else values[:, : len(features)]
        return x, y, early

    def _apply(self, call: Call, arguments: list[Floats], keys: Array) -> Floats:
        if compute := FUNCTIONS[call.function].compute:
            return compute(*arguments)
        self.windows[call](dense(arguments[0]), keys, result := np.empty(len(keys)))
        return result
