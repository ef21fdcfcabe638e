"""A checkpoint as bytes: a line with the version and checksum, a line of JSON, then arrays."""

import hashlib
import math
import re
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np

from online_lr.utils.arrays import Arrays

VERSION = 2
PIECE_BYTES = 1 << 20
_FIRST_LINE = re.compile(rb"online-lr checkpoint (\d{1,6}) sha256:([0-9a-f]{64})\n")

_Size = Annotated[int, msgspec.Meta(ge=0)]


class Damaged(Exception):
    """The bytes are not a whole checkpoint. The message says what is wrong with them."""


class TooNew(Exception):
    """The checkpoint is sound, but of a later format than this release reads."""


class Document(NamedTuple):
    """A checkpoint of any format, with no meaning given to it yet."""

    version: int
    state: dict[str, Any]
    arrays: Arrays


class _Entry(msgspec.Struct):
    name: str
    dtype: Literal["<f8", "<i8", "<i4", "|b1"]
    shape: list[_Size]


class _Header(msgspec.Struct):
    state: dict[str, Any]
    arrays: list[_Entry]


def encode(document: Document) -> Iterator[bytes | memoryview]:
    """The file's bytes, in pieces. No array is copied whole."""
    version, state, arrays = document
    kinds = {name: array.dtype.newbyteorder("<").str for name, array in arrays.items()}
    entries = [{"name": n, "dtype": kinds[n], "shape": a.shape} for n, a in arrays.items()]
    header = msgspec.json.encode({"state": state, "arrays": entries}) + b"\n"

    def body() -> Iterator[bytes | memoryview]:
        yield header
        for name, array in arrays.items():
            rows = len(array) // (array.nbytes // PIECE_BYTES + 1) + 1
            for start in range(0, len(array), rows):
                piece = np.ascontiguousarray(array[start : start + rows], kinds[name])
                yield piece.reshape(-1).view(np.uint8).data

    yield f"online-lr checkpoint {version} sha256:{_checksum(version, body())}\n".encode()
    yield from body()


def decode(data: bytes) -> Document:
    if not (first := _FIRST_LINE.match(data)):
        raise Damaged("it does not begin as a checkpoint does" if data else "it is empty")
    version, body = int(first[1]), memoryview(data)[first.end() :]
    if _checksum(version, [body]) != first[2].decode() or first[1].startswith(b"0"):
        raise Damaged("its checksum does not match")
    if version > VERSION:
        raise TooNew(f"it has format {version}, and this release reads up to {VERSION}")
    try:
        offset = data.index(b"\n", first.end()) + 1
        header = msgspec.json.decode(data[first.end() : offset], type=_Header)
        arrays = {}
        for entry in header.arrays:
            array = np.frombuffer(data, entry.dtype, math.prod(entry.shape), offset)
            arrays[entry.name], offset = array.reshape(entry.shape), offset + array.nbytes
        return Document(version, header.state, arrays)
    except (ValueError, OverflowError, RecursionError) as error:
        raise Damaged(f"its contents do not fit together ({error})") from None


def _checksum(version: int, pieces: Iterable[bytes | memoryview]) -> str:
    """Of the version too, so that a flipped digit is not taken for a later format."""
    digest = hashlib.sha256(b"%d\n" % version)
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()
