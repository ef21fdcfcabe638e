"""Models, fits and comparisons, for a terminal."""

import math

from online_lr.cli.views import words
from online_lr.cli.views.layout import (
    MOST_COLUMNS,
    MOST_KEYS,
    MOST_TERMS,
    Parts,
    line,
    rest,
    table,
    terms,
    terms_side_by_side,
)
from online_lr.cli.views.words import number
from online_lr.schema.results import (
    HINDSIGHT,
    NO_CHANGE,
    ONLINE,
    WALK_FORWARD,
    Compared,
    ComparedModel,
    FittedModel,
    ModelResult,
    OnlineModel,
    Predicted,
    Published,
    Refit,
    Result,
)
from online_lr.utils.errors import shorten


def models(result: Result[ModelResult], keys: int = 0, recent: bool = False) -> Parts:
    """θ and the errors: in full for one model, and a row each for some of so many `keys`."""
    if result.is_keyed:
        yield from _many(result, keys or len(result.models), recent)
    elif result.models:
        yield from _one(result.target, result.models[0])
    yield line("")
    yield line(words.counts(result))


def _errors(model: ModelResult) -> dict[str, tuple[float, float, float]]:
    """The MAE, the RMSE and the baseline's RMSE, over each span that the model knows."""
    whole = model.mae, model.rmse, model.baseline_rmse
    if not isinstance(model, OnlineModel):
        return {"in sample": whole}
    recent = model.recent_mae, model.recent_rmse, model.recent_baseline_rmse
    return {"all records": whole, "recent": recent}


def _one(target: str | None, model: ModelResult) -> Parts:
    yield line(words.equation(target, model), "bold")
    rows = [[name, number(value)] for name, value in terms(model)]
    if model.standard_errors is not None:
        errors = [model.intercept_standard_error, *model.standard_errors.values()]
        rows = [[*row, number(error, 3)] for row, error in zip(rows, errors, strict=False)]
    yield table(["term", "θ", "std. error"][: len(rows[0])], rows)
    yield from rest(len(model.coefficients), MOST_TERMS, "terms")
    rows = [
        [span, *(number(e, 4) for e in errors), words.ratio(*errors[1:])]
        for span, errors in _errors(model).items()
    ]
    yield table(["error", "MAE", "RMSE", 'RMSE of "no change"', "ratio"], rows)
    if isinstance(model, FittedModel):
        yield line(f"  R² {number(model.r_squared)}, residual sd {number(model.residual_sd)}")


def _many(result: Result[ModelResult], keys: int, recent: bool) -> Parts:
    shown, rows = result.busiest(MOST_KEYS), []
    names = list(shown[0].coefficients)[:MOST_COLUMNS]
    yield line(f"{result.target}: a model for each of {keys:,} keys", "bold")
    for model in shown:
        _, rmse, baseline = list(_errors(model).values())[recent]
        theta = (number(value, 4) for _, value in terms(model)[: len(names) + 1])
        errors = number(rmse, 4), words.ratio(rmse, baseline)
        rows.append([shorten(str(model.key), 24), f"{model.learned:,}", *theta, *errors])
    header = ["key", "learned", "intercept", *(shorten(name, 14) for name in names)]
    yield table([*header, "RMSE", "/ no change"], rows)
    yield from rest(keys, len(shown), "keys with fewer records")
    yield from rest(len(shown[0].coefficients), len(names), "terms")


def refit(result: Refit) -> Parts:
    yield from models(result)
    if result.cost_curve:
        outcome = "converged" if result.converged else "did not converge"
        costs = [cost for _, cost in result.cost_curve]
        curve = words.sparkline(costs[:: -(-len(costs) // 40)])
        yield line(f"{result.method} {outcome} in {result.iterations:,} iterations.")
        yield line(f"Cost: {number(costs[0])} {curve} {number(costs[-1])}")
    if result.checkpoint:
        yield line(f"Saved as {result.checkpoint}. Any online learner can carry on from it.")


def compare(result: Compared) -> Parts:
    for test in result.verdicts:
        style = {ONLINE: "bold green", None: "bold"}.get(test.winner, "bold red")
        yield line(words.verdict(test), style)
    labels = {HINDSIGHT: "full fit (hindsight)", WALK_FORWARD: "walk-forward refit"}
    labels[NO_CHANGE] = f"no change ({result.no_change})"
    baseline, rows = result.contenders[NO_CHANGE].rmse, []
    for name, each in result.contenders.items():
        errors = number(each.rmse, 4), number(each.mae, 4), words.ratio(each.rmse, baseline)
        rows.append([labels.get(name, name), *errors, number(each.seconds, 2)])
    yield table(["", "RMSE", "MAE", "/ no change", "seconds"], rows)
    yield from _verdicts_by_key(result) if result.is_keyed else _both_fits(result.models[0])
    yield line("")
    yield line(f"{words.counts(result)}. {result.scored:,} are scored.")


def _verdicts_by_key(result: Compared) -> Parts:
    rows = [
        [
            shorten(str(model.key), 24),
            *(test.verdict for test in model.verdicts),
            number(model.contenders[ONLINE].rmse, 4),
            number(model.refit.distance, 3),
        ]
        for model in result.busiest(MOST_KEYS)
    ]
    yield table(["key", "against no change", "against refit", "RMSE", "θ distance"], rows, left=3)
    yield from rest(len(result.models), len(rows), "keys with fewer records")


def _both_fits(model: ComparedModel) -> Parts:
    rows = ([n, *map(number, values)] for n, values in terms_side_by_side(model, model.refit))
    yield table(["term", "online θ, now", "full fit θ"], rows)
    yield line(f"  distance, in standardised slopes: {number(model.refit.distance, 3)}")


def predict(result: Predicted) -> Parts:
    file = result.file
    text = f"Predicted {file.predicted:,} of {file.records:,} records."
    if not math.isnan(file.rmse):
        text += f' RMSE {number(file.rmse, 4)}; "no change" {number(file.baseline_rmse, 4)}.'
    yield line(text)


def publish(result: Published) -> Parts:
    left_out = f", and left out {result.broken:,} broken lines" if result.broken else ""
    yield line(f"Sent {result.sent:,} records to {result.topic}{left_out}.")
