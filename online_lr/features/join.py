"""Turn messages of one symbol's price each into rows with the latest price of every symbol."""

import numpy as np

from consumers.jit import inline, kernel
from online_lr.flow import Reason
from online_lr.learners.state import Array, Floats

QUOTE = np.dtype([("price", "f8"), ("time", "i8"), ("seen", "?"), ("target", "?")], align=True)
BAR = np.dtype([("end", "i8"), ("ticked", "?")], align=True)


class Join:
    def __init__(self, is_target: list[bool], max_age: int, bar: int) -> None:
        self.quotes, self.open_bar = np.zeros(len(is_target), QUOTE), np.zeros(1, BAR)
        self.quotes["target"] = is_target
        self._max_age, self._bar = max_age, bar

    def __call__(self, symbols: Array, prices: Floats, times: Array) -> tuple[Floats, Array, Array]:
        """For each message a row, the row's time, and the `Reason` if it yields none."""
        rows, row_times = np.empty((len(times), len(self.quotes))), times.copy()
        reasons = np.full(len(times), Reason.JOINED, np.uint8)
        state = self.quotes, self.open_bar, self._max_age, self._bar
        _join(*state, symbols, prices.copy(), row_times, rows, reasons)
        return rows, row_times, reasons


@kernel
def _join(
    quotes: Array,
    open_bar: Array,
    max_age: int,
    bar: int,
    symbols: Array,
    prices: Floats,
    times: Array,
    rows: Floats,
    reasons: Array,
) -> None:
    """With no bars, each tick of the target yields a row. With them, the first message after a
    bar yields that bar's row, if the target ticked in it."""
    current = open_bar[0]
    for i in range(len(times)):
        quote, time, row_time = quotes[symbols[i]], times[i], times[i]
        if bar and (time // bar + 1) * bar != current.end:
            row_time = current.end
            if current.ticked and time >= current.end:
                reasons[i] = _sample(quotes, current.end, max_age, rows[i])
            current.end, current.ticked = (time // bar + 1) * bar, False
        quote.price, quote.time, quote.seen = prices[i], time, True
        current.ticked |= quote.target
        if not bar and quote.target:
            reasons[i] = _sample(quotes, time, max_age, rows[i])
        times[i] = row_time


@inline
def _sample(quotes: Array, time: int, max_age: int, row: Floats) -> int:
    reason = Reason.NONE
    for j in range(len(quotes)):
        row[j] = quotes[j].price
        if not quotes[j].seen:
            return Reason.WARMING_UP.value
        if abs(time - quotes[j].time) > max_age:
            reason = Reason.STALE_PRICE
    return reason.value
