"""`compare --report`: one HTML page that needs nothing else."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from online_lr.batch.compare.command import Findings
from online_lr.batch.compare.trace import Trace
from online_lr.batch.refit import descent
from online_lr.schema.results import HINDSIGHT, ONLINE, RIVER, WALK_FORWARD, ComparedModel
from online_lr.utils.arrays import Floats
from online_lr.views import words
from online_lr.views.pages import charts, document
from online_lr.views.pages.charts import Chart, series

MOST_KEYS = 50
COST_STEPS = 1000


def render(source: str, findings: Findings) -> str:
    result, fit, traces, warm_up, course = findings
    by_key = {model.key: model for model in result.models}
    path = descent.batch_gd(descent.Problem(fit.solution, 0.0), None, COST_STEPS)
    sections = [
        _section(by_key[key], trace, np.r_[fit.intercept[trace.key], fit.slopes[trace.key]])
        for key, trace in traces.items()
        if trace.samples.size and trace.looks.size
    ]
    refits = {n: each.rmse for n, each in result.contenders.items() if n.startswith(WALK_FORWARD)}
    return document.render(
        "report.html",
        ("plotly.js", "charts.js"),
        is_file=True,
        source=source,
        result=result,
        sections=sections,
        keyed=result.busiest(MOST_KEYS) if result.is_keyed else [],
        cost=[_cost(path.curve())],
        path=path,
        warm_up=warm_up,
        is_lowest=refits[result.headline.against] == min(refits.values()),
        gain=[_gain(course[ONLINE], course[result.headline.against], result.scored)],
        colour=charts.colour_of,
        words=words,
    )


def _section(model: ComparedModel, trace: Trace, hindsight: Floats) -> dict[str, Any]:
    views = {"The whole feed, sampled": trace.samples, "The last records": trace.latest}
    shown = [model.headline.against, HINDSIGHT, model.skill.against]
    shown += [*[RIVER] * (RIVER in model.contenders), ONLINE]
    (middles, rmse), drifts = trace.rolling_errors(), trace.drifts()
    marks = [series("drift (ADWIN)", "red", drifts, style="marks")] if drifts else []
    settled = charts.settled(trace.looks)
    courses = dict(
        zip(["intercept", *model.refit.coefficients], trace.thetas[:, settled], strict=False)
    )
    return {
        "model": model,
        "drifts": drifts,
        "predictions": [
            replace(charts.predictions(title, "record", *points), size="half")
            for title, points in views.items()
        ],
        "errors": [charts.errors("RMSE", "record", middles, {n: rmse[n] for n in shown}, *marks)],
        "thetas": charts.thetas("record", trace.looks[settled], courses, hindsight.tolist()),
    }


def _gain(online: Floats, rival: Floats, scored: int) -> Chart:
    """From their squared errors in equal periods. It ends at the overall gain."""
    spared = np.r_[0, np.cumsum(rival - online)].clip(max=rival.sum())
    saved = 1 - np.sqrt(1 - spared / (rival.sum() or 1))
    line = series("RMSE saved", "blue", np.linspace(0, scored, len(saved)).round(), saved, "area")
    return Chart("RMSE saved", "scored record", [line], "percent")


def _cost(curve: list[tuple[int, float]]) -> Chart:
    iterations, costs = np.array(curve).T
    line = series("J(θ)", charts.colour_of(HINDSIGHT), iterations, costs)
    return Chart("J(θ)", "iteration", [line], "log" if costs[0] > 20 * costs[-1] > 0 else "linear")
