"""What a checkpoint holds: everything that a resume needs, as plain data."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import msgspec
import numpy as np

from online_lr.checkpoint import format, migrations
from online_lr.features.expressions import Formula
from online_lr.learners.bank import Bank
from online_lr.learners.state import NO_COLUMN
from online_lr.outputs.sink import Written
from online_lr.schema.counts import Counts
from online_lr.schema.dialect import Dialect
from online_lr.schema.records import Columns, HistoryEnds
from online_lr.schema.results import OnlineModel, Result, combined
from online_lr.settings import Settings
from online_lr.settings.options import SAVED_OPTIONS
from online_lr.utils.errors import UsageError


class Checkpoint(msgspec.Struct, frozen=True):
    """With only `settings`, it is the state of a run that has yet to start."""

    settings: Settings
    columns: Columns | None = None
    keys: list[str] = []
    counts: Counts = msgspec.field(default_factory=Counts)
    more_counts: list[Counts] = []
    """Of each further target. Its arrays begin with its number and a slash."""
    position: dict[str, Any] | None = None
    """In the feed. Only the source knows what it means."""
    dialects: dict[int, Dialect] = {}
    expected: Dialect | None = None
    """What a feed whose dialect is to be decided anew was like."""
    outputs: dict[str, Written] = {}
    history_ends: HistoryEnds = {}
    origin: str = "run"
    """`run`, `refit`, `python`, or a word on a rollback."""
    saved_at: datetime = msgspec.field(default_factory=lambda: datetime.now(UTC))
    extra: dict[str, Any] = {}
    """From `OnlineRegressor`: which names are numbers, and for how long each has been absent."""
    arrays: dict[str, Any] = {}
    version: int = format.VERSION
    """The format that it was read from."""

    @classmethod
    def decode(cls, data: bytes) -> Checkpoint:
        document = format.decode(data)
        with checking_contents():
            _, state, arrays = migrations.upgrade(document)
            checkpoint = msgspec.convert(state, cls, str_keys=True)
        return checkpoint.replace(arrays=arrays, version=document.version)

    def encode(self) -> Iterator[bytes | memoryview]:
        """With θ spelled out, for readers that have only the file."""
        arrays, state = self.arrays, msgspec.structs.asdict(self)
        del state["arrays"], state["version"]
        for number, part in enumerate(self.parts()):
            if part.columns:
                theta, _ = Bank(self.settings, len(part.columns.features)).theta(part.arrays)
                arrays = arrays | {
                    f"{_prefix(number)}theta": np.c_[theta.intercept, theta.coefficients]
                }
        state["settings"] = saved_settings(self.settings)
        return format.encode(format.Document(format.VERSION, state, arrays))

    def replace(self, **changes: Any) -> Checkpoint:
        return msgspec.structs.replace(self, **changes)

    def parts(self) -> list[Checkpoint]:
        """One for each target, as if that were alone."""
        if not (self.columns and self.columns.targets):
            return [self]
        counts = [self.counts, *(self.more_counts or [self.counts] * len(self.columns.targets))]
        owned: dict[str, dict[str, Any]] = defaultdict(dict)
        for name, array in self.arrays.items():
            prefix = found[0] if (found := re.match(r"\d+/", name)) else ""
            owned[prefix][name.removeprefix(prefix)] = array
        shared = {name: array for name, array in owned[""].items() if name.startswith("derived.")}
        return [
            self.replace(
                columns=each, counts=counts[n], more_counts=[], arrays=shared | owned[_prefix(n)]
            )
            for n, each in enumerate(self.columns.each())
        ]

    @staticmethod
    def whole(parts: Sequence[Checkpoint]) -> Checkpoint:
        """The reverse. Targets share the windows of their features, except in a join."""
        first, *others = parts
        if not (others and first.columns):
            return first
        arrays, may_share = dict(first.arrays), not first.settings.join
        for number, part in enumerate(others, start=1):
            for name, array in part.arrays.items():
                if not (may_share and name.startswith("derived.") and name in first.arrays):
                    arrays[_prefix(number) + name] = array
        targets = [part.columns.target for part in parts if part.columns]
        columns = msgspec.structs.replace(first.columns, targets=targets)
        return first.replace(columns=columns, more_counts=[p.counts for p in others], arrays=arrays)

    def bank(self) -> Bank:
        """The models of one target, ready to learn on."""
        if self.columns is None:
            raise UsageError(
                "This checkpoint is from before the first record. It has no model yet."
            )
        formula = Formula(self.columns, joined=bool(self.settings.join))
        anchor = formula.place_of_target() if self.settings.horizon else NO_COLUMN
        bank = Bank(self.settings, len(formula.features), formula.lags, anchor)
        if self.arrays:
            with checking_contents():
                bank.restore(self.arrays, len(self.keys) if self.settings.key else 1)
        return bank

    def with_bank(self, bank: Bank) -> Checkpoint:
        """With other models, which have the same forecasts pending."""
        slots = np.arange(len(self.arrays["pending.prediction"]))
        kept = {
            n: a
            for n, a in self.arrays.items()
            if not n.startswith(("learner.", "pending.", "spare.", "history."))
        }
        return self.replace(arrays=kept | bank.save(slots))

    def result(self) -> Result[OnlineModel]:
        results = []
        for part in self.parts():
            models = part.bank().results(part.columns, self.keys) if part.columns else []
            target = part.columns.target if part.columns else None
            results.append(Result.of(part.counts, target, models, self.settings.learner))
        return combined(results)


def _prefix(number: int) -> str:
    return f"{number}/" if number else ""


@contextmanager
def checking_contents() -> Iterator[None]:
    """Around code that takes in a checkpoint's contents, which a checksum does not vouch for."""
    try:
        yield
    except (ValueError, KeyError, IndexError, TypeError) as error:
        raise UsageError(f"The checkpoint's contents do not fit together: {error}.") from None


def saved_settings(settings: Settings) -> dict[str, Any]:
    """Only what describes the model and its input. No address, name or secret of a connection."""
    return {name: msgspec.to_builtins(getattr(settings, name)) for name in SAVED_OPTIONS}
