"""`refit` and `compare`, called from Python."""

import math
import os
from functools import partial
from typing import Any

import numpy as np

from online_lr.api import frames
from online_lr.api.report import Report
from online_lr.batch.refit import command
from online_lr.batch.refit.fitter import Fitter, as_refit
from online_lr.batch.refit.spool import Spools
from online_lr.checkpoint.contents import Checkpoint
from online_lr.pipeline.model import ReadWhole
from online_lr.schema.counts import Counts, Reason
from online_lr.schema.records import Columns
from online_lr.schema.results import Refit, Result
from online_lr.schema.steps import STEP
from online_lr.settings.options import (
    Checks,
    Comparing,
    Fitting,
    Form,
    Learning,
    Settings,
    Task,
    from_python,
    names_of,
    take_lists,
)
from online_lr.utils.arrays import Floats, is_usable, usable_rows
from online_lr.utils.errors import UsageError, listed, plural

CHUNK = 1 << 14
_FOR_ARRAYS = {
    "learning_rate",
    "half_life",
    "window",
    "ridge",
    "intercept",
    "guard",
    *names_of(Fitting),
}
_FOR_FILES = {"state", "fresh", "weight", *_FOR_ARRAYS, *names_of(Task, Form, Checks)}


def refit(data: Any, y: Any = None, **options: Any) -> Report:
    """Fit by least squares, and return what `online-lr refit --json` prints.

    `data` is a frame, a file or a list of files, or with `y` an array of features. The options are
    those of the command, such as `target="price"`, `method="batch-gd"` or `intercept=False`.

    >>> model = refit([[1], [2], [3]], [3, 5, 7])["models"][0]
    >>> model["intercept"], model["coefficients"]
    (1.0, {'0': 2.0})
    """
    settings = from_python({"guard": False} | options, _FOR_FILES)
    if y is not None and (other := set(options) - _FOR_ARRAYS):
        raise TypeError(f"{other.pop()} is an option for files and frames, not for arrays")
    if y is not None:
        return Report(_of_arrays(data, y, settings), hasattr(data, "iloc"))
    return Report(command.refit(_reading(data, settings), settings), hasattr(data, "iloc"))


def compare(data: Any, **options: Any) -> Report:
    """Judge the online model against offline refits, and return what `online-lr compare --json`
    prints. `data` is a frame, a file or a list of files. Some options take lists, from which the
    best is chosen: `half_life=[20, 60, 250]`.
    """
    from online_lr.batch.compare.command import Request, compare

    river, lists = bool(options.pop("river", False)), take_lists(options)
    settings = from_python(options, names_of(Task, Learning, Form, Checks, Comparing))
    findings = compare(_reading(data, settings), Request(settings, lists, river=river))
    return Report(findings.result, hasattr(data, "iloc"))


def _reading(data: Any, settings: Settings) -> ReadWhole:
    if not isinstance(data, str | os.PathLike | list | tuple):
        from online_lr.api import feed, tables

        if not tables.is_frame(data):
            raise TypeError(f"expected a frame or a file, not {type(data).__name__}")
        return partial(feed.read_whole, tables.as_polars(data, settings))
    try:
        from online_lr.inputs.sources import Input
        from online_lr.pipeline.job import Job
        from online_lr.pipeline.session import read_whole
    except ModuleNotFoundError as error:
        if str(error.name).startswith("consumers."):
            error.add_note("A module of yours named `consumers` hides the one that reads files.")
        raise
    paths = [data] if isinstance(data, str | os.PathLike) else data
    return partial(read_whole, Job(Input("replay", tuple(map(str, paths)))))


def _of_arrays(table: Any, targets: Any, settings: Settings) -> Refit:
    if settings.timed:
        raise ValueError("Arrays have no times, so half_life and window count records here")
    names, x = frames.features(table)
    y = frames.targets(targets, len(x), table)
    columns, counts = frames.columns(names or range(x.shape[1])), Counts(len(x))
    with Spools() as spools:
        # The records are in memory already, so the spool need only point at them.
        fitter = Fitter(partial(spools, math.inf), Checkpoint(settings, columns))
        fitter.reserve(1, 0)
        room = np.zeros(min(len(x), CHUNK), STEP)
        for at in range(0, len(x), CHUNK):
            part, labels = x[at : at + CHUNK], y[at : at + CHUNK]
            if not (usable := usable_rows(part) & is_usable(labels)).all():
                counts.skip(Reason.MISSING_VALUE.text, int((~usable).sum()))
                part, labels = part[usable], labels[usable]
            (steps := room[: len(part)])["y"] = labels
            fitter.run(steps, part, with_thetas=False)
            counts.add_flags(steps["flag"])
        try:
            models = fitter.results(columns, [], None)
        except UsageError as error:
            raise UsageError(f"{error}{_why_skipped(x, y, columns)}") from None
        found = Result.of(counts, columns.target, models, settings.learner)
        return as_refit(fitter, found, columns, [])


def _why_skipped(x: Floats, y: Floats, columns: Columns) -> str:
    gaps = ~is_usable(np.column_stack([x, y]))
    if not (skipped := int(gaps.any(axis=1).sum())):
        return ""
    lacking = [columns.inputs[at] for at in np.flatnonzero(gaps.any(axis=0))]
    return f" Skipped {plural(skipped)}, for want of a number in: {listed(lacking)}."
