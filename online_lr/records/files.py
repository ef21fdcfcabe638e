"""Open a file as it comes (compressed, a workbook, a JSON array, newest first) as lines."""

import codecs
import csv
import gzip
import io
import json
import logging
import re
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import chain
from typing import IO, Any

import msgspec
import polars as pl

from consumers import replay
from consumers.cursor import Cursor, FileBlock, Mark
from consumers.source import BLOCK_BYTES, MAX_LINE_BYTES
from online_lr.errors import Mistake
from online_lr.records import parquet
from online_lr.records.dialect import Undecided
from online_lr.records.survey import Survey, head_of
from online_lr.settings import Settings

log = logging.getLogger(__name__)

MAX_WHOLE_BYTES = 256 << 20
"""A JSON array or a workbook is held in memory whole."""
_GZIP, _ZSTD, _PARQUET = b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"PAR1"
_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


class Files:
    """The `Opener` for `Replay`."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def __call__(self, start: Cursor, saved: Mark | None) -> Iterator[FileBlock]:
        path = start.path
        if path == "-":
            start = Cursor("standard input", start.stream)
        try:
            with ExitStack() as stack:
                file = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
                for block in self._blocks(file, start, saved, stack):
                    block.stored = block.stored or (file.tell() if file.seekable() else 0)
                    yield block
        except Mistake as mistake:
            raise Mistake(f"{start.path}: {mistake}") from None
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
            raise Mistake(f"Cannot read {start.path}: {error.strerror}.") from None
        except (EOFError, zlib.error, gzip.BadGzipFile, pl.exceptions.PolarsError) as error:
            raise Mistake(f"{start.path} is damaged or cut short: {error}") from None

    def _blocks(
        self, file: IO[bytes], start: Cursor, saved: Mark | None, stack: ExitStack
    ) -> Iterator[FileBlock]:
        piped = replay.is_pipe(file)
        head, chunks = _peek(replay.pipe_chunks(file) if piped else replay.file_chunks(file))
        if head.startswith((_GZIP, _ZSTD, _PARQUET, _ZIP, _OLD_EXCEL)):
            if piped or not isinstance(file.name, str) or start.path == "standard input":
                file = _spooled(chunks, stack)
            file.seek(0)
            if head.startswith(_PARQUET):
                yield from parquet.blocks(file.name, start, saved, self._settings)
                return
            chunks = self._unpacked(file, head)
        head, chunks = _peek(self._as_lines(chunks))

        renumber: Callable[[int], int] | None = None
        if (skip := self._header_if_backwards(head)) is not None:
            log.info("%s is newest first, so it is read from its end.", start.path)
            chunks, renumber = _backwards(chunks, skip, stack)
        for block in replay.blocks(chunks, start, saved):
            block.renumber = renumber or block.renumber
            yield block

    def _unpacked(self, file: IO[bytes], head: bytes) -> Iterator[bytes]:
        if head.startswith(_GZIP):
            return replay.file_chunks(gzip.open(file))  # type: ignore[arg-type]
        if head.startswith(_ZSTD):
            return _unzstd(file)
        return iter([_workbook(file, self._settings.sheet)])

    def _as_lines(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        """UTF-8, with a record on each line."""
        if self._settings.encoding:
            chunks = (
                t.encode() for t in codecs.iterdecode(chunks, self._settings.encoding, "replace")
            )
        head, chunks = _peek(chunks)
        if b"\n" not in head and b"\r" in head.rstrip():
            return (chunk.replace(b"\r", b"\n") for chunk in chunks)
        return _array_items(chunks) if _is_array(head) else chunks

    def _header_if_backwards(self, head: bytes) -> int | None:
        """For a newest-first file, how many lines stand above its records."""
        with suppress(Undecided):  # The reader says what is wrong.
            if len(head) <= MAX_LINE_BYTES:
                lines = head.rstrip(b"\n") + b"\n"
                survey = Survey.of_text(head_of(lines), self._settings)
                skip, direction = survey.dialect.skip, survey.direction()
                if not direction and survey.time_columns():  # Many symbols may share one time.
                    every = lines.split(b"\n")
                    spread = every[: skip + 1] + every[skip + 1 :: len(every) // 500 + 1]
                    direction = Survey.of_text(
                        head_of(b"\n".join([*spread, b""])), self._settings
                    ).direction()
                return skip if direction < 0 else None
        return None


def _peek(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    head = next(chunks, b"")
    return head, chain([head], chunks)


def _spooled(chunks: Iterable[bytes], stack: ExitStack) -> IO[bytes]:
    file = stack.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
    file.writelines(chunks)
    file.flush()
    return file


def _unzstd(file: IO[bytes]) -> Iterator[bytes]:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    try:
        yield from replay.file_chunks(zstd.open(file))  # type: ignore[arg-type]
    except zstd.ZstdError as error:
        raise EOFError(error) from None


def _workbook(file: IO[bytes], sheet: str | None) -> bytes:
    """A sheet as CSV, so that it is read by the same rules as its export would be."""
    import zipfile

    from python_calamine import CalamineError, CalamineWorkbook

    def cell(value: Any) -> Any:
        if isinstance(value, float) and value.is_integer():
            return int(value)
        return " ".join(value.splitlines()) if isinstance(value, str) else value

    try:
        members = zipfile.ZipFile(file).infolist() if zipfile.is_zipfile(file) else []
        if sum(member.file_size for member in members) > 4 * MAX_WHOLE_BYTES:
            raise Mistake("This workbook unpacks to more than the limit of 1 GB. Save it as CSV.")
        file.seek(0)
        book = CalamineWorkbook.from_filelike(file)
        if sheet is not None and sheet not in book.sheet_names:
            raise Mistake(f"There is no sheet {sheet!r}. There are: {', '.join(book.sheet_names)}.")
        chosen = book.get_sheet_by_name(sheet or book.sheet_names[0], load_merged_cells=False)
        rows = chosen.to_python(skip_empty_area=False)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise Mistake(
            f"This is no workbook ({error}). If it is a zip archive, unpack it."
        ) from None
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(cell, row) for row in rows)
    return text.getvalue().encode()


def _is_array(head: bytes) -> bool:
    """Whether the file is one array of records, rather than lines that are each an array."""
    text = head[: 1 << 16].removeprefix(codecs.BOM_UTF8)
    if not re.match(rb"\s*\[\s*[\[{]", text):
        return False
    return not re.match(rb"\s*\[[^\n]*\][ \t\r]*\n\s*[\[{]", text)


def _array_items(chunks: Iterator[bytes]) -> Iterator[bytes]:
    whole = bytearray()
    for chunk in chunks:
        whole += chunk
        if len(whole) > MAX_WHOLE_BYTES:
            raise Mistake("One JSON array can be at most 256 MB. Write it as JSON Lines.")
    whole = whole.removeprefix(codecs.BOM_UTF8).replace(b"\n", b" ")
    try:
        try:
            items = [bytes(each) for each in msgspec.json.decode(whole, type=list[msgspec.Raw])]
        except msgspec.DecodeError:  # Python's own parser also takes NaN and Infinity.
            items = [json.dumps(each).encode() for each in json.loads(whole)]
    except (ValueError, RecursionError) as error:
        raise Mistake(f"This JSON array is broken or nested too deeply: {error}") from None
    for start in range(0, len(items), 20_000):
        yield b"\n".join(items[start : start + 20_000]) + b"\n"


def _backwards(
    chunks: Iterator[bytes], skip: int, stack: ExitStack
) -> tuple[Iterator[bytes], Callable[[int], int]]:
    """The first `skip` lines and then the others from the end; and each line's first number."""
    file, sizes, header, total = _spooled((), stack), [], [], 0
    for block in replay.blocks(chunks, Cursor("the file", 0), None):
        lines = block.data.removeprefix(codecs.BOM_UTF8).split(b"\n")[:-1]
        above = max(skip - total, 0)
        header += lines[:above]
        sizes.append(file.write(b"\n".join([*reversed(lines[above:]), b""])))
        total += len(lines)

    def read() -> Iterator[bytes]:
        start, carried = sum(sizes), b"\n".join([*header, b""])
        for size in reversed(sizes):
            start = file.seek(start - size)
            carried += file.read(size)
            if len(carried) >= BLOCK_BYTES or not start:
                yield carried
                carried = b""

    return read(), lambda line: line if line <= skip else total + skip + 1 - line
