"""Predictions as the rows of `--output`."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from online_lr.outputs.table import PLAIN_SIZE, PLAIN_TEXT, Table
from online_lr.schema.counts import HELD_BACK
from online_lr.schema.records import Columns, Examples, Records
from online_lr.schema.steps import Action, Flag
from online_lr.settings import Settings
from online_lr.utils.arrays import LARGEST, Array, Floats, Struct
from online_lr.utils.jit import inline, kernel

_SHOWN = {Flag.JUMP: "jump"} | {flag: reason.text for flag, reason in HELD_BACK.items()}
_FLAGS = pl.Series("flag", map(_SHOWN.get, Flag)).cast(pl.Categorical)
"""By `Flag`. They are no strings, since only users' text is checked before it is written."""
_NO_THETAS = np.zeros((0, 0))
FEW = 40


class _Layout(NamedTuple):
    """Of some rows."""

    numbers: Floats
    """By column."""
    flags: Array
    times: Array
    places: Array
    """Among the rows of all the records and targets."""
    records: Array


class Rows:
    def __init__(self, settings: Settings, columns: Columns) -> None:
        self._settings, self._targets = settings, columns.targets
        forecasts = ["current"] * bool(settings.horizon)
        self._numbers = ["y", "prediction", *forecasts, "lower", "upper", "z"]
        terms = ["intercept", *columns.features, *forecasts, *["last_move"] * len(forecasts)]
        terms = [f"`{term}`" if term in terms[:at] else term for at, term in enumerate(terms)]
        self._terms = [f"theta.{term}" for term in terms] if settings.theta else []

    def __call__(
        self, records: Records, examples: Sequence[Examples], every: bool = False
    ) -> tuple[pl.DataFrame, Array]:
        """A row for each target of each record whose features were usable, or of `every` record;
        and which records those are."""
        layout = self._lay_out(len(records), examples, every)
        return self._frame(records, layout), layout.records

    def to_write(self, records: Records, examples: Sequence[Examples]) -> tuple[Table, Array]:
        """The same, with times spelled out."""
        layout = self._lay_out(len(records), examples, every=False)

        def frame() -> pl.DataFrame:
            return self._spelled(self._frame(records, layout))

        if len(records) > FEW or (plain := self._plain(records, layout)) is None:
            return Table.of(frame()), layout.records
        return Table(frame, *plain), layout.records

    def _lay_out(self, count: int, examples: Sequence[Examples], every: bool) -> _Layout:
        width = len(examples)
        numbers = np.empty((len(self._numbers) + len(self._terms), size := count * width))
        flags, times, is_made = (
            np.zeros(size, np.uint32),
            np.empty(size, np.int64),
            np.zeros(size, bool),
        )
        for at, each in enumerate(examples):
            thetas = _NO_THETAS if each.thetas is None else each.thetas
            out = numbers, flags, times, is_made
            _fill(bool(self._settings.horizon), each.steps, thetas, each.rows, width, at, out)
        places = np.arange(size)
        if np.count_nonzero(is_made) < size:
            if every and not self._settings.join:
                numbers[:, ~is_made] = np.nan
            else:
                places = np.flatnonzero(is_made)
                numbers, flags, times = numbers.take(places, axis=1), flags[places], times[places]
        return _Layout(numbers, flags, times, places, places // width if width > 1 else places)

    def _frame(self, records: Records, layout: _Layout) -> pl.DataFrame:
        (numbers, flags, times, places, rows), targets = layout, self._targets
        columns = self._labels(records, rows, times, len(rows) == len(records) and not targets)
        columns += [pl.Series("target", targets).gather(places % len(targets))] if targets else []
        names = [*self._numbers, *self._terms]
        series = [
            pl.Series(n, values, nan_to_null=True) for n, values in zip(names, numbers, strict=True)
        ]
        named = (
            _FLAGS.gather(flags) if flags.any() else _FLAGS.new_from_index(Flag.NONE, len(flags))
        )
        series.insert(len(self._numbers), named)
        return pl.DataFrame(columns + series)

    def _plain(self, records: Records, layout: _Layout) -> tuple[list[str], list[list[Any]]] | None:
        """That frame's names and rows, unless some cell needs more care than `Table` gives them."""
        if self._settings.join and len(layout.records):
            return None
        labels: dict[str, list[Any]] = {}
        for name, cells in (("time", records.stamps), ("key", records.keys)):
            if cells is not None and not self._settings.join:
                if not cells.are_text:
                    return None
                labels[name] = [*map(cells.to_list().__getitem__, layout.records.tolist())]
        if targets := self._targets:
            labels["target"] = [targets[at % len(targets)] for at in layout.places.tolist()]
        rows, split = [], len(self._numbers)
        for numbers, flag, *texts in zip(
            layout.numbers.T.tolist(), layout.flags.tolist(), *labels.values(), strict=True
        ):
            if any(abs(each) >= PLAIN_SIZE for each in numbers):
                return None
            for text in texts:
                if type(text) is not str or not PLAIN_TEXT.fullmatch(text):
                    return None
            rows.append([*texts, *numbers[:split], _SHOWN.get(flag), *numbers[split:]])
        return [*labels, *self._numbers, "flag", *self._terms], rows

    def _labels(
        self, records: Records, rows: Array, times: Array, are_all: bool
    ) -> list[pl.Series]:
        """The time and the key, where the run has them."""
        if self._settings.join:  # A row may come out with a later message than its own.
            return [pl.Series("time", times).cast(pl.Datetime("us", "UTC"))]
        return [
            (cells if are_all else cells[rows]).series.alias(name)
            for name, cells in {"time": records.stamps, "key": records.keys}.items()
            if cells is not None
        ]

    def _spelled(self, rows: pl.DataFrame) -> pl.DataFrame:
        """With times that have a type spelled out."""
        if rows.columns[0] != "time" or (times := rows.to_series()).dtype == pl.String:
            return rows
        spelled = (
            times.dt.strftime("%Y-%m-%dT%H:%M:%S%.fZ")
            if self._settings.join
            else times.cast(pl.String)
        )
        return rows.with_columns(spelled)


@kernel
def _fill(
    forecasts: bool,
    steps: Array,
    thetas: Floats,
    rows: Array,
    width: int,
    target: int,
    out: tuple[Array, ...],
) -> None:
    (numbers, flags, times, is_made), z, flag = out, math.nan, 0
    for i in range(len(steps)):
        step, at = steps[i], rows[i] * width + target
        y = step.y if abs(step.y) <= LARGEST else math.nan
        # A forecast's own error is not known yet. It shows that of the label its record brought.
        if step.action != Action.FORECAST:
            z, flag = shown_z(step), step.flag
        if step.action > Action.FORECAST:
            continue
        # A model that has learned nothing has nothing to say.
        prediction = step.prediction if forecasts or step.experience else math.nan
        numbers[0, at], numbers[1, at], numbers[2, at] = math.nan if forecasts else y, prediction, y
        numbers[2 + forecasts, at] = prediction - step.margin
        numbers[3 + forecasts, at] = prediction + step.margin
        numbers[4 + forecasts, at], flags[at], times[at], is_made[at] = z, flag, step.time, True
        for j in range(len(thetas)):
            numbers[5 + forecasts + j, at] = math.nan if math.isnan(prediction) else thetas[j, i]
        z, flag = math.nan, 0


@inline
def shown_z(step: Struct) -> float:
    z = (step.y - step.prediction) / step.noise
    is_real = abs(step.y) <= LARGEST and not math.isinf(z) and step.flag != Flag.ABSURD
    return float(z) if is_real else math.nan
