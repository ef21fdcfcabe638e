"""From the texts of Protobuf schemas to descriptors, by Google's own compiler."""

import base64
import re
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import grpc_tools  # noqa: F401
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError
from google.type import decimal_pb2

from online_lr.inputs.schemas.codec import Schema

_MAIN = "online-lr-main.proto"
_OPTION = "extend google.protobuf.{}Options {{ optional Meta {}_meta = 1088; }}"
_TARGETS = {
    "File": "file",
    "Message": "message",
    "Field": "field",
    "Enum": "enum",
    "EnumValue": "enum_value",
}
_BUILT_IN = {
    "confluent/meta.proto": 'syntax = "proto3"; package confluent; '
    'import "google/protobuf/descriptor.proto"; '
    "message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; } "
    + " ".join(_OPTION.format(*each) for each in _TARGETS.items()),
    **dict.fromkeys(
        ("confluent/type/decimal.proto", "confluent/types/decimal.proto"),
        'syntax = "proto3"; package confluent.type; '
        "message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }",
    ),
}
"""A registry leaves these out of a schema's references, as it does Google's."""


def describe(schema: Schema) -> Any:
    """The descriptor of its file. Each text is source code, or a descriptor in base64."""
    texts, files = {**schema.references, _MAIN: schema.text}, {}
    for name, text in list(texts.items()):
        with suppress(ValueError, DecodeError):
            file = FileDescriptorProto.FromString(base64.b64decode(text, validate=True))
            file.name, files[name] = name, file
            del texts[name]
    imported = {name for file in files.values() for name in file.dependency}
    if wanted := (imported | set(texts)) - set(files):
        compiled = _compile(sorted(wanted), _BUILT_IN | texts, files, schema.folder)
        files = {file.name: file for file in compiled} | files
    pool, added = DescriptorPool(), set()

    def add(name: str) -> None:
        if name not in added:
            added.add(name)
            for each in files[name].dependency:
                add(each)
            pool.Add(files[name])

    try:
        add(_MAIN)
    except TypeError as error:
        raise ValueError(error) from None
    return pool.FindFileByName(_MAIN)


def _compile(
    wanted: list[str], texts: dict[str, str], ready: dict[str, Any], folder: str | None
) -> Any:
    for name in (*wanted, *texts):
        if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)*", name):
            raise ValueError(f"it refers to {name!r}, which is no file's name")
    with tempfile.TemporaryDirectory() as scratch:
        for name, text in texts.items():
            (path := Path(scratch, "in", name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, "utf-8")
        Path(scratch, "ready").write_bytes(
            FileDescriptorSet(file=ready.values()).SerializeToString()
        )
        folders = [f"{scratch}/in", *filter(None, [folder]), Path(decimal_pb2.__file__).parents[2]]
        options = [f"--descriptor_set_in={scratch}/ready", f"--descriptor_set_out={scratch}/out"]
        command = [sys.executable, "-P", "-m", "grpc_tools.protoc", "--include_imports", *options]
        done = subprocess.run(
            [*command, *(f"-I{each}" for each in folders), *wanted], capture_output=True, text=True
        )
        if done.returncode:
            raise ValueError(done.stderr.strip().replace(f"{_MAIN}:", "line ").splitlines()[0])
        return FileDescriptorSet.FromString(Path(scratch, "out").read_bytes()).file
