"""Hold each forecast's features until its label has really arrived."""

from collections.abc import Mapping

import numpy as np

from consumers.jit import inline, kernel
from online_lr.arrays import LARGEST, Array, Floats, Record, fill, grown
from online_lr.errors import Mistake
from online_lr.flow import Reason
from online_lr.learners.state import STEP, Action

MAX_WAITING = 20_000_000
NONE = -1

# Each key's waiting records are a linked list of slots. A slot's number is also its ticket's.
# Within a block a key reuses its own spare slots: they are still in the cache, and the learner
# may take the keys in any order.
SLOT = np.dtype([("key", "i4"), ("next", "i4"), ("serial", "i8"), ("due", "i8")])
_LISTS = ("first", "last", "length", "first_spare", "spare_count")
QUEUE = np.dtype([(name, "i8") for name in (*_LISTS, "seen")])


class Horizon:
    def __init__(self, width: int, records: int, micros: int, max_gap: int) -> None:
        self._ahead, self._timed, self._max_gap = records or micros, bool(micros), max_gap
        self._queues, self._slots = np.zeros(0, QUEUE), np.zeros(0, SLOT)
        self._x = np.zeros((0, width))
        self._free, self._height = np.zeros(0, np.int32), 0  # A stack, and its height.

    @property
    def capacity(self) -> int:
        return len(self._slots)

    def reserve(self, keys: int) -> None:
        self._queues = grown(self._queues, keys)

    def _grow(self, capacity: int) -> None:
        old = self.capacity
        self._slots, self._x = grown(self._slots, capacity), grown(self._x, capacity)
        self._free = grown(self._free, capacity)
        self._release(np.arange(old, self.capacity))

    def _release(self, slots: Array) -> None:
        self._slots["key"][slots] = NONE
        self._free[self._height : self._height + len(slots)] = slots
        self._height += len(slots)

    def __call__(
        self, keys: Array, times: Array, x: Floats, y: Floats
    ) -> tuple[Array, Floats, Array, dict[Reason, int]]:
        """The steps, their features, the record behind each, and the labels that were lost.

        Each record first labels the earlier ones that it is due for, and is then forecast.
        """
        count, waiting = len(keys), self.capacity - self._height
        if waiting > MAX_WAITING:
            raise Mistake(f"Over {MAX_WAITING:,} records await a label. Shorten the --horizon.")
        self._grow(waiting + count)
        most = 2 * count + (waiting if self._timed else 0)
        steps, rows = np.empty(most, STEP), np.empty(most, np.intp)
        features = np.empty((most, x.shape[1]))
        state = self._queues, self._slots, self._x, self._free, self._height
        rule = self._ahead, self._timed, self._max_gap
        arrivals = keys, times, np.ascontiguousarray(x.T), np.array(y)
        made, lost, self._height = _schedule(*state, *rule, *arrivals, steps, features, rows)
        reason = Reason.GAP if self._timed else Reason.MISSING_LABEL
        return steps[:made], features[:made], rows[:made], {reason: lost}

    def snapshot(self, keys: int) -> dict[str, Array]:
        used = np.flatnonzero(self._slots["key"] != NONE)
        saved = {name: self._slots[name][used] for name in ("key", "serial", "due")}
        seen = self._queues["seen"][:keys].copy()
        return saved | {"ticket": used, "x": self._x[used], "seen": seen}

    def restore(self, saved: Mapping[str, Array], keys: int) -> None:
        """Rebuild the lists from the saved records, so that no link can point astray."""
        used, owners = saved["ticket"], saved["key"]
        if len(np.unique(used[used >= 0])) != len(used) or not np.isin(owners, range(keys)).all():
            raise ValueError("the waiting records do not match the keys")
        fill(self._queues["seen"][:keys], saved, "seen")
        self._grow(int(used.max(initial=-1)) + 1)
        for name in ("key", "serial", "due"):
            self._slots[name][used] = saved[name]
        self._x[used] = saved["x"]
        self._height = 0
        self._release(np.flatnonzero(self._slots["key"] == NONE))
        _relink(self._queues, self._slots, used[np.argsort(saved["serial"])])


@kernel
def _schedule(
    queues: Array,
    slots: Array,
    held: Floats,
    free: Array,
    height: int,
    ahead: int,
    timed: bool,
    max_gap: int,
    keys: Array,
    times: Array,
    columns: Floats,
    y: Floats,
    steps: Array,
    x: Floats,
    rows: Array,
) -> tuple[int, int, int]:
    """Fill in the last three. Return the steps made, the labels lost and `free`'s new height."""
    made = lost = 0
    for i in range(len(keys)):
        queue, has_target = queues[keys[i]], abs(y[i]) <= LARGEST
        now = times[i] if timed else queue.seen
        # If the clock was set back, all that waits is from a time that never was.
        void = queue.length > 0 and slots[queue.last].due > now + ahead
        action = Action.LABEL
        while queue.length and (void or slots[queue.first].due <= now):
            too_late = void or now - slots[queue.first].due > max_gap
            if timed and not has_target and not too_late:
                break
            number = _pop(queue, slots)
            if has_target and not too_late:
                _write(steps[made], keys[i], number, times[i], y[i], action)
                for j in range(len(columns)):
                    x[made, j] = held[number, j]
                rows[made], made, action = i, made + 1, Action.SAME_LABEL
            else:
                lost += 1

        if queue.spare_count:
            number = _take_spare(queue, slots)
        else:
            number, height = free[height - 1], height - 1
        slots[number].key, slots[number].serial = keys[i], queue.seen
        slots[number].due, queue.seen = now + ahead, queue.seen + 1
        _append(queue, slots, number)
        _write(steps[made], keys[i], number, times[i], y[i], Action.FORECAST)
        for j in range(len(columns)):
            x[made, j] = held[number, j] = columns[j, i]
        rows[made], made = i, made + 1

    for key in keys:
        while queues[key].spare_count:
            free[height], height = _take_spare(queues[key], slots), height + 1
    return made, lost, height


@kernel
def _relink(queues: Array, slots: Array, in_order: Array) -> None:
    for number in in_order:
        _append(queues[slots[number].key], slots, number)


@inline
def _append(queue: Record, slots: Array, number: int) -> None:
    if queue.length:
        slots[queue.last].next = number
    else:
        queue.first = number
    queue.last, queue.length = number, queue.length + 1


@inline
def _pop(queue: Record, slots: Array) -> int:
    """End the wait of the oldest record, and keep its slot as a spare."""
    number: int = queue.first
    queue.first, queue.length = slots[number].next, queue.length - 1
    slots[number].key, slots[number].next = NONE, queue.first_spare
    queue.first_spare, queue.spare_count = number, queue.spare_count + 1
    return number


@inline
def _take_spare(queue: Record, slots: Array) -> int:
    number: int = queue.first_spare
    queue.first_spare, queue.spare_count = slots[number].next, queue.spare_count - 1
    return number


@inline
def _write(step: Record, key: int, ticket: int, time: int, y: float, action: Action) -> None:
    step.key, step.ticket, step.time, step.y, step.action = key, ticket, time, y, action
