"""What is decided about a file from its head, and how its columns are found by name."""

from collections.abc import Sequence

import msgspec

from online_lr.schema.records import fold
from online_lr.utils.errors import UsageError, listed, suggest

MAX_COLUMNS = 10_000
EPOCH, SERIAL = "epoch", "serial"
ITEM = "record"
"""Where a message has several records, the first step of the paths to their own fields."""
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "pipes"}


class Undecided(UsageError):
    """The head does not settle the dialect, but more records might."""


class NoRecords(Undecided):
    """There is a header at most."""


class Spelling(msgspec.Struct, frozen=True):
    """How a file writes its times."""

    format: str
    """A strptime pattern, `epoch` or its unit, or `serial` for a spreadsheet's day numbers."""
    day_first: bool


class Dialect(msgspec.Struct, frozen=True, omit_defaults=True):
    """Saved in the checkpoint, so that a resumed run reads the rest of a file in the same way."""

    format: str
    """A name in `inputs.formats.FORMATS`."""
    names: list[str]
    separator: str = ","
    header: list[str] = []
    """The header's cells. A line that repeats them is not a record."""
    title: str = ""
    """The letters of what stands above the header."""
    short_by: int = 0
    """How many of the last columns the records may lack."""
    aliases: dict[str, str] = {}
    """Other names that columns go by."""
    skip: int = 0
    """The lines above the first record."""
    paths: dict[str, list[str | int]] = {}
    """Where each name is in a JSON message."""
    records: list[str] = []
    """Where the records are in a JSON message, unless it is one. See `formats.nesting`."""
    missing: list[str] = []
    """More spellings of a missing value."""
    quoted: list[str] = []
    """JSON fields that hold strings."""
    flags: list[str] = []
    """Columns of true and false."""
    decimal: str | None = None
    time: Spelling | None = None

    def places(self, names: Sequence[str]) -> list[int]:
        first = {name: place for place, name in reversed(list(enumerate(self.names)))}
        return [first[name] for name in names]

    def is_envelope(self, name: str) -> bool:
        return bool(self.records) and name in self.paths and self.paths[name][0] != ITEM

    def describe(self) -> str:
        if self.format != "table":
            facts = ["JSON" if self.format == "json" else "typed columns"]
            if self.records:
                where = ".".join(step for step in self.records if step != "*")
                facts.append(f"records in {where or 'arrays'}")
        else:
            facts = [f"{len(self.names):,} column{'s' * (len(self.names) != 1)}"]
            if len(self.names) > 1:
                facts[0] += " separated by " + _SEPARATORS.get(self.separator, repr(self.separator))
            if self.skip != 1:
                facts.append(f"records from line {self.skip + 1}")
        if self.decimal == ",":
            facts.append("decimal commas")
        if self.missing:
            facts.append(f"{' and '.join(self.missing)} as missing")
        if self.time:
            kinds = {EPOCH: "times as numbers", SERIAL: "spreadsheet dates"}
            facts.append(kinds.get(self.time.format, f"times as {self.time.format}"))
        return ", ".join(facts)


class Names:
    """A file's columns, as users refer to them. Case and spacing count only where they must."""

    def __init__(self, dialect: Dialect, fields: Sequence[str] = ()) -> None:
        """`fields` are what the source knows of a message besides its bytes."""
        self.all, self._aliases = [*dialect.names, *fields], dialect.aliases
        self._folded: dict[str, list[str]] = {}
        for name in (*self.all, *self._aliases):
            self._folded.setdefault(fold(name), []).append(name)

    def matches(self, name: str) -> list[str]:
        name = name.removeprefix("`").removesuffix("`")
        alike = self._folded.get(fold(name), [])
        return [self._aliases.get(n, n) for n in [each for each in alike if each == name] or alike]

    def find(self, name: str) -> str:
        if len(found := self.matches(name)) > 1:
            raise UsageError(f"More than one column could be {name!r}: {listed(found)}.")
        if not found:
            garbled = any("\ufffd" in each for each in self.all)
            hint = " The header is not UTF-8: give --encoding, such as cp1252." if garbled else ""
            raise Undecided(f"There is no column {name!r}. {suggest(name, self.all)}{hint}")
        return found[0]
