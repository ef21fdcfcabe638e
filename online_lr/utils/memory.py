"""Refuse to grow past the memory that there is, rather than be killed for it."""

import resource
from pathlib import Path

from online_lr.utils.errors import RunError

SMALL = 16 << 20
_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
"""Of a container."""


def afford(more: int, whole: int, what: str, advice: str) -> None:
    """Before `what` grows by `more` bytes, to `whole`. Growing or restoring it takes a copy."""
    if whole > SMALL and more + whole > (room := free()):
        raise RunError(
            f"{what} would need another {(more + whole) >> 20:,} MB, and {max(room, 0) >> 20:,} MB "
            f"are free. {advice}"
        )


def free() -> int:
    import psutil

    used = psutil.Process().memory_info()
    limits = (file.read_text().strip() for file in map(Path, _LIMITS) if file.exists())
    rooms = [int(limit) - used.rss for limit in limits if limit.isdigit()]
    if (addresses := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        rooms.append(addresses - used.vms)
    return int(min([psutil.virtual_memory().available, *rooms]))


def keep_freed_blocks() -> None:
    """Once it has freed this much, glibc keeps blocks' memory rather than map it anew for each."""
    bytes(31 << 20)
