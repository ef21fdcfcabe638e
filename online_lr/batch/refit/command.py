"""`refit` of a file or a topic."""

from contextlib import ExitStack, closing
from functools import partial

from online_lr.batch.refit.fitter import Fitter, as_saved, conclude
from online_lr.batch.refit.spool import Spool
from online_lr.checkpoint.contents import Checkpoint
from online_lr.checkpoint.folder import Folder
from online_lr.pipeline.job import Job
from online_lr.pipeline.session import read_whole
from online_lr.schema.results import Refit, extended
from online_lr.settings import Settings
from online_lr.utils.errors import UsageError


def refit(job: Job, settings: Settings) -> Refit:
    with ExitStack() as stack:
        folder = stack.enter_context(Folder(settings.state).locked()) if settings.state else None
        if folder and folder.numbers() and not settings.fresh:
            raise UsageError(f"{folder.path} holds a model already. To replace it, add --fresh.")
        spool = stack.enter_context(closing(Spool()))
        model, place = read_whole(job, Checkpoint(settings), partial(Fitter, spool))
        result = conclude(model)
        if not folder:
            return result
        saved = model.checkpoint().replace(**place, settings=as_saved(settings), origin="refit")
        folder.pin()
        return extended(result, Refit, checkpoint=str(folder.file(folder.write(saved))))
