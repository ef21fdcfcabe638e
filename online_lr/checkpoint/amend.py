"""Carry a saved model on under other settings, keeping all that still holds."""

import copy
import logging
from dataclasses import replace

import numpy as np

from online_lr.checkpoint.contents import Checkpoint
from online_lr.features.columns import columns_of
from online_lr.features.expressions import Formula, names_in
from online_lr.features.stage import Features
from online_lr.learners import base
from online_lr.learners.bank import Bank
from online_lr.learners.least_squares import LeastSquares
from online_lr.schema.records import Columns, fold
from online_lr.schema.results import Theta
from online_lr.settings import Settings
from online_lr.settings.options import FORM_OPTIONS, spell
from online_lr.utils.arrays import Array
from online_lr.utils.errors import UsageError, listed

log = logging.getLogger(__name__)

_FIXED = ("target", "key", "join", "price", "bar")
_LABELLING = ("waiting.", "pending.")


def amended(saved: Checkpoint, settings: Settings) -> Checkpoint:
    """It says what is kept, and what starts afresh."""
    if not saved.columns:
        return saved.replace(settings=settings)
    columns, notes = columns_under(saved, settings), dict[str, None]()
    parts = zip(saved.parts(), columns.each(), strict=True)
    whole = Checkpoint.whole([_Amendment(old, settings, new, notes).result() for old, new in parts])
    if settings.amend or settings.group:
        log.info("Amending the model. It keeps its place in the feed. %s", " ".join(notes))
    reads_alike = all(
        getattr(settings, n) == getattr(saved.settings, n) for n in ("where", *FORM_OPTIONS)
    )
    if reads_alike and (columns.inputs, columns.timed) == (
        saved.columns.inputs,
        saved.columns.timed,
    ):
        return whole
    return whole.replace(
        dialects={},
        expected=saved.dialects[max(saved.dialects)] if saved.dialects else saved.expected,
    )


def columns_under(saved: Checkpoint, settings: Settings) -> Columns:
    """Those of a model that has columns, if it can be amended so."""
    for name in _FIXED:
        if getattr(settings, name) != getattr(saved.settings, name):
            raise UsageError(
                f"With another {spell(name)} it is another model, and cannot be amended."
            )
    base.check_options(settings)
    old = saved.columns
    assert old
    time = settings.time or old.time
    if settings.timed and not time:
        raise UsageError("A duration needs each record's time. Name its column with --time.")
    known = [
        *old.inputs,
        *(
            n
            for each in filter(None, (*saved.dialects.values(), saved.expected))
            for n in (*each.names, *each.aliases)
        ),
    ]
    return columns_of(
        settings, old.targets or [old.target], settings.features or old.features, time, known, str
    )


class _Amendment:
    """Of one target's part."""

    def __init__(
        self, old: Checkpoint, settings: Settings, columns: Columns, notes: dict[str, None]
    ) -> None:
        assert old.columns
        self._old, self._notes, self._counts = old, notes, copy.copy(old.counts)
        self._new = old.replace(settings=settings, columns=columns, arrays={})
        self._before, self._after = (
            Formula(each, bool(settings.join)) for each in (old.columns, columns)
        )
        places = {fold(str(tree)): at for at, tree in enumerate(self._before.features)}
        exact = {tree: at for at, tree in enumerate(self._before.features)}
        self._sources = [exact.get(f, places.get(fold(str(f)), -1)) for f in self._after.features]
        """The place that each feature had, or -1."""
        self._is_same = self._sources == list(range(len(self._before.features)))
        self._is_void = any(
            getattr(settings, n) != getattr(old.settings, n) for n in ("horizon", "intercept")
        )
        """Whether nothing that was learned still holds."""

    def _say(self, note: str) -> None:
        self._notes[note] = None

    def result(self) -> Checkpoint:
        arrays = self._features() | self._models()
        if self._is_void or -1 in self._sources:
            if waiting := len(self._old.arrays["pending.prediction"]):
                self._say("The records that waited for a label are dropped.")
                self._counts.skip("amended", waiting)
            arrays |= {n: a[:0] for n, a in arrays.items() if n.startswith(_LABELLING)}
        return self._new.replace(arrays=arrays, counts=self._counts)

    def _features(self) -> dict[str, Array]:
        assert self._new.columns
        old, fresh = (
            self._old.arrays,
            Features(self._new.settings, self._new.columns, self._old.keys).save(),
        )
        stale = ("waiting.", "horizon.") if self._is_void else ("waiting.",) * (-1 in self._sources)
        symbols = [names_in(*each.needed, each.target) for each in (self._before, self._after)]
        if self._new.settings.join and symbols[0] != symbols[1]:
            stale += ("quote.", "next_row.", "clock.")
            self._say("The join waits for a new price of each symbol.")
        kept = {name: old[name] for name in fresh if name in old and not name.startswith(stale)}
        if "waiting.x" in kept:
            kept["waiting.x"] = kept["waiting.x"][:, self._sources]
        new = [
            str(call).replace("`", "")
            for call in self._after.calls
            if call.n and call not in self._before.calls
        ]
        if any(name.startswith("derived.") for name in kept):
            self._say("Its lags and windows stay filled.")
        if new:
            self._say(f"These warm up afresh: {listed(new)}.")
        return fresh | kept

    def _models(self) -> dict[str, Array]:
        old, new, settings = self._old.bank(), self._new.bank(), self._new.settings
        slots = np.arange(len(self._old.arrays["pending.prediction"]))
        if self._is_void:
            self._say(
                "θ and the scores start afresh, since they were for another horizon or intercept."
            )
            new.reserve(old.keys)
            return new.save()
        has_rows = not settings.window or bool(self._old.settings.window)
        is_fit = self._old.origin == "refit"
        if self._is_same and type(new.learner) is type(old.learner) and has_rows and not is_fit:
            self._say("θ and the scores are kept, and the new settings hold from now on.")
            return old.save(slots) | self._history(old, new)
        fit = self._fit(old, old.least_squares() if has_rows else None)
        old.warm_started(new, fit, None if self._is_same else self._sources)
        if not fit.weight.any():
            new.models["age"] = 0
            records = new.learner.guessing(fit, new.views()).max(initial=0)
            if settings.learner == "rls" and records:
                self._say(
                    f"Least squares starts afresh, and takes over after {records:,.0f} records."
                )
            return new.save(slots)
        return new.save(slots) | self._history(old, new)

    def _fit(self, old: Bank, fit: LeastSquares | None) -> LeastSquares:
        """For the new learner to start from."""
        theta, kept = old.theta(old.views())[1], [at for at in self._sources if at >= 0]
        if fit and fit.weight.any() and -1 not in self._sources:
            self._say(
                "The scores are kept, and θ goes on from least squares on the records so far."
            )
            return replace(fit, theta=theta) if self._is_same else fit.only(kept)
        self._say("The scores are kept. θ is only a first guess: the past cannot be fitted anew.")
        centre = LeastSquares.guess(theta, old.last[:, :-1] * self._new.settings.intercept).means
        slopes = np.zeros((old.keys, old.width + 1))  # A new feature takes the last.
        slopes[:, :-1] = theta.coefficients
        if fit and fit.weight.any() and 0 < len(kept) < old.width:
            slopes[:, kept] = fit.only(kept).theta.coefficients
        slopes, x = slopes[:, self._sources], centre[:, self._sources]
        return LeastSquares.guess(Theta(centre[:, -1] - (slopes * x).sum(axis=1), slopes), x)

    def _history(self, old: Bank, new: Bank) -> dict[str, Array]:
        """A window's records, in the new features. A shorter window keeps the latest."""
        if not (old.history and new.history):
            return {}
        length, rows = (self._old.arrays[f"history.{name}"] for name in ("length", "rows"))
        from_end = length.cumsum().repeat(length) - np.arange(len(rows))
        rows = rows[from_end <= new.history.pool.most][
            :, [*self._sources, *range(old.width, rows.shape[1])]
        ]
        return {"history.length": length.clip(max=new.history.pool.most), "history.rows": rows}
