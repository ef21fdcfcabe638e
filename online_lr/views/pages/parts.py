"""What `assets/page.js` is given, for a run and for kept checkpoints alike."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from online_lr.batch.compare.answer import BASELINES
from online_lr.learners.scores import RECENT
from online_lr.schema.counts import Counts
from online_lr.schema.results import OnlineModel, Standings, Value
from online_lr.settings.values import Span
from online_lr.utils.arrays import Array, Arrays, Floats
from online_lr.views import words
from online_lr.views.pages.charts import Chart

SCRIPTS = ("plotly.js", "charts.js", "page.js")
FEWEST_SCORED = 30
MOST_TERMS = 200


class Address(NamedTuple):
    """Of a model. A part that the run does not have is empty."""

    key: str
    target: str


class Tile(Value, frozen=True):
    tone: Literal["good", "neutral", "warning", "bad"]
    headline: str
    detail: str


class Skip(Value, frozen=True):
    reason: str
    count: int
    examples: Sequence[str]


class Moment(Value, frozen=True):
    """A run as it is now, or as it was at a checkpoint."""

    number: int | None
    status: Tile
    verdict: Tile
    figures: dict[str, str]
    counts: dict[str, int]
    skips: list[Skip]
    facts: dict[str, str]
    command: str | None = None
    """That rolls back to it."""


class Overview(Value, frozen=True):
    title: str
    subtitle: str
    moments: list[Moment]
    busiest: Address | None
    charts: list[Chart]
    checkpoints: list[list[str]]
    """A header, and rows."""
    note: str = ""
    is_busy: bool = False
    """Then the page asks less often, since drawing it may take a processor from the run."""


class Detail(Value, frozen=True):
    """One model at one moment."""

    equation: str
    verdict: Tile
    terms: list[tuple[str, float, float | None]]
    """With their standard errors."""
    figures: dict[str, float]


class ModelPage(Value, frozen=True):
    moments: dict[str, Detail]
    """By the checkpoint's number. That of a running model is empty."""
    charts: list[Chart]
    thetas: list[Chart]


class Table(Value, frozen=True):
    """All the models, by column."""

    keys: list[str]
    targets: list[str]
    columns: dict[str, list[float]]
    total: int


type Sheet = tuple[Standings, str, str]
"""With its target where there are several, and the name of its model where that has no key."""


def sheets(standings: Sequence[Standings], title: str = "") -> list[Sheet]:
    return [(each, each.columns.target * (len(standings) > 1), title) for each in standings]


def find(within: Sequence[Sheet], address: Address) -> tuple[int, int] | None:
    """A model's sheet and row."""
    for at, (standings, target, title) in enumerate(within):
        key = None if address.key == title and standings.keys[:1] == [None] else address.key
        if target == address.target and key in standings.keys:
            return at, standings.keys.index(key)
    return None


def busiest(within: Sequence[Sheet], most: int = 1) -> list[Address]:
    ranked = []
    for at, (standings, target, title) in enumerate(within):
        learned = standings.figures["learned"]
        for row in (-learned).argsort(kind="stable")[:most]:
            ranked.append((-learned[row], at, Address(standings.keys[row] or title, target)))
    return [address for *_, address in sorted(ranked)[:most]]


def _stacked(within: Sequence[Sheet]) -> dict[str, Array]:
    names = within[0][0].figures
    return {name: np.concatenate([each.figures[name] for each, *_ in within]) for name in names}


@np.errstate(all="ignore")
def _ratios(figures: Arrays, span: str) -> Floats:
    """The error over that of the better baseline."""
    baseline = np.fmin(figures[f"{span}baseline_rmse"], figures[f"{span}mean_rmse"])
    return np.asarray(figures[f"{span}rmse"] / baseline)


def _leads(figures: Arrays, span: str) -> Array:
    """1 where a model is ahead of the better baseline and -1 where behind, by more than the luck of
    so many records would explain."""
    records = np.minimum(figures["scored"], RECENT) if span else figures["scored"]
    margin, ratios = np.maximum(1 / np.sqrt(np.maximum(records, 1)), 0.01), _ratios(figures, span)
    return np.asarray((ratios < 1 - margin).astype(int) - (ratios > 1 + margin))


def table(within: Sequence[Sheet], more: Mapping[str, Array] = {}) -> Table:
    if not within:
        return Table([], [], {}, 0)
    figures = _stacked(within)
    columns = {"learned": figures["learned"], "ratio, lately": _ratios(figures, "recent_")}
    columns |= {"ratio, overall": _ratios(figures, ""), "RMSE, lately": figures["recent_rmse"]}
    columns |= {"jumps": figures["jumps"], **more}
    keys = [key or title for each, _, title in within for key in each.keys]
    targets = [target for each, target, _ in within for _ in each.keys]
    return Table(keys, targets, {name: each.tolist() for name, each in columns.items()}, len(keys))


def verdict(within: Sequence[Sheet], are_silent: Array | None = None) -> Tile:
    """Whether the models beat their better baselines. Silent ones do not count."""
    if not sum(len(each.keys) for each, *_ in within):
        return Tile("neutral", "No model yet", "There will be one after the first record.")
    if len(scored := (figures := _stacked(within))["scored"]) == 1:
        return _verdict_on(next(each for each, *_ in within if each.keys).model(0))
    silent = np.zeros(len(scored), bool) if are_silent is None else are_silent
    young = (scored < FEWEST_SCORED) & ~silent
    rest = f" {silent.sum():,} more have fallen silent." * bool(silent.any())
    if not (judged := ~young & ~silent).any():
        return Tile(
            "neutral", "Too early to say", f"No model has {FEWEST_SCORED} scored records.{rest}"
        )
    rest += f" For {young.sum():,} more it is too early to say." * bool(young.any())
    lately, overall = _leads(figures, "recent_")[judged], _leads(figures, "")[judged]
    ahead, behind = ([int((each == lead).sum()) for each in (lately, overall)] for lead in (1, -1))
    return Tile(
        "good"
        if 2 * min(ahead) > len(lately)
        else "bad"
        if 2 * max(behind) > len(lately)
        else "neutral",
        f"{ahead[0]:,} of {len(lately):,} beat their baseline lately, and {ahead[1]:,} overall",
        f"{behind[0]:,} are behind it lately, and {behind[1]:,} overall. The rest are level.{rest}",
    )


def _verdict_on(model: OnlineModel) -> Tile:
    if model.scored < FEWEST_SCORED:
        detail = (
            f"It has {model.scored} scored records of the {FEWEST_SCORED} that a verdict needs."
        )
        return Tile("neutral", "Too early to say", detail)
    names = [name for name in model.__struct_fields__ if name.endswith(("rmse", "scored"))]
    figures = {name: np.array(getattr(model, name)) for name in names}
    lately, overall = int(_leads(figures, "recent_")), int(_leads(figures, ""))
    spans = {f"all {model.scored:,}": (model.rmse, model.baseline_rmse, model.mean_rmse)}
    if model.scored > RECENT:
        recent = model.recent_rmse, model.recent_baseline_rmse, model.recent_mean_rmse
        spans = {f"the {words.RECENTLY}": recent} | spans
    said = []
    for span, (error, *baselines) in spans.items():
        name, theirs = words.better(*baselines)
        size = (
            f"{words.ratio(error, theirs)} that of"
            if theirs
            else f"{words.number(error, 3)} against 0 for"
        )
        said.append(f"{size} {BASELINES[name]} over {span}")
    detail = f"Its error is {', and '.join(said)}."
    if lately == overall:
        headline = ("Level with the baseline", "Beats the baseline", "Behind the baseline")[lately]
    else:
        places = ("level with", "ahead of", "behind")
        since = places[overall].split()[0]
        headline = f"{places[lately].capitalize()} the baseline lately, {since} overall"
    is_good, is_bad = lately > 0 and overall >= 0, lately < 0 or (overall < 0 and not lately)
    return Tile("good" if is_good else "bad" if is_bad else "neutral", headline, detail)


def named(target: str | None, horizon: Span | None) -> str:
    """What is predicted."""
    unit = " record" + "s" * (horizon.records > 1) if horizon and horizon.records else ""
    return f"{target or 'online-lr'}" + f", {horizon}{unit} ahead" * bool(horizon)


def detail(target: str, horizon: Span | None, model: OnlineModel) -> Detail:
    errors = model.standard_errors or {}
    terms = [("(intercept)", model.intercept, model.intercept_standard_error)]
    terms += [(name, slope, errors.get(name)) for name, slope in model.coefficients.items()]
    figures: dict[str, Any] = {
        "records learned": model.learned,
        "RMSE, lately": model.recent_rmse,
        'RMSE of "no change", lately': model.recent_baseline_rmse,
        "RMSE of the mean, lately": model.recent_mean_rmse,
        "RMSE, overall": model.rmse,
        'RMSE of "no change", overall': model.baseline_rmse,
        "RMSE of the mean, overall": model.mean_rmse,
        "jumps": model.jumps,
    }
    equation = (
        words.equation(named(target, horizon), model) if model.learned else "Nothing learned yet"
    )
    if not model.learned:
        terms = [(name, math.nan, None) for name, *_ in terms]
    return Detail(equation, _verdict_on(model), terms[:MOST_TERMS], figures)


def counted(counts: Counts, models: int) -> dict[str, int]:
    found = {"records": counts.records, "learned": counts.learned}
    found["skipped"] = sum(counts.skipped.values())
    found |= {"waiting for a label": counts.waiting} if counts.waiting else {}
    return found | ({"models": models} if models > 1 else {})


def skips(counts: Counts, examples: Mapping[str, Sequence[str]] = {}) -> list[Skip]:
    ranked = sorted(counts.skipped.items(), key=lambda each: -each[1])
    return [Skip(reason, count, examples.get(reason, ())) for reason, count in ranked]
