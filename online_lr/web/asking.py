"""`POST /predict`: what the models would say of each record if it came next."""

import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
import polars as pl

from online_lr.features.expressions import Formula, names_in
from online_lr.features.stage import Features
from online_lr.inputs.formats import documents, numbers, times
from online_lr.pipeline.model import Model
from online_lr.schema.counts import Reason
from online_lr.schema.dialect import Spelling
from online_lr.schema.records import fold
from online_lr.schema.results import Value
from online_lr.utils.arrays import LARGEST, Array, Floats
from online_lr.utils.errors import UsageError, shorten

MOST_RECORDS = 10_000


class Prediction(Value, frozen=True):
    """The three numbers are null where the model has nothing to say."""

    prediction: float | None
    lower: float | None
    upper: float | None
    reason: str | None = None
    """Why there is no prediction."""
    flag: str | None = None
    """`outlier` where the features are so far out that the guard would hold the record back."""
    targets: dict[str, Prediction] | None = None
    """Each target's, where there are several. The fields above are the first one's."""


_UNKNOWN = Prediction(None, None, None, "unknown key")


class Question:
    """Some rows of a list of records, read for such a model. One that is unfit is an error."""

    def __init__(
        self, records: Sequence[Any], rows: range, model: Model[Any], flags: Collection[str] = ()
    ) -> None:
        """The columns that are `flags` hold true and false."""
        self._records = [_Record(records[row], row, len(records), flags) for row in rows]
        settings, columns = model.settings, model.columns
        self._keys = [
            each.key(columns.key) if settings.key and columns.key else None
            for each in self._records
        ]
        self._values: dict[tuple[str, ...], Floats] = {}
        for features in (target.features for target in model.targets):
            if (names := tuple(features.inputs)) not in self._values:
                self._values[names] = self._read(features)
        self._times = np.zeros(len(rows), np.int64)
        if any(call.n and call.n.micros for call in model.features.formula.calls):
            self._times = self._read_times(columns.time, settings.dates, settings.time_unit)

    def _read(self, features: Features) -> Floats:
        """Inputs that no feature needs at once, such as the target, may be absent."""
        needed = _needed(features.formula)
        return np.array([each.numbers(features.inputs, needed) for each in self._records])

    def _read_times(self, names: Sequence[str], dates: str | None, unit: str | None) -> Array:
        """Only a window of some duration needs them. With none, it ends at its key's latest."""
        cells = ([documents.text(each.get(name)) for each in self._records] for name in names)
        stamps = times.join([pl.Series(each, dtype=pl.String) for each in cells])
        spellings = [Spelling(unit, True)] if unit else times.spellings(stamps, names[0], dates)
        readings = [times.parse(stamps, each) for each in spellings] or [
            np.full(len(stamps), times.NO_TIME)
        ]
        is_bad = (readings[0] == times.NO_TIME) | (readings[0] != readings[-1])
        for row in np.flatnonzero(is_bad & stamps.is_not_null().to_numpy())[:1]:
            raise self._records[row].fault(Reason.BAD_TIME, names[0])
        return readings[0].clip(0)

    def put_to(self, models: Sequence[Model[Any]]) -> list[Prediction]:
        answers = [_UNKNOWN] * len(self._keys)
        for model in models:
            with model.lock:
                found = [0 if key is None else model.features.number(key) for key in self._keys]
                if rows := [row for row, number in enumerate(found) if number is not None]:
                    keys = np.array([found[row] for row in rows], np.int32)
                    for row, answer in zip(rows, self._ask(model, rows, keys), strict=True):
                        answers[row] = answer
        return answers

    def _ask(self, model: Model[Any], rows: list[int], keys: Array) -> list[Prediction]:
        chosen = rows if len(rows) < len(self._keys) else slice(None)
        by_target = []
        for target in model.targets:
            values = self._values[tuple(target.features.inputs)][chosen]
            steps, x, reasons = target.features.peek(values, keys, self._times[chosen])
            target.estimator.peek(steps, x)
            said = (steps[name].tolist() for name in ("prediction", "margin", "experience", "flag"))
            by_target.append(list(map(_answer, *said, reasons.tolist(), strict=True)))
        if len(by_target) == 1:
            return by_target[0]
        return [
            msgspec.structs.replace(
                each[0], targets=dict(zip(model.columns.targets, each, strict=True))
            )
            for each in zip(*by_target, strict=True)
        ]


@lru_cache(256)
def _needed(formula: Formula) -> set[str]:
    return set(names_in(*formula.features, into_lags=False))


def _answer(value: float, margin: float, learned: int, flag: int, reason: int) -> Prediction:
    if reason:
        return Prediction(None, None, None, Reason(reason).text)
    if not learned or math.isnan(value):
        return Prediction(
            None, None, None, Reason.OUTLIER.text if learned else "nothing learned yet"
        )
    return Prediction(value, value - margin, value + margin, flag="outlier" if flag else None)


class _Record:
    """Its fields go by the names of the model's columns. They may be nested as in a message."""

    def __init__(self, fields: Any, index: int, count: int, flags: Collection[str]) -> None:
        self._flags = flags
        self._fields, self._place = fields, f"Record {index + 1}" if count > 1 else "The record"
        self._folded: dict[str, Any] | None = None
        if type(fields) is not dict:
            raise UsageError(f"{self._place} is not a JSON object.")

    def get(self, name: str) -> Any:
        if name in self._fields:
            return self._fields[name]
        if self._folded is None:
            is_flat = not {dict, list} & set(map(type, self._fields.values()))
            leaves = () if is_flat else documents.leaves(self._fields)
            named = {".".join(map(str, path)): value for path, value in leaves} or self._fields
            self._folded = dict(zip(map(fold, named), named.values(), strict=True))
        return self._folded.get(fold(name))

    def fault(self, reason: Reason, name: str) -> UsageError:
        found = (
            ""
            if (value := self.get(name)) is None
            else f": {shorten(str(documents.text(value)), 40)}"
        )
        return UsageError(f"{self._place}: {reason.text} in {name!r}{found}.")

    def key(self, name: str) -> str:
        if not (text := (documents.text(self.get(name)) or "").strip()):
            raise self.fault(Reason.MISSING_VALUE, name)
        return text

    def numbers(self, names: Sequence[str], needed: Collection[str]) -> list[float]:
        given = map(self._fields.get, names)
        return [
            value
            if type(value) is float and abs(value) <= LARGEST
            else self._number(name, name in needed)
            for name, value in zip(names, given, strict=True)
        ]

    def _number(self, name: str, is_needed: bool) -> float:
        if type(value := self.get(name)) is str:
            with suppress(ValueError):
                value = msgspec.convert(value, float, strict=False)
        is_number = type(value) in (float, int) or (
            type(value) is bool and fold(name) in self._flags
        )
        if is_number and abs(value) <= LARGEST:
            return float(value)
        if not is_needed and value is None:
            return math.nan
        reason = Reason(
            numbers.parse(pl.Series([documents.text(value)], dtype=pl.String), None)[1][0]
        )
        if reason == Reason.MISSING_VALUE and not is_needed:
            return math.nan
        raise self.fault(reason or Reason.NOT_A_NUMBER, name)
