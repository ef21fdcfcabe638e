"""Write JSON messages anew, under a schema: a given one, or one made from the first of them."""

import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from online_lr.inputs.schemas.codec import AVRO, JSON, PROTOBUF, Codec, Schema
from online_lr.inputs.schemas.decoder import compiled, open_registry
from online_lr.outputs.messages import Messages
from online_lr.settings import Settings
from online_lr.utils.errors import UsageError, shorten

_KINDS = {"avro": AVRO, "protobuf": PROTOBUF, "json-schema": JSON}
_TYPES = {"double": "number", "string": "string", "boolean": "boolean"}
"""Avro's, and JSON Schema's."""


class Rewriter:
    def __init__(self, settings: Settings, topic: str, form: str | None) -> None:
        self._registry, self._subject = open_registry(settings), f"{topic}-value"
        self._given = Schema.read(settings.schema) if settings.schema else None
        if not (self._given or self._registry):
            raise UsageError(f"--format {form} needs --schema-registry or --schema.")
        if form == "json" or (
            self._given and form and _KINDS[form] != (self._given.kind or self._given.guess_kind())
        ):
            raise UsageError(f"--format {form} does not go with that schema or registry.")
        self._kind, self._frame = _KINDS[form or "avro"], b""
        self._codec: Codec | None = None
        self._names: dict[str, str] = {}

    def __call__(self, messages: Messages) -> Messages:
        records = [json.loads(value) for _, value in messages]
        codec = self._codec = self._codec or self._begin(records[:2000])
        bodies = [self._frame + self._encode(codec, record) for record in records]
        rows, sizes = messages.rows.copy(), np.array(list(map(len, bodies)), int)
        rows["value_at"], rows["value_size"] = sizes.cumsum() - sizes, sizes
        return Messages(b"".join(bodies), messages.keys, rows)

    def _begin(self, records: Sequence[Any]) -> Codec:
        schema = self._given or self._derive(records)
        codec = compiled(schema, "to publish with")
        if self._registry:
            number = self._registry.register(self._subject, schema)
            self._frame = b"\0" + number.to_bytes(4) + codec.frame()
        return codec

    def _derive(self, records: Sequence[Any]) -> Schema:
        seen: dict[str, set[type]] = {}
        for record in records:
            for name, value in (record if type(record) is dict else {"": record}).items():
                seen.setdefault(name, set()).update({type(value)} - {type(None)})
        if any(kinds & {dict, list} for kinds in seen.values()):
            raise UsageError("These records are nested. Give their --schema FILE.")
        self._names = {name: re.sub(r"\W|^(?=\d)", "_", name, flags=re.A) for name in seen}
        types = {
            self._names[name]: "string"
            if str in kinds
            else "boolean"
            if bool in kinds
            else "double"
            for name, kinds in seen.items()
        }
        if self._kind == PROTOBUF:
            fields = (
                f"optional {t.removesuffix('ean')} {n} = {at};"
                for at, (n, t) in enumerate(types.items(), 1)
            )
            return Schema(f'syntax = "proto3"; message Record {{ {" ".join(fields)} }}', PROTOBUF)
        if self._kind == JSON:
            properties = {name: {"type": [_TYPES[kind], "null"]} for name, kind in types.items()}
            return Schema(json.dumps({"type": "object", "properties": properties}), JSON)
        described = [{"name": n, "type": ["null", t], "default": None} for n, t in types.items()]
        return Schema(json.dumps({"type": "record", "name": "Record", "fields": described}), AVRO)

    def _encode(self, codec: Codec, record: Any) -> bytes:
        try:
            # A table's whole numbers have been read as floats, and the schema may want integers.
            whole = {
                n: int(v)
                for n, v in record.items()
                if type(v) is float and v % 1 == 0 and abs(v) < 2**63
            }
            return codec.encode({self._names.get(n, n): v for n, v in (record | whole).items()})
        except Exception as error:  # Each library has its own.
            text = shorten(json.dumps(record), 100)
            raise UsageError(
                f"{text} does not fit the schema: {shorten(str(error), 200)}"
            ) from None
