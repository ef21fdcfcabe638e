"""What a checkpoint means: everything that a resume needs, as plain data."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import msgspec
import numpy as np

from consumers.source import Position
from online_lr.arrays import Array
from online_lr.checkpoint.format import Checkpoint
from online_lr.errors import Mistake
from online_lr.flow import Columns, Counts
from online_lr.learners.bank import Bank
from online_lr.recipe import recipe
from online_lr.records.dialect import Dialect
from online_lr.result import Result, summarise
from online_lr.settings import Settings
from online_lr.settings.options import SAVED_OPTIONS


class Written(msgspec.Struct, frozen=True):
    """How much of an output file belongs to a checkpoint."""

    length: int
    edge: str
    """A hash of the bytes just before that."""


class State(msgspec.Struct):
    settings: dict[str, Any]
    columns: Columns | None = None
    keys: list[str] = []
    counts: Counts = msgspec.field(default_factory=Counts)
    position: Position | None = None
    dialects: dict[int, Dialect] = {}
    outputs: dict[str, Written] = {}
    origin: str = "run"
    """`run`, `refit`, `python`, or a word on a rollback."""
    saved_at: datetime = msgspec.field(default_factory=lambda: datetime.now(UTC))
    extra: dict[str, Any] = {}
    """What only the writer's own kind needs."""


@dataclass(frozen=True)
class Snapshot:
    state: State
    arrays: Mapping[str, Array]

    @classmethod
    def blank(cls, settings: Settings) -> "Snapshot":
        return cls(State(saved_settings(settings)), {})

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "Snapshot":
        with fitting():
            return cls(msgspec.convert(checkpoint.state, State, str_keys=True), checkpoint.arrays)

    def checkpoint(self) -> Checkpoint:
        """With θ spelled out, for readers that have only the file."""
        arrays = dict(self.arrays)
        if self.state.columns:
            estimates = self.bank().estimates()
            arrays["theta"] = np.c_[estimates.intercept, estimates.coefficients]
        return Checkpoint(msgspec.to_builtins(self.state, str_keys=True), arrays)

    @property
    def settings(self) -> Settings:
        with fitting():
            return msgspec.convert(self.state.settings, Settings)

    def bank(self) -> Bank:
        settings, columns = self.settings, self.state.columns
        if columns is None:
            raise Mistake("This checkpoint is from before the first record. It has no model yet.")
        bank = Bank(recipe(settings, columns), len(columns.features))
        with fitting():
            bank.restore(self.arrays, len(self.state.keys) if settings.key else 1)
        return bank

    def result(self) -> Result:
        state = self.state
        estimates = self.bank().estimates() if state.columns else None
        result = summarise(state.counts, state.columns, state.keys, estimates)
        return result | {"learner": self.settings.learner}

    def with_state(self, **changes: object) -> "Snapshot":
        return Snapshot(msgspec.structs.replace(self.state, **changes), self.arrays)


@contextmanager
def fitting() -> Iterator[None]:
    """Around code that takes in a checkpoint's contents, which a checksum does not vouch for."""
    try:
        yield
    except (ValueError, KeyError, IndexError, TypeError) as error:
        raise Mistake(f"The checkpoint's contents do not fit together: {error}.") from None


def saved_settings(settings: Settings) -> dict[str, Any]:
    """Only what describes the model and its input. No address, name or secret of a connection."""
    return {name: msgspec.to_builtins(getattr(settings, name)) for name in SAVED_OPTIONS}
