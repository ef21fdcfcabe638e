"""`config.yaml`: the options of the command line as keys, and one key that names the source."""

import os
from pathlib import Path
from typing import Any

import yaml

from online_lr.inputs.sources import SOURCES, Input
from online_lr.settings import values
from online_lr.settings.options import OPTIONS, Comparing, Fitting, Settings, names_of, parse
from online_lr.utils.errors import UsageError, suggest

MAX_BYTES = 1 << 20
_NULLS = ("", "~", "null")


def load(path: Path) -> tuple[Input, dict[str, Any]]:
    """The source, and the settings that the file gives. `json` is among them if it is set."""
    given, lines = dict[str, Any](), dict[str, int]()
    for key, node in _entries(path):
        line, (name, negated) = key.start_mark.line + 1, _name(str(key.value))
        try:
            if name in lines:
                raise ValueError(f"it is on line {lines[name]} too")
            if name in names_of(Fitting, Comparing):
                whose = "refit" if name in names_of(Fitting) else "compare"
                raise ValueError(f"it is an option of {whose}, and a config runs an online learner")
            if name not in (known := [*OPTIONS, *SOURCES, "json"]):
                raise ValueError(f"there is no such key. {suggest(name, known, 60)}")
            lines[name] = line
            if (texts := _texts(node)) != []:
                texts = (
                    values.expanded(texts)
                    if isinstance(texts, str)
                    else [*map(values.expanded, texts)]
                )
                value = _value(name, texts, path)
                given[name] = not value if negated else value
        except ValueError as cause:
            ending = "" if str(cause).endswith((".", "?")) else "."
            raise UsageError(f"{path}, line {line}: {key.value}: {cause}{ending}") from None
    if len(sources := [given.pop(name) for name in SOURCES if name in given]) != 1:
        raise UsageError(
            f"{path} needs one source: `replay: FILE`, `tail: FILE` or `kafka: TOPIC`."
        )
    return sources[0], given


def _name(key: str) -> tuple[str, bool]:
    """The option that a key means, and whether it is a switch with `no` in front."""
    name = key.strip().lower().lstrip("-").replace("-", "_")
    negated = name.startswith("no_") and isinstance(getattr(Settings, name[3:], None), bool)
    return name[3:] if negated else name, negated


def _value(name: str, given: str | list[str], config: Path) -> Any:
    texts = [given] if isinstance(given, str) else given
    if name in SOURCES:
        are_files = SOURCES[name].position == "file"
        return Input(name, tuple(_beside(config, text) if are_files else text for text in texts))
    if name == "json":
        return values.switch(texts[0])
    value = parse(name, given)
    return _beside(config, value) if OPTIONS[name].metadata["parse"] is values.path else value


def _entries(path: Path) -> list[tuple[yaml.Node, yaml.Node]]:
    """Values stay text, so that YAML cannot turn the currency NO into false."""
    try:
        with path.open("rb") as file:
            if len(data := file.read(MAX_BYTES + 1)) > MAX_BYTES:
                raise UsageError(f"{path} is larger than the limit of 1 MB for a config file.")
        root = yaml.compose(data, yaml.BaseLoader)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise UsageError(f"{path}, line {line} is not valid YAML: {error.problem}.") from None
    except yaml.YAMLError, RecursionError:
        raise UsageError(f"{path} is not YAML in UTF-8, or is nested too deeply.") from None
    entries = root.value if isinstance(root, yaml.MappingNode) else []
    if not (entries and all(isinstance(key, yaml.ScalarNode) for key, _ in entries)):
        raise UsageError(f"{path} must hold lines of `key: value`.")
    return list(entries)


def _texts(node: yaml.Node) -> str | list[str]:
    if isinstance(node, yaml.ScalarNode):
        return [] if node.value.lower() in _NULLS and not node.style else str(node.value)
    is_map = isinstance(node, yaml.MappingNode)  # As in `where: {type: ticker}`.
    items = node.value if is_map else [[item] for item in node.value]
    if not all(isinstance(part, yaml.ScalarNode) for item in items for part in item):
        raise ValueError("expected a value, or a list of values")
    texts: list[str] = []
    for item in items:
        text = "=".join(part.value for part in item)
        # In `[a, lag(a,1)]`, YAML cuts at the comma within the brackets too.
        is_cut = texts and texts[-1].count("(") > texts[-1].count(")") and not item[0].style
        texts.append(f"{texts.pop()},{text}" if is_cut else text)
    return texts


def _beside(config: Path, name: str) -> str:
    return name if name == "-" else os.path.join(os.path.dirname(config), os.path.expanduser(name))
