"""The results of `inspect`, `diff` and `rollback`, for a terminal."""

from collections.abc import Iterator

import msgspec

from online_lr.errors import listed, shorten
from online_lr.result import Result
from online_lr.settings import Settings
from online_lr.settings.options import SAVED_OPTIONS, describe
from online_lr.views import words
from online_lr.views.layout import (
    MOST_COLUMNS,
    Parts,
    is_keyed,
    line,
    rest,
    shown_keys,
    table,
    terms,
    terms_side_by_side,
)
from online_lr.views.results import models
from online_lr.views.words import number


def inspect(result: Result) -> Parts:
    yield from models(result)
    chosen = msgspec.convert(result["settings"], Settings)
    given = [
        n for n in SAVED_OPTIONS if getattr(chosen, n) != getattr(Settings, n) or n == "learner"
    ]
    damaged = "".join(f"; checkpoint {n} is damaged" for n in result.get("damaged", ()))
    age = words.age(result["age_seconds"])
    facts = {
        "checkpoint": result["checkpoint"],
        "saved": f"{result['saved_at']}, {age} ago, by {result['origin']}",
        "integrity": f"format {result['format']}, checksum verified{damaged}",
        "position": words.position(result["position"]),
        "settings": " ".join(describe(name, getattr(chosen, name)) for name in given),
    }
    yield table(["", ""], facts.items(), left=2)
    if entries := result.get("history"):
        header = ["#", "saved (UTC)", "by", "records", "recent RMSE", "no change"]
        yield table(header, map(_entry, entries), left=3)
        yield from _plots([model for entry in entries for model in entry.get("models", ())])


def _entry(entry: Result) -> list[str]:
    if entry["integrity"] != "ok":
        return [str(entry["number"]), "damaged", "", "", "", ""]
    model = entry["models"][0] if entry["models"] else {}
    errors = (number(model.get(name), 4) for name in ("recent_rmse", "recent_baseline_rmse"))
    saved = entry["saved_at"][:19], entry["origin"]
    return [str(entry["number"]), *saved, f"{entry['records']:,}", *errors]


def _plots(course: list[Result]) -> Parts:
    if course:
        series = dict(terms_side_by_side(*course))
        series["(recent RMSE)"] = [model["recent_rmse"] for model in course]
        whose = f", for {key}" if (key := course[-1]["key"]) else ""
        rows = [
            [n, words.sparkline(v), number(v[0], 4), number(v[-1], 4)] for n, v in series.items()
        ]
        yield table(["", f"over these checkpoints{whose}", "first", "last"], rows, left=2)


def diff(result: Result) -> Parts:
    a, b, changes = result["before"], result, result["changes"]
    yield line(f"A  {a['checkpoint']}", "bold")
    yield line(f"B  {b['checkpoint']}", "bold")
    counts = {name: (a[name], b[name]) for name in ("records", "learned")}
    counts |= {n: (a["skipped"].get(n, 0), b["skipped"].get(n, 0)) for n in changes["skipped"]}
    rows = [["saved", a["saved_at"], b["saved_at"], ""]]
    rows += [[n, f"{old:,}", f"{new:,}", f"{new - old:+,}"] for n, (old, new) in counts.items()]
    rows += [[name, str(old), str(new), ""] for name, (old, new) in changes["settings"].items()]
    if changes["models"] and not is_keyed(result):
        rows += _model_changes(*(each["models"][0] for each in (a, b, changes)))
    yield table(["", "A", "B", "change"], rows)
    if changes["models"] and is_keyed(result):
        yield from _changes_by_key(changes["models"])
    yield line("")
    for label in ("added", "removed"):
        if keys := [key for key in changes[f"{label}_keys"] if key is not None]:
            yield line(f"Keys {label}: {listed(keys)}")
    yield line(f"A is at {words.position(a['position'])}")
    yield line(f"B is at {words.position(b['position'])}")


def _model_changes(a: Result, b: Result, change: Result) -> Iterator[list[str]]:
    for name, (old, new, moved) in terms_side_by_side(a, b, change):
        yield [name, number(old), number(new), _signed(moved)]
    for label, name in {"RMSE": "rmse", "recent RMSE": "recent_rmse"}.items():
        yield [label, number(a[name], 4), number(b[name], 4), _signed(change[name])]


def _changes_by_key(changes: list[Result]) -> Parts:
    shown, rows = shown_keys(changes), []
    names = [shorten(name, 14) for name, _ in terms(shown[0])[: MOST_COLUMNS + 1]]
    for model in shown:
        moves = [_signed(moved) for _, moved in terms(model)[: len(names)]]
        rows.append([shorten(model["key"], 24), f"{model['learned']:+,}", *moves])
    yield table(["change for key", "learned", *names], rows)
    yield from rest(len(changes), len(shown), "keys")


def _signed(change: float | None) -> str:
    return "–" if change is None else f"{change:+.4g}"


def rollback(result: Result) -> Parts:
    yield from models(result)
    how = "skips to where the feed stood" if result["skip"] else "reads the feed again from there"
    yield line(f"Checkpoint {result['rolled_back_to']} is current again: {result['checkpoint']}.")
    yield line(f"The next run {how}: {words.position(result['position'])}.")
    yield line(f"To undo this, roll back --to {result['undo']}.")
