"""Find where a log file went when it was rotated, and which files came after it.

Inodes are reused, a copy has a new one, and a logger may name its files anyhow. So the bytes decide
whether a file has been read. Names and times only say whether it is part of the feed.
"""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from crc32c import crc32c

from consumers.cursor import Mark
from consumers.logfile import LogFile

MOST_BYSTANDERS = 100

type Listing = dict[Path, int]
"""Files, and their inodes."""


class Scheme:
    """How a logger names its old files, going by one `example`."""

    def __init__(self, live: Path, example: Path) -> None:
        self._stem, name = live.name.partition(".")[0], example.name.removesuffix(".gz")
        usual = re.escape(live.name) + r"[-._]\d[-._\d]*"
        if name == live.name:
            self._numbered = self._worded = re.escape(name) + "|" + usual
            return
        # `feed2.csv` is no file of `feed1.csv`'s, but `feed-2.csv` may follow `feed-1.csv`.
        before, stem, after = name.partition(self._stem)
        numbered = (re.sub(r"\d+", r"\\d+", re.escape(part)) for part in (before, after))
        self._numbered = re.escape(stem).join(numbered) + "|" + usual
        # With no stem to go by, a first word such as `archive` takes its place.
        fixed = {
            *re.findall(r"[^\W_]+", live.name),
            *re.findall(r"^[a-z]{3,}\b", name * (not stem)),
        }
        self._worded = "".join(
            r"[^\W_]+" if number % 2 and part not in fixed else re.escape(part)
            for number, part in enumerate(re.split(r"([^\W_]+)", name))
        )

    def by_number(self, path: Path) -> bool:
        """Whether a name differs from the example in its digits alone."""
        return bool(re.fullmatch(self._numbered, path.name.removesuffix(".gz")))

    def by_word(self, path: Path) -> bool:
        """Whether it differs in words, such as a month. So may the name of another feed."""
        return bool(re.fullmatch(self._worded, path.name.removesuffix(".gz")))


def find(live: Path, mark: Mark, others: Collection[Mark]) -> LogFile | None:
    """The file that holds what `mark` has read, under the live name or near it. `others` are the
    marks of the feed's other files."""
    found = _find_in(folders := _folders(live, mark), live, mark, others)
    if found and found.inode == mark.inode:
        return found
    return _find_in(folders | _subfolders(live), live, mark, others)


def _find_in(
    folders: set[Path], live: Path, mark: Mark, others: Collection[Mark]
) -> LogFile | None:
    """Where only a header has been read, many files hold it. The first to be rotated is the one."""
    stem, usual = live.name.partition(".")[0], Scheme(live, live)
    current = next(_open([live]), None)

    def rank(file: LogFile) -> tuple[int, int]:
        if current and file.inode == current.inode:
            return 2, 0
        is_likely = usual.by_number(file.path) and not (current and file.is_start_of(current))
        return 0 if file.inode == mark.inode else 1 if is_likely else 3, file.modified

    def may_be_it(file: LogFile) -> bool:
        if any(file.inode == each.inode and not each.retired for each in others):
            return False
        if file.inode == mark.inode or file.path == live:
            return file.holds(mark)
        is_named = usual.by_number(file.path) or (mark.line > 1 and stem in file.path.name)
        is_other = (each.offset > mark.offset and file.holds(each) for each in others)
        return (
            is_named and file.modified >= mark.modified and file.holds(mark) and not any(is_other)
        )

    while True:
        listing = _list(folders)
        named = (
            path for path, inode in listing.items() if inode == mark.inode or stem in path.name
        )
        found = min(filter(may_be_it, _open(named)), key=rank, default=None)
        # It may have been renamed just as it was opened.
        if (found and found.inode == mark.inode) or listing == _list(folders):
            return found


def successors(live: Path, mark: Mark, old: LogFile | None) -> tuple[list[LogFile], LogFile | None]:
    """The rotated files that may have come after `mark`'s, oldest first; and the live one.

    There are none while the folder changes under the search, which could then miss one.
    """
    folders = _folders(live, mark)
    example = _where_is(old, live, folders) or live
    if example.parent not in (live.parent, live.resolve().parent):  # Perhaps one for each day.
        folders |= {*example.parent.parent.glob(re.sub(r"\d+", "[0-9]*", example.parent.name))}
    scheme = Scheme(live, example)

    def look() -> Listing:
        return {p: n for p, n in _list(folders).items() if scheme.by_word(p) or scheme.by_number(p)}

    listing, current = look(), next(_open([live]), None)
    forms = {file.form() for file in (old, current) if file}
    rotated = [
        file
        for file in _open(path for path in listing if path != live)
        if file.modified >= mark.since and not (current and file.inode == current.inode)
        # The next file may be made ready before a link moves to it. Soon it would look rotated.
        if not (current and not file.is_compressed and file.is_start_of(current))
        if scheme.by_number(file.path)
        or (_tag(file.path, file.inode) not in mark.bystanders and file.form() in forms)
    ]
    if listing != look() or (current and current.inode != inode_of(live)):
        return [], None
    return sorted(rotated, key=lambda file: (file.modified, _distance(file.path, example))), current


def survey(live: Path) -> tuple[int, tuple[int, ...]]:
    """Of the other files that are there beside the live one: a time after their last writes, and
    the tags of the latest. Whatever their names, they are not its successors."""
    own, others = inode_of(live), []
    for path, inode in _list({live.parent, live.resolve().parent}).items():
        with suppress(OSError):
            if inode != own and path != live:
                others.append((path.stat().st_mtime_ns, _tag(path, inode)))
    latest = sorted(others, reverse=True)[:MOST_BYSTANDERS]
    return latest[0][0] + 1 if latest else 0, tuple(tag for _, tag in latest)


def _where_is(file: LogFile | None, live: Path, folders: set[Path]) -> Path | None:
    """A file's name now. One that has been compressed has kept its time."""
    if file:
        for places in (folders, _subfolders(live)) if file.stored.st_nlink else (folders,):
            for path, inode in _list(places).items():
                with suppress(OSError):
                    is_packed = path.suffix == ".gz" and path.stat().st_mtime_ns == file.modified
                    if path != live and (inode == file.inode or is_packed):
                        return path
    return file.path if file else None


def _distance(path: Path, example: Path) -> list[int]:
    """Files that were written within one tick of the clock go by their numbers, which may count
    up or down from the oldest."""
    pairs = zip(*(re.findall(r"\d+", str(each)) for each in (path, example)), strict=False)
    return [abs(int(one) - int(other)) for one, other in pairs]


def _tag(path: Path, inode: int) -> int:
    return crc32c(os.fsencode(f"{inode} {path.name}"))


def _folders(live: Path, mark: Mark) -> set[Path]:
    """The live name may be a link, which points elsewhere and has done so before."""
    linked = {live.resolve().parent, Path(mark.folder or live.parent)}
    return {live.parent} | {each for each in linked if each.resolve() != live.parent.resolve()}


def _subfolders(live: Path) -> set[Path]:
    return {path for path in live.parent.glob("*") if path.is_dir()}


def _list(folders: Iterable[Path]) -> Listing:
    listing: Listing = {}
    for folder in folders:
        with suppress(OSError), os.scandir(folder) as entries:
            listing |= {folder / each.name: inode_of(each) for each in entries if each.is_file()}
    return listing


def inode_of(path: Path | os.DirEntry[str]) -> int:
    try:
        return os.stat(path).st_ino
    except OSError:
        return 0


def _open(paths: Iterable[Path]) -> Iterator[LogFile]:
    for path in paths:
        with suppress(FileNotFoundError, PermissionError):
            yield LogFile(path)
