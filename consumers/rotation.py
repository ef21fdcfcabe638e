"""Find where a log file went when it was rotated, and which files came after it."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from consumers.cursor import Mark
from online_lr.utils.files import WITNESS_BYTES, digest, witnesses


def find(live: Path, mark: Mark, other_than: Collection[int] = ()) -> Path | None:
    """The file that holds what `mark` has read, under the live name or beside it.

    An inode is only a hint, since they are reused and a copy has a new one. The bytes decide.
    """
    stem = live.name.partition(".")[0]
    ranked = sorted(
        (status.st_ino != mark.inode, path != live, -status.st_mtime_ns, path)
        for path, status in _siblings(live)
        if status.st_size >= mark.offset and status.st_ino not in other_than
        # Having read only a line or none, we cannot tell one file from another by its bytes.
        if status.st_ino == mark.inode or path == live or (mark.line > 1 and stem in path.name)
    )
    for *_, path in ranked:
        with suppress(OSError), path.open("rb") as file:
            head, edge = witnesses(file.fileno(), mark.offset)
            if (digest(head), digest(edge)) == (mark.head, mark.edge):
                return path
    return None


def successors(live: Path, old: Mark, known: Collection[int]) -> list[Path]:
    """Files that were live after `old` and have been rotated away in their turn, oldest first."""
    siblings = list(_siblings(live))
    renamed = next((path for path, status in siblings if status.st_ino == old.inode), live)
    # Only names made like the old file's own: `feed2.csv` may be another feed altogether.
    example = live.name + ".1" if renamed == live else renamed.name
    stem = live.name.partition(".")[0]
    stem = stem if example.startswith(stem) else ""
    pattern = re.escape(stem) + re.sub(r"\d+", r"\\d+", re.escape(example[len(stem) :]))
    later = [
        (status.st_mtime_ns, path)
        for path, status in siblings
        if re.fullmatch(pattern, path.name) and path != live
        if status.st_ino not in known and status.st_mtime_ns >= old.found
    ]
    return [path for _, path in sorted(later)]


def is_known(path: Path, live: Path, heads: Iterable[bytes], retired: Iterable[Mark]) -> bool:
    """Whether a file is a copy of the live one, or begins as a followed or a retired one does."""
    start = _start(path)
    # One line is no evidence: it may be the header that all the files share.
    shared = (h[: len(start)] for h in (*heads, _start(live)) if h[: len(start)] == start[: len(h)])
    return any(len(each.splitlines()) > 1 for each in shared) or any(
        mark.line > 1 and digest(start[: mark.offset]) == mark.head for mark in retired
    )


def _start(path: Path) -> bytes:
    with suppress(OSError), path.open("rb") as file:
        return file.read(WITNESS_BYTES)
    return b""


def _siblings(live: Path) -> Iterator[tuple[Path, os.stat_result]]:
    with suppress(OSError):
        for path in live.parent.iterdir():
            with suppress(OSError):
                if path.is_file():
                    yield path, path.stat()
