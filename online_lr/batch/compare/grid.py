"""From lists of settings to the candidates that they stand for, and back to a command."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from online_lr.learners.base import check_options, find
from online_lr.settings import Settings
from online_lr.settings.options import LISTED, OPTIONS, spell
from online_lr.utils.errors import UsageError

MOST = 100


def candidates(settings: Settings, lists: Mapping[str, Sequence[Any]]) -> list[Settings]:
    """Every combination. A learner gets only the options that it takes, and a window stands in the
    place of a half-life."""
    values = {name: lists.get(name, [getattr(settings, name)]) for name in LISTED}
    forgetting = [name for name in ("half_life", "window") if any(values[name])]
    found: dict[Settings, None] = {}
    for learner in values["learner"]:
        takes = [name for name in LISTED if name in find(learner).options]
        for way in [name for name in forgetting if name in takes] or [""]:
            names = [name for name in takes if name == way or name not in forgetting]
            for chosen in product(*(values[name] for name in names)):
                options = {name: getattr(Settings, name) for name in LISTED}
                options |= dict(zip(names, chosen, strict=True), learner=learner)
                found[replace(settings, **options)] = None
                if len(found) > MOST:
                    raise UsageError(f"The lists make over {MOST} settings, which is the limit.")
    for name in LISTED[1:]:
        if any(values[name]) and not any(getattr(each, name) for each in found):
            unused: Any = {
                "half_life": None,
                "window": None,
                name: next(filter(None, values[name])),
            }
            check_options(replace(next(iter(found)), **unused))
    for each in found:
        check_options(each)
    return list(found)


def as_typed(settings: Settings, names: Sequence[str]) -> str:
    """Those of these options that are not at their defaults, for a shell."""
    words = []
    for name in names:
        value = getattr(settings, name)
        if value == getattr(Settings, name) and name != "learner":
            continue
        if isinstance(value, bool):
            words.append(spell(name if value else f"no_{name}"))
            continue
        is_joined = isinstance(value, tuple) and not OPTIONS[name].metadata["repeats"]
        items = [",".join(value)] if is_joined else value if isinstance(value, tuple) else [value]
        for text in (f"{item:.15g}" if isinstance(item, float) else str(item) for item in items):
            words += [f"{spell(name)}={text}"] if text.startswith("-") else [spell(name), text]
    return shlex.join(words)
