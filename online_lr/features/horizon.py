"""Hold each forecast's features until its label has really arrived."""

from typing import NamedTuple

import numpy as np

from online_lr.schema.counts import Reason
from online_lr.schema.steps import STEP, Action
from online_lr.settings.values import Span
from online_lr.utils import memory
from online_lr.utils.arrays import LARGEST, Array, Arrays, Floats, Struct, fill, grown
from online_lr.utils.errors import UsageError
from online_lr.utils.jit import inline, kernel

MAX_WAITING = 20_000_000
SLOT_BYTES = 160
"""Besides the features, with the learner's part."""
DAY = 86_400 * 10**6
NONE = -1

# Each key's waiting records are a linked list of slots. The learner keeps each forecast under its
# slot's number. Within a block a key reuses its own spare slots: they are still in the cache, and
# the learner may take the keys in any order.
# Where time leaps far past all their labels, the waiting records are parked at the head of the list
# until the first record after the leap is due. The clock may yet be set back.
SLOT = np.dtype([("key", "i4"), ("next", "i4"), ("serial", "i8"), ("due", "i8")])
_LISTS = ("first", "last", "length", "parked", "parked_until", "first_spare", "spare_count")
QUEUE = np.dtype([(name, "i8") for name in (*_LISTS, "seen")])


class _Rule(NamedTuple):
    ahead: int
    """In records, or if `timed` in microseconds."""
    timed: bool
    max_gap: int
    leap: int
    """A step in time that parks the waiting records."""


class _Waiting(NamedTuple):
    queues: Array
    slots: Array
    x: Floats
    free: Array
    """A stack of the slots that no key has."""


class Horizon:
    def __init__(self, width: int, ahead: Span, max_gap: Span | None) -> None:
        span = int(ahead.records) or ahead.micros
        # A forecast for a day or more is meant to reach over weekends and holidays.
        gap = (max_gap or ahead).micros if max_gap or ahead.micros < DAY else max(span, 7 * DAY)
        self._rule = _Rule(span, bool(ahead.micros), gap, min(gap + 20 * span, 2**62))
        self._queues, self._slots = np.zeros(0, QUEUE), np.zeros(0, SLOT)
        self._x, self._free, self._free_count = np.zeros((0, width)), np.zeros(0, np.int32), 0

    @property
    def capacity(self) -> int:
        return len(self._slots)

    def used(self) -> Array:
        """The slots of the waiting records."""
        return np.flatnonzero(self._slots["key"] != NONE)

    def reserve(self, keys: int) -> None:
        self._queues = grown(self._queues, keys)

    def _grow(self, capacity: int) -> None:
        if capacity <= (old := self.capacity):
            return
        size = max(capacity, 2 * old) * (8 * self._x.shape[1] + SLOT_BYTES)
        memory.afford(size // 2, size, "The waiting records", "Shorten the --horizon.")
        self._slots, self._x = grown(self._slots, capacity), grown(self._x, capacity)
        self._slots["key"][old:], self._free = NONE, grown(self._free, capacity)
        new = np.arange(old, self.capacity)
        self._free[self._free_count :][: len(new)] = new
        self._free_count += len(new)

    def __call__(
        self, keys: Array, times: Array, x: Floats, y: Floats
    ) -> tuple[Array, Floats, Array, dict[Reason, int]]:
        """The steps, their features, the record behind each, and the labels that were lost.

        Each record first labels the earlier ones that it is due for, and is then forecast.
        """
        count, waiting = len(keys), self.capacity - self._free_count
        if waiting > MAX_WAITING:
            raise UsageError(f"Over {MAX_WAITING:,} records await a label. Shorten the --horizon.")
        self._grow(waiting + count)
        most = 2 * count + (waiting if self._rule.timed else 0)
        out = np.empty(most, STEP), np.empty((most, x.shape[1])), np.empty(most, np.intp)
        state = _Waiting(self._queues, self._slots, self._x, self._free)
        records = keys, times, np.ascontiguousarray(x.T), np.array(y)
        made, lost, self._free_count = _schedule(self._rule, state, self._free_count, records, out)
        reason = Reason.GAP if self._rule.timed else Reason.MISSING_LABEL
        return out[0][:made], out[1][:made], out[2][:made], {reason: lost}

    def views(self, keys: int, slots: Array | slice) -> dict[str, Array]:
        """The waiting records in these slots, and each key's count of records."""
        named = {f"waiting.{name}": self._slots[name][slots] for name in ("key", "serial", "due")}
        return named | {"waiting.x": self._x[slots], "horizon.seen": self._queues["seen"][:keys]}

    def restore(self, saved: Arrays, keys: int) -> None:
        """The saved records take the first slots. Their lists are linked anew."""
        count = len(owners := saved["waiting.key"])
        if not np.isin(owners, range(keys)).all():
            raise ValueError("the waiting records do not match the keys")
        self._slots, self._x = grown(self._slots, count), grown(self._x, count)
        self._free = grown(self._free, count)
        fill(self.views(keys, slice(count)), saved)
        _relink(self._rule, self._queues, self._slots, np.argsort(saved["waiting.serial"]))


@kernel
def _schedule(
    rule: _Rule,
    waiting: _Waiting,
    free_count: int,
    records: tuple[Array, ...],
    out: tuple[Array, ...],
) -> tuple[int, int, int]:
    """Fill in `out`. Return the number of steps made, of labels lost, and of free slots."""
    (keys, times, columns, y), (steps, x, rows), slots = records, out, waiting.slots
    made = lost = 0
    for i in range(len(keys)):
        queue, has_target = waiting.queues[keys[i]], abs(y[i]) <= LARGEST
        now = times[i] if rule.timed else queue.seen
        step = now + rule.ahead - slots[queue.last].due if queue.length else 0
        if (
            step < 0
        ):  # The clock was set back, so the latest records are from a time that never was.
            lost += _drop_after(now + rule.ahead, queue, slots)
        elif queue.parked and (now >= queue.parked_until or step > rule.leap):
            for _ in range(queue.parked):
                _pop(queue, slots)
            lost, queue.parked = lost + queue.parked, 0
        action, may_label = Action.LABEL, not queue.parked and step <= rule.leap
        while may_label and queue.length and slots[queue.first].due <= now:
            too_late = now - slots[queue.first].due > rule.max_gap
            if rule.timed and not has_target and not too_late:
                break
            number = _pop(queue, slots)
            if has_target and not too_late:
                _write(steps[made], keys[i], number, times[i], y[i], action)
                for j in range(len(columns)):
                    x[made, j] = waiting.x[number, j]
                rows[made], made, action = i, made + 1, Action.SAME_LABEL
            else:
                lost += 1

        if queue.spare_count:
            number = _take_spare(queue, slots)
        else:
            number, free_count = waiting.free[free_count - 1], free_count - 1
        slots[number].key, slots[number].serial = keys[i], queue.seen
        slots[number].due, queue.seen = now + rule.ahead, queue.seen + 1
        _append(rule, queue, slots, number)
        _write(steps[made], keys[i], number, times[i], y[i], Action.FORECAST)
        for j in range(len(columns)):
            x[made, j] = waiting.x[number, j] = columns[j, i]
        rows[made], made = i, made + 1

    for key in keys:
        while waiting.queues[key].spare_count:
            waiting.free[free_count] = _take_spare(waiting.queues[key], slots)
            free_count += 1
    return made, lost, free_count


@kernel
def _relink(rule: _Rule, queues: Array, slots: Array, in_order: Array) -> None:
    for number in in_order:
        _append(rule, queues[slots[number].key], slots, number)


@inline
def _drop_after(due: int, queue: Struct, slots: Array) -> int:
    """Keep only the records that are due by then. Return how many others there were."""
    kept, number = 0, queue.first
    while slots[number].due <= due:
        kept, queue.last, number = kept + 1, number, slots[number].next
    first, dropped = queue.first, queue.length - kept
    queue.first, queue.parked = number, 0
    for _ in range(dropped):
        _pop(queue, slots)
    queue.first = first
    return int(dropped)


@inline
def _append(rule: _Rule, queue: Struct, slots: Array, number: int) -> None:
    if queue.length:
        if slots[number].due - slots[queue.last].due > rule.leap:
            queue.parked, queue.parked_until = queue.length, slots[number].due
        slots[queue.last].next = number
    else:
        queue.first = number
    queue.last, queue.length = number, queue.length + 1


@inline
def _pop(queue: Struct, slots: Array) -> int:
    """End the wait of the oldest record, and keep its slot as a spare."""
    number: int = queue.first
    queue.first, queue.length = slots[number].next, queue.length - 1
    slots[number].key, slots[number].next = NONE, queue.first_spare
    queue.first_spare, queue.spare_count = number, queue.spare_count + 1
    return number


@inline
def _take_spare(queue: Struct, slots: Array) -> int:
    number: int = queue.first_spare
    queue.first_spare, queue.spare_count = slots[number].next, queue.spare_count - 1
    return number


@inline
def _write(step: Struct, key: int, slot: int, time: int, y: float, action: Action) -> None:
    step.key, step.slot, step.time, step.y, step.action = key, slot, time, y, action
