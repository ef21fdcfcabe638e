"""The report's charts, as SVG."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import (
    EngFormatter,
    FuncFormatter,
    LogLocator,
    NullFormatter,
    PercentFormatter,
)

from online_lr.batch.compare.trace import Trace
from online_lr.schema.results import HINDSIGHT, MEAN, NO_CHANGE, ONLINE, RIVER, WALK_FORWARD
from online_lr.utils.arrays import Floats
from online_lr.utils.errors import safe, shorten

COLOURS = {
    ONLINE: "#1763c6",
    WALK_FORWARD: "#e07b16",
    HINDSIGHT: "#2e9461",
    NO_CHANGE: "#8a929c",
    MEAN: "#b59a5b",
    RIVER: "#9a4fc4",
}
INK, DRIFT = "#20262e", "#d1344b"
MOST_TERMS = 12

_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "online-lr",
    "text.parse_math": False,  # A name with dollar signs is not a formula.
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#c5cbd3",
    "axes.grid": True,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.formatter.useoffset": False,
    "axes.xmargin": 0.01,
    "grid.color": "#eef0f3",
    "xtick.color": "#68717d",
    "ytick.color": "#68717d",
    "axes.labelcolor": "#68717d",
    "legend.frameon": False,
    "lines.linewidth": 1.2,
}


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Glyphs that it lacks are the browser's to draw.
        yield


def _figure(height: float, rows: int = 1, columns: int = 1, **grid: Any) -> tuple[Figure, Any]:
    figure = Figure(figsize=(10, height), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, **grid).ravel()
    for each in axes:
        each.xaxis.set_major_formatter(EngFormatter(sep=""))
    return figure, axes


def _svg(figure: Figure, legend: Any = None) -> str:
    if legend:
        figure.legend(*legend.get_legend_handles_labels(), loc="outside upper right", ncols=7)
    text = io.StringIO()
    no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(text, format="svg", metadata=no_metadata)
    return text.getvalue()[text.getvalue().index("<svg") :]


def _of(contender: str) -> dict[str, str]:
    return {"color": colour(contender), "label": contender}


def colour(contender: str) -> str:
    return COLOURS.get(contender, COLOURS[WALK_FORWARD])


def gain(online: Floats, rival: Floats, scored: int) -> str:
    """From their squared errors in equal periods. It ends at the overall gain."""
    figure, (axes,) = _figure(2.9)
    saved = 1 - np.sqrt(
        1 - np.r_[0, np.cumsum(rival - online)].clip(max=rival.sum()) / (rival.sum() or 1)
    )
    records = np.linspace(0, scored, len(saved))
    for side, shade in ((saved >= 0, COLOURS[ONLINE]), (saved <= 0, COLOURS[WALK_FORWARD])):
        axes.fill_between(records, saved, where=side, interpolate=True, color=shade, alpha=0.15)
    axes.plot(records, saved, color=COLOURS[ONLINE], linewidth=1.7)
    axes.axhline(0, color=INK, linewidth=0.7)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlabel="scored record", ylabel="RMSE saved")
    return _svg(figure)


def _log_scale(axes: Any) -> None:
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())


def predictions(trace: Trace) -> str:
    figure, axes = _figure(2.7, 1, 2, width_ratios=[3, 2])
    views = {"The whole feed, sampled": trace.samples, "The last records": trace.latest}
    for each, (title, (numbers, y, predicted)) in zip(axes, views.items(), strict=True):
        each.plot(numbers, y, color=INK, linewidth=2.4, alpha=0.3, label="truth")
        each.plot(numbers, predicted, color=COLOURS[ONLINE], linewidth=1, label="online prediction")
        each.set(title=title, xlabel="record")
    axes[1].xaxis.set_major_formatter("{x:,.0f}")
    axes[1].locator_params(axis="x", nbins=4)
    return _svg(figure, axes[0])


def errors(trace: Trace, drifts: list[int], names: list[str]) -> str:
    figure, (axes,) = _figure(2.9)
    middles, by_contender = trace.rolling_errors()
    for name, rmse in ((name, by_contender[name]) for name in names):
        weight = {"linewidth": 1.7, "zorder": 3} if name == ONLINE else {"linewidth": 1.1}
        axes.plot(middles, np.where(rmse > 0, rmse, np.nan), **_of(name), **weight)
    if drifts:
        marks = {"color": DRIFT, "markersize": 5, "transform": axes.get_xaxis_transform()}
        axes.plot(drifts, [0.02] * len(drifts), "^", label="drift (ADWIN)", **marks)
    _log_scale(axes)
    axes.set(xlabel="record", ylabel="RMSE")
    return _svg(figure, axes)


def thetas(trace: Trace, names: list[str], hindsight: Floats) -> str:
    terms = ["intercept", *names][:MOST_TERMS]
    columns = min(len(terms), 3 if len(terms) in (5, 6, 9) else 4)
    rows = -(-len(terms) // columns)
    figure, axes = _figure(0.3 + 1.8 * rows, rows, columns)
    looks = trace.looks
    settled = looks >= 0.03 * looks[-1]  # The first swings would set the scale.
    for index, (term, each) in enumerate(zip(terms, axes, strict=False)):
        each.plot(looks[settled], trace.thetas[index, settled], **_of(ONLINE))
        each.axhline(hindsight[index], linestyle="--", **_of(HINDSIGHT))
        each.set_title(shorten(safe(term), 28))
    for each in axes[len(terms) :]:
        each.set_visible(False)
    return _svg(figure, axes[0])


def cost(curve: list[tuple[int, float]]) -> str:
    figure, (axes,) = _figure(2.1)
    iterations, costs = np.array(curve).T
    axes.plot(iterations, costs, color=COLOURS[HINDSIGHT])
    if costs[0] > 20 * costs[-1] > 0:
        _log_scale(axes)
    axes.set(xlabel="iteration", ylabel="J(θ)")
    return _svg(figure)
