"""Open a file as it comes (compressed, a workbook, a JSON document, newest first) as lines."""

import codecs
import json
import logging
import re
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from typing import IO

import polars as pl
from msgspec.structs import replace

from consumers import replay
from consumers.cursor import Cursor, FileBlock, Mark
from consumers.source import OtherSource
from online_lr.inputs.files import columnar, json_document, ordering
from online_lr.inputs.files.archives import DAMAGE, UNPACKERS
from online_lr.inputs.formats import stacked
from online_lr.inputs.formats.sniffer import Sniffer
from online_lr.settings import Settings
from online_lr.utils.errors import UsageError

log = logging.getLogger(__name__)

_QUOTED_LINE = re.compile(rb'^(?:\xef\xbb\xbf)?"((?:[^"\n]|"")*)"[;\t]*\r?$', re.M)
"""As a spreadsheet saves a table that it has taken for one column."""


class Opener:
    """Opens files for `Replay`. `wanted` says which columns of a stream are in use."""

    def __init__(self, settings: Settings, wanted: Callable[[int], list[str] | None]) -> None:
        self._settings, self._wanted = settings, wanted

    def __call__(self, start: Cursor, saved: Mark | None) -> Iterator[tuple[FileBlock, int]]:
        if (path := start.path) == "-":
            start = replace(start, path="standard input")
        try:
            with ExitStack() as stack:
                file = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
                yield from self._blocks(file, start, saved, stack)
        except OtherSource:
            raise
        except UsageError as error:
            is_named = str(error).startswith(start.path)
            raise (error if is_named else UsageError(f"{start.path}: {error}")) from None
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
            raise UsageError(f"Cannot read {start.path}: {error.strerror}.") from None
        except (*DAMAGE, pl.exceptions.PolarsError) as error:
            raise UsageError(f"{start.path} is damaged or cut short: {error}") from None

    def _blocks(
        self, file: IO[bytes], start: Cursor, saved: Mark | None, stack: ExitStack
    ) -> Iterator[tuple[FileBlock, int]]:
        piped, settings = replay.is_pipe(file), self._settings
        head, chunks = _peek(replay.pipe_chunks(file) if piped else replay.file_chunks(file))
        if sign := next(filter(head.startswith, (*UNPACKERS, *columnar.SCANNERS)), None):
            if piped or not isinstance(file.name, str) or start.path == "standard input":
                file = _spooled(chunks, stack)
            file.seek(0)
            if sign in columnar.SCANNERS:
                yield from columnar.blocks(file.name, sign, start, saved, settings, self._wanted)
                return
            chunks = UNPACKERS[sign](file, settings)
        head, chunks = _peek(self._as_lines(chunks, piped))

        if settings.table:
            above, text = _table(b"".join(chunks), settings)
            head, chunks, start = text, iter([text]), replace(start, numbering=lambda n: n + above)
        inner, numbering = None, start.numbering
        if settings.order == "time":
            chunks, inner = ordering.sort(head, chunks, settings, _spooled((), stack))
        elif (skip := ordering.header_lines(head, settings)) is not None:
            log.info("%s is newest first, so it is read from its end.", start.path)
            chunks, inner = ordering.reverse(chunks, skip, _spooled((), stack))
        start = replace(start, numbering=lambda n: numbering(inner(n))) if inner else start
        for block in replay.blocks(chunks, start, saved):
            yield block, file.tell() if file.seekable() else 0

    def _as_lines(self, chunks: Iterator[bytes], piped: bool) -> Iterator[bytes]:
        """UTF-8, with a message on each line."""
        head, chunks = _peek(chunks)
        if (encoding := self._settings.encoding) in (None, "utf-16", "utf-32"):
            encoding = json.detect_encoding(head)
        if encoding and not encoding.startswith("utf-8"):
            head, chunks = _peek(map(str.encode, codecs.iterdecode(chunks, encoding, "replace")))
        if b"\n" not in head and b"\r" in head.rstrip():
            return (chunk.replace(b"\r", b"\n") for chunk in chunks)
        first = head[:4096].split(b"\n")[:3]
        if first[2:] and all(_QUOTED_LINE.match(line) and b"," in line for line in first):
            whole = (block.content for block in replay.blocks(chunks, Cursor("the file", 0), None))
            return (_QUOTED_LINE.sub(lambda m: m[1].replace(b'""', b'"'), each) for each in whole)
        if json_document.is_one(head, piped):
            return json_document.lines(chunks, self._settings)
        return chunks


def _table(text: bytes, settings: Settings) -> tuple[int, bytes]:
    """The one that `--table` chooses, and how many lines stand above it."""
    lines, start = text.decode(errors="replace").split("\n"), 0
    for number in range(1, (settings.table or 0) + 1):
        dialect = Sniffer("\n".join([*lines[start:][:2000], ""]).encode(), settings).dialect
        size = stacked.next_table(lines[start + dialect.skip :], dialect)
        end = start + dialect.skip + size if size else None
        if number == settings.table:
            return start, b"\n".join([*text.split(b"\n")[start:end], b""])
        if not end:
            break
        start = end
    raise UsageError(f"--table {settings.table}: the last is number {number}.")


def _peek(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    head = next(chunks, b"")
    return head, chain([head], chunks)


def _spooled(chunks: Iterable[bytes], stack: ExitStack) -> IO[bytes]:
    file = stack.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
    file.writelines(chunks)
    file.flush()
    return file
