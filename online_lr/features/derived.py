"""Compute the target and the features from the input columns, for each key apart."""

from collections.abc import Sequence

import numpy as np

from online_lr.features.expressions import Call, Expression, Formula, walk
from online_lr.features.functions import FUNCTIONS
from online_lr.features.windows import Window, dense
from online_lr.utils.arrays import Array, Floats, is_usable


class Derived:
    """Each part of the expressions has a column: first the inputs, then constants, then calls."""

    def __init__(
        self, inputs: Sequence[str], formula: Formula, guard: bool, leader: Derived | None
    ) -> None:
        """A `leader` has the same features, and is given the same rows first."""
        self._leader, shared = leader, set(walk(*formula.needed)) if leader else set()
        self.computes = formula.features != list(inputs[: len(formula.features)])
        """False where the features are simply the first inputs."""
        self.windows: dict[Call, Window] = {
            call: leader.windows[call] if leader and call in shared else window(call.n, guard)
            for call in formula.calls
            if (window := FUNCTIONS[call.function].window) and call.n
        }
        known, parts = set(inputs), walk(*formula.needed, formula.target)
        others = [each for each in parts if each not in known and not isinstance(each, Call)]
        self._constants = [each if isinstance(each, float) else np.nan for each in others]
        """A name that is not among the inputs is missing throughout."""
        at = {part: place for place, part in enumerate([*inputs, *others, *formula.calls])}
        self._places: dict[Expression, int] = at
        self._calls = [
            (
                call,
                [at[each] for each in call.arguments],
                self.windows.get(call),
                leader._places[call] if leader and call in shared else None,
            )
            for call in formula.calls
        ]
        """With their arguments' places, their windows, and their places in the leader."""
        self._features, self._target = [at[each] for each in formula.features], at[formula.target]
        self._weight = None if formula.weight is None else at[formula.weight]
        self._columns: Sequence[Floats] | Floats = []

    def __call__(
        self, values: Floats, keys: Array, times: Array, peek: bool = False
    ) -> tuple[Floats, Floats, Floats | None]:
        """The features, the target and the weights. To `peek` is to take each row as its key's
        next, and to remember none."""
        self._columns = values.T
        if self._calls or self._constants:
            self._columns = self._computed(values, keys, dense(times), peek)
        columns, features = self._columns, self._features
        x = (
            np.array([columns[at] for at in features]).T
            if self.computes
            else values[:, : len(features)]
        )
        return x, columns[self._target], None if self._weight is None else columns[self._weight]

    def _computed(self, values: Floats, keys: Array, times: Array, peek: bool) -> list[Floats]:
        columns = [*values.T, *(np.full(len(keys), each) for each in self._constants)]
        for call, arguments, window, in_leader in self._calls:
            if self._leader and in_leader is not None:
                columns.append(self._leader._columns[in_leader])
            elif window:
                columns.append(np.empty(len(keys)))
                (window.peek if peek else window)(
                    dense(columns[arguments[0]]), keys, times, columns[-1]
                )
            elif compute := FUNCTIONS[call.function].compute:
                with np.errstate(all="ignore"):
                    columns.append(compute(*(columns[at] for at in arguments)))
        return columns

    def early(self) -> Array:
        """Those of the last rows for which some window had no value yet."""
        early = np.zeros(len(self._columns[0]), bool)
        for call, arguments, *_ in self._calls:
            if call.n:
                has_input = call.function == "lag" or is_usable(self._columns[arguments[0]])
                early |= np.isnan(self._columns[self._places[call]]) & has_input
        return early
