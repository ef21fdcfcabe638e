"""`config.yaml`: the options of the command line as keys, and one key that names the source."""

import os
from pathlib import Path
from typing import Any

import yaml

from online_lr.errors import Mistake, suggest
from online_lr.inputs.sources import Input
from online_lr.settings import values
from online_lr.settings.options import OPTIONS, Settings, parse

MAX_BYTES = 1 << 20
_SOURCES = ("replay", "tail", "kafka")
_NULLS = ("", "~", "null")


def load(path: Path) -> tuple[Input, dict[str, Any]]:
    """The source, and the settings that the file gives. `json` is among them if it is set."""
    given, lines = dict[str, Any](), dict[str, int]()
    for key, node in _entries(path):
        line, (name, negated) = key.start_mark.line + 1, _name(str(key.value))
        try:
            if name in lines:
                raise ValueError(f"it is on line {lines[name]} too")
            if name not in (known := [*OPTIONS, *_SOURCES, "json"]):
                raise ValueError(f"there is no such key. {suggest(name, known, 60)}")
            lines[name] = line
            if texts := _texts(node):
                value = _value(name, texts, path)
                given[name] = not value if negated else value
        except ValueError as cause:
            ending = "" if str(cause).endswith((".", "?")) else "."
            raise Mistake(f"{path}, line {line}: {key.value}: {cause}{ending}") from None
    if len(sources := [given.pop(name) for name in _SOURCES if name in given]) != 1:
        raise Mistake(f"{path} needs one source: `replay: FILE`, `tail: FILE` or `kafka: TOPIC`.")
    return sources[0], given


def _name(key: str) -> tuple[str, bool]:
    """The option that a key means, and whether it is a switch with `no` in front."""
    name = key.strip().lower().lstrip("-").replace("-", "_")
    negated = name.startswith("no_") and isinstance(getattr(Settings, name[3:], None), bool)
    return name[3:] if negated else name, negated


def _value(name: str, texts: list[str], config: Path) -> Any:
    if name in _SOURCES:
        if name != "replay" and len(texts) > 1:
            raise ValueError("expected one name")
        names = texts if name == "kafka" else [_beside(config, text) for text in texts]
        return Input(name, tuple(names))  # type: ignore[arg-type]
    if name == "json":
        return values.switch(texts[0])
    value = parse(name, texts)
    return _beside(config, value) if OPTIONS[name].metadata["parse"] is values.path else value


def _entries(path: Path) -> list[tuple[yaml.Node, yaml.Node]]:
    """Values stay text, so that YAML cannot turn the currency NO into false."""
    try:
        with path.open("rb") as file:
            if len(data := file.read(MAX_BYTES + 1)) > MAX_BYTES:
                raise Mistake(f"{path} is larger than the limit of 1 MB for a config file.")
        root = yaml.compose(data, yaml.BaseLoader)
    except OSError as error:
        raise Mistake(f"Cannot read {path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise Mistake(f"{path}, line {line} is not valid YAML: {error.problem}.") from None
    except (yaml.YAMLError, RecursionError):
        raise Mistake(f"{path} is not YAML in UTF-8, or is nested too deeply.") from None
    entries = root.value if isinstance(root, yaml.MappingNode) else []
    if not (entries and all(isinstance(key, yaml.ScalarNode) for key, _ in entries)):
        raise Mistake(f"{path} must hold lines of `key: value`.")
    return list(entries)


def _texts(node: yaml.Node) -> list[str]:
    if isinstance(node, yaml.ScalarNode):
        return [] if node.value.lower() in _NULLS and not node.style else [node.value]
    is_map = isinstance(node, yaml.MappingNode)  # As in `where: {type: ticker}`.
    items = node.value if is_map else [[item] for item in node.value]
    if not all(isinstance(part, yaml.ScalarNode) for item in items for part in item):
        raise ValueError("expected a value, or a list of values")
    return ["=".join(part.value for part in item) for item in items]


def _beside(config: Path, name: str) -> str:
    return name if name == "-" else os.path.join(os.path.dirname(config), os.path.expanduser(name))
