"""Charts as plain data, which `assets/charts.js` draws. Colours go by their names in the CSS."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from online_lr.schema.results import HINDSIGHT, MEAN, NO_CHANGE, ONLINE, RIVER, Value
from online_lr.utils.arrays import Floats

MOST_TERMS = 24
_COLOURS = {ONLINE: "blue", HINDSIGHT: "green", NO_CHANGE: "grey", MEAN: "sand", RIVER: "violet"}


class Series(Value, frozen=True):
    name: str
    colour: str
    x: list[Any]
    y: list[float]
    style: Literal["line", "broad", "dashed", "area", "band", "marks"] = "line"
    """Marks stand along the bottom, and have no `y`."""
    low: list[float] | None = None
    """Of a band."""


class Chart(Value, frozen=True):
    title: str
    x_label: str
    series: list[Series]
    scale: Literal["linear", "log", "percent", "from zero"] = "linear"
    y_range: tuple[float, float] | None = None
    size: Literal["whole", "half", "small"] = "whole"


def series(name: str, colour: str, x: Any, y: Any = (), style: Any = "line") -> Series:
    return Series(name, colour, np.asarray(x).tolist(), np.asarray(y, float).tolist(), style)


def colour_of(contender: str) -> str:
    return _COLOURS.get(contender, "orange")


def predictions(
    title: str, x_label: str, x: Any, y: Floats, predicted: Floats, margin: Floats | None = None
) -> Chart:
    """A young model's wild guesses do not set the scale."""
    drawn = [series("truth", "ink", x, y, "broad"), series("prediction", "blue", x, predicted)]
    ends = [predicted]
    if margin is not None:
        ends = [predicted - margin, predicted + margin]
        drawn.insert(
            0, Series("interval", "blue", drawn[0].x, ends[1].tolist(), "band", ends[0].tolist())
        )
    return Chart(title, x_label, drawn, y_range=_range(y, np.concatenate(ends)))


def _range(whole: Floats, most: Floats) -> tuple[float, float] | None:
    """One that holds the first values, and those of the others that are not far out."""
    whole, most = whole[np.isfinite(whole)], most[np.isfinite(most)]
    if not (len(whole) and len(most) and (span := np.ptp(whole))):
        return None
    shown = np.r_[whole, most.clip(whole.min() - span / 2, whole.max() + span / 2)]
    return float(shown.min() - span / 20), float(shown.max() + span / 20)


def errors(title: str, x_label: str, x: Any, rmse: Mapping[str, Any], *more: Series) -> Chart:
    """Of some contenders."""
    drawn = [series(name, colour_of(name), x, each) for name, each in rmse.items()]
    has_zero = any(0 in each.y for each in drawn)
    return Chart(title, x_label, [*drawn, *more], "from zero" if has_zero else "log")


def thetas(
    x_label: str, x: Any, courses: Mapping[str, Any], fits: Sequence[float] | None = None
) -> list[Chart]:
    """One for each term, with its value in the full fit if there is one."""
    charts = []
    for at, (term, course) in enumerate(list(courses.items())[:MOST_TERMS]):
        drawn = [series(ONLINE, "blue", x, course)]
        if fits is not None:
            ends = np.asarray(x)[[0, -1]]
            drawn.append(series(HINDSIGHT, colour_of(HINDSIGHT), ends, [fits[at]] * 2, "dashed"))
        charts.append(Chart(term, x_label, drawn, size="small"))
    return charts


def settled(records: Floats) -> Any:
    """Where a course of θ is past its first swings, which would set the scale."""
    return records >= 0.03 * records[-1]
