"""Wait until a file is written to."""

import os
import select
import sys
import time
from contextlib import suppress
from pathlib import Path

if sys.platform == "linux":
    from inotify_simple import INotify, flags

LONGEST_NAP = 0.02


class Bell:
    """Linux rings it at once. Elsewhere, and on a network's disk, only looking shows a write. So
    each wait is short, and shorter after a recent write."""

    def __init__(self, path: Path) -> None:
        self._path, self._inode, self._watch, self._events = path, 0, 0, None
        if sys.platform == "linux":
            with suppress(OSError):  # A user may have only so many.
                self._events, self._ears = INotify(nonblocking=True), select.poll()
                self._ears.register(self._events, select.POLLIN)

    def wait(self, inode: int, idle_seconds: float) -> None:
        """For the file with this inode, which has not been written to for so long."""
        if not self._events:
            time.sleep(min(max(idle_seconds / 50, 0.0003), LONGEST_NAP))
        elif inode != self._inode:
            self._inode = inode
            with suppress(OSError):
                self._events.rm_watch(self._watch)
            with suppress(OSError):
                self._watch = self._events.add_watch(self._path, flags.MODIFY)
        elif self._ears.poll(1000 * min(max(idle_seconds, 0.005), LONGEST_NAP)):
            os.read(self._events.fileno(), 1 << 16)

    def close(self) -> None:
        if self._events:
            self._events.close()
