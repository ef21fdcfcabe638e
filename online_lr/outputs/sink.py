"""What every output offers."""

from typing import Protocol

import polars as pl

from online_lr.arrays import Array
from online_lr.flow import Records
from online_lr.snapshots.snapshot import Written


class Sink(Protocol):
    is_new: bool
    """Whether it begins with this run, and a resume would have to cut it back."""

    def write(self, rows: pl.DataFrame, records: Records, lines: Array) -> None:
        """Add rows, which come from these lines of the records' block."""

    def written(self) -> Written | None:
        """What a checkpoint must remember in order to take back later rows."""

    def sync(self) -> None:
        """Make all rows so far durable. May be called from another thread."""

    def finish(self) -> None:
        """The run has ended well."""

    def close(self) -> None: ...
