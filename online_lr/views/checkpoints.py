"""The results of `inspect`, `diff` and `rollback`, for a terminal."""

import math
from collections.abc import Iterator

import msgspec

from online_lr.inputs import sources
from online_lr.schema.results import (
    Diff,
    Forgotten,
    HistoryEntry,
    Inspected,
    ModelChange,
    OnlineModel,
    RolledBack,
)
from online_lr.settings import Settings
from online_lr.settings.options import describe
from online_lr.utils.errors import listed, shorten
from online_lr.views import words
from online_lr.views.layout import (
    MOST_COLUMNS,
    MOST_KEYS,
    Parts,
    line,
    rest,
    table,
    terms,
    terms_side_by_side,
)
from online_lr.views.results import models
from online_lr.views.words import number


def inspect(result: Inspected) -> Parts:
    yield from models(result)
    damaged = "".join(f"; checkpoint {n} is damaged" for n in result.damaged or ())
    facts = {
        "checkpoint": result.checkpoint,
        "saved": f"{result.saved_at}, {words.age(result.age_seconds)} ago, by {result.origin}",
        "integrity": f"format {result.format}, checksum verified{damaged}",
        "position": sources.describe(result.position),
        "settings": words.settings(msgspec.convert(result.settings, Settings)),
    }
    yield table(["", ""], facts.items(), left=2)
    if entries := result.history:
        header = ["#", "saved (UTC)", "by", "records", f"RMSE, {words.RECENTLY}", "ratio"]
        yield table(header, map(_entry, entries), left=3)
        yield from _plots([model for entry in entries for model in entry.models or ()])


def _entry(entry: HistoryEntry) -> list[str]:
    if not entry.saved_at:
        return [str(entry.number), entry.integrity]
    row = [str(entry.number), entry.saved_at[:19], str(entry.origin), f"{entry.records:,}"]
    for model in entry.models or ():
        row += [
            number(model.recent_rmse, 4),
            words.skill(model.recent_rmse, model.recent_baseline_rmse, model.recent_mean_rmse),
        ]
    return row


def _plots(course: list[OnlineModel]) -> Parts:
    if course:
        series = dict(terms_side_by_side(*course))
        series["(recent RMSE)"] = [model.recent_rmse for model in course]
        whose = f", for {key}" if (key := course[-1].label) else ""
        rows = [
            [n, words.sparkline(v), number(v[0], 4), number(v[-1], 4)] for n, v in series.items()
        ]
        yield table(["", f"over these checkpoints{whose}", "first", "last"], rows, left=2)


def diff(b: Diff) -> Parts:
    a, changes = b.before, b.changes
    yield line(f"A  {a.checkpoint}", "bold")
    yield line(f"B  {b.checkpoint}", "bold")
    counts = {"records": (a.records, b.records), "learned": (a.learned, b.learned)}
    counts |= {name: (a.skipped.get(name, 0), b.skipped.get(name, 0)) for name in changes.skipped}
    rows = [["saved", a.saved_at, b.saved_at, ""]]
    rows += [[n, f"{old:,}", f"{new:,}", f"{new - old:+,}"] for n, (old, new) in counts.items()]
    both = [msgspec.convert(each.settings, Settings) for each in (a, b)]
    rows += [[n, *(describe(n, getattr(each, n)) for each in both), ""] for n in changes.settings]
    if changes.models and not b.is_keyed:
        rows += _model_changes(a.models[0], b.models[0], changes.models[0])
    yield table(["", "A", "B", "change"], rows)
    if changes.models and b.is_keyed:
        yield from _changes_by_key(changes.models)
    yield line("")
    for label, keys in {"added": changes.added_keys, "removed": changes.removed_keys}.items():
        if any(keys):
            yield line(f"Keys {label}: {listed(keys)}")
    yield line(f"A is at {sources.describe(a.position)}")
    yield line(f"B is at {sources.describe(b.position)}")


def _model_changes(a: OnlineModel, b: OnlineModel, change: ModelChange) -> Iterator[list[str]]:
    for name, (old, new, moved) in terms_side_by_side(a, b, change):
        yield [name, number(old), number(new), _signed(moved)]
    yield ["RMSE, all records", number(a.rmse, 4), number(b.rmse, 4), _signed(change.rmse)]
    yield [
        f"RMSE, {words.RECENTLY}",
        number(a.recent_rmse, 4),
        number(b.recent_rmse, 4),
        _signed(change.recent_rmse),
    ]


def _changes_by_key(changes: list[ModelChange]) -> Parts:
    shown, rows = sorted(changes, key=lambda model: -model.learned)[:MOST_KEYS], []
    names = [shorten(name, 14) for name, _ in terms(shown[0])[: MOST_COLUMNS + 1]]
    for model in sorted(shown, key=lambda model: str(model.key)):
        moves = [_signed(moved) for _, moved in terms(model)[: len(names)]]
        rows.append([shorten(str(model.key), 24), f"{model.learned:+,}", *moves])
    yield table(["change for key", "learned", *names], rows)
    yield from rest(len(changes), len(shown), "keys")


def _signed(change: float) -> str:
    return f"{change:+.4g}" if math.isfinite(change) else "–"


def rollback(result: RolledBack) -> Parts:
    yield from models(result)
    how = "skips to where the feed stood" if result.skip else "reads the feed again from there"
    yield line(f"Checkpoint {result.rolled_back_to} is current again: {result.checkpoint}.")
    yield line(f"The next run {how}: {sources.describe(result.position)}.")
    if result.undo != result.rolled_back_to:
        yield line(f"To undo this, roll back --to {result.undo}.")


def forget(result: Forgotten) -> Parts:
    yield line(f"Forgot {listed(result.forgotten)}. Models left: {len(result.models):,}.")
    if result.undo:
        yield line(f"To undo this, roll back --to {result.undo}.")
