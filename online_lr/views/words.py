"""Numbers, counts and equations as text."""

import re
from collections.abc import Sequence
from typing import Any, TypeAlias

from online_lr.batch.contenders import NO_CHANGE, ONLINE
from online_lr.errors import shorten

Result: TypeAlias = dict[str, Any]  # Importing `result` would load numpy for every error message.

_UNSAFE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_BARS = "▁▂▃▄▅▆▇█"


def safe(text: object, lines: bool = False) -> str:
    """Text that cannot steer a terminal."""
    plain = str(text) if lines else str(text).replace("\n", "\\n")
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), plain)


def number(value: float | None, digits: int = 6) -> str:
    if value is None:
        return "–"
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e10 else f"{value:.{digits}g}"


def ratio(value: float | None, reference: float | None) -> str:
    if value is None or not reference:
        return "–"
    return f"{value / reference:.2f}×" if value < 1000 * reference else f"{value / reference:.0e}×"


def equation(target: str, model: Result, most: int = 8) -> str:
    text = f"{target} = {number(model['intercept'], 5)}"
    slopes = list(model["coefficients"].items())
    for name, slope in slopes[:most]:
        term = f"({name})" if re.search(r" [-+] ", name) else name
        sign = "−" if (slope or 0) < 0 else "+"
        text += f" {sign} {number(abs(slope or 0), 5)}·{shorten(term, 40)}"
    return text + (" + …" if slopes[most:] else "")


def counts(result: Result) -> str:
    parts = [f"{result['learned']:,} learned"]
    if skipped := result["skipped"]:
        reasons = ", ".join(f"{reason}: {count:,}" for reason, count in skipped.items())
        parts.append(f"{sum(skipped.values()):,} skipped ({reasons})")
    if result["waiting"]:
        parts.append(f"{result['waiting']:,} waiting for a label")
    return f"{result['records']:,} records: {', '.join(parts)}"


def age(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"


def position(saved: Result | None) -> str:
    if not saved:
        return "none"
    if saved["kind"] == "file":
        last = saved["files"][-1] if saved["files"] else None
        return f"{last['path']}, after line {last['line']:,}" if last else "waiting for the file"
    offsets = [f"{partition}: {offset:,}" for partition, offset in saved["offsets"].items()]
    return f"topic {saved['topic']}, next offsets {shorten('; '.join(offsets), 200)}"


def sparkline(values: Sequence[float | None]) -> str:
    known = [value for value in values if value is not None]
    low, span = min(known, default=0), max(known, default=0) - min(known, default=0)
    heights = (None if v is None else round(7 * (v - low) / span) if span else 3 for v in values)
    return "".join(" " if height is None else _BARS[height] for height in heights)


def verdict(test: Result) -> str:
    rival = '"no change"' if test["against"] == NO_CHANGE else "the walk-forward refit"
    if test["p_value"] is None:
        return f"No evidence of a difference from {rival}."
    chance = "p < 0.001" if test["p_value"] < 0.001 else f"p = {test['p_value']:.2g}"
    if test["winner"] is None:
        return f"No evidence of a difference from {rival} ({chance})."
    way = "better" if test["winner"] == ONLINE else "worse"
    return f"The online model is {way} than {rival} ({chance})."
