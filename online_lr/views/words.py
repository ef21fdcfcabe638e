"""Numbers, counts and equations as text."""

import math
import re
from collections.abc import Sequence
from typing import Any

from online_lr.learners.scores import RECENT
from online_lr.schema.results import MEAN, NO_CHANGE, ONLINE, Equation, Result, Verdict
from online_lr.utils.errors import shorten

BASELINES = {NO_CHANGE: '"no change"', MEAN: "the mean so far"}
RECENTLY = f"last ~{RECENT} records"
_BARS = "▁▂▃▄▅▆▇█"


def number(value: float | None, digits: int = 6) -> str:
    if value is None or not math.isfinite(value):
        return "–"
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e10 else f"{value:.{digits}g}"


def ratio(value: float, reference: float) -> str:
    if not (math.isfinite(value) and reference > 0):
        return "–"
    times = value / reference
    return f"{times:.2f}×" if times < 100 else f"{number(times, 2)}×"


def better(no_change: float, mean: float) -> tuple[str, float]:
    """The baseline with the smaller error, and that error."""
    return (MEAN, mean) if mean < no_change else (NO_CHANGE, no_change)


def skill(rmse: float, no_change: float, mean: float) -> str:
    """An error over that of the better baseline."""
    name, error = better(no_change, mean)
    return f"{ratio(rmse, error)} {name}" if math.isfinite(rmse) and error > 0 else "–"


def equation(target: str | None, model: Equation, most: int = 8) -> str:
    text, slopes = f"{target} = {number(model.intercept, 5)}", list(model.coefficients.items())
    for name, slope in slopes[:most]:
        term = f"({name})" if re.search(r" [-+] ", name) else name
        text += f" {'−' if slope < 0 else '+'} {number(abs(slope), 5)}·{shorten(term, 40)}"
    return text + (" + …" if slopes[most:] else "")


def counts(result: Result[Any]) -> str:
    parts = [f"{result.learned:,} learned"]
    if skipped := result.skipped:
        reasons = ", ".join(f"{reason}: {count:,}" for reason, count in skipped.items())
        parts.append(f"{sum(skipped.values()):,} skipped ({reasons})")
    if result.waiting:
        parts.append(f"{result.waiting:,} waiting for a label")
    return f"{result.records:,} records: {', '.join(parts)}"


def age(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"


def sparkline(values: Sequence[float]) -> str:
    known = list(filter(math.isfinite, values))
    low, span = min(known, default=0), max(known, default=0) - min(known, default=0)
    return "".join(
        _BARS[round(7 * (v - low) / span) if span else 3] if math.isfinite(v) else " "
        for v in values
    )


def verdict(test: Verdict) -> str:
    rival = BASELINES.get(test.against, "the walk-forward refit")
    if math.isnan(test.p_value):
        return f"No evidence of a difference from {rival}."
    chance = "p < 0.001" if test.p_value < 0.001 else f"p = {test.p_value:.2g}"
    if test.winner is None:
        return f"No evidence of a difference from {rival} ({chance})."
    way = "better" if test.winner == ONLINE else "worse"
    return f"The online model is {way} than {rival} ({chance})."
