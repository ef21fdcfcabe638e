"""Decide whether a run may carry on from a checkpoint, and with which settings."""

from dataclasses import replace

import msgspec

from online_lr.errors import Mistake
from online_lr.flow import Columns
from online_lr.learners import handover
from online_lr.learners.bank import Bank
from online_lr.settings import Settings
from online_lr.settings.options import FORM_OPTIONS, MODEL_OPTIONS, describe
from online_lr.snapshots.snapshot import Snapshot, recipe

_FREE_AFTER_REFIT = {"learner", "learning_rate", "half_life", "guard", "coverage"}


def reconcile(settings: Settings, saved: Snapshot, way_out: str) -> tuple[Settings, Snapshot]:
    """The settings to run with and the state to run from. A changed model is refused.

    With no `--target`, options that are not given are the saved ones.
    """
    old, default, columns = saved.settings, Settings(), saved.state.columns
    unsaid = () if settings.new_source else FORM_OPTIONS
    unsaid += () if settings.target else MODEL_OPTIONS
    inherited = {n: getattr(old, n) for n in unsaid if getattr(settings, n) == getattr(default, n)}
    settings = replace(settings, **inherited)

    from_refit = saved.state.origin == "refit"
    compared = MODEL_OPTIONS + (() if settings.new_source or from_refit else FORM_OPTIONS)
    changed = [name for name in compared if getattr(settings, name) != getattr(old, name)]
    if columns:  # Spelling out what was found by default changes nothing.
        found = {"features": columns.features, "time": columns.time}
        changed = [n for n in changed if n not in found or list(getattr(settings, n)) != found[n]]
    if from_refit:
        changed = [name for name in changed if name not in _FREE_AFTER_REFIT]
    if not changed:
        if from_refit and columns:
            if settings.timed and not columns.time:
                raise Mistake(
                    "A duration needs each record's time, and the refit had no such column."
                )
            timed = msgspec.structs.replace(columns, timed=settings.timed)
            dialects = saved.state.dialects if timed == columns else {}
            saved = saved.with_state(columns=timed, dialects=dialects)
        return settings, saved
    if not saved.state.counts.learned:  # There is no model to lose.
        position = None if saved.state.counts.records else saved.state.position
        return settings, Snapshot.blank(settings).with_state(position=position)
    differences = "; ".join(
        f"{describe(name, getattr(old, name))} then, {describe(name, getattr(settings, name))} now"
        for name in changed
    )
    raise Mistake(f"The saved model has other settings: {differences}. {way_out}")


def bank(settings: Settings, saved: Snapshot, columns: Columns) -> Bank:
    """The learner that a run starts with."""
    wanted = recipe(settings, columns)
    if not saved.arrays:
        return Bank(wanted, len(columns.features))
    return handover.convert(saved.bank(), wanted) if saved.state.origin == "refit" else saved.bank()
