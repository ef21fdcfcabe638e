"""Wait until a file is written to."""

import os
import select
import time
from contextlib import suppress
from pathlib import Path

LONGEST_NAP = 0.02


class Bell:
    """Linux rings it at once. Elsewhere, and on a network's disk, only looking shows a write. So
    each wait is short, and shorter after a recent write."""

    def __init__(self, path: Path) -> None:
        self._path, self._inode, self._events = path, 0, None
        with suppress(ImportError, OSError):
            from inotify_simple import INotify

            self._events = INotify(nonblocking=True)
            self._ears = select.poll()
            self._ears.register(self._events, select.POLLIN)

    def wait(self, inode: int, idle_seconds: float) -> None:
        """For the file with this inode, which has not been written to for so long."""
        if not self._events:
            return time.sleep(min(max(idle_seconds / 50, 0.0003), LONGEST_NAP))
        if inode != self._inode:
            from inotify_simple import flags

            with suppress(OSError):
                self._events.add_watch(self._path, flags.MODIFY)
            self._inode = inode
        elif self._ears.poll(1000 * min(max(idle_seconds, 0.005), LONGEST_NAP)):
            os.read(self._events.fileno(), 1 << 16)

    def close(self) -> None:
        if self._events:
            self._events.close()
