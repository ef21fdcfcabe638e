"""Looking into saved checkpoints, and going back to one: `inspect`, `diff` and `rollback`."""

from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import numpy as np

from online_lr.checkpoint import folder, format
from online_lr.errors import Mistake
from online_lr.flow import Counts
from online_lr.result import Result, busiest
from online_lr.settings.options import MODEL_OPTIONS
from online_lr.snapshots.snapshot import Snapshot

_SCORES = ("rmse", "mae", "baseline_rmse", "recent_rmse")


def load(path: Path, number: int | None = None) -> tuple[Path, Snapshot]:
    """A checkpoint file, or a state folder's newest checkpoint or that of a given number."""
    if number is None:
        file, checkpoint = folder.read(path)
    else:
        file, checkpoint = folder.Folder(path).file(number), folder.Folder(path).read(number)
    return file, Snapshot.of(checkpoint)


def describe(name: object, snapshot: Snapshot) -> Result:
    state = snapshot.state
    return snapshot.result() | {
        "checkpoint": str(name),
        "format": format.VERSION,
        "integrity": "ok",  # Or it would not have loaded.
        "origin": state.origin,
        "saved_at": state.saved_at.isoformat(timespec="seconds"),
        "age_seconds": round((datetime.now(UTC) - state.saved_at).total_seconds(), 1),
        "settings": state.settings,
        "columns": msgspec.to_builtins(state.columns),
        "position": state.position,
    }


def of_folder(path: Path, shown: Result, is_newest: bool, history: bool) -> Result:
    """What `inspect` adds for a state folder: damage that it passed over, and the history."""
    if not path.is_dir():
        if history:
            raise Mistake(f"--history needs a state folder, and {path} is one checkpoint.")
        return {}
    store = folder.Folder(path)
    newer = [n for n in store.numbers() if is_newest and str(store.file(n)) > shown["checkpoint"]]
    damaged = [n for n in newer if _entry(store, n, None).get("integrity") == "damaged"]
    found: Result = {"damaged": damaged}
    if history:
        key = next((model["key"] for model in busiest(shown["models"], 1)), None)
        found["history"] = list(filter(None, (_entry(store, n, key) for n in store.numbers())))
    return found


def _entry(store: folder.Folder, number: int, key: str | None) -> Result:
    """A line of the history, with one key's model."""
    try:
        snapshot = Snapshot.of(store.read(number))
        shown = describe(number, snapshot)
    except Mistake:
        return {"number": number, "integrity": "damaged"} if store.file(number).exists() else {}
    entry = {n: shown[n] for n in ("integrity", "origin", "saved_at", "records", "learned")}
    return {"number": number, **entry, "models": [m for m in shown["models"] if m["key"] == key]}


def diff(one: tuple[Path, Snapshot], other: tuple[Path, Snapshot]) -> Result:
    """The second checkpoint's result, with the first's and what changed between them."""
    a, b = describe(*one), describe(*other)
    before, after = ({model["key"]: model for model in each["models"]} for each in (a, b))
    skipped = Counter[str](b["skipped"])
    skipped.subtract(a["skipped"])
    settings = {name: [old, b["settings"].get(name)] for name, old in a["settings"].items()}
    changes = {
        "records": b["records"] - a["records"],
        "learned": b["learned"] - a["learned"],
        "skipped": {why: count for why, count in skipped.items() if count},
        "settings": {name: pair for name, pair in settings.items() if pair[0] != pair[1]},
        "added_keys": [key for key in after if key not in before],
        "removed_keys": [key for key in before if key not in after],
        "models": [_model_changes(before[key], after[key]) for key in after if key in before],
    }
    return b | {"before": a, "changes": changes}


def _model_changes(a: Result, b: Result) -> Result:
    def change(old: float | None, new: float | None) -> float | None:
        return None if old is None or new is None else new - old

    old, new = a["coefficients"], b["coefficients"]
    changes = {name: change(a[name], b[name]) for name in ("learned", "intercept", *_SCORES)}
    slopes = {name: change(old.get(name), new.get(name)) for name in old | new}
    return {"key": b["key"], **changes, "coefficients": slopes}


def rollback(path: Path, number: int, skip: bool) -> Result:
    """Save checkpoint `number` again as the newest. The last is kept, so this can be undone."""
    if not path.is_dir():
        raise Mistake(f"{path} is not a state folder.")
    with folder.Folder(path).locked() as store:
        snapshot, newest = Snapshot.of(store.read(number)), store.newest()
        assert newest
        if skip:
            snapshot = _at_present(snapshot, Snapshot.of(newest[1]))
        origin = f"rollback to {number}" if snapshot.state.origin != "refit" else "refit"
        snapshot = snapshot.with_state(origin=origin, saved_at=datetime.now(UTC))
        store.pin(newest[0])
        file = store.file(store.write(snapshot.checkpoint()))
    return describe(file, snapshot) | {"rolled_back_to": number, "undo": newest[0], "skip": skip}


def _at_present(past: Snapshot, present: Snapshot) -> Snapshot:
    """The past's models at the present's place in the feed, with its lags and its outputs."""
    then, now = past.state, present.state
    alike = all(then.settings[name] == now.settings[name] for name in MODEL_OPTIONS)
    has_keys = now.keys[: len(then.keys)] == then.keys
    if not (alike and has_keys and then.columns and then.columns == now.columns):
        raise Mistake("--skip needs an earlier checkpoint of the same model as the newest.")
    if (forgotten := now.counts.learned - then.counts.learned) < 0:
        raise Mistake("--skip cannot go forward. To undo a rollback, leave it out.")
    bank, latest = past.bank(), present.bank()
    bank.reserve(latest.keys)
    bank.tickets = latest.tickets
    bank.tickets["baseline"] = np.nan  # Forecasts that other models made are not scored.
    counts = Counts(now.counts.records, then.counts.learned, now.counts.skipped)
    counts.skip("rolled back", forgotten)
    models = bank.snapshot()
    others = {name: a for name, a in present.arrays.items() if name.partition(".")[0] not in models}
    return Snapshot(msgspec.structs.replace(now, counts=counts), others | models)
