"""`config.yaml`: the options of the command line as keys, and one key that names the source."""

import os
from dataclasses import fields
from pathlib import Path
from typing import Any

import yaml

from online_lr.errors import Mistake, suggest
from online_lr.inputs.sources import Input
from online_lr.settings import values
from online_lr.settings.options import Settings, parse

MAX_BYTES = 1 << 20
_SOURCES = ("replay", "tail", "kafka")
_NULLS = ("", "~", "null")


def load(path: Path) -> tuple[Input, dict[str, Any]]:
    """The source, and the settings that the file gives. `json` is among them if it is set."""
    options = {each.name: each for each in fields(Settings)}
    sources, given = [], dict[str, Any]()
    seen: dict[str, int] = {}
    for key, node in _entries(path):
        line = key.start_mark.line + 1
        name = str(key.value).strip().lower().lstrip("-").replace("-", "_")
        negated = name.startswith("no_") and isinstance(getattr(Settings, name[3:], None), bool)
        name = name[3:] if negated else name
        try:
            if name in seen:
                raise ValueError(f"it is on line {seen[name]} too")
            seen[name], texts = line, _texts(node)
            if name not in (known := [*options, *_SOURCES, "json"]):
                raise ValueError(
                    f"there is no such key. {suggest(name, known, 60).removesuffix('.')}"
                )
            if not texts:
                continue
            if name in _SOURCES:
                if name != "replay" and len(texts) > 1:
                    raise ValueError("expected one name")
                names = texts if name == "kafka" else [_beside(path, text) for text in texts]
                sources.append(Input(name, tuple(names)))  # type: ignore[arg-type]
            elif name == "json":
                given[name] = values.switch(texts[0])
            else:
                value = parse(name, texts)
                is_path = options[name].metadata["parse"] is values.path
                given[name] = _beside(path, value) if is_path else not value if negated else value
        except ValueError as cause:
            ending = "" if str(cause).endswith("?") else "."
            raise Mistake(f"{path}, line {line}: {key.value}: {cause}{ending}") from None
    if len(sources) != 1:
        raise Mistake(
            f"{path} must name one source: `replay: FILE`, `tail: FILE` or `kafka: TOPIC`."
        )
    return sources[0], given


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
    if not isinstance(root, yaml.MappingNode) or not all(
        isinstance(k, yaml.ScalarNode) for k, _ in root.value
    ):
        raise Mistake(f"{path} must hold lines of `key: value`.")
    return list(root.value)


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
