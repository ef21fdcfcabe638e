"""Open a file as it comes (compressed, a workbook, a JSON array, newest first) as lines."""

import codecs
import logging
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from io import BufferedIOBase, BytesIO
from itertools import chain
from typing import IO, Any

import polars as pl
import zstandard
from zlib_ng import gzip_ng, zlib_ng

from consumers import replay
from consumers.cursor import Cursor, FileBlock, Mark
from consumers.source import BLOCK_BYTES, OtherSource
from online_lr.inputs.files import backwards, json_array, parquet
from online_lr.settings import Settings
from online_lr.utils.errors import UsageError

log = logging.getLogger(__name__)

_DAMAGE: Any = (
    EOFError,
    zlib_ng.error,
    gzip_ng.BadGzipFile,
    zstandard.ZstdError,
    pl.exceptions.PolarsError,
)
_GZIP, _ZSTD, _PARQUET = b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"PAR1"
_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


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
        except _DAMAGE as error:
            raise UsageError(f"{start.path} is damaged or cut short: {error}") from None

    def _blocks(
        self, file: IO[bytes], start: Cursor, saved: Mark | None, stack: ExitStack
    ) -> Iterator[tuple[FileBlock, int]]:
        piped = replay.is_pipe(file)
        head, chunks = _peek(replay.pipe_chunks(file) if piped else replay.file_chunks(file))
        if head.startswith((_GZIP, _ZSTD, _PARQUET, _ZIP, _OLD_EXCEL)):
            if piped or not isinstance(file.name, str) or start.path == "standard input":
                file = _spooled(chunks, stack)
            file.seek(0)
            if head.startswith(_PARQUET):
                yield from parquet.blocks(file.name, start, saved, self._settings, self._wanted)
                return
            chunks = self._unpacked(file, head)
        head, chunks = _peek(self._as_lines(chunks))

        if (skip := backwards.header_lines(head, self._settings)) is not None:
            log.info("%s is newest first, so it is read from its end.", start.path)
            chunks, numbering = backwards.reverse(chunks, skip, _spooled((), stack))
            start = replace(start, numbering=numbering)
        for block in replay.blocks(chunks, start, saved):
            yield block, file.tell() if file.seekable() else 0

    def _unpacked(self, file: IO[bytes], head: bytes) -> Iterator[bytes]:
        if head.startswith(_GZIP):
            return _pieces(gzip_ng.open(file))
        if head.startswith(_ZSTD):
            return _unzstd(file)
        from online_lr.inputs.files import workbook

        return iter([workbook.as_csv(file, self._settings.sheet)])

    def _as_lines(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        """UTF-8, with a record on each line."""
        if encoding := self._settings.encoding:
            chunks = map(str.encode, codecs.iterdecode(chunks, encoding, "replace"))
        head, chunks = _peek(chunks)
        if b"\n" not in head and b"\r" in head.rstrip():
            return (chunk.replace(b"\r", b"\n") for chunk in chunks)
        return json_array.lines(chunks) if json_array.is_one(head) else chunks


def _peek(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    head = next(chunks, b"")
    return head, chain([head], chunks)


def _pieces(stream: BufferedIOBase) -> Iterator[bytes]:
    while chunk := stream.read(BLOCK_BYTES):
        yield chunk + stream.readline(BLOCK_BYTES)


def _spooled(chunks: Iterable[bytes], stack: ExitStack) -> IO[bytes]:
    file = stack.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
    file.writelines(chunks)
    file.flush()
    return file


def _unzstd(file: IO[bytes]) -> Iterator[bytes]:
    """Frame by frame, since zstandard's own reader takes a file that is cut short for whole."""
    frame, text = zstandard.ZstdDecompressor().decompressobj(), bytearray()
    for data in iter(lambda: file.read(1 << 13), b""):  # So little cannot unpack to over 270 MB.
        while data:
            frame = zstandard.ZstdDecompressor().decompressobj() if frame.eof else frame
            text += frame.decompress(data)
            data = frame.unused_data
        if len(text) >= BLOCK_BYTES:
            yield from _pieces(BytesIO(text))
            text.clear()
    if not frame.eof:
        raise EOFError("it ends in the middle of a frame")
    yield bytes(text)
