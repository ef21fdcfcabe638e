"""What a checkpoint holds: everything that a resume needs, as plain data."""

from collections.abc import Iterator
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
from online_lr.schema.results import OnlineModel, Result
from online_lr.settings import Settings
from online_lr.settings.options import SAVED_OPTIONS
from online_lr.utils.errors import UsageError


class Checkpoint(msgspec.Struct, frozen=True):
    """With only `settings`, it is the state of a run that has yet to start."""

    settings: Settings
    columns: Columns | None = None
    keys: list[str] = []
    counts: Counts = msgspec.field(default_factory=Counts)
    position: dict[str, Any] | None = None
    """In the feed. Only the source knows what it means."""
    dialects: dict[int, Dialect] = {}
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
    def decode(cls, data: bytes) -> "Checkpoint":
        document = format.decode(data)
        with checking_contents():
            _, state, arrays = migrations.upgrade(document)
            checkpoint = msgspec.convert(state, cls, str_keys=True)
        return checkpoint.replace(arrays=arrays, version=document.version)

    def encode(self) -> Iterator[bytes | memoryview]:
        """With θ spelled out, for readers that have only the file."""
        arrays, state = self.arrays, msgspec.structs.asdict(self)
        del state["arrays"], state["version"]
        if self.columns:
            theta, _ = Bank(self.settings, len(self.columns.features)).theta(arrays)
            arrays = arrays | {"theta": np.c_[theta.intercept, theta.coefficients]}
        state["settings"] = saved_settings(self.settings)
        return format.encode(format.Document(format.VERSION, state, arrays))

    def replace(self, **changes: Any) -> "Checkpoint":
        return msgspec.structs.replace(self, **changes)

    def bank(self) -> Bank:
        """Its models, ready to learn on."""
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

    def with_bank(self, bank: Bank) -> "Checkpoint":
        """With other models, which have the same forecasts pending."""
        slots = np.arange(len(self.arrays["pending.prediction"]))
        kept = {
            n: a
            for n, a in self.arrays.items()
            if not n.startswith(("learner.", "pending.", "spare."))
        }
        return self.replace(arrays=kept | bank.save(slots))

    def result(self) -> Result[OnlineModel]:
        columns, learner = self.columns, self.settings.learner
        models = self.bank().results(columns, self.keys) if columns else []
        return Result.of(self.counts, columns.target if columns else None, models, learner)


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
