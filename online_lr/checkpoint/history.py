"""Looking into saved checkpoints, and changing them: `inspect`, `diff`, `rollback`, `forget`."""

import math
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from online_lr.checkpoint import keys as of_keys
from online_lr.checkpoint.contents import Checkpoint, saved_settings
from online_lr.checkpoint.folder import Folder
from online_lr.schema.counts import Counts
from online_lr.schema.results import (
    Changes,
    Diff,
    Forgotten,
    HistoryEntry,
    Inspected,
    ModelChange,
    OnlineModel,
    RolledBack,
    extended,
)
from online_lr.settings.options import MODEL_OPTIONS
from online_lr.utils.errors import UsageError, safe


def describe(name: object, checkpoint: Checkpoint) -> Inspected:
    return extended(
        checkpoint.result(),
        Inspected,
        checkpoint=safe(name),
        format=checkpoint.version,
        integrity="ok",  # Or it would not have loaded.
        origin=checkpoint.origin,
        saved_at=checkpoint.saved_at.isoformat(timespec="seconds"),
        age_seconds=round((datetime.now(UTC) - checkpoint.saved_at).total_seconds(), 1),
        settings=saved_settings(checkpoint.settings),
        columns=checkpoint.columns,
        position=checkpoint.position,
    )


def in_folder(folder: Folder, shown: Inspected, is_newest: bool, history: bool) -> Inspected:
    """Add the damaged checkpoints that were passed over, and on request the busiest key's past."""
    numbers, key = folder.numbers(), next((model.label for model in shown.busiest(1)), None)
    newer = [n for n in numbers if is_newest and safe(folder.file(n)) > shown.checkpoint]
    entries = [entry for n in (numbers if history else newer) if (entry := _entry(folder, n, key))]
    damaged = [e.number for e in entries if e.number in newer and e.integrity == "damaged"]
    return extended(shown, Inspected, damaged=damaged, history=entries if history else None)


def _entry(folder: Folder, number: int, key: str | None) -> HistoryEntry | None:
    """None for one that a running learner has just deleted."""
    try:
        shown = describe(number, folder.read(number))
    except UsageError:
        return HistoryEntry(number, "damaged") if folder.file(number).exists() else None
    facts = shown.integrity, shown.origin, shown.saved_at, shown.records, shown.learned
    return HistoryEntry(number, *facts, [model for model in shown.models if model.label == key])


def diff(a: Inspected, b: Inspected) -> Diff:
    before, after = ({model.label: model for model in each.models} for each in (a, b))
    skipped = Counter(b.skipped)
    skipped.subtract(a.skipped)
    changes = Changes(
        records=b.records - a.records,
        learned=b.learned - a.learned,
        skipped={why: count for why, count in skipped.items() if count},
        settings={n: (old, b.settings[n]) for n, old in a.settings.items() if old != b.settings[n]},
        added_keys=[key for key in after if key not in before],
        removed_keys=[key for key in before if key not in after],
        models=[_change(before[key], after[key]) for key in after if key in before],
    )
    return extended(b, Diff, before=a, changes=changes)


def _change(a: OnlineModel, b: OnlineModel) -> ModelChange:
    old, new = a.coefficients, b.coefficients
    slopes = {name: new.get(name, math.nan) - old.get(name, math.nan) for name in old | new}
    numbers = set(ModelChange.__struct_fields__) - {"key", "coefficients"}
    changes = {name: getattr(b, name) - getattr(a, name) for name in numbers}
    return ModelChange(key=b.label, coefficients=slopes, **changes)


def rollback(path: Path, number: int, skip: bool) -> RolledBack:
    """Save checkpoint `number` again as the newest. The last is kept, so this can be undone."""
    if not path.is_dir():
        raise UsageError(f"{path} is not a state folder.")
    with Folder(path).locked() as folder:
        past, newest = folder.read(number), folder.newest()
        assert newest
        if skip:
            pairs = zip(past.parts(), newest[1].parts(), strict=False)
            past = Checkpoint.whole([_at_present(*pair) for pair in pairs])
        origin = f"rollback to {number}" if past.origin != "refit" else "refit"
        folder.pin(newest[0])
        written = folder.write(past.replace(origin=origin, saved_at=datetime.now(UTC)))
        shown = describe(folder.file(written), folder.read(written))
    return extended(shown, RolledBack, rolled_back_to=number, undo=newest[0], skip=skip)


def forget(path: Path, keys: list[str]) -> Forgotten:
    """Save the newest checkpoint again without these keys. It is kept, so this can be undone."""
    if not (path.is_dir() and Folder(path).numbers()):
        raise UsageError(f"{path} is not a state folder.")
    with Folder(path).locked() as folder:
        newest = folder.newest()
        assert newest
        of_keys.check_known(newest[1], keys)
        folder.pin(newest[0])
        written = folder.write(of_keys.forget(newest[1], keys).replace(saved_at=datetime.now(UTC)))
        shown = describe(folder.file(written), folder.read(written))
    return extended(shown, Forgotten, forgotten=keys, undo=newest[0])


def _at_present(then: Checkpoint, now: Checkpoint) -> Checkpoint:
    """The past's models at the present's place in the feed, with its lags and its outputs."""
    alike = all(getattr(then.settings, n) == getattr(now.settings, n) for n in MODEL_OPTIONS)
    has_keys = now.keys[: len(then.keys)] == then.keys
    if not (alike and has_keys and then.columns and then.columns == now.columns):
        raise UsageError("--skip needs an earlier checkpoint of the same model as the newest.")
    if (forgotten := now.counts.learned - then.counts.learned) < 0:
        raise UsageError("--skip cannot go forward. To undo a rollback, leave it out.")
    pending = {name: array for name, array in now.arrays.items() if name.startswith("pending.")}
    # Forecasts that other models made are not scored.
    pending["pending.prediction"] = np.full_like(pending["pending.prediction"], np.nan)
    bank = then.replace(arrays=then.arrays | pending).bank()
    bank.reserve(len(now.keys))
    counts = Counts(now.counts.records, then.counts.learned, now.counts.skipped)
    counts.skip("rolled back", forgotten)
    return now.with_bank(bank).replace(counts=counts)
