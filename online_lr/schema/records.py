"""A model takes `Records`, which its features turn into `Examples` for its learner."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import msgspec

from online_lr.schema.counts import Reason
from online_lr.utils.arrays import Array, Floats

if TYPE_CHECKING:
    from online_lr.schema.labels import Labels


type HistoryEnds = dict[str, tuple[int, int]]
"""For each symbol, the last time that was learned from files, and how many records had it."""


def fold(name: str) -> str:
    """A column's name without its case and spacing."""
    return " ".join(name.replace("_", " ").split()).casefold()


class Columns(msgspec.Struct, frozen=True):
    """What a run reads and fits. It is settled once, from the settings and the feed's head."""

    target: str
    features: list[str]
    inputs: list[str]
    """The numeric columns that the target and the features are made from."""
    time: list[str] = []
    """One column, or a date and a time of day."""
    key: str | None = None
    """The symbol's column, for `--key` or `--join`."""
    timed: bool = False
    """Whether the model depends on the times, and not only the output."""
    absent: list[str] = []
    """Inputs that only the target needs and the feed does not have."""
    weight: str | None = None
    targets: list[str] = []
    """Where there are several. `target` is then the first."""

    def each(self) -> list[Columns]:
        """For each target alone."""
        return [msgspec.structs.replace(self, target=t, targets=[]) for t in self.targets] or [self]

    @property
    def present(self) -> list[str]:
        return [name for name in self.inputs if name not in self.absent]


@dataclass
class Records:
    """Records as typed columns, good and bad alike."""

    values: Floats
    """A column for each input that is present. NaN wherever `faults` has a reason."""
    reasons: Array
    """What is wrong with each record as a whole."""
    faults: Array | None = None
    """What is wrong with each of the values, unless nothing is."""
    keys: Labels | None = None
    stamps: Labels | None = None
    """The times, as the feed spells them."""
    times: Array | None = None
    """Microseconds since 1970, if the run is timed."""

    def __len__(self) -> int:
        return len(self.reasons)

    def __getitem__(self, rows: slice | Array) -> Records:
        return replace(
            self, **{n: part[rows] for n, part in vars(self).items() if part is not None}
        )


@dataclass
class Examples:
    """What a learner is to do about some records. It writes its answers into `steps`."""

    steps: Array
    x: Floats
    """The features, with a row for each step."""
    rows: Array
    """For each step, the record that caused it."""
    reasons: Array
    """For each record, why it will not be learned."""
    culprits: Array
    """For each bad record, the input at fault, or -1."""
    dropped: dict[Reason, int] = field(default_factory=dict)
    """Earlier records whose label will never come."""
    thetas: Floats | None = None
    """With `--theta`, a row for each step that predicts. See `Bank.run`."""
