"""The functions that expressions may use, in one table."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from online_lr.features.rolling import KINDS, Rolling
from online_lr.features.windows import Ema, Lag, Window, dense
from online_lr.settings.values import Span
from online_lr.utils.arrays import Floats
from online_lr.utils.jit import kernel


@dataclass(frozen=True)
class Function:
    """It has one of the first three."""

    compute: Callable[..., Floats] | None = None
    """Of the record's own values."""
    window: Callable[[Span, bool], Window] | None = None
    """Of a column's past, as in `f(x, n)`."""
    stands_for: str | None = None
    """Another expression in x and n."""
    default_n: int | None = None
    takes_duration: bool = False


# numpy's own log and power can round differently from one array layout to another.


@kernel
def _log(x: Floats, result: Floats) -> None:
    for i in range(len(x)):
        result[i] = math.log(x[i])


@kernel
def _power(x: Floats, exponent: Floats, result: Floats) -> None:
    for i in range(len(x)):
        result[i] = math.pow(x[i], exponent[i])


def _compiled(loop: Callable[..., None]) -> Function:
    def compute(*arguments: Floats) -> Floats:
        loop(*map(dense, arguments), result := np.empty(len(arguments[0])))
        return result

    return Function(compute)


FUNCTIONS = {
    "+": Function(np.add),
    "-": Function(np.subtract),
    "*": Function(np.multiply),
    "/": Function(np.divide),
    "^": _compiled(_power),
    "log": _compiled(_log),
    "sqrt": Function(np.sqrt),
    "abs": Function(np.abs),
    "lag": Function(window=Lag, default_n=1),
    "diff": Function(stands_for="x - lag(x, n)", default_n=1),
    "ret": Function(stands_for="x / lag(x, n) - 1", default_n=1),
    "ema": Function(window=Ema),
    **{kind: Function(window=partial(Rolling, kind), takes_duration=True) for kind in KINDS},
}
