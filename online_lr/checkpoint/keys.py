"""Take keys out of a checkpoint."""

import copy
from collections.abc import Collection
from typing import Any

import numpy as np

from online_lr.checkpoint.contents import Checkpoint
from online_lr.learners.state import has_spare
from online_lr.utils.arrays import Array, under
from online_lr.utils.errors import UsageError, suggest


def without(saved: Checkpoint, gone: Array, reason: str) -> Checkpoint:
    """`gone` has a flag for each key. Their waiting records count as skipped, for `reason`."""
    return Checkpoint.whole([_without(part, gone, reason) for part in saved.parts()])


def forget(saved: Checkpoint, keys: Collection[str]) -> Checkpoint:
    gone = np.array([key in keys for key in saved.keys], bool)
    return without(saved, gone, "forgotten") if gone.any() else saved


def check_known(saved: Checkpoint, keys: Collection[str]) -> None:
    if not saved.settings.key:
        raise UsageError("This model has no keys. To start again, use --fresh.")
    for key in set(keys) - set(saved.keys):
        raise UsageError(f"There is no key {key!r}. {suggest(key, saved.keys)}")


def _without(saved: Checkpoint, gone: Array, reason: str) -> Checkpoint:
    arrays, kept, counts = saved.arrays, ~gone, copy.copy(saved.counts)
    owners = arrays.get("waiting.key", np.zeros(0, np.int32))
    counts.skip(reason, gone[owners].sum())

    def rows(name: str) -> Any:
        """Most arrays have a row for each key."""
        family, last = name.partition(".")[0], name.rpartition(".")
        if family in ("waiting", "pending"):
            return kept[owners]
        if family == "spare":
            return kept[has_spare(under("model.", arrays))]
        if last[2] == "rows":
            return kept.repeat(arrays[f"{last[0]}.length"])
        return slice(None) if family == "feed" else kept

    left = {name: array[rows(name)] for name, array in arrays.items()}
    if len(owners):
        left["waiting.key"] = (kept.cumsum() - 1).astype(owners.dtype)[left["waiting.key"]]
    keys = [key for key, stays in zip(saved.keys, kept, strict=True) if stays]
    return saved.replace(keys=keys, counts=counts, arrays=left)
