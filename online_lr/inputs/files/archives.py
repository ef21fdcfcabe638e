"""Files that are compressed or packed, known by their first bytes."""

import bz2
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from io import BytesIO
from itertools import islice
from typing import IO, Any

import zstandard
from zlib_ng import gzip_ng, zlib_ng

from consumers.source import BLOCK_BYTES
from online_lr.settings import Settings
from online_lr.utils.errors import UsageError, listed, needing

DAMAGE: Any = (EOFError, zlib_ng.error, gzip_ng.BadGzipFile, zstandard.ZstdError, lzma.LZMAError)


def _pieces(stream: Any) -> Iterator[bytes]:
    try:
        while chunk := stream.read(BLOCK_BYTES):
            yield chunk + stream.readline(BLOCK_BYTES)
    except (OSError, zipfile.BadZipFile, zlib.error) as error:  # bz2 has no error of its own.
        if getattr(error, "errno", None):
            raise
        raise EOFError(error) from None


def _zstd(file: IO[bytes], _: Settings) -> Iterator[bytes]:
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


UNPACKERS: dict[bytes, Callable[[IO[bytes], Settings], Iterator[bytes]]] = {
    b"\x1f\x8b": lambda file, _: _pieces(gzip_ng.open(file)),
    b"\x28\xb5\x2f\xfd": _zstd,
    **{b"BZh%d1AY&SY" % n: lambda file, _: _pieces(bz2.BZ2File(file)) for n in range(1, 10)},
    b"\xfd7zXZ\0": lambda file, _: _pieces(lzma.open(file)),  # noqa: SIM115
    b"PK\x03\x04": _zip,
    b"\xd0\xcf\x11\xe0": _workbook,
    b"Obj\x01": _avro,
}
