"""Decide whether a run may carry on from a checkpoint, and with which settings."""

from dataclasses import replace

import msgspec

from online_lr.checkpoint.contents import Checkpoint
from online_lr.learners.rls import Rls
from online_lr.settings import Settings
from online_lr.settings.options import FORM_OPTIONS, MODEL_OPTIONS, Learning, describe, names_of
from online_lr.utils.arrays import under
from online_lr.utils.errors import UsageError

_FREE_AFTER_REFIT = set(names_of(Learning)) - {"intercept"}


def resume(settings: Settings, saved: Checkpoint) -> Checkpoint:
    """The state to run from, with the settings to run with. A changed model is refused."""
    settings = inherit(settings, saved.settings)
    if not saved.counts.learned and differences(settings, saved):  # Nothing is lost.
        return Checkpoint(settings, position=None if saved.counts.records else saved.position)
    refuse_changes(
        settings, saved, "Use those, or start a new model with --fresh or in another --state."
    )
    return (
        _from_fit(settings, saved) if saved.origin == "refit" else saved.replace(settings=settings)
    )


def inherit(settings: Settings, old: Settings) -> Settings:
    """With no `--target`, options that are not given are the old ones."""
    unsaid = () if settings.new_source else FORM_OPTIONS
    unsaid += () if settings.target else MODEL_OPTIONS
    return replace(settings, **{n: getattr(old, n) for n in unsaid if n not in settings.given})


def refuse_changes(settings: Settings, saved: Checkpoint, way_out: str) -> None:
    if changed := differences(settings, saved):
        raise UsageError(f"The saved model has other settings: {'; '.join(changed)}. {way_out}")


def differences(settings: Settings, saved: Checkpoint) -> list[str]:
    """Those that would make it another model."""
    if saved.origin == "refit":
        compared = tuple(name for name in MODEL_OPTIONS if name not in _FREE_AFTER_REFIT)
    else:
        compared = MODEL_OPTIONS + (() if settings.new_source else FORM_OPTIONS)
    columns, changes = saved.columns, []
    # Spelling out what was found by default changes nothing.
    found = {"features": tuple(columns.features), "time": tuple(columns.time)} if columns else {}
    for name in compared:
        then, now = getattr(saved.settings, name), getattr(settings, name)
        if now not in (then, found.get(name, then)):
            changes.append(f"{describe(name, then)} then, {describe(name, now)} now")
    return changes


def _from_fit(settings: Settings, saved: Checkpoint) -> Checkpoint:
    """A refit is saved as `rls`. Any learner can start from it."""
    bank, columns = saved.bank(), saved.columns
    assert columns and isinstance(bank.learner, Rls)
    if columns.timed != settings.timed:
        if not columns.time:
            raise UsageError(
                "A duration needs each record's time, and the refit had no such column."
            )
        timed = msgspec.structs.replace(columns, timed=settings.timed)
        saved = saved.replace(columns=timed, dialects={})
    fit = bank.learner.least_squares(under("learner.", bank.views()), under("model.", bank.views()))
    return saved.with_bank(bank.warm_started(settings, fit)).replace(settings=settings)
