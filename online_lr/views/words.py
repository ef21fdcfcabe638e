"""Numbers, counts and equations as text."""

import math
import re
from collections.abc import Sequence
from typing import Any

from online_lr.batch.compare.answer import BASELINES, percent
from online_lr.batch.compare.verdict import LEVEL
from online_lr.learners.scores import RECENT
from online_lr.schema.results import (
    MEAN,
    NO_CHANGE,
    ONLINE,
    Compared,
    Equation,
    Result,
    Skill,
    Verdict,
)
from online_lr.settings import Settings
from online_lr.settings.options import SAVED_OPTIONS, describe
from online_lr.utils.errors import plural, shorten

RECENTLY = f"last ~{RECENT} records"
TEXTBOOK_ERRORS = "Standard errors assume independent errors. On price levels, use refit's."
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
    return f"{plural(result.records)}: {', '.join(parts)}"


def settings(chosen: Settings) -> str:
    """Those that make a model what it is, as they would be typed."""
    names = (
        n for n in SAVED_OPTIONS if getattr(chosen, n) != getattr(Settings, n) or n == "learner"
    )
    return " ".join(describe(name, getattr(chosen, name)) for name in names)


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


def chance(p_value: float) -> str:
    return "–" if math.isnan(p_value) else "< 0.001" if p_value < 0.001 else f"{p_value:.2g}"


VERDICT = ("against", "verdict", "gain", "95% interval", "overall", "periods won", "p")
SKILL = ("R²", "hit rate", "correlation", "interval held")
GAIN = "A gain is the share by which the online RMSE is lower, in a typical period and overall."


def verdict(test: Verdict) -> list[str]:
    """The cells under `VERDICT`."""
    low, high = (percent(each, "+") for each in test.gain_interval)
    is_mixed = test.winner is None and test.adjusted_p_value < LEVEL
    return [
        test.against,
        "mixed" if is_mixed else test.verdict,
        percent(test.gain, "+"),
        f"{low} to {high}" if math.isfinite(test.gain) else "–",
        percent(test.overall_gain, "+"),
        f"{round(test.periods_won * test.periods)} of {test.periods}",
        chance(test.adjusted_p_value),
    ]


def figures(of: Skill) -> list[str]:
    """The cells under `SKILL`."""
    shares = ["–" if math.isnan(each) else f"{each:.1%}" for each in (of.hit_rate, of.coverage)]
    return [number(of.r_squared, 3), shares[0], number(of.correlation, 3), shares[1]]


def outcomes(tests: Sequence[Verdict]) -> str:
    won = sum(test.winner == ONLINE for test in tests)
    lost = sum(test.winner == test.against for test in tests)
    return (
        f"better for {won:,}, worse for {lost:,}, and no evidence for {len(tests) - won - lost:,}"
    )


def by_key(result: Compared) -> str:
    return (
        f"Of {len(result.models):,} keys, and allowing for their number, online is "
        f"{outcomes([model.headline for model in result.models])} against each key's best refit; "
        f"{outcomes([model.verdicts[0] for model in result.models])} against its better baseline."
    )


def moves(of: Skill) -> str:
    return f"R², the hit rate and the correlation are of moves from {BASELINES[of.against]}."
