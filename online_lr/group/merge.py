"""Put the states of a topic's partitions together as one."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from consumers.kafka.subscription import Subscription, by_place, key
from consumers.source import Position
from online_lr.checkpoint.contents import Checkpoint
from online_lr.features.expressions import has_window
from online_lr.learners.bank import Bank
from online_lr.learners.base import find
from online_lr.schema.counts import Counts
from online_lr.settings import Settings
from online_lr.utils.arrays import Array
from online_lr.utils.errors import UsageError, listed

log = logging.getLogger(__name__)


def check_splittable(settings: Settings) -> None:
    """Refuse settings whose result would depend on how records are dealt to partitions."""
    if settings.join:
        cause = "--join needs every symbol in one process, and a group splits them by partition."
    elif settings.key:
        return
    elif settings.window or settings.ridge:
        cause = "A window or a ridge is of all records together. Give --key."
    elif not find(settings.learner).can_merge():
        cause = (
            f"One {settings.learner} model depends on the order of all records, "
            "so it cannot be split. Give --key, or --learner rls."
        )
    elif settings.half_life or settings.horizon or any(map(has_window, settings.expressions)):
        cause = (
            "A half-life, a horizon or a lag depends on the order of all records, "
            "and partitions have none in common. Give --key."
        )
    else:
        return
    raise UsageError(f"This cannot run in a --group. {cause}")


def merge(partitions: Mapping[int, Checkpoint]) -> Checkpoint:
    """Keyed models go side by side. The parts of one model become the whole."""
    parts = dict(sorted(partitions.items()))
    begun = {
        p: each for p, each in parts.items() if each.arrays and (each.keys or not each.settings.key)
    }
    first = next(iter((begun or parts).values()))
    if begun:
        of_targets = zip(*(each.parts() for each in begun.values()), strict=True)
        first = Checkpoint.whole(list(map(_of_one_target, of_targets)))
    counts = (
        [each.counts, *(each.more_counts or [each.counts] * len(first.more_counts))]
        for each in parts.values()
    )
    totals = [sum(each, Counts()) for each in zip(*counts, strict=False)]
    return first.replace(
        columns=first.columns if begun else None,
        keys=_keys(begun),
        counts=totals[0],
        more_counts=totals[1:],
        position=_position([each.position for each in parts.values() if each.position]),
        saved_at=max(each.saved_at for each in parts.values()),
        version=max(each.version for each in parts.values()),
    )


def _of_one_target(parts: Sequence[Checkpoint]) -> Checkpoint:
    first, arrays = parts[0], _side_by_side(parts)
    if first.columns and not first.settings.key:
        bank = Bank(first.settings, len(first.columns.features))
        bank.restore(arrays, len(parts))
        arrays = bank.merged().save()
    return first.replace(arrays=arrays)


def _position(parts: list[Position]) -> Position | None:
    if not parts:
        return None
    ids = {topic: its for each in parts for topic, its in each["topic_ids"].items()}
    whole = parts[0] | {"topic": str(Subscription(tuple(ids))), "topic_ids": ids}
    for field in ("offsets", "epochs"):
        whole[field] = {
            key(whole, p): n for each in parts for p, n in by_place(each, field).items()
        }
    within = {address: n for each in parts for address, n in each.get("within", {}).items()}
    return whole | ({"within": within} if within else {})


def _keys(partitions: Mapping[int, Checkpoint]) -> list[str]:
    homes = Counter(name for each in partitions.values() for name in each.keys)
    if split := [name for name, count in homes.items() if count > 1]:
        log.warning("These keys have a model in more than one partition: %s.", listed(split))
    return [
        name if homes[name] == 1 else f"{name} (partition {p})"
        for p, each in partitions.items()
        for name in each.keys
    ]


def _side_by_side(checkpoints: Sequence[Checkpoint]) -> dict[str, Array]:
    """Every array's rows go by key or by waiting record, so only keys' numbers move."""
    parts: dict[str, list[Array]] = {}
    keys = 0
    for each in checkpoints:
        for name, array in each.arrays.items():
            parts.setdefault(name, []).append(array + keys if name == "waiting.key" else array)
        keys += len(each.keys)
    whole = {name: np.concatenate(arrays) for name, arrays in parts.items()}
    if len(parts.get("expiry.heard", ())) < len(checkpoints):  # Only some workers have `--expire`.
        whole.pop("expiry.heard", None)
    return whole
