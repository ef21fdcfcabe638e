"""`refit`, called from Python."""

import os
from contextlib import closing
from typing import Any

import numpy as np

from online_lr.api import frames
from online_lr.arrays import usable_rows
from online_lr.batch import refit as command
from online_lr.batch.fitter import Fitter
from online_lr.flow import Columns, Counts, Reason
from online_lr.inputs.sources import Input
from online_lr.learners.state import STEP
from online_lr.recipe import recipe
from online_lr.result import Result, summarise
from online_lr.session import Session
from online_lr.settings.options import Checks, Fitting, Form, Settings, Task, from_python, names_of

CHUNK = 1 << 16
_FOR_ARRAYS = {"learning_rate", "half_life", "intercept", "guard", *names_of(Fitting)}
_FOR_FILES = {"state", "fresh", *_FOR_ARRAYS, *names_of(Task, Form, Checks)}


def refit(data: Any, y: Any = None, **options: Any) -> Result:
    """Fit by least squares, and return what `online-lr refit --json` prints.

    `data` is a file, a list of files, or with `y` an array or frame of features. The options are
    those of the command, such as `target="price"`, `method="batch-gd"` or `intercept=False`.

    >>> model = refit([[1], [2], [3]], [3, 5, 7])["models"][0]
    >>> model["intercept"], model["coefficients"]
    (1.0, {'0': 2.0})
    """
    chosen = from_python({"guard": False} | options, _FOR_FILES)
    if y is not None:
        if other := set(options) - _FOR_ARRAYS:
            raise TypeError(f"{other.pop()} is an option for files, not for arrays")
        return _of_arrays(data, y, chosen)
    if hasattr(data, "shape"):
        raise TypeError("give the features and the targets apart: refit(X, y)")
    paths = [data] if isinstance(data, str | os.PathLike) else data
    with Session(Input("replay", tuple(map(str, paths))), chosen) as session:
        return command.refit(session)


def _of_arrays(table: Any, targets: Any, chosen: Settings) -> Result:
    if chosen.timed:
        raise ValueError("half_life is a count of records here: arrays have no times")
    names, x = frames.features(table)
    y = frames.targets(targets, len(x))
    features = [str(name) for name in names or range(x.shape[1])]
    columns, counts = Columns("y", features, [*features, "y"]), Counts(len(x))
    wanted = recipe(command.as_rls(chosen), columns)
    fitter = Fitter(wanted, len(features), chosen, chosen.learning_rate)
    with closing(fitter.spool):
        fitter.reserve(1)
        for start in range(0, len(x), CHUNK):
            part, steps = x[start : start + CHUNK], np.zeros(min(CHUNK, len(x) - start), STEP)
            steps["y"] = np.where(usable_rows(part), y[start : start + CHUNK], np.nan)
            fitter.run(steps, part)
            counts.add_flags(steps["flag"])
        counts.skip(Reason.MISSING_VALUE.text, counts.waiting)
        result = summarise(counts, columns, [], fitter.estimates())
        return result | command.details(fitter, chosen.method, features, [], result)
