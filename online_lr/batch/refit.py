"""`refit`: least squares on all the records."""

from dataclasses import replace

from online_lr.batch.fitter import Fitter
from online_lr.checkpoint.folder import Folder
from online_lr.errors import Mistake
from online_lr.flow import Columns
from online_lr.recipe import recipe
from online_lr.result import Result
from online_lr.session import Session
from online_lr.settings import Settings
from online_lr.snapshots.snapshot import Snapshot, saved_settings


def as_rls(settings: Settings) -> Settings:
    return replace(settings, learner="rls", learning_rate=None)


def refit(session: Session) -> Result:
    settings = session.settings
    folder = session.enter_context(Folder(settings.state).locked()) if settings.state else None
    if folder and folder.numbers() and not settings.fresh:
        raise Mistake(f"{folder.path} holds a model already. To replace it, add --fresh.")

    def new_fitter(columns: Columns) -> Fitter:
        wanted = recipe(as_rls(settings), columns)
        fitter = Fitter(wanted, len(columns.features), settings, settings.learning_rate)
        session.callback(fitter.spool.close)
        return fitter

    session.open(Snapshot.blank(settings), new_fitter)
    session.run()
    pipeline, result = session.pipeline, session.pipeline.result()
    if isinstance(fitter := pipeline.learner, Fitter) and pipeline.columns:
        result |= details(fitter, settings.method, pipeline.columns.features, pipeline.keys, result)
        if folder:
            # The guard is the online learner's own choice, whatever the fit has used.
            chosen = saved_settings(replace(as_rls(settings), guard=True))
            snapshot = pipeline.snapshot().with_state(settings=chosen, origin="refit")
            folder.pin()
            result["checkpoint"] = str(folder.file(folder.write(snapshot.checkpoint())))
    return result


def details(
    fitter: Fitter, method: str, names: list[str], keys: list[str], result: Result
) -> Result:
    """Add each model's collinear columns to `result`, and return how the fit went."""
    fitter.fit.warn(names, keys)
    numbers = {key: number for number, key in enumerate(keys)}
    for model in result["models"]:
        model["collinear"] = fitter.fit.collinear(numbers.get(model["key"], 0), names)
    if not (path := fitter.fit.descent):
        return {"method": method}
    course = {"converged": path.converged, "iterations": len(path.costs) - 1}
    return {"method": method, **course, "cost_curve": path.curve()}
