"""`--where`: which records to keep."""

from dataclasses import dataclass, field

import polars as pl

from online_lr.settings import Settings
from online_lr.utils.arrays import Array


@dataclass
class Condition:
    """On one field."""

    allowed: list[str] = field(default_factory=list)
    """Any value, if there are none."""
    denied: list[str] = field(default_factory=list)

    def holds(self, cells: pl.Series) -> Array:
        text = cells.cast(pl.String).str.strip_chars()
        if self.allowed:
            kept = [value for value in self.allowed if value not in self.denied]
            return text.is_in(kept).fill_null(False).to_numpy()
        return ~text.fill_null("").is_in(self.denied).to_numpy()


def conditions(settings: Settings) -> dict[str, Condition]:
    found: dict[str, Condition] = {}
    for each in settings.where:
        name, _, value = each.partition("=")
        condition = found.setdefault(name.removesuffix("!").strip(), Condition())
        (condition.denied if name.endswith("!") else condition.allowed).append(value)
    return found
