"""`predict`: a saved model's predictions for a file. Nothing is learned or saved."""

import logging
from dataclasses import replace

import msgspec
import numpy as np

from online_lr.checkpoint.contents import Checkpoint
from online_lr.features.expressions import Formula, names_in
from online_lr.inputs.formats.sniffer import Sniffer
from online_lr.learners import scores
from online_lr.learners.bank import Bank
from online_lr.pipeline.job import Job
from online_lr.pipeline.session import read_whole
from online_lr.schema.records import Columns
from online_lr.schema.results import Predicted, PredictedFile, extended
from online_lr.schema.steps import Action
from online_lr.settings import Settings
from online_lr.settings.options import MODEL_OPTIONS
from online_lr.utils.arrays import Array, Floats
from online_lr.utils.errors import UsageError, listed

log = logging.getLogger(__name__)


class Frozen:
    """A bank that only predicts, and keeps score on this file."""

    def __init__(self, bank: Bank, carry_on: bool) -> None:
        bank.freeze(keeps_baselines=carry_on)
        self.bank, self.predicted, self.unknown = bank, 0, 0
        self.reserve, self.results, self.save = bank.reserve, bank.results, bank.save

    def run(self, steps: Array, x: Floats) -> None:
        self.bank.run(steps, x)
        # A key that the model has never learned gets no prediction, rather than 0.
        unknown, asked = steps["experience"] == 0, steps["action"] <= Action.FORECAST
        steps["prediction"][unknown] = np.nan
        self.unknown += int((unknown & asked).sum())
        self.predicted += int((~unknown & asked).sum())


def predict(job: Job, settings: Settings, saved: Checkpoint, carry_on: bool) -> Predicted:
    """With `carry_on`, the file follows the checkpoint's feed, and lags reach back into that."""
    frozen, columns = Frozen(saved.bank(), carry_on), saved.columns
    assert columns
    settings = replace(settings, **{name: getattr(saved.settings, name) for name in MODEL_OPTIONS})
    needed = columns.inputs if settings.join else names_in(*Formula(columns, False).features)

    def choose(sniffer: Sniffer, final: bool) -> Columns:
        """A file of things to predict may well lack the target, and a time that nothing needs."""
        absent = [n for n in columns.inputs if not (n in needed or sniffer.names.matches(n))]
        has_time = columns.timed or all(sniffer.names.matches(name) for name in columns.time)
        return msgspec.structs.replace(
            columns, time=columns.time if has_time else [], absent=absent
        )

    start = Checkpoint(settings, keys=saved.keys, arrays=saved.arrays if carry_on else {})
    counts = read_whole(job, start, lambda _: frozen, choose)[0].counts
    if not frozen.predicted:
        causes = [*counts.skipped, *(["unknown key"] if frozen.unknown else [])]
        problem = f"Nothing could be predicted from {counts.records:,} records: {listed(causes)}."
        if "warming up" in causes:
            problem += " If the file follows the learned feed, add --carry-on."
        raise UsageError(problem)
    if frozen.unknown:
        log.warning("%s records get no prediction: their key has no model.", f"{frozen.unknown:,}")
    # With one record for each key there are no baselines, but there are still errors.
    sums = frozen.bank.scores if frozen.bank.scores["scored"].any() else frozen.bank.spare_scores
    scored, errors = int(sums["scored"].sum()), scores.overall(sums)
    file = PredictedFile(counts.records, frozen.predicted, frozen.unknown, scored, **errors)
    return extended(saved.result(), Predicted, file=file)
