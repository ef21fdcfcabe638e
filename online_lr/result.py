"""The result that every command yields, in the shape that `--json` prints."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from online_lr.arrays import Array
from online_lr.flow import Columns, Counts
from online_lr.learners.state import Estimates

Result: TypeAlias = dict[str, Any]


def summarise(
    counts: Counts,
    columns: Columns | None,
    keys: Sequence[str | None],
    estimates: Estimates | None,
    most: int | None = None,
) -> Result:
    """The counts, and the models in the order of their keys; or only the `most` busiest."""
    result: Result = {
        "records": counts.records,
        "learned": counts.learned,
        "skipped": dict(sorted(counts.skipped.items())),
        "waiting": counts.waiting,
        "target": columns.target if columns else None,
        "models": [],
    }
    if columns and estimates:
        keys = keys or [None] * len(estimates.learned)
        chosen = (-estimates.learned).argsort(kind="stable")[:most].tolist()
        chosen.sort(key=lambda index: keys[index] or "")
        table = {"key": [keys[index] for index in chosen]} | _by_field(columns, estimates, chosen)
        models = zip(*table.values(), strict=True)
        result["models"] = [dict(zip(table, model, strict=True)) for model in models]
    return result


def _by_field(columns: Columns, estimates: Estimates, chosen: list[int]) -> dict[str, list[Any]]:
    """Each field of the chosen models."""

    def plain(values: Array) -> Any:
        cells = values[chosen].astype(object)
        cells[~np.isfinite(values[chosen])] = None
        return cells.tolist()

    def named(values: Array) -> list[Result]:
        return [dict(zip(columns.features, row, strict=True)) for row in plain(values)]

    fields = {"learned": plain(estimates.learned), "intercept": plain(estimates.intercept)}
    fields["coefficients"] = named(estimates.coefficients)
    fields |= {name: plain(values) for name, values in estimates.figures.items()}
    if (errors := estimates.standard_errors) is not None:
        fields["standard_errors"] = named(errors[:, :-1])
        fields["intercept_standard_error"] = plain(errors[:, -1])
    return fields


def busiest(models: list[Result], most: int) -> list[Result]:
    return sorted(models, key=lambda model: -model["learned"])[:most]


def known(value: float) -> float | None:
    """JSON has no NaN."""
    return value if math.isfinite(value) else None
