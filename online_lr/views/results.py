"""Models, fits and comparisons, for a terminal."""

import math
from itertools import islice, zip_longest

from rich.console import RenderableType

from online_lr.schema.results import (
    Checked,
    Estimate,
    FittedModel,
    ModelResult,
    OnlineModel,
    Predicted,
    Published,
    Recorded,
    Refit,
    Result,
)
from online_lr.utils.errors import listed, plural, shorten
from online_lr.views import words
from online_lr.views.layout import (
    MOST_COLUMNS,
    MOST_KEYS,
    MOST_TERMS,
    Parts,
    line,
    rest,
    table,
    terms,
)
from online_lr.views.words import number


def models[M: ModelResult](result: Result[M], keys: int = 0, recent: bool = False) -> Parts:
    """θ and the errors: in full for one model, and a row each for some of so many `keys`."""
    if result.is_keyed:
        yield from _many(result, keys * len(result.targets or "1") or len(result.models), recent)
    elif result.models:
        yield from _one(result.target, result.models[0])
    yield line("")
    yield line(
        words.counts(result) + (f", for {next(iter(result.targets))}" if result.targets else "")
    )


def _errors(model: ModelResult) -> dict[str, tuple[float, float, float, float]]:
    """The MAE, the RMSE and the two baselines' RMSE, over each span that the model knows."""
    whole = model.mae, model.rmse, model.baseline_rmse, model.mean_rmse
    if not isinstance(model, OnlineModel):
        return {"in sample": whole}
    recent = model.recent_mae, model.recent_rmse, model.recent_baseline_rmse, model.recent_mean_rmse
    return {"all records": whole, words.RECENTLY: recent}


def _one(target: str | None, model: ModelResult) -> Parts:
    yield line(words.equation(target, model), "bold")
    yield _theta(model)
    yield from rest(len(model.coefficients), MOST_TERMS, "terms")
    if isinstance(model, OnlineModel) and model.unshrunk and model.unshrunk.weight < 1:
        weight = f"{model.unshrunk.weight:.0%}"
        yield line(
            f"  The learner's own θ counts for {weight}, by its record against the baselines.",
            "dim",
        )
    if isinstance(model, OnlineModel) and (model.unshrunk or model).standard_errors:
        yield line(f"  {words.TEXTBOOK_ERRORS}", "dim")
    rows = [
        [span, words.skill(*errors[1:]), *(number(e, 4) for e in errors)]
        for span, errors in _errors(model).items()
    ]
    yield table(
        ["error over", "ratio", "MAE", "RMSE", 'RMSE of "no change"', "of the mean"], rows, left=2
    )
    if isinstance(model, FittedModel):
        yield line(f"  R² {number(model.r_squared)}, residual sd {number(model.residual_sd)}")
        yield line(
            f"  The standard errors are Newey–West's, over {model.newey_west.lags:,} lags.", "dim"
        )


def _theta(model: ModelResult) -> RenderableType:
    columns: dict[str, list[str]] = {"term": [name for name, _ in terms(model)]}
    fits: dict[str, Estimate] = {"θ": model}
    if isinstance(model, OnlineModel) and model.unshrunk and model.unshrunk.weight < 1:
        fits["learner's own"] = model.unshrunk
    for label, fit in fits.items():
        columns[label] = [number(value) for _, value in terms(fit)]
    if (errors := fit.standard_errors) is not None:
        columns["std. error"] = [
            number(e, 3) for e in (fit.intercept_standard_error, *errors.values())
        ]
    if isinstance(model, FittedModel):
        robust = (
            model.newey_west.intercept_standard_error,
            *model.newey_west.standard_errors.values(),
        )
        columns["std. error"] = [number(e, 3) for e in robust]
    if isinstance(model, FittedModel) and (few := model.without_influential):
        columns[f"θ without {few.left_out:,} far-out records"] = [number(v) for _, v in terms(few)]
    return table(
        list(columns), islice(zip_longest(*columns.values(), fillvalue=""), MOST_TERMS + 1)
    )


def _many[M: ModelResult](result: Result[M], keys: int, recent: bool) -> Parts:
    shown, rows = result.busiest(MOST_KEYS), []
    every_name = list({name: None for model in shown for name in model.coefficients})
    names = every_name[:MOST_COLUMNS]
    what = "keys" if not result.targets else "targets" if not shown[0].key else "keys and targets"
    yield line(
        f"{result.target}: a model for each of {keys:,} {what}"
        if keys > 1
        else f"{result.target}: one model",
        "bold",
    )
    for model in shown:
        span, (_, rmse, *baselines) = list(_errors(model).items())[recent]
        theta = (
            number(v, 4) for v in (model.intercept, *(model.coefficients.get(n, 0) for n in names))
        )
        errors = number(rmse, 4), words.skill(rmse, *baselines)
        rows.append([shorten(str(model.label), 24), f"{model.learned:,}", *theta, *errors])
    header = [
        "model" if result.targets else "key",
        "learned",
        "intercept",
        *(shorten(name, 14) for name in names),
    ]
    yield table([*header, "RMSE", "ratio"], rows)
    yield line(
        f"  Errors are {'' if span == 'in sample' else 'over the ' if recent else 'over '}{span}.",
        "dim",
    )
    yield from rest(keys, len(shown), "keys with fewer records")
    yield from rest(len(every_name), len(names), "terms")


def refit(result: Refit) -> Parts:
    yield from models(result)
    if result.cost_curve:
        outcome = "converged" if result.converged else "did not converge"
        costs = [cost for _, cost in result.cost_curve]
        curve = words.sparkline(costs[:: -(-len(costs) // 40)])
        yield line(f"{result.method} {outcome} in {result.iterations:,} iterations.")
        yield line(f"Cost: {number(costs[0])} {curve} {number(costs[-1])}")
    if result.checkpoint:
        yield line(f"Saved as {result.checkpoint}. rls carries it on exactly; any learner can.")


def predict(result: Predicted) -> Parts:
    for target, file in (result.file.targets or {"": result.file}).items():
        text = f"Predicted {file.predicted:,} of {plural(file.records)}."
        if not math.isnan(file.rmse):
            text += f" RMSE over {file.scored:,} of them: {number(file.rmse, 4)}"
            if file.baseline_rmse > 0:
                text += f", {words.skill(file.rmse, file.baseline_rmse, file.mean_rmse)}"
            text += "."
        yield line(f"{target}: {text}" if target else text)


def publish(result: Published) -> Parts:
    left_out = f", and left out {plural(result.broken, 'broken line')}" if result.broken else ""
    yield line(f"Sent {plural(result.sent)} to {result.topic}{left_out}.")


def record(result: Recorded) -> Parts:
    yield line(f"Wrote {result.messages:,} messages to {result.file}. Gaps: {result.gaps:,}.")


def check(result: Checked) -> Parts:
    facts = {"source": result.source, "state": result.state}
    if columns := result.columns:
        facts["model"] = (
            f"{listed(columns.targets or [columns.target])} from {listed(columns.features)}"
        )
    skipped = "".join(f", {count:,} skipped as {why!r}" for why, count in result.skipped.items())
    tried = f"{result.tried:,} tried: {result.usable:,} would be learned{skipped}"
    facts["records"] = tried if result.tried else "none is waiting"
    if not columns:
        facts["model"] = "its columns cannot be checked until there are records"
    yield table(["", ""], facts.items(), left=2)
    yield line("")
    yield line("The check passed. Nothing was learned or written.")
