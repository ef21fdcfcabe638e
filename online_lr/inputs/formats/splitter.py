"""Make a line of each record in JSON messages, with the fields of its envelope beside it."""

import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import chain, compress
from typing import Any

import msgspec
import numpy as np

from online_lr.inputs.formats.documents import decode
from online_lr.inputs.formats.nesting import EACH
from online_lr.schema.counts import Reason
from online_lr.schema.dialect import ITEM
from online_lr.utils.arrays import Array

_NULL = msgspec.Raw(b"null")


class _Level:
    """Takes one step of a path, and goes through the array there. Items are left unparsed."""

    def __init__(self, name: str | None, is_array: bool, keys: list[str]) -> None:
        self._name, self._is_array = name, is_array
        self._names = [key.partition("$")[2] for key in keys]
        quoted = (msgspec.json.encode(key).replace(b"%", b"%%") for key in keys)
        self._beside = b"".join(b",%b:%%b" % key for key in quoted)
        kind: Any = list[msgspec.Raw] if is_array else msgspec.Raw
        if name is not None:
            own = {f"f{at}": each for at, each in enumerate([name, *self._names])}
            fields: Any = [("f0", kind, () if is_array else _NULL)]
            fields += [(field, msgspec.Raw, _NULL) for field in list(own)[1:]]
            kind = None  # Names that msgspec cannot take go the careful way.
            with suppress(ValueError):
                kind = msgspec.defstruct("Envelope", fields, rename=own, gc=False)
        self._decode = msgspec.json.Decoder(kind).decode

    def __call__(self, texts: Sequence[Any]) -> tuple[list[Any], list[bytes] | None]:
        """For each text its items, or the `Reason` why it has none; and what goes beside them."""
        try:
            found = list(map(self._decode, texts))
        except (ValueError, RecursionError):
            found = list(map(self._carefully, texts))
        if self._name is None:
            return found, None
        parts = [each if type(each) is tuple else msgspec.structs.astuple(each) for each in found]
        items = [each[0] for each in parts]
        if not self._is_array:
            items = [
                each if type(each) in (list, Reason) else [each] * (each != _NULL) for each in items
            ]
        return items, [self._beside % each[1:] for each in parts] if self._names else None

    def _carefully(self, text: Any) -> Any:
        with suppress(ValueError, RecursionError):
            return self._decode(text)
        value = decode(bytes(text).decode(errors="replace"))
        fields = value if type(value) is dict else {}
        inner = value if self._name is None or type(value) is Reason else fields.get(self._name)
        if type(inner) is not Reason:  # An object in the place of an array is its one item.
            inner = [
                *map(_encode, inner if type(inner) is list else [inner] * (type(inner) is dict))
            ]
        beside = (_encode(fields.get(name)) for name in self._names)
        return inner if self._name is None else (inner, *beside)


def _encode(value: Any) -> bytes:
    return json.dumps(value).encode()


class Splitter:
    def __init__(self, path: Sequence[str], keys: Collection[str]) -> None:
        """Of the envelope, it keeps only these `keys`."""
        self._levels = [
            _Level(
                None if step == EACH else step,
                EACH in path[at : at + 2],
                sorted(key for key in keys if key.startswith(f"{at}$")),
            )
            for at, step in enumerate(path)
            if step != EACH or at == 0
        ]

    def __call__(self, messages: Sequence[bytes]) -> tuple[bytes, Array, Array]:
        """The records' lines and each one's message. A message with none has a line too, and the
        third result gives the `Reason` for that."""
        items, owners, beside = list(messages), np.arange(len(messages)), None
        reasons = np.zeros(len(messages), np.uint8)
        for level in self._levels:
            inner, more = level(items)
            if Reason in map(type, inner) or not all(inner):
                for at, each in enumerate(inner):
                    if type(each) is Reason or not each:
                        reasons[at] = reasons[at] or each or Reason.CONTROL_MESSAGE
                        inner[at] = [b"{}"]
            counts = np.fromiter(map(len, inner), np.intp, len(inner))
            if more:
                beside = (
                    np.array(more, object) if beside is None else beside + np.array(more, object)
                )
            items, owners = list(chain.from_iterable(inner)), owners.repeat(counts)
            reasons, beside = (
                reasons.repeat(counts),
                None if beside is None else beside.repeat(counts),
            )
        if self._levels[1:] and reasons.any():  # An empty array beside a full one is no record.
            has_records = np.bincount(owners, reasons == Reason.NONE)[owners] > 0
            keep = (reasons == Reason.NONE) | (~has_records & (np.diff(owners, prepend=-1) > 0))
            items, owners, reasons = list(compress(items, keep)), owners[keep], reasons[keep]
            beside = None if beside is None else beside[keep]
        start = b'{"%b":' % ITEM.encode()
        lines = items if beside is None else list(map(b"".join, zip(items, beside, strict=True)))
        return start + (b"}\n" + start).join(lines) + b"}\n" if lines else b"", owners, reasons
