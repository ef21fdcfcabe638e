"""`refit` of a file, a topic or a frame."""

from contextlib import nullcontext
from functools import partial

from online_lr.batch.refit.fitter import Fitter, as_saved, conclude
from online_lr.batch.refit.spool import Spools
from online_lr.checkpoint.contents import Checkpoint
from online_lr.checkpoint.folder import Folder
from online_lr.pipeline.model import ReadWhole
from online_lr.schema.results import Refit, extended
from online_lr.settings import Settings
from online_lr.utils.errors import UsageError


def refit(read: ReadWhole, settings: Settings) -> Refit:
    state = Folder(settings.state).locked() if settings.state else nullcontext()
    with state as folder, Spools() as spools:
        if folder and folder.numbers() and not settings.fresh:
            raise UsageError(f"{folder.path} holds a model already. To replace it, add --fresh.")
        model, place = read(Checkpoint(settings), partial(Fitter, spools))
        result = conclude(model)
        if not folder:
            return result
        saved = model.checkpoint().replace(**place, settings=as_saved(settings), origin="refit")
        folder.pin()
        return extended(result, Refit, checkpoint=str(folder.file(folder.write(saved))))
