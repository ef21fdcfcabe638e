"""Decide whether a run may carry on from a checkpoint, and with which settings."""

from dataclasses import replace

import msgspec

from online_lr.errors import Mistake
from online_lr.flow import Columns
from online_lr.learners import handover
from online_lr.learners.bank import Bank
from online_lr.recipe import recipe
from online_lr.settings import Settings
from online_lr.settings.options import FORM_OPTIONS, MODEL_OPTIONS, describe
from online_lr.snapshots.snapshot import Snapshot

_FREE_AFTER_REFIT = {"learner", "learning_rate", "half_life", "guard", "coverage"}


def reconcile(settings: Settings, saved: Snapshot, way_out: str) -> tuple[Settings, Snapshot]:
    """The settings to run with and the state to run from. A changed model is refused.

    With no `--target`, options that are not given are the saved ones.
    """
    old, columns = saved.settings, saved.state.columns
    unsaid = () if settings.new_source else FORM_OPTIONS
    unsaid += () if settings.target else MODEL_OPTIONS
    inherited = {name: getattr(old, name) for name in unsaid if name not in settings.given}
    settings = replace(settings, **inherited)

    if changed := _changes(settings, saved):
        if saved.state.counts.learned:
            raise Mistake(f"The saved model has other settings: {'; '.join(changed)}. {way_out}")
        position = None if saved.state.counts.records else saved.state.position
        return settings, Snapshot.blank(settings).with_state(position=position)  # Nothing is lost.
    if saved.state.origin == "refit" and columns and columns.timed != settings.timed:
        if not columns.time:
            raise Mistake("A duration needs each record's time, and the refit had no such column.")
        timed = msgspec.structs.replace(columns, timed=settings.timed)
        saved = saved.with_state(columns=timed, dialects={})
    return settings, saved


def _changes(settings: Settings, saved: Snapshot) -> list[str]:
    """The differences that would make it another model."""
    if saved.state.origin == "refit":
        compared = tuple(name for name in MODEL_OPTIONS if name not in _FREE_AFTER_REFIT)
    else:
        compared = MODEL_OPTIONS + (() if settings.new_source else FORM_OPTIONS)
    old, columns, changes = saved.settings, saved.state.columns, []
    # Spelling out what was found by default changes nothing.
    found = {"features": tuple(columns.features), "time": tuple(columns.time)} if columns else {}
    for name in compared:
        then, now = getattr(old, name), getattr(settings, name)
        if now not in (then, found.get(name, then)):
            changes.append(f"{describe(name, then)} then, {describe(name, now)} now")
    return changes


def bank(settings: Settings, saved: Snapshot, columns: Columns) -> Bank:
    """The learner that a run starts with."""
    wanted = recipe(settings, columns)
    if not saved.arrays:
        return Bank(wanted, len(columns.features))
    return handover.convert(saved.bank(), wanted) if saved.state.origin == "refit" else saved.bank()
