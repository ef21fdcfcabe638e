"""The result that every command yields, in the shape that `--json` prints."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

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
        for index in sorted(chosen, key=lambda index: keys[index] or ""):
            result["models"].append({"key": keys[index]} | _model(columns, estimates, index))
    return result


def _model(columns: Columns, estimates: Estimates, index: int) -> Result:
    slopes = map(known, estimates.coefficients[index].tolist())
    model: Result = {
        "learned": int(estimates.learned[index]),
        "intercept": known(float(estimates.intercept[index])),
        "coefficients": dict(zip(columns.features, slopes, strict=True)),
    }
    model |= {name: known(values[index].item()) for name, values in estimates.figures.items()}
    if estimates.standard_errors is not None:
        *of_slopes, of_intercept = map(known, estimates.standard_errors[index].tolist())
        model["standard_errors"] = dict(zip(columns.features, of_slopes, strict=True))
        model["intercept_standard_error"] = of_intercept
    return model


def busiest(models: list[Result], most: int) -> list[Result]:
    return sorted(models, key=lambda model: -model["learned"])[:most]


def known(value: float) -> float | None:
    """JSON has no NaN."""
    return value if math.isfinite(value) else None
