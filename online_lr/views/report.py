"""`compare --report`: one HTML page that needs nothing else."""

from importlib.resources import files

import numpy as np
from jinja2 import StrictUndefined, Template
from markupsafe import Markup

from online_lr.batch.compare.command import Findings
from online_lr.batch.refit import descent
from online_lr.schema.results import HINDSIGHT, ONLINE, RIVER
from online_lr.views import charts, words

MOST_KEYS = 50
COST_STEPS = 1000


def render(source: str, findings: Findings) -> str:
    result, fit, traces, warm_up, course = findings
    by_key = {model.key: model for model in result.models}
    path = descent.batch_gd(descent.Problem(fit.solution, 0.0), None, COST_STEPS)
    sections = []
    with charts.styled():
        for key, trace in traces.items():
            if not (trace.samples.size and trace.looks.size):
                continue
            model, drifts = by_key[key], trace.drifts()
            hindsight = np.r_[fit.intercept[trace.key], fit.slopes[trace.key]]
            shown = [ONLINE, model.headline.against, HINDSIGHT, model.skill.against]
            shown += [RIVER] * (RIVER in model.contenders)
            drawn = {
                "predictions": charts.predictions(trace),
                "errors": charts.errors(trace, drifts, shown),
                "thetas": charts.thetas(trace, list(model.refit.coefficients), hindsight),
            }
            # matplotlib has escaped the text within its SVG.
            marked = {name: Markup(svg) for name, svg in drawn.items()}
            sections.append({"model": model, "drifts": drifts} | marked)
        gain = Markup(charts.gain(course[ONLINE], course[result.headline.against], result.scored))
        cost = Markup(charts.cost(path.curve()))
    page = files(__package__).joinpath("report.html").read_text("utf-8")
    template: Template = Template(
        page, autoescape=True, trim_blocks=True, undefined=StrictUndefined
    )
    return template.render(
        source=source,
        result=result,
        sections=sections,
        keyed=result.busiest(MOST_KEYS) if result.is_keyed else [],
        cost=cost,
        path=path,
        warm_up=warm_up,
        gain=gain,
        colour=charts.colour,
        words=words,
    )
