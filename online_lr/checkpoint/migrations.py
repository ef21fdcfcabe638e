"""Bring what older releases saved up to the newest format. Nothing else knows older formats.

Each step is a pure function from format N to N + 1.
"""

import re
from typing import Any

import msgspec
import numpy as np

from online_lr.checkpoint.format import VERSION, Document
from online_lr.features.expressions import Formula
from online_lr.schema.records import Columns
from online_lr.utils.arrays import Array, Arrays, under


def upgrade(document: Document) -> Document:
    for version in range(document.version, VERSION):
        document = _CHECKPOINT_STEPS[version](document)
    return document


def upgrade_manifest(message: dict[str, Any]) -> dict[str, Any]:
    """A message of a group's manifest. Those of format 1 do not state their format."""
    for version in range(message.get("format", 1), VERSION):
        message = _MANIFEST_STEPS[version](message)
    return message


def _manifest_from_1(message: dict[str, Any]) -> dict[str, Any]:
    if "keys" in message:
        return {"format": 2, "claim": message}
    reading = {name: message.get(name) for name in ("columns", "dialect")}
    return {"format": 2, "agreement": (message.get("model") or message["proposed"]) | reading}


_PREFIXES = {"clocks.": "clock.", "quotes.": "quote.", "pending.": "next_row.", "models.": "model."}
_PREFIXES |= {f"waiting_{name}": f"waiting.{name}" for name in ("key", "serial", "due", "x")}
_PREFIXES |= {"waiting_seen": "horizon.seen"}
_PREFIXES |= {f"columns.{n}": f"range.{n}" for n in ("last", "low", "high")}
_SUMS = ("squared", "absolute", "baseline_squared")
_OF_LEARNER = {
    "lms": {"theta": "columns.theta"},
    "rls": {"means": "columns.mean", "squares": "columns.spread", "pivots": "columns.pivot"},
    "sgd": {"weights": "models.trust", "variance": "models.blend_variance"}
    | {"until_solve": "models.until_solve", "moves": "columns.moves", "means": "columns.mean"}
    | {f"{name}s": f"members.{name}" for name in ("centre", "slope", "scale")},
}


def _checkpoint_from_1(document: Document) -> Document:
    """Format 1 held every learner's arrays, and knew windows and forecasts by number."""
    _, state, old = document
    # Under -1, a group's partition kept the dialect of the others. The manifest has that.
    state = state | {"dialects": {n: each for n, each in state["dialects"].items() if n != "-1"}}
    if files := (state["position"] or {}).get("files"):
        marks = [{"since" if n == "found" else n: v for n, v in each.items()} for each in files]
        state["position"] = state["position"] | {"files": marks}
    if "topic_id" in (position := dict(state["position"] or {})):
        state["position"] = position | {"topic_ids": {position["topic"]: position["topic_id"]}}
        del state["position"]["topic_id"]
    if not state["columns"]:
        return Document(2, state, {})
    columns, learner = msgspec.convert(state["columns"], Columns), state["settings"]["learner"]
    arrays: dict[str, Array] = {}
    for prefix, new in _PREFIXES.items():
        arrays |= {new + name: array for name, array in under(prefix, old).items()}
    for name in ("trust", "blend_variance", "until_solve"):
        del arrays[f"model.{name}"]
    for name in ("scored", *(s + n for s in ("", "recent_") for n in _SUMS)):
        arrays[f"score.{name.replace('recent', 'full')}"] = arrays.pop(f"model.{name}")
    formula = Formula(columns, bool(state["settings"]["join"]))
    arrays |= _new_in_2(arrays, formula.place_of_target() if state["settings"]["horizon"] else -1)

    arrays |= {f"learner.{new}": old[name] for new, name in _OF_LEARNER[learner].items()}
    matrices = old["matrices"][..., : len(columns.features) + 1]
    if learner == "rls":
        arrays["learner.factor"], arrays["learner.mass"] = matrices[:, 0], arrays["model.weight"]
        arrays["learner.guess"] = np.zeros_like(arrays["learner.means"])
    elif matrices.shape[1]:
        arrays["learner.products"] = matrices

    windows = [call for call in formula.calls if call.n]
    for name, array in old.items():
        if found := re.fullmatch(r"window(\d+)_(?:values\.)?(\w+)", name):
            arrays[f"derived.{windows[int(found[1])]}.{found[2]}"] = array
    for lag in (f"derived.{call}" for call in windows if call.function == "lag"):
        seen, rings = arrays.pop(f"{lag}.seen")[:, None], arrays.pop(f"{lag}.values")
        ages, length = np.arange(n := rings.shape[1]), np.minimum(seen, n)
        in_order = np.take_along_axis(rings, (seen - length + ages) % n, axis=1)
        arrays |= {f"{lag}.length": length[:, 0], f"{lag}.rows": in_order[ages < length][:, None]}

    rows = np.searchsorted(old["ticket_numbers"], old.get("waiting_ticket", np.zeros(0, int)))
    for name in ("prediction", "baseline", "noise", "margin", "experience"):
        arrays[f"pending.{name}"] = old[f"tickets.{name}"][rows]
    unknown, forecasts = np.full(len(rows), np.nan), arrays["pending.prediction"]
    arrays |= {"pending.unshrunk": forecasts, "pending.level": forecasts, "pending.mean": unknown}
    arrays["pending.move"], arrays["pending.weight"] = np.zeros(len(rows)), np.ones(len(rows))
    arrays["pending.prediction"] = np.where(np.isnan(arrays["pending.baseline"]), np.nan, forecasts)
    if learner == "sgd":
        arrays["pending.memo"] = old["tickets.guesses"][rows]
        arrays["learner.target_squares"] = np.zeros(len(matrices))
        arrays["learner.is_still"] = np.zeros(len(matrices), bool)
    return Document(2, state, arrays)


def _new_in_2(old: Arrays, anchor: int) -> dict[str, Array]:
    """A forecast stays the learner's own until the next label. The mean's past errors are lost."""
    learned, last = old["model.learned"], old["range.last"]
    target, keys = last[:, -1], len(learned)
    new: dict[str, Array] = {}
    new |= {f"model.{n}": np.zeros(keys, np.int64) for n in ("since", "probation", "returns")}
    new |= {f"model.{n}": np.zeros(keys) for n in ("change_variance", "mean_weight")}
    new |= {f"model.{n}": np.zeros(keys) for n in ("latest_variance", "bounce_weight", "regret")}
    new["model.move_at"] = np.full(keys, -1)
    new |= {f"score.filling_{n}": np.zeros(keys) for n in (*_SUMS, "mean_squared")}
    new |= {f"score.{n}": np.zeros(keys, np.int64) for n in ("filling", "held")}
    new |= {f"model.{n}_evidence": np.zeros((keys, 4)) for n in ("mean", "learner", "bounce")}
    new |= {"model.age": learned, "model.review_at": learned, "model.anchor": np.full(keys, anchor)}
    new |= {"model.learner_weight": (learned > 0) * 1.0, "model.level": target}
    new |= {"model.typical_size": np.abs(target)}
    new |= {"model.held_moves": old["model.held"], "model.held_target": target}
    new |= {
        "model.in_doubt": np.zeros(keys, bool),
        "range.leap": (old["range.high"] - old["range.low"]) / 5,
    }
    new |= {"range.window_low": old["range.low"], "range.window_high": old["range.high"]}
    new |= {"score.targets": np.minimum(learned, 1), "score.last": target, "score.mean": target}
    new["score.mean_squared"] = np.where(old["score.scored"] > 0, np.nan, 0.0)
    new["score.full_mean_squared"], new["score.held_sum"] = new["score.mean_squared"], 0 * target
    if "clock.latest" in old:
        new["clock.usual_step"] = np.zeros(len(old["clock.latest"]))
        new["clock.leap"] = np.zeros_like(old["clock.leap"])
    return new


_CHECKPOINT_STEPS = {1: _checkpoint_from_1}
_MANIFEST_STEPS = {1: _manifest_from_1}
