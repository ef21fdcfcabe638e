"""Lines of separated fields. A record is one line, so a stray quote cannot cost its neighbours."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl
from msgspec.structs import replace

from online_lr.inputs.formats import header, markers, numbers
from online_lr.schema.counts import Reason
from online_lr.schema.dialect import Dialect
from online_lr.settings import Settings
from online_lr.utils.arrays import Array

SELF_DESCRIBING = False
_QUOTED = r'"(?:[^"]|"")*"'
_HIDDEN_POINT = "\x1f"


def sniff(
    lines: Sequence[str], settings: Settings, before: Dialect | None
) -> tuple[Dialect, dict[str, pl.Series], Array]:
    symbols = [settings.join, settings.price] if settings.join else []
    asked = symbols or [*settings.expressions, settings.key or ""]
    wanted = [name for name in (*asked, *settings.time) if name]
    dialect = header.sniff(lines, wanted, settings.separator, settings.columns, before)
    dialect = replace(dialect, missing=markers.declared(lines[: dialect.skip]))
    names = list(dict.fromkeys(dialect.names))
    cells, reasons = parse_lenient(pl.Series(lines[dialect.skip :]), dialect, [], names)
    good = np.flatnonzero(reasons == Reason.NONE)
    sample = dict(zip(names, pl.DataFrame(cells)[good].get_columns(), strict=True))
    return dialect, sample, good + dialect.skip


def parse_fast(
    data: bytes, count: int, dialect: Dialect, values: Sequence[str], texts: Sequence[str]
) -> tuple[pl.DataFrame, list[pl.Series], Array]:
    width, commas = len(dialect.names), dialect.decimal in (",", numbers.EITHER)
    if quotes := b'"' in data:
        lines = split_lines(data)
        if not (sound := lines.str.contains(_sound_line(dialect.separator, ""))).all():
            data = _joined(lines.zip_with(sound, pl.Series([""])))
    if commas:  # Or polars would take the point in 1.234 for a decimal one.
        data = data.replace(b".", _HIDDEN_POINT.encode())
    floats, strings = dialect.places(values), dialect.places(texts)
    # A line is too short if its last field is empty, and too long if it has one after that.
    last = width - 1 - dialect.short_by
    wanted = dict.fromkeys((last, width), False) | dict.fromkeys(floats, True)
    frame = _read(data, dialect, wanted | dict.fromkeys(strings, False), quotes)
    if frame.height != count:
        raise pl.exceptions.ComputeError("the rows are not the lines")
    doubtful = nulls(frame[str(last)]) | ~nulls(frame[str(width)])
    read = [frame[str(place)] for place in strings]
    if commas:
        read = [cells.str.replace_all(_HIDDEN_POINT, ".", literal=True) for cells in read]
    numeric = frame[list(map(str, floats))]
    if set(floats) & set(strings):
        numeric = numeric.cast(pl.Float64, strict=False)
    return numeric, read, doubtful


def nulls(cells: pl.Series) -> Array:
    if cells.null_count() in (0, len(cells)):  # Asking polars costs as much as a thousand records.
        return np.full(len(cells), cells.has_nulls())
    return cells.is_null().to_numpy()


def parse_lenient(
    lines: pl.Series, dialect: Dialect, values: Sequence[str], texts: Sequence[str]
) -> tuple[list[pl.Series], Array]:
    separator, width = dialect.separator, len(dialect.names)
    mark = _escaped(separator)
    lines = lines.str.strip_chars_start("\ufeff").str.replace_all("\r", " ", literal=True)
    sound = lines.str.contains(_sound_line(separator, " *"))
    bare = lines.str.replace_all(_QUOTED, "q")
    fields = bare.str.count_matches(separator, literal=True) + 1
    trimmed = bare.str.strip_chars_end(separator + " ")
    filled = trimmed.str.count_matches(separator, literal=True) + 1
    whole = sound & (fields >= width - dialect.short_by) & (filled <= width)
    reasons = np.where(whole.to_numpy(), Reason.NONE, Reason.BROKEN_LINE).astype(np.uint8)
    reasons[lines.str.contains(rf'^[\s"{mark}]*$').to_numpy()] = Reason.NOT_A_RECORD
    if dialect.header:
        letters = re.sub(r'[\s"]', "", separator.join(dialect.header))
        likely = np.flatnonzero(lines.str.contains(dialect.header[-1], literal=True).to_numpy())
        same = lines.gather(likely).str.replace_all(r'[\s"]', "").str.strip_chars_end(separator)
        reasons[likely[(same == letters).to_numpy()]] = Reason.NOT_A_RECORD

    lines = lines.zip_with(whole, pl.Series([""]))
    if lines.str.contains(' "|" ').any():
        lines = lines.str.replace_all(rf" *({_QUOTED}) *", "${1}")
    places = dialect.places([*values, *texts])
    frame = _read(_joined(lines), dialect, dict.fromkeys(places, False), quotes=True)
    return [frame[str(index)] for index in places], reasons


def split_lines(data: bytes) -> pl.Series:
    text = pl.Series([data.decode(errors="replace")])
    return text.str.split("\n").explode().head(-1).str.strip_suffix("\r")


def _joined(lines: pl.Series) -> bytes:
    return f"{lines.str.join(chr(10)).item()}\n".encode() if len(lines) else b""


def _escaped(separator: str) -> str:
    return rf"\x{ord(separator):02x}"


def _sound_line(separator: str, padding: str) -> str:
    """A pattern for lines whose quotes all enclose whole fields."""
    mark = _escaped(separator)
    field = rf'(?:{padding}{_QUOTED}{padding}|[^"{mark}]*)'
    return rf"^{field}(?:{mark}{field})*$"


def _read(data: bytes, dialect: Dialect, is_float: dict[int, bool], quotes: bool) -> pl.DataFrame:
    """One row for each line, with the columns at the places in `is_float`, named by their place."""
    places = range(len(dialect.names) + 1)
    # polars looks at the first bytes for a BOM, and for signs of compression.
    cover = b"" if data[:1].isdigit() else b"0\n"
    frame = pl.read_csv(
        cover + data,
        has_header=False,
        separator=dialect.separator,
        schema={str(place): pl.Float64 if is_float.get(place) else pl.String for place in places},
        columns=sorted(is_float) if len(is_float) < len(places) else None,
        decimal_comma=dialect.decimal == "," and any(is_float.values()),
        encoding="utf8-lossy",
        quote_char='"' if quotes else None,
        ignore_errors=True,
        truncate_ragged_lines=True,
        missing_columns="insert",
        extra_columns="ignore",
        raise_if_empty=False,
    )
    return frame.slice(1) if cover else frame
