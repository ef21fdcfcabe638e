"""A state folder: numbered checkpoints, written atomically, by one writer at a time."""

import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from online_lr.checkpoint.contents import Checkpoint
from online_lr.checkpoint.format import Damaged, TooNew
from online_lr.utils.errors import RunError, UsageError, listed
from online_lr.utils.files import sync_folder

log = logging.getLogger(__name__)

KEEP_NEWEST = 10
KEEP_SPACED = {600: 6, 3600: 24, 86400: 14}
"""For periods of so many seconds, how many keep their first checkpoint."""

_NAME = re.compile(r"checkpoint-(\d+)\.olr")


class Folder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)

    def file(self, number: int) -> Path:
        return self.path / f"checkpoint-{number:08d}.olr"

    def numbers(self) -> list[int]:
        names = os.listdir(self.path) if self.path.is_dir() else []
        return sorted(int(match[1]) for name in names if (match := _NAME.fullmatch(name)))

    @contextmanager
    def locked(self) -> Iterator[Folder]:
        """Create the folder and hold it. The lock goes with the process, however that ends."""
        from filelock import FileLock, Timeout

        try:
            is_new = not self.path.exists()
            self.path.mkdir(parents=True, exist_ok=True)
            if is_new:
                sync_folder(self.path.absolute().parent)
            held = FileLock(self.path / "lock").acquire(timeout=0)
        except Timeout:
            raise UsageError(
                f"{self.path} is in use by a running learner. Stop that first."
            ) from None
        except (FileExistsError, NotADirectoryError, PermissionError) as error:
            raise UsageError(
                f"Cannot use {self.path} as a state folder: {error.strerror}."
            ) from None
        with held:
            yield self

    def read(self, number: int) -> Checkpoint:
        if not self.file(number).exists():
            kept = listed(self.numbers(), 60)
            raise UsageError(f"{self.path} has no checkpoint {number}. It has: {kept}.")
        return read_file(self.file(number))

    def newest(self) -> tuple[int, Checkpoint] | None:
        """The newest sound checkpoint. None only if there has never been one."""
        problems = []
        for number in reversed(self.numbers()):
            try:
                checkpoint = Checkpoint.decode(self.file(number).read_bytes())
            except TooNew as cause:
                raise _too_new(self.file(number), cause) from None
            except (Damaged, FileNotFoundError) as cause:
                if number not in self.numbers():  # A running learner has moved on.
                    return self.newest()
                problems.append(f"{self.file(number)} is damaged: {cause}.")
                continue
            for problem in problems:
                log.warning("%s Falling back to checkpoint %d.", problem, number)
            return number, checkpoint
        if problems:
            raise UsageError(
                f"{problems[0]} No good checkpoint is left. "
                "Restore one from a backup, or start a new model with --fresh."
            )
        return None

    def write(self, checkpoint: Checkpoint) -> int:
        """Add a checkpoint, and only when it is safe on disk drop old ones. Return its number."""
        numbers = self.numbers()
        number = max(numbers, default=0) + 1
        write_file(self.file(number), checkpoint)
        saved_at = {each: self.file(each).stat().st_mtime for each in [*numbers, number]}
        pinned = {int(file.suffix[1:]) for file in self.path.glob("keep.[0-9]*")}
        for old in set(numbers) - worth_keeping(saved_at) - pinned:
            self.file(old).unlink()
        return number

    def pin(self, number: int | None = None) -> None:
        """Keep this checkpoint, or the last, until another is pinned. So a change can be undone."""
        if number := number or max(self.numbers(), default=None):
            for file in self.path.glob("keep.[0-9]*"):
                file.unlink()
            (self.path / f"keep.{number}").touch()


def worth_keeping(saved_at: Mapping[int, float]) -> set[int]:
    """The newest checkpoints, and ever fewer of the older ones."""
    numbers = sorted(saved_at)
    kept = set(numbers[-KEEP_NEWEST:])
    for seconds, periods in KEEP_SPACED.items():
        firsts = {saved_at[number] // seconds: number for number in reversed(numbers)}
        kept.update(sorted(firsts.values())[-periods:])
    return kept


def read(path: Path, number: int | None = None) -> tuple[Path, Checkpoint]:
    """A checkpoint file; or of a state folder the given number, or else the newest sound one."""
    if number is not None:
        return Folder(path).file(number), Folder(path).read(number)
    if not path.is_dir():
        return path, read_file(path)
    if not (found := Folder(path).newest()):
        raise UsageError(f"{path} holds no checkpoint.")
    return Folder(path).file(found[0]), found[1]


def read_file(path: Path) -> Checkpoint:
    try:
        return Checkpoint.decode(path.read_bytes())
    except Damaged as cause:
        raise UsageError(f"{path} is damaged, or is no checkpoint: {cause}.") from None
    except TooNew as cause:
        raise _too_new(path, cause) from None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None


def _too_new(path: Path, cause: TooNew) -> UsageError:
    return UsageError(f"{path} is from a later release: {cause}. Upgrade online-lr.")


def write_file(path: Path, checkpoint: Checkpoint) -> None:
    """After a crash at any moment, `path` is as it was or else whole."""
    try:
        _replace(path, checkpoint.encode())
    except OSError as error:
        raise RunError(
            f"Cannot write {path}: {error.strerror}. Earlier checkpoints are unharmed."
        ) from error


def _replace(path: Path, pieces: Iterable[bytes | memoryview]) -> None:
    # One name serves a whole folder, so that crashes leave one stray file at most.
    name = ".writing" if _NAME.fullmatch(path.name) else f".{path.name}.writing"
    temporary = path.with_name(name)
    try:
        with open(temporary, "wb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    except OSError:
        with suppress(OSError):
            temporary.unlink()
        raise
    sync_folder(path.parent)
