"""A saved model that only predicts."""

import msgspec
import numpy as np

from online_lr.checkpoint.contents import Checkpoint
from online_lr.features.expressions import Formula, names_in
from online_lr.inputs.formats.sniffer import Sniffer
from online_lr.learners.bank import Bank
from online_lr.schema.records import Columns
from online_lr.schema.steps import Action
from online_lr.settings import Settings
from online_lr.utils.arrays import Array, Floats


class Frozen:
    """A bank that only predicts, and keeps score on what it is given."""

    def __init__(self, bank: Bank, carry_on: bool) -> None:
        bank.freeze(keeps_baselines=carry_on)
        self.bank, self.predicted, self.unknown = bank, 0, 0
        self.reserve, self.results, self.save = bank.reserve, bank.results, bank.save

    def run(self, steps: Array, x: Floats, with_thetas: bool) -> Floats | None:
        thetas = self.bank.run(steps, x, with_thetas)
        # A key that the model has never learned gets no prediction, rather than 0.
        unknown, asked = steps["experience"] == 0, steps["action"] <= Action.FORECAST
        steps["prediction"][unknown] = np.nan
        self.unknown += int((unknown & asked).sum())
        self.predicted += int((~unknown & asked).sum())
        return thetas


class Freezer:
    """What a `Model` and a `Reader` need in order to predict from a checkpoint."""

    def __init__(self, saved: Checkpoint, settings: Settings, carry_on: bool) -> None:
        """With `carry_on`, lags reach back into the feed that was learned."""
        parts = saved.parts()
        frozen = [Frozen(part.bank(), carry_on) for part in parts]
        assert saved.columns
        self._columns = saved.columns
        self._frozen = dict(
            zip(saved.columns.targets or [saved.columns.target], frozen, strict=True)
        )
        self.start = Checkpoint(settings, keys=saved.keys, arrays=saved.arrays if carry_on else {})

    def build(self, part: Checkpoint) -> Frozen:
        assert part.columns
        return self._frozen[part.columns.target]

    def choose(self, sniffer: Sniffer, final: bool) -> Columns:
        """Things to predict may well lack the target, the weight, and a time that nothing needs."""
        columns, matches = self._columns, sniffer.names.matches
        needed = (
            columns.inputs
            if self.start.settings.join
            else names_in(*Formula(columns, False).features)
        )
        absent = [name for name in columns.inputs if not (name in needed or matches(name))]
        has_time = columns.timed or all(map(matches, columns.time))
        return msgspec.structs.replace(
            columns, time=columns.time * has_time, absent=absent, weight=None
        )
