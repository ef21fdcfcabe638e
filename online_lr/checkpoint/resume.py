"""Decide whether a run may carry on from a checkpoint, and with which settings."""

from collections.abc import Iterable
from dataclasses import replace

from online_lr.checkpoint.amend import amended
from online_lr.checkpoint.contents import Checkpoint
from online_lr.learners.base import SPECIAL, find
from online_lr.settings import Settings
from online_lr.settings.options import FORM_OPTIONS, MODEL_OPTIONS, Learning, describe, names_of
from online_lr.utils.errors import UsageError

_FREE_AFTER_REFIT = set(names_of(Learning)) - {"intercept"}


def resume(settings: Settings, saved: Checkpoint) -> Checkpoint:
    """The state to run from, with the settings to run with. A changed model needs `--amend`."""
    settings = inherit(settings, saved.settings)
    if not saved.counts.learned and differences(settings, saved):  # Nothing is lost.
        return Checkpoint(settings, position=None if saved.counts.records else saved.position)
    if not settings.amend:
        way_out = "Use those, or add --amend to change them, or start a new model with --fresh."
        refuse_changes(settings, saved, way_out)
    if saved.origin == "refit" or differences(settings, saved):
        return amended(saved, settings)
    return saved.replace(settings=settings)


def inherit(settings: Settings, old: Settings, also: Iterable[str] = ()) -> Settings:
    """With no `--target`, options that are not given are the old ones."""
    unsaid = (*also, *(() if settings.new_source else FORM_OPTIONS))
    unsaid += () if settings.target else MODEL_OPTIONS
    kept = {name: getattr(old, name) for name in unsaid if name not in settings.given}
    # Another learner, or another way to forget, takes the place of what went with the old one.
    if "learner" in settings.given and settings.learner != old.learner:
        kept = {
            n: v for n, v in kept.items() if n not in SPECIAL or n in find(settings.learner).options
        }
    if settings.window or settings.half_life:
        kept = {name: value for name, value in kept.items() if name not in ("window", "half_life")}
    return replace(settings, **kept)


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
