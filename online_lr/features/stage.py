"""Records in, examples out."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from online_lr.features import clock
from online_lr.features.derived import Derived
from online_lr.features.expiry import Expiry
from online_lr.features.expressions import Formula, names_in
from online_lr.features.horizon import Horizon
from online_lr.features.join import Join
from online_lr.features.keys import Keys
from online_lr.features.windows import dense
from online_lr.schema.counts import Reason
from online_lr.schema.records import Columns, Examples, Records
from online_lr.schema.steps import STEP, Action
from online_lr.settings import Settings
from online_lr.utils.arrays import (
    LARGEST,
    Array,
    Arrays,
    Floats,
    fields,
    fill,
    grown,
    is_usable,
    under,
    usable_rows,
)
from online_lr.utils.jit import kernel

MAX_AGE = 60 * 10**6
"""Of a joined price, by default."""
_NOBODY = np.full(1, -1, np.int16)
_WHY = np.array([Reason.UNDEFINED_VALUE, Reason.WARMING_UP], np.uint8)
"""That a derived value is missing, by whether it is too early for it."""


class _Rows:
    """The records that are still in play, and why the others are not."""

    def __init__(self, records: Records) -> None:
        count = len(records)
        self.reasons, self.culprits = records.reasons.copy(), _NOBODY.repeat(count)
        self.index, self.keys = np.arange(count), np.zeros(count, np.int32)
        self.values = records.values
        self.y: Any = None
        self.times = np.zeros(count, np.int64) if records.times is None else records.times
        self.weights: Array | None = None
        self._faults = records.faults

    def blame(self, inputs: Sequence[int], rows: Array) -> None:
        """Give these records the fault of the first of `inputs` that has one."""
        if self._faults is not None and inputs:
            faults = self._faults[rows][:, inputs]
            faulty = faults.any(axis=1)
            first = (faults[faulty] > 0).argmax(axis=1)
            self.reasons[rows[faulty]] = faults[faulty, first]
            self.culprits[rows[faulty]] = np.array(inputs)[first]

    def drop(self, reasons: Array) -> None:
        """Take out those rows in play that are given a reason."""
        if np.count_nonzero(reasons):
            self.reasons[self.index] = reasons
            keep = reasons == Reason.NONE
            for name in ("index", "keys", "values", "y", "times", "weights"):
                if (part := getattr(self, name)) is not None:
                    setattr(self, name, part[keep])


class Features:
    def __init__(
        self,
        settings: Settings,
        columns: Columns,
        keys: Sequence[str] = (),
        leader: Features | None = None,
    ) -> None:
        """A `leader` is for another target, and is given the same records first."""
        leader = None if settings.join else leader  # There, the target decides the rows.
        self.formula = Formula(columns, joined=bool(settings.join))
        features, target = self.formula.features, self.formula.target
        names = names_in(*self.formula.needed, target) if settings.join else columns.present
        self.inputs = names
        """The columns of numbers; or with a join, the symbols."""
        self._keyed, self._timed = bool(settings.key), columns.timed
        self._has_target = not columns.absent
        self._bar = settings.bar.micros if settings.bar else 0
        self._keys: Keys = (
            leader._keys if leader else Keys(names if settings.join else keys, settings.max_keys)
        )
        self._clocks = np.zeros(0, clock.CLOCK)
        self._derived: Derived = Derived(
            names, self.formula, settings.guard, leader._derived if leader else None
        )
        self._is_follower = bool(leader)
        self._join = self._horizon = None
        # A record is of no use without the inputs that its features need at once.
        places = {name: place for place, name in enumerate(names)}
        self._needed = [places[name] for name in names_in(*self.formula.needed, into_lags=False)]
        self._of_target = [places[name] for name in names_in(target) if name in places]
        if settings.join:
            max_age = settings.max_age.micros if settings.max_age else max(self._bar, MAX_AGE)
            self._join = Join([name in names_in(target) for name in names], max_age, self._bar)
            self._needed, self._of_target = [0], []
        if ahead := settings.horizon:
            self._horizon = Horizon(len(features), ahead, settings.max_gap)
        self.expiry = Expiry(settings.expire.micros) if settings.expire else None
        self._reserve()

    @property
    def keys(self) -> list[str]:
        return self._keys.names if self._keyed else []

    @property
    def key_count(self) -> int:
        """With no `--key`, there is one that has no name."""
        return len(self._keys) if self._keyed else 1

    def number(self, key: str) -> int | None:
        return self._keys.get(key) if self._keyed else None

    @property
    def slot_count(self) -> int:
        return self._horizon.capacity if self._horizon else 0

    def waiting_slots(self) -> Array:
        """Those of the waiting records, in the order in which they are saved."""
        return self._horizon.used() if self._horizon else np.zeros(0, np.intp)

    def unseen_symbols(self) -> list[str]:
        seen: list[bool] = self._join.quotes["seen"].tolist() if self._join else []
        return [name for name, was in zip(self._keys.names, seen, strict=False) if not was]

    def _reserve(self) -> None:
        self._reserved = len(self._keys)
        self._clocks = grown(self._clocks, max(len(self._keys), 1))
        for part in (*self._derived.windows.values(), self._horizon, self.expiry):
            if part:
                part.reserve(self.key_count)

    def __call__(self, records: Records) -> Examples:
        rows = _Rows(records)
        if self._join and records.keys is not None:
            rows.keys = self._keys.find(records.keys)
            is_whole = (rows.reasons == Reason.NONE) | (rows.reasons == Reason.BAD_TIME)
            rows.reasons[is_whole & (rows.keys < 0)] = Reason.FILTERED_OUT
        if records.faults is not None:
            rows.blame(self._needed, np.flatnonzero(rows.reasons == Reason.NONE))
        if np.count_nonzero(rows.reasons):
            rows.drop(rows.reasons.copy())
        if self._keyed and records.keys is not None:
            symbols = records.keys if len(rows.index) == len(records) else records.keys[rows.index]
            rows.keys = self._keys.latest if self._is_follower else self._keys.number(symbols)
            if len(self._keys) > self._reserved:
                self._reserve()
        if self.expiry and records.times is not None:
            self.expiry.note(records.times, rows.index, rows.keys)
        if self._timed:
            self._drop_late(rows)
        if self._join:
            rows.values, rows.times, reasons = self._join(rows.keys, rows.values[:, 0], rows.times)
            rows.keys[:] = 0
            rows.drop(reasons)

        rows.values, rows.y, rows.weights = self._derived(rows.values, rows.keys, rows.times)
        kept: Array | slice = slice(None)
        if self._derived.computes or rows.weights is not None:
            usable = usable_rows(rows.values)
            if rows.weights is not None:
                usable &= is_usable(rows.weights) & (rows.weights >= 0)
            if np.count_nonzero(usable) < len(usable):
                rows.drop(_WHY.take(self._derived.early()) * ~usable)
                kept = usable
        return self._examples(rows, kept)

    def peek(self, values: Floats, keys: Array, times: Array) -> tuple[Array, Floats, Array]:
        """Steps that predict each row of `inputs` as its key's next, their features, and the reason
        where those are of no use. No time counts as earlier than the key's latest."""
        if self._timed:
            latest = self._clocks["latest"]
            times = np.maximum(
                times, latest.max() * (self._bar or 1) if self._join else latest[keys]
            )
        x, y, _ = self._derived(values, keys, times, peek=True)
        _to_learn(keys, times, dense(y), steps := np.empty(len(keys), STEP))
        steps["action"] = (Action.FORECAST if self._horizon else Action.PREDICT).value
        if self._derived.computes and np.count_nonzero(unusable := ~usable_rows(x)):
            return steps, x, _WHY.take(self._derived.early()) * unusable
        return steps, x, np.zeros(len(keys), np.uint8)

    def _drop_late(self, rows: _Rows) -> None:
        late = np.empty(len(rows.index), bool)
        if self._bar:  # Within the open bar, order does not matter.
            clock.find_late(self._clocks, np.zeros_like(rows.keys), rows.times // self._bar, late)
        else:
            clock.find_late(self._clocks, rows.keys, rows.times, late)
        if np.count_nonzero(late):
            rows.drop(late * np.uint8(Reason.LATE))

    def _examples(self, rows: _Rows, kept: Array | slice) -> Examples:
        """The `rows` are those that were `kept` of the ones that went into the windows."""
        if self._horizon:
            steps, x, causes, dropped = self._horizon(rows.keys, rows.times, rows.values, rows.y)
            index = rows.index[causes]
            if rows.weights is not None:
                steps["weight"] = rows.weights[causes]
        else:
            steps, x, index, dropped = np.empty(len(rows.index), STEP), rows.values, rows.index, {}
            are_whole = _to_learn(rows.keys, dense(rows.times), dense(rows.y), steps)
            if rows.weights is not None:
                steps["weight"] = rows.weights
            # With no target a record is still predicted, but it teaches nothing.
            if self._has_target and not are_whole:
                untaught = np.flatnonzero(~is_usable(rows.y))
                rows.reasons[index[untaught]] = _WHY.take(self._derived.early()[kept][untaught])
                rows.blame(self._of_target, index[untaught])
        return Examples(steps, x, index, rows.reasons, rows.culprits, dropped)

    def _views(self, with_clocks: bool) -> dict[str, Array]:
        views = fields(self._clocks[: max(len(self._keys), 1)], "clock.") if with_clocks else {}
        if self._join:
            views |= fields(self._join.quotes, "quote.") | fields(self._join.next_row, "next_row.")
        return views

    def save(self) -> dict[str, Array]:
        """Views, which hold until the next records."""
        views = self._views(self._timed) | (self.expiry.save() if self.expiry else {})
        for call, window in self._derived.windows.items():
            views |= {f"derived.{call}.{n}": a for n, a in window.save(self.key_count).items()}
        views |= self._horizon.views(self.key_count, self.waiting_slots()) if self._horizon else {}
        return views

    def restore(self, saved: Arrays) -> None:
        # A fit that needed no clock can start a model that has one.
        fill(self._views(self._timed and "clock.latest" in saved), saved)
        for call, window in self._derived.windows.items():
            window.restore(under(f"derived.{call}.", saved), self.key_count)
        if self.expiry:
            self.expiry.restore(saved)
        if self._horizon:
            self._horizon.restore(saved, self.key_count)


@kernel
def _to_learn(keys: Array, times: Array, y: Array, steps: Array) -> bool:
    """Return whether all have a target."""
    are_whole = True
    for i, step in enumerate(steps):
        step.key, step.time, step.y = keys[i], times[i], y[i]
        step.slot, step.action, step.flag = 0, Action.LEARN, 0
        are_whole &= abs(y[i]) <= LARGEST
    return are_whole
