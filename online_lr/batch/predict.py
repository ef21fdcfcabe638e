"""`predict`: a saved model's predictions for a file. Nothing is learned or saved."""

import logging
from dataclasses import replace

from online_lr.checkpoint.contents import Checkpoint
from online_lr.learners import scores
from online_lr.pipeline.frozen import Freezer
from online_lr.pipeline.job import Job
from online_lr.pipeline.session import read_whole
from online_lr.schema.results import Predicted, PredictedFile, extended
from online_lr.settings import Settings
from online_lr.settings.options import MODEL_OPTIONS
from online_lr.utils.errors import UsageError, listed

log = logging.getLogger(__name__)


def predict(job: Job, settings: Settings, saved: Checkpoint, carry_on: bool) -> Predicted:
    """With `carry_on`, the file follows the checkpoint's feed, and lags reach back into that. With
    several targets, the figures are the first one's."""
    settings = replace(settings, **{name: getattr(saved.settings, name) for name in MODEL_OPTIONS})
    freezer = Freezer(saved, settings, carry_on)
    first = read_whole(job, freezer.start, freezer.build, freezer.choose)[0].targets[0]
    frozen, counts = first.estimator, first.counts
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
