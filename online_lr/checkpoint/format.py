"""A checkpoint as bytes: a line with the version and checksum, a line of JSON, then arrays."""

import hashlib
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

VERSION = 1
_FIRST_LINE = re.compile(rb"online-lr checkpoint (\d{1,6}) sha256:([0-9a-f]{64})\n")

_Size = Annotated[int, msgspec.Meta(ge=0)]


class Damaged(Exception):
    """The bytes are not a whole checkpoint. The message says what is wrong with them."""


class TooNew(Exception):
    """The checkpoint is sound, but of a later format than this release reads."""


@dataclass(frozen=True)
class Checkpoint:
    state: dict[str, Any]
    arrays: Mapping[str, NDArray[Any]]
    """Once decoded, a structured array is one plain array for each field, named `array.field`."""


class _Entry(msgspec.Struct):
    name: str
    dtype: Literal["<f8", "<i8", "<i4", "|b1"]
    shape: list[_Size]


class _Header(msgspec.Struct):
    state: dict[str, Any]
    arrays: list[_Entry]


def encode(checkpoint: Checkpoint) -> list[bytes | memoryview]:
    """The file's bytes, in pieces."""
    arrays = dict(by_field(checkpoint.arrays))
    entries = [{"name": n, "dtype": a.dtype.str, "shape": a.shape} for n, a in arrays.items()]
    header = msgspec.json.encode({"state": checkpoint.state, "arrays": entries}) + b"\n"
    pieces: list[bytes | memoryview] = [header]
    pieces += [array.reshape(-1).view(np.uint8).data for array in arrays.values()]
    checksum = _checksum(VERSION, pieces)
    return [f"online-lr checkpoint {VERSION} sha256:{checksum}\n".encode(), *pieces]


def decode(data: bytes) -> Checkpoint:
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
        return Checkpoint(header.state, arrays)
    except (ValueError, OverflowError, RecursionError) as error:
        raise Damaged(f"its contents do not fit together ({error})") from None


def _checksum(version: int, pieces: list[bytes | memoryview]) -> str:
    """Of the version too, so that a flipped digit is not taken for a later format."""
    digest = hashlib.sha256(b"%d\n" % version)
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()


def by_field(arrays: Mapping[str, NDArray[Any]]) -> Iterator[tuple[str, NDArray[Any]]]:
    for name, array in arrays.items():
        parts = {f"{name}.{field}": array[field] for field in array.dtype.names or ()}
        for full_name, part in (parts or {name: array}).items():
            yield full_name, np.ascontiguousarray(part, part.dtype.newbyteorder("<"))
