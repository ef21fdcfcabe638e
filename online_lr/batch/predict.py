"""`predict`: a saved model's predictions for a file. Nothing is learned or saved."""

import logging
from dataclasses import replace
from typing import Any

from online_lr.checkpoint.contents import Checkpoint
from online_lr.learners import scores
from online_lr.pipeline.frozen import Freezer, Frozen
from online_lr.pipeline.job import Job
from online_lr.pipeline.model import Target
from online_lr.pipeline.session import read_whole
from online_lr.schema.results import Predicted, PredictedFile, extended
from online_lr.settings import Settings
from online_lr.settings.options import MODEL_OPTIONS
from online_lr.utils.errors import UsageError, listed, plural

log = logging.getLogger(__name__)


def predict(job: Job, settings: Settings, saved: Checkpoint, carry_on: bool) -> Predicted:
    """With `carry_on`, the file follows the checkpoint's feed, and lags reach back into that."""
    settings = replace(settings, **{name: getattr(saved.settings, name) for name in MODEL_OPTIONS})
    freezer = Freezer(saved, settings, carry_on)
    targets = read_whole(job, freezer.start, freezer.build, freezer.choose)[0].targets
    files = {each.columns.target: _figures(each) for each in targets}
    counts, unknown = targets[0].counts, max(each.estimator.unknown for each in targets)
    if not any(each.predicted for each in files.values()):
        causes = [*counts.skipped, *(["unknown key"] if unknown else [])]
        problem = f"Nothing could be predicted from {plural(counts.records)}: {listed(causes)}."
        if "warming up" in causes:
            problem += " If the file follows the learned feed, add --carry-on."
        raise UsageError(problem)
    for each in targets:
        if unknown := each.estimator.unknown:
            whose = f" of {each.columns.target!r}" * (len(targets) > 1)
            log.warning("No prediction%s for %s: the key has no model.", whose, plural(unknown))
    first, *others = files.values()
    file = extended(first, PredictedFile, targets=files) if others else first
    return extended(saved.result(), Predicted, file=file)


def _figures(target: Target[Frozen]) -> PredictedFile:
    frozen = target.estimator
    # With one record for each key there are no baselines, but there are still errors.
    sums = frozen.bank.scores if frozen.bank.scores["scored"].any() else frozen.bank.spare_scores
    errors: dict[str, Any] = scores.overall(sums)
    counts = target.counts.records, frozen.predicted, frozen.unknown, int(sums["scored"].sum())
    return PredictedFile(*counts, **errors)
