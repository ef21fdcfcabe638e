"""`refit` and `compare`, called from Python."""

import os
from functools import partial
from typing import Any

import numpy as np

from online_lr.api import frames
from online_lr.api.report import Report
from online_lr.batch.refit import command
from online_lr.batch.refit.fitter import Fitter, conclude
from online_lr.batch.refit.spool import Spools
from online_lr.checkpoint.contents import Checkpoint
from online_lr.pipeline.model import Model, ReadWhole
from online_lr.schema.counts import Reason
from online_lr.schema.records import Records
from online_lr.schema.results import Refit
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
from online_lr.utils.arrays import usable_rows

CHUNK = 1 << 15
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
        raise ValueError("half_life is a count of records here: arrays have no times")
    names, x = frames.features(table)
    y = frames.targets(targets, len(x), table)
    start = Checkpoint(settings, frames.columns(names or range(x.shape[1])))
    with Spools() as spools:
        model = Model(start, partial(Fitter, spools))
        for at in range(0, len(x), CHUNK):
            values = np.empty((len(part := x[at : at + CHUNK]), x.shape[1] + 1), order="F")
            values[:, :-1], values[:, -1] = part, y[at : at + CHUNK]
            model.update(Records(values, ~usable_rows(values) * np.uint8(Reason.MISSING_VALUE)))
        return conclude(model)
