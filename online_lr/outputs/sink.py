"""What every output offers."""

from typing import TYPE_CHECKING

import msgspec

if TYPE_CHECKING:
    from online_lr.outputs.table import Table


class Written(msgspec.Struct, frozen=True):
    """How much of an output file belongs to a checkpoint."""

    length: int
    edge: str
    """A hash of the bytes just before that."""
    inode: int = 0
    modified: int = 0
    """Hints by which the file is found if it has been rotated."""


class Sink:
    is_new = False
    """Whether it begins with this run, and a resume would have to cut it back."""
    is_stale = False
    """An old file in its place stays whole until a record has come."""

    def write(self, rows: Table) -> None:
        raise NotImplementedError

    def reopen(self) -> bool:
        """Open its name anew if it has been rotated. Return whether a checkpoint should say so."""
        return False

    def written(self) -> Written | None:
        """What a checkpoint must remember in order to take back later rows, if they can be."""
        return None

    def sync(self) -> None:
        """Make all rows so far durable. May be called from another thread."""

    def finish(self) -> None:
        """The run has ended well."""
        self.sync()
