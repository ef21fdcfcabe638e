"""Turn messages of one symbol's price each into rows with the latest price of every symbol."""

import numpy as np

from online_lr.schema.counts import Reason
from online_lr.utils.arrays import Array, Floats
from online_lr.utils.jit import inline, kernel

QUOTE = np.dtype([("price", "f8"), ("time", "i8"), ("seen", "?"), ("target", "?")], align=True)
NEXT_ROW = np.dtype([("time", "i8"), ("due", "?"), ("tied", "?")], align=True)
"""The row that is not out yet. `tied` says that symbols have lately shared the target's time."""


class Join:
    def __init__(self, is_target: list[bool], max_age: int, bar: int) -> None:
        self.quotes, self.next_row = np.zeros(len(is_target), QUOTE), np.zeros(1, NEXT_ROW)
        self.quotes["target"] = is_target
        self._max_age, self._bar = max_age, bar

    def __call__(self, symbols: Array, prices: Floats, times: Array) -> tuple[Floats, Array, Array]:
        """For each message a row, the row's time, and the `Reason` if it yields none."""
        rows, row_times = np.empty((len(times), len(self.quotes))), times.copy()
        reasons = np.full(len(times), Reason.JOINED, np.uint8)
        messages = symbols, prices.copy(), row_times
        _join(self.quotes, self.next_row, self._max_age, self._bar, messages, (rows, reasons))
        return rows, row_times, reasons


@kernel
def _join(
    quotes: Array,
    next_row: Array,
    max_age: int,
    bar: int,
    messages: tuple[Array, ...],
    out: tuple[Array, ...],
) -> None:
    (symbols, prices, times), (rows, reasons), row = messages, out, next_row[0]
    for i in range(len(times)):
        quote, time = quotes[symbols[i]], times[i]
        # A row goes out when its time is over, so before this message's price is taken in.
        end = (time // bar + 1) * bar if bar else time
        if row.due and (end > row.time or (quote.target and not bar)):
            reasons[i] = _sample(quotes, row.time, max_age, rows[i])
            times[i], row.due = row.time, False
            row.tied = _latest(quotes) == row.time or end == row.time
        row.tied |= not quote.target and quote.time < time == row.time
        quote.price, quote.time, quote.seen = prices[i], time, True
        if quote.target:
            row.time, row.due = end, True
        # A tick's row need not wait, unless prices of the same time are likely still to come.
        is_whole = not row.tied or _earliest(quotes) >= row.time
        if row.due and not bar and is_whole and reasons[i] == Reason.JOINED.value:
            reasons[i] = _sample(quotes, row.time, max_age, rows[i])
            times[i], row.due = row.time, False


@inline
def _latest(quotes: Array) -> int:
    """The latest time of any symbol but the target."""
    latest = -(2**62)
    for quote in quotes:
        latest = latest if quote.target else max(latest, quote.time)
    return latest


@inline
def _earliest(quotes: Array) -> int:
    earliest = 2**62
    for quote in quotes:
        earliest = min(earliest, quote.time)
    return earliest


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
