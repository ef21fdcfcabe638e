"""The whole pipeline, on frames."""

import logging
import os
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, Unpack

from online_lr.api import tables
from online_lr.api.feed import Feed
from online_lr.api.options import ModelOptions
from online_lr.api.report import Report
from online_lr.checkpoint import folder, keys, resume
from online_lr.checkpoint.contents import Checkpoint
from online_lr.learners.base import check_options
from online_lr.pipeline.frozen import Freezer
from online_lr.pipeline.overlap import Overlap
from online_lr.schema.counts import Reason
from online_lr.settings import Settings
from online_lr.settings.options import OPTIONS, from_python
from online_lr.utils.errors import UsageError

log = logging.getLogger(__name__)


class Model:
    """What `online-lr replay` does, for pandas and polars frames. The keywords are its options.

    >>> import polars as pl
    >>> model = Model(target="y", learner="rls")
    >>> rows = model.update(pl.DataFrame({"x": [1, 2, 3, 4], "y": [3, 5, 7, 9]}))
    >>> rows["prediction"].to_list()
    [None, 3.0, 7.0, 9.0]
    """

    _uses_pandas = False

    def __init__(self, **options: Unpack[ModelOptions]) -> None:
        settings = _settings(options)
        if not settings.target:
            raise UsageError("Name the column to predict with target=.")
        check_options(settings)
        self._start_from(Checkpoint(settings))

    def _start_from(self, saved: Checkpoint, overlap: Overlap | None = None) -> None:
        self._feed, self._saved = Feed(saved, Checkpoint.bank), saved.replace(arrays={})
        self._feed.overlap = overlap

    def update[Frame](self, frame: Frame) -> Frame:
        """Predict and then learn each row. Call it again as more arrive.

        The result has the columns of `--output`, and a row for each row and target, with nulls
        where there is no prediction. With `join`, it has the rows that the join makes.
        """
        self._uses_pandas = hasattr(frame, "iloc")
        before = self._in_the_history
        rows = self._run(self._feed, frame)
        if count := self._in_the_history - before:
            log.warning("Passed over %s rows from before the saved model's last.", f"{count:,}")
        return rows

    @property
    def _in_the_history(self) -> int:
        return (self._feed.model or self._saved).counts.skipped.get(Reason.IN_THE_HISTORY.text, 0)

    def predict[Frame](self, frame: Frame, carry_on: bool = True) -> Frame:
        """The same, but it changes nothing, and the frame need not have the target. Lags reach back
        into the rows that were learned, unless `carry_on` is false."""
        freezer = Freezer(self._checkpoint(), replace(self._saved.settings, expire=None), carry_on)
        return self._run(Feed(freezer.start, freezer.build, freezer.choose), frame)

    def _run[Frame](self, feed: Feed[Any], frame: Frame) -> Frame:
        settings = self._saved.settings
        parts = feed(tables.as_polars(frame, settings), with_rows=True)
        return tables.like(frame, parts, is_aligned=not settings.join)  # type: ignore[no-any-return]

    @property
    def result(self) -> Report:
        """θ, the errors and the counts, as `--json` gives them."""
        return Report((self._feed.model or self._saved).result(), self._uses_pandas)

    def amend(self, **options: Unpack[ModelOptions]) -> None:
        """Change some options, as `--amend` does. None puts one back to its default. What is kept
        is logged at the level INFO."""
        saved = self._checkpoint()
        given = replace(_settings(options), given=frozenset(options), amend=True)
        settings = resume.inherit(given, saved.settings, ModelOptions.__annotations__)
        self._start_from(
            resume.resume(replace(settings, given=frozenset(OPTIONS)), saved), self._feed.overlap
        )

    def forget(self, *names: str | int) -> None:
        """Drop the models of these keys."""
        keys.check_known(saved := self._checkpoint(), texts := [*map(str, names)])
        self._start_from(keys.forget(saved, texts), self._feed.overlap)

    def save(self, path: str | os.PathLike[str], fresh: bool = False) -> None:
        """To a state folder, from which `tail`, `kafka` or `replay` carry on; or to a .olr file.
        A model that was not loaded from a feed's folder replaces its model only if `fresh`."""
        if Path(path).suffix == ".olr":
            return folder.write_file(Path(path), self._checkpoint())
        with folder.Folder(Path(path)).locked() as state:
            newest = None if fresh or self._saved.position else state.newest()
            if newest and newest[1].position:
                raise UsageError(
                    f"{path} holds the model of a feed. To replace it, give fresh=True."
                )
            state.pin()
            state.write(self._checkpoint())

    @classmethod
    def load(cls, path: str | os.PathLike[str], theta: bool = False) -> Self:
        """From a state folder or a checkpoint file. That is safe beside a running learner. If the
        next frame begins before the end of what it has learned, those rows are passed over."""
        model, saved = cls.__new__(cls), folder.read(Path(path))[1]
        saved = resume.resume(Settings(theta=theta), saved)
        model._start_from(saved, Overlap(saved.history_ends, saved.settings.dates))
        return model

    def _checkpoint(self) -> Checkpoint:
        saved, model = self._saved, self._feed.model
        place = {
            name: getattr(saved, name) for name in ("position", "dialects", "expected", "outputs")
        }
        state = model.checkpoint() if model else Checkpoint(saved.settings)
        return state.replace(**place, history_ends=self._feed.history.ends(), origin="python")

    def __repr__(self) -> str:
        settings, counts = self._saved.settings, (self._feed.model or self._saved).counts
        return (
            f"<Model of {settings.target}: {settings.learner}, {counts.learned:,} records learned>"
        )

    def _repr_html_(self) -> str:
        return self.result._repr_html_()

    def __deepcopy__(self, _: Any) -> Self:
        model = type(self).__new__(type(self))
        model._start_from(self._checkpoint(), deepcopy(self._feed.overlap))
        return model


def _settings(options: ModelOptions) -> Settings:
    return from_python(options, ModelOptions.__annotations__)
