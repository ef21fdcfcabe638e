"""Files that are compressed or packed, known by their first bytes."""

import bz2
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from itertools import chain, islice
from typing import IO, Any

from zlib_ng import gzip_ng, zlib_ng

from consumers.source import BLOCK_BYTES
from online_lr.settings import Settings
from online_lr.utils.errors import UsageError, listed, needing

type Unpacker = Callable[[IO[bytes], Settings], Iterator[bytes]]
PADDING = b"\0"
DAMAGE: Any = (EOFError, zlib_ng.error, gzip_ng.BadGzipFile, zstd.ZstdError, lzma.LZMAError)


def _pieces(stream: Any) -> Iterator[bytes]:
    try:
        while chunk := stream.read(BLOCK_BYTES):
            yield chunk + stream.readline(BLOCK_BYTES)
    except (OSError, zipfile.BadZipFile, zlib.error) as error:  # bz2 has no error of its own.
        if getattr(error, "errno", None):
            raise
        raise EOFError(error) from None


class _Streams(io.RawIOBase):
    """The bz2 or xz streams of a file, one after another. Python's own readers take damage at the
    start of a later stream for the end of the file."""

    def __init__(self, file: IO[bytes], decompressor: Callable[[], Any]) -> None:
        self._file, self._decompressor, self._stream = file, decompressor, decompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        text, stream = b"", self._stream
        while not text:
            data = b""
            if stream.eof:
                rest = chain([stream.unused_data], iter(self._read, b""))
                if not (data := next(filter(None, (each.lstrip(PADDING) for each in rest)), b"")):
                    return 0
                stream = self._stream = self._decompressor()
            elif stream.needs_input and not (data := self._read()):
                raise EOFError("it ends in the middle of a stream")
            text = stream.decompress(data, len(buffer))
        buffer[: len(text)] = text
        return len(text)

    def _read(self) -> bytes:
        return self._file.read(io.DEFAULT_BUFFER_SIZE)


def _streams(decompressor: Callable[[], Any]) -> Unpacker:
    return lambda file, _: _pieces(io.BufferedReader(_Streams(file, decompressor)))


def _workbook(file: IO[bytes], settings: Settings) -> Iterator[bytes]:
    from online_lr.inputs.files import workbook

    return iter([workbook.as_csv(file, settings.sheet)])


def _zip(file: IO[bytes], settings: Settings) -> Iterator[bytes]:
    try:
        archive = zipfile.ZipFile(file)
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if {"[Content_Types].xml", "mimetype"} & set(names):
            return _workbook(file, settings)
        if len(names) != 1:
            raise UsageError(f"This zip holds {listed(names, 4)}. Unpack it, and name the files.")
        return _pieces(archive.open(names[0]))
    except (zipfile.BadZipFile, RuntimeError) as error:
        raise EOFError(error) from None


def _avro(file: IO[bytes], _: Settings) -> Iterator[bytes]:
    with needing("avro"):
        from online_lr.inputs.schemas.avro import file_lines
    try:
        lines = file_lines(file)
        yield from iter(lambda: b"".join(islice(lines, 20_000)), b"")
    except Exception as error:  # Damage can cause any.
        raise EOFError(error) from None


UNPACKERS: dict[bytes, Unpacker] = {
    b"\x1f\x8b": lambda file, _: _pieces(gzip_ng.open(file)),
    b"\x28\xb5\x2f\xfd": lambda file, _: _pieces(zstd.open(file)),
    **{b"BZh%d1AY&SY" % n: _streams(bz2.BZ2Decompressor) for n in range(1, 10)},
    b"\xfd7zXZ\0": _streams(lzma.LZMADecompressor),
    b"PK\x03\x04": _zip,
    b"\xd0\xcf\x11\xe0": _workbook,
    b"Obj\x01": _avro,
}
