"""Work out from a file's head how it is written and what its columns hold."""

import re
from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import compress, takewhile
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from msgspec.structs import replace

from online_lr.inputs.formats import FORMATS, frames, markers, numbers, times
from online_lr.inputs.formats.conditions import conditions
from online_lr.inputs.formats.time_columns import evident, with_clock
from online_lr.schema.counts import Reason
from online_lr.schema.dialect import EPOCH, Dialect, Names, Spelling, Undecided
from online_lr.schema.records import Columns
from online_lr.settings import Settings
from online_lr.utils.arrays import Array
from online_lr.utils.errors import UsageError, shorten

if TYPE_CHECKING:
    from online_lr.inputs.schemas.decoder import Decoded

type Content = bytes | pl.DataFrame | Decoded

HEAD_LINES = 2000
HEAD_BYTES = 1 << 20
_UNNAMED = re.compile(r"column \d+|Unnamed: \d+|__index_level_\d+__")
_SYMBOL = re.compile(r"(?i)sym(bol)?|ticker|instrument|pair|product.?id")
_INDEX = re.compile(r"(?i)index|level_0|row|#")


def _head_of(data: bytes) -> list[str]:
    """The lines from which a dialect is decided."""
    end = data.find(b"\n", HEAD_BYTES)
    lines = data[: end + 1 if end >= 0 else len(data)].split(b"\n", HEAD_LINES)[:-1]
    start = data[:8192].decode(errors="replace")
    if 4 * (start.count("\0") + start.count("\ufffd")) > len(start):
        raise Undecided(
            "This is not UTF-8 text. If it is text, give its --encoding, such as utf-16."
        )
    return [line.decode(errors="replace").lstrip("\ufeff").rstrip("\r") for line in lines]


class Sniffer:
    dialect: Dialect
    """So far. `conclude` completes it."""
    sample: dict[str, pl.Series]
    """The head's cells, as text."""
    lines: Array
    """The line of each sampled record, from 0."""

    def __init__(
        self,
        content: bytes | pl.DataFrame,
        settings: Settings,
        before: Dialect | None = None,
        fields: tuple[str, ...] = (),
    ) -> None:
        """The dialect of the file `before` settles what this one leaves open. `fields` are what
        the source knows of a message besides its text."""
        head = (
            _head_of(content)
            if isinstance(content, bytes)
            else content.head(min(HEAD_LINES, max(HEAD_BYTES // (8 * content.width + 1), 100)))
        )
        found = (form.sniff(head, settings, before) for form in FORMATS.values())
        self.dialect, self.sample, self.lines = next(filter(None, found))
        known = before.missing if before else []
        self.missing = list(settings.missing or dict.fromkeys(self.dialect.missing + known))
        self.sample = {n: markers.blanked(cells, self.missing) for n, cells in self.sample.items()}
        self.settings, self.before, self.fields = settings, before, fields
        self.is_self_describing: bool = FORMATS[self.dialect.format].SELF_DESCRIBING

    @cached_property
    def names(self) -> Names:
        return Names(self.dialect, self.fields)

    @cached_property
    def _first(self) -> dict[str, list[str]]:
        """Each column's first few cells that are filled."""
        return {name: cells.drop_nulls().head(20).to_list() for name, cells in self.sample.items()}

    @cached_property
    def decimal(self) -> str | None:
        if self.settings.decimal:
            return "." if self.settings.decimal == "point" else ","
        # Only what is written as text can be in another style.
        written = self.dialect.names if self.dialect.format == "table" else self.dialect.quoted
        cells = [self.sample[name] for name in written if name not in self._times]
        mark = numbers.decimal_mark(pl.concat(cells)) if cells else None
        mark = mark or (self.before.decimal if self.before else None)
        if not mark and self.dialect.separator == ";":  # Here a later 1.000 may well be a thousand.
            points = any(each.str.contains(r"^[^.]*\d\.\d+$").any() for each in cells)
            return None if points else numbers.EITHER
        return mark

    @cached_property
    def _times(self) -> list[str]:
        asked = [*self.settings.expressions, self.settings.key or ""]
        found = evident(self._first, [n for each in asked for n in self.names.matches(each)])
        if all(self.dialect.is_envelope(n) and len(set(self._first[n])) == 1 for n in found):
            # It may be that of a whole download, whose rows have no names.
            places = {n: cells for n, cells in self._first.items() if n.isdecimal()}
            found = evident(places, self.settings.expressions) * bool(found) + found
        return sorted(found, key=self.dialect.is_envelope)

    def time_columns(self) -> list[str]:
        """Those that the user named, or else the evident ones."""
        named = [self.names.find(name) for name in self.settings.time]
        if len(named) == 2 or (named and named[0] in self.fields):
            return named
        first = next(iter(named or self._times), None)
        return with_clock(first, self._times, self._first) if first else []

    def with_its_time(self, columns: Columns) -> Columns:
        """A time column that was only found, in an earlier source, may be another here."""
        if self.settings.time or all(map(self.names.matches, columns.time)):
            return columns
        time = self.time_columns()
        return replace(columns, time=time) if time or not columns.timed else columns

    def numeric_columns(self, final: bool, beside: Sequence[str] = ()) -> list[str]:
        """The named columns that hold numbers, times aside, in the records that `--where` keeps.
        In JSON, only messages that have the fields `beside` count."""
        if (where := self.settings.where) and not self._kept.any():
            raise Undecided(f"No record so far has {' and '.join(where)}. Check --where.")
        rows = self._kept.copy()
        for name in set(beside) & set(self.sample) if self.is_self_describing else ():
            rows &= self.sample[name].is_not_null().to_numpy()
        reasons = self._reasons[:, rows if rows.any() else self._kept]
        missing = reasons == Reason.MISSING_VALUE
        junk = (reasons == Reason.NOT_A_NUMBER).sum(axis=1)
        read = (~missing).sum(axis=1) - junk
        # In JSON, a field that few messages have belongs to another kind of message.
        fewest = reasons.shape[1] // 10 if self.is_self_describing else 0
        # A live feed's first record may lack a value that the others will have.
        if not final and reasons.shape[1] < 20 and (self.empty or not reasons.size):
            raise Undecided("It is not yet clear which columns hold numbers.")
        return list(compress(self._candidates, (read >= junk) & (read > fewest)))

    @property
    def empty(self) -> list[str]:
        """The columns that have nothing in them so far."""
        return list(compress(self._candidates, (self._reasons == Reason.MISSING_VALUE).all(axis=1)))

    @cached_property
    def _candidates(self) -> list[str]:
        aside = {*self._times, *filter(self.dialect.is_envelope, self.sample)}
        return [name for name in self.sample if not (name in aside or self._is_index(name))]

    def _is_index(self, name: str) -> bool:
        if _INDEX.fullmatch(name) and all(cell.isdecimal() for cell in self._first[name]):
            return bool((np.diff(np.array(self._first[name], float)) > 0).all())
        return bool(_UNNAMED.fullmatch(name))

    @cached_property
    def _reasons(self) -> Array:
        """What is wrong with each cell as a number, a row for each candidate column."""
        if not self._candidates:
            return np.zeros((0, len(self.lines)), np.uint8)
        cells = pl.concat([self.sample[name] for name in self._candidates])
        return numbers.parse(cells, self.decimal)[1].reshape(len(self._candidates), -1)

    @cached_property
    def _kept(self) -> Array:
        kept = np.ones(len(self.lines), bool)
        for name, condition in conditions(self.settings).items():
            if (found := self.names.find(name)) in self.sample:
                kept &= condition.holds(self.sample[found])
        if self.is_self_describing:
            present = [cells.is_not_null().to_numpy() for cells in self.sample.values()]
            kept &= np.any(present, axis=0)
        return kept

    def direction(self) -> int:
        """1 if the sample is oldest first, -1 if it is newest first, and 0 if it does not say."""
        if self.settings.order in ("oldest-first", "newest-first"):
            return -1 if self.settings.order == "newest-first" else 1
        if not (names := self.time_columns()):
            return self._direction_of_calendar()
        stamps = self._stamps(names)
        ways = {times.direction(times.parse(stamps, each)) for each in self._spellings(names)}
        if {1, -1} <= ways:
            raise self._ask_for_dates(names)
        return sum(ways)

    def _direction_of_calendar(self) -> int:
        """Where the year, the month and the day each have a column."""
        found = (self.names.matches(part) for part in ("year", "month", "day"))
        parts = [self.sample[names[0]] for names in takewhile(bool, found)]
        if len(parts) < 2:
            return 0
        days = sum(numbers.parse(cells, ".")[0] / 100**at for at, cells in enumerate(parts))
        return times.direction(np.asarray(days)[np.isfinite(days)])

    def symbol_column(self) -> str | None:
        """One that tells several interleaved series apart, by its name or at each time."""
        clock = [name for name in self.time_columns() if name in self.sample]
        stamps = self._stamps(clock).filter(self._kept) if clock else None
        for name, first in self._first.items():
            if name in clock or not (first and re.match("[A-Za-z]", first[0].strip())):
                continue
            cells = self.sample[name].filter(self._kept)
            if cells.drop_nulls().n_unique() < 2:
                continue
            if _SYMBOL.fullmatch(name):
                return name
            is_panel = stamps is not None and 3 < stamps.n_unique() < 0.6 * len(cells)
            if is_panel and (stamps + cells).n_unique() == len(cells) >= 4 * cells.n_unique():
                return name
        return None

    def to_sort_by(self) -> list[str]:
        if not (clock := self.time_columns()):
            raise UsageError("--order time needs each record's time. Name its column with --time.")
        return clock

    def in_time(self, frame: pl.DataFrame) -> Array:
        """The order of the rows of a whole frame, whose head this has seen."""
        stamps = times.join([frames.text(frame[name]) for name in self.to_sort_by()])
        return times.in_order(times.parse(stamps, self.spelling(self.to_sort_by())))

    def _stamps(self, names: list[str]) -> pl.Series:
        return times.join([self.sample[name] for name in names])

    def _spellings(self, names: list[str]) -> list[Spelling]:
        if self.settings.time_unit or names[0] in self.fields:
            return [Spelling(self.settings.time_unit or EPOCH, True)]
        if not len(self.lines) and self.dialect.format == "parquet":  # An empty frame: any will do.
            return [Spelling(EPOCH, True)]
        found = times.spellings(self._stamps(names), names[0], self.settings.dates)
        known = self.before.time if self.before else None
        return [known] if known and known in found else found

    def spelling(self, clock: list[str]) -> Spelling:
        """The one way in which the times in these columns can be read."""
        if not (found := self._spellings(clock)):
            example = shorten(str(self._stamps(clock).drop_nulls().first()), 40)
            raise Undecided(f"Column {clock[0]!r} holds no readable times: {example!r}.")
        if len(found) > 1:
            raise self._ask_for_dates(clock)
        is_guessed = found[0].format == EPOCH and clock[0] in self.sample
        if is_guessed and times.may_be_since_midnight(self._stamps(clock)):
            raise UsageError(
                f"The times in {clock[0]!r} could be milliseconds since midnight, or seconds "
                "since 1970. Give --time-unit ms or --time-unit s."
            )
        return found[0]

    def _ask_for_dates(self, names: list[str]) -> UsageError:
        return UsageError(
            f"The date {self._stamps(names).drop_nulls()[0]!r} could have the day or the month "
            "first. Give --dates day-first or --dates month-first."
        )

    def conclude(self, columns: Columns) -> Dialect:
        """The whole dialect, for a run that reads these columns."""
        inputs = [self.names.find(name) for name in columns.present]
        clock = [self.names.find(name) for name in columns.time]
        others = [self.names.find(n) for n in (columns.key, *conditions(self.settings)) if n]
        used, inputs = {*inputs, *clock, *others}, [name for name in inputs if name in self.sample]
        self.refuse_garbled(used)
        self.refuse_ambiguous(inputs)
        dialect = replace(
            self.dialect,
            decimal=self.decimal,
            time=self.spelling(clock) if columns.timed else None,
            flags=[name for name in inputs if numbers.is_flag(self._first[name])],
            missing=self.missing or self._markers(inputs),
            aliases={alias: name for alias, name in self.dialect.aliases.items() if name in used},
        )
        if not self.is_self_describing:
            return dialect
        paths = {name: path for name, path in dialect.paths.items() if name in used}
        quoted = [name for name in dialect.quoted if name in paths]
        return replace(dialect, names=list(paths), paths=paths, quoted=quoted)

    def _markers(self, inputs: list[str]) -> list[str]:
        suspects = [n for n in inputs if self.sample[n].str.contains("-99", literal=True).any()]
        values = [numbers.parse(self.sample[name], self.decimal)[0] for name in suspects]
        return markers.evident(np.array(values).T) if values else []

    def refuse_garbled(self, used: Collection[str]) -> None:
        """Bytes that are not UTF-8, in a column that is used or looks as if it held numbers."""
        for name, cells in self._first.items():
            garbled = [cell for cell in cells if "\ufffd" in cell]
            matters = name in used or not (
                self.settings.features or re.search("[a-z]", str(garbled[:1]))
            )
            if 4 * len(garbled) > len(cells) and matters:
                raise Undecided(
                    f"{shorten(garbled[0], 40)!r} in column {name!r} is not UTF-8. "
                    "Give --encoding, such as cp1252."
                )

    def refuse_ambiguous(self, inputs: list[str]) -> None:
        if not inputs or self.decimal not in (None, numbers.EITHER):
            return
        cells, shape = pl.concat([self.sample[name] for name in inputs]), (len(inputs), -1)

        def matches(pattern: str) -> Array:
            return cells.str.contains(pattern).fill_null(False).to_numpy().reshape(shape)

        doubtful = numbers.parse(cells, None)[1].reshape(shape) == Reason.AMBIGUOUS_NUMBER
        # Among semicolons and whole numbers, 1.234 is as likely to be a whole number too.
        if self.dialect.separator == ";":
            has_whole = matches(r"^-?\d+$").any(axis=1, keepdims=True)
            doubtful |= has_whole & matches(r"^-?[1-9]\d{0,2}\.\d{3}$")
        if doubtful.any():
            column, row = divmod(first := int(doubtful.argmax()), doubtful.shape[1])
            raise Undecided(
                f"On line {self.lines[row] + 1}, {cells[first]!r} in column {inputs[column]!r} is "
                "ambiguous: its mark could be a decimal one or could group thousands. "
                "Give --decimal point or --decimal comma."
            )
