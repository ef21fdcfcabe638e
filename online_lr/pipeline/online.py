"""`replay`, `tail` and `kafka`: learn online, from a state folder if there is one."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from online_lr.checkpoint.contents import Checkpoint
from online_lr.checkpoint.folder import Folder
from online_lr.checkpoint.resume import differences, resume
from online_lr.learners.base import check_options
from online_lr.pipeline.job import Job
from online_lr.pipeline.session import Store, session
from online_lr.schema.results import OnlineModel, Result
from online_lr.settings import Settings
from online_lr.settings.options import spell
from online_lr.utils.errors import UsageError, plural
from online_lr.utils.files import digest

log = logging.getLogger(__name__)


def state_of(job: Job, settings: Settings) -> str | None:
    """A live run always has a folder."""
    if not settings.state and job.source.is_live:
        return f"online-lr-state/{_folder_name(job.source.names)}"
    for name in settings.given & {"checkpoint_every", "amend"} if not settings.state else ():
        raise UsageError(f"{spell(name)} needs --state.")
    return settings.state


def learn(job: Job, settings: Settings) -> Result[OnlineModel]:
    if (state := state_of(job, settings)) != settings.state:
        log.info("Keeping checkpoints in %s.", state)
    with Folder(state).locked() if state else nullcontext() as folder:
        saved = _starting_point(folder, settings) if folder else Checkpoint(settings)
        check_options(saved.settings)
        store = Store(folder.write, is_empty=not folder.numbers()) if folder else None
        with session(job, saved, Checkpoint.bank, store) as loop:
            saved.arrays.clear()  # The model has its own copy.
            loop.run()
            if not loop.feed.ended:
                log.info("Stopped after %s.", plural(loop.counts.records))
            loop.finish()
            return loop.result()


def _folder_name(names: Sequence[str]) -> str:
    name = "+".join(sorted(Path(name).name for name in names)).replace("*", "%")
    return name if len(name) < 250 else f"{name[:200]}-{digest(name.encode())}"


def _starting_point(folder: Folder, settings: Settings) -> Checkpoint:
    if settings.fresh:
        folder.pin()
    elif found := folder.newest():
        saved = resume(settings, found[1])
        if settings.amend and differences(saved.settings, found[1]):
            folder.pin(found[0])
            log.info("To undo that, use `online-lr rollback %s --to %d`.", folder.path, found[0])
        log.info("Resuming from checkpoint %d, after %s.", found[0], plural(saved.counts.records))
        if saved.origin == "refit":
            _say_who_carries_on(saved.settings.learner, folder, found[0])
        return saved
    return Checkpoint(settings)


def _say_who_carries_on(learner: str, folder: Folder, number: int) -> None:
    if learner == "rls":
        log.info("rls carries on from the refit exactly. To follow drift, add --learner sgd.")
    else:
        folder.pin(number)
        log.warning(
            "%s carries on from the refit, and will move away from least squares. To carry that on "
            "exactly, use `online-lr rollback %s --to %d`, and then --learner rls.",
            *(learner, folder.path, number),
        )
