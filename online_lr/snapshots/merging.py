"""Put the states of a topic's partitions together as one."""

import logging
from collections import Counter
from collections.abc import Mapping

import msgspec
import numpy as np

from online_lr.arrays import Array
from online_lr.checkpoint.format import by_field
from online_lr.errors import Mistake, listed
from online_lr.features.expressions import Call, parse, walk
from online_lr.flow import Counts
from online_lr.settings import Settings
from online_lr.snapshots.snapshot import Snapshot

log = logging.getLogger(__name__)


def check_splittable(settings: Settings) -> None:
    """Refuse settings whose result would depend on how records are spread over partitions."""
    parts = walk(*(parse(text, None) for text in (*settings.features, settings.target)))
    has_window = any(isinstance(part, Call) and part.n for part in parts)
    if settings.join:
        cause = "--join needs every symbol in one process, and a group splits them by partition."
    elif settings.key:
        return
    elif settings.learner != "rls":
        cause = (
            f"One {settings.learner} model depends on the order of all records, "
            "so it cannot be split. Give --key, or --learner rls."
        )
    elif settings.half_life or settings.horizon or has_window:
        cause = (
            "A half-life, a horizon or a lag depends on the order of all records, "
            "and partitions have none in common. Give --key."
        )
    else:
        return
    raise Mistake(f"This cannot run in a --group. {cause}")


def merge(partitions: Mapping[int, Snapshot]) -> Snapshot:
    """Keyed models go side by side. Shares of one least-squares problem become its solution."""
    states = [each.state for _, each in sorted(partitions.items())]
    begun = {
        p: each
        for p, each in sorted(partitions.items())
        if each.state.columns and (each.state.keys or not each.settings.key)
    }
    counts = Counts(
        sum(state.counts.records for state in states),
        sum(state.counts.learned for state in states),
        dict(sum((Counter(state.counts.skipped) for state in states), Counter[str]())),
    )
    offsets = dict(item for state in states for item in (state.position or {})["offsets"].items())
    first = next(iter(begun.values())).state if begun else states[0]
    state = msgspec.structs.replace(
        first,
        columns=first.columns if begun else None,
        counts=counts,
        keys=_keys(begun),
        position=(first.position or {}) | {"offsets": offsets},
        saved_at=max(each.saved_at for each in states),
    )
    if state.keys or not begun:
        return Snapshot(state, _side_by_side(list(begun.values())))
    from online_lr.learners.pooling import pool

    return Snapshot(state, pool([each.bank() for each in begun.values()]).snapshot())


def _keys(partitions: Mapping[int, Snapshot]) -> list[str]:
    homes = Counter(key for each in partitions.values() for key in each.state.keys)
    if split := [key for key, count in homes.items() if count > 1]:
        log.warning("These keys have a model in more than one partition: %s.", listed(split))
    return [
        key if homes[key] == 1 else f"{key} (partition {p})"
        for p, each in partitions.items()
        for key in each.state.keys
    ]


def _side_by_side(snapshots: list[Snapshot]) -> dict[str, Array]:
    """Every array's first axis is the key or the waiting record, so only their numbers move."""
    parts: dict[str, list[Array]] = {}
    keys = tickets = 0
    for snapshot in snapshots:
        arrays = dict(by_field(snapshot.arrays))
        shifts = {"waiting_key": keys, "waiting_ticket": tickets, "ticket_numbers": tickets}
        for name, array in arrays.items():
            parts.setdefault(name, []).append(array + shifts[name] if name in shifts else array)
        used = [arrays[n].max(initial=-1) for n in shifts if "ticket" in n and n in arrays]
        keys, tickets = keys + len(snapshot.state.keys), tickets + int(max(used)) + 1
    return {name: np.concatenate(arrays) for name, arrays in parts.items()}
