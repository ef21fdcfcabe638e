"""`--check`: a short rehearsal of a run, which writes nothing and keeps nothing."""

import os
import threading
import time
from dataclasses import replace
from pathlib import Path

from online_lr.checkpoint.contents import Checkpoint
from online_lr.checkpoint.folder import Folder
from online_lr.checkpoint.resume import resume
from online_lr.learners.base import check_options
from online_lr.pipeline.accounting import FIRST_RECORDS
from online_lr.pipeline.job import Job, Run
from online_lr.pipeline.online import state_of
from online_lr.pipeline.session import check_outputs, session
from online_lr.schema.results import Checked, OnlineModel, Result
from online_lr.settings import Settings
from online_lr.utils.errors import RunError, UsageError

SECONDS = 3
"""How long a live source is given to show its records."""


def check(job: Job, settings: Settings) -> Checked:
    state, saved, said = state_of(job, settings), Checkpoint(settings), "none: nothing is saved"
    check_outputs(job, settings)
    for name in {settings.output, settings.rejects} - {None, "-"}:
        _check_writable(Path(str(name)), is_folder=False)
    if state:
        _check_writable(Path(state), is_folder=True)
        said = f"{state}: a new model"
        if found := None if settings.fresh else Folder(state).newest():
            saved, said = resume(settings, found[1]), f"{state}: resumes from checkpoint {found[0]}"
    return rehearse(job, saved, said)


def rehearse(job: Job, saved: Checkpoint, state: str) -> Checked:
    """Put the next few records through a model that is then thrown away."""
    check_options(saved.settings)
    quiet = replace(
        saved.settings,
        output=None,
        rejects=None,
        theta=False,
        serve=None,
        mirror_group=None,
        output_topic=None,
    )
    watch, before = _Enough(job, saved.counts.records), saved.counts
    trial = Job(job.source, watch.stop, [watch])
    with session(trial, saved.replace(settings=quiet), Checkpoint.bank) as loop:
        loop.run()
        if (health := loop.health()).trouble:
            raise UsageError(health.trouble)
        if not health.is_up:
            raise RunError(f"The source {job.source} is not there to be read.")
        loop.finish(must_learn=not job.source.is_live)
        counts, columns = loop.counts, loop.model.columns if loop.model else None
    skipped = {
        why: more for why, n in counts.skipped.items() if (more := n - before.skipped.get(why, 0))
    }
    tried = counts.records - before.records, counts.learned - before.learned, skipped
    return Checked(f"{job.source.kind} {job.source}", state, columns, *tried)


class _Enough:
    """An `Observer` that ends the rehearsal."""

    seconds, models = 0.0, 0

    def __init__(self, job: Job, records: int) -> None:
        self._job, self._records, self.stop = job, records + FIRST_RECORDS, threading.Event()
        self._deadline: float | None = None

    def __call__(self, result: Result[OnlineModel], run: Run) -> None:
        self._deadline = self._deadline or time.monotonic() + SECONDS
        is_over = self._job.source.is_live and time.monotonic() > self._deadline
        if is_over or result.records >= self._records or self._job.stop.is_set():
            self.stop.set()


def _check_writable(path: Path, is_folder: bool) -> None:
    nearest = next(each for each in (path, *path.absolute().parents) if os.path.exists(each))
    if nearest.is_dir() != (is_folder or nearest != path) or not os.access(nearest, os.W_OK):
        raise UsageError(f"Cannot write {path}: {nearest} is in the way, or is not writable.")
