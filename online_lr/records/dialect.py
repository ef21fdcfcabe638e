"""What is decided about a file from its head, and how its columns are found by name."""

from collections.abc import Sequence

import msgspec

from online_lr.errors import Mistake, listed, suggest
from online_lr.flow import fold

MAX_COLUMNS = 10_000
EPOCH, SERIAL = "epoch", "serial"
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "pipes"}


class Undecided(Mistake):
    """The head does not settle the dialect, but more records might."""


class Spelling(msgspec.Struct, frozen=True):
    """How a file writes its times."""

    format: str
    """A strptime pattern, `epoch`, or `serial` for a spreadsheet's day numbers."""
    day_first: bool


class Dialect(msgspec.Struct, frozen=True, omit_defaults=True):
    """Saved in the checkpoint, so that a resumed run reads the rest of a file in the same way."""

    format: str
    """`table`, `json` or `parquet`."""
    names: list[str]
    separator: str = ","
    header: list[str] = []
    """The header's cells. A line that repeats them is not a record."""
    skip: int = 0
    """The lines above the first record."""
    paths: dict[str, list[str | int]] = {}
    """Where each name is in a JSON message."""
    quoted: list[str] = []
    """JSON fields that hold strings."""
    flags: list[str] = []
    """Columns of true and false."""
    decimal: str | None = None
    time: Spelling | None = None

    def describe(self) -> str:
        if self.format != "table":
            facts = ["JSON" if self.format == "json" else "Parquet"]
        else:
            facts = [f"{len(self.names):,} columns"]
            if len(self.names) > 1:
                facts[0] += " separated by " + _SEPARATORS.get(self.separator, repr(self.separator))
            if self.skip != 1:
                facts.append(f"records from line {self.skip + 1}")
        if self.decimal == ",":
            facts.append("decimal commas")
        if self.time:
            kinds = {EPOCH: "times as numbers", SERIAL: "spreadsheet dates"}
            facts.append(kinds.get(self.time.format, f"times as {self.time.format}"))
        return ", ".join(facts)


def matches(name: str, names: Sequence[str]) -> list[str]:
    """The columns that `name` could mean. Case and spacing count only where they must."""
    name = name.removeprefix("`").removesuffix("`")
    exact = [each for each in names if each == name]
    return exact or [each for each in names if fold(each) == fold(name)]


def find(name: str, names: Sequence[str]) -> str:
    found = matches(name, names)
    if len(found) > 1:
        raise Mistake(f"More than one column could be {name!r}: {listed(found)}.")
    if not found:
        garbled = any("\ufffd" in each for each in names)
        hint = " The header is not UTF-8: give --encoding, such as cp1252." if garbled else ""
        raise Undecided(f"There is no column {name!r}. {suggest(name, names)}{hint}")
    return found[0]
