"""Models, fits and comparisons, for a terminal."""

from online_lr.batch.contenders import HINDSIGHT, NO_CHANGE, ONLINE, WALK_FORWARD
from online_lr.errors import shorten
from online_lr.result import Result
from online_lr.views import words
from online_lr.views.layout import (
    MOST_COLUMNS,
    MOST_TERMS,
    Parts,
    is_keyed,
    line,
    rest,
    shown_keys,
    table,
    terms,
    terms_side_by_side,
)
from online_lr.views.words import number


def models(result: Result, recent: bool = False) -> Parts:
    """θ and the errors: in full for one model, and a row each for many."""
    if is_keyed(result):
        yield from _many(result, "recent_" if recent else "")
    elif result["models"]:
        yield from _one(result["target"], result["models"][0])
    yield line("")
    yield line(words.counts(result))


def _one(target: str, model: Result) -> Parts:
    yield line(words.equation(target, model), "bold")
    rows = [[name, number(value)] for name, value in terms(model)]
    if "standard_errors" in model:
        errors = [model["intercept_standard_error"], *model["standard_errors"].values()]
        rows = [[*row, number(error, 3)] for row, error in zip(rows, errors, strict=False)]
    yield table(["term", "θ", "std. error"][: len(rows[0])], rows)
    yield from rest(len(model["coefficients"]), MOST_TERMS, "terms")

    spans, scores = {"all records": "", "recent": "recent_"}, []
    for span, prefix in spans.items() if "recent_rmse" in model else [("in sample", "")]:
        rmse, mae, baseline = (model[prefix + name] for name in ("rmse", "mae", "baseline_rmse"))
        errors = [number(each, 4) for each in (mae, rmse, baseline)]
        scores.append([span, *errors, words.ratio(rmse, baseline)])
    yield table(["error", "MAE", "RMSE", 'RMSE of "no change"', "ratio"], scores)
    if "r_squared" in model:
        yield line(f"  R² {number(model['r_squared'])}, residual sd {number(model['residual_sd'])}")


def _many(result: Result, prefix: str) -> Parts:
    shown, total = shown_keys(result["models"]), result.get("keys") or len(result["models"])
    names = list(shown[0]["coefficients"])[:MOST_COLUMNS]
    yield line(f"{result['target']}: a model for each of {total:,} keys", "bold")
    header = ["key", "learned", "intercept", *(shorten(name, 14) for name in names)]
    rows = [
        [
            shorten(model["key"], 24),
            f"{model['learned']:,}",
            *(number(value, 4) for _, value in terms(model)[: len(names) + 1]),
            number(model[prefix + "rmse"], 4),
            words.ratio(model[prefix + "rmse"], model[prefix + "baseline_rmse"]),
        ]
        for model in shown
    ]
    yield table([*header, "RMSE", "/ no change"], rows)
    yield from rest(total, len(shown), "keys with fewer records")
    yield from rest(len(shown[0]["coefficients"]), len(names), "terms")


def refit(result: Result) -> Parts:
    yield from models(result)
    if "iterations" in result:
        outcome = "converged" if result["converged"] else "did not converge"
        costs = [cost for _, cost in result["cost_curve"]]
        curve = words.sparkline(costs[:: -(-len(costs) // 40)])
        yield line(f"{result['method']} {outcome} in {result['iterations']:,} iterations.")
        yield line(f"Cost: {number(costs[0])} {curve} {number(costs[-1])}")
    if "checkpoint" in result:
        yield line(f"Saved as {result['checkpoint']}. Any online learner can carry on from it.")


def compare(result: Result) -> Parts:
    if "verdicts" not in result:
        return
    for test in result["verdicts"]:
        style = {ONLINE: "bold green", None: "bold"}.get(test["winner"], "bold red")
        yield line(words.verdict(test), style)
    labels = {HINDSIGHT: "full fit (hindsight)", WALK_FORWARD: "walk-forward refit"}
    labels[NO_CHANGE] = f"no change ({result['no_change']})"
    baseline, rows = result["contenders"][NO_CHANGE]["rmse"], []
    for name, each in result["contenders"].items():
        errors = (
            number(each["rmse"], 4),
            number(each["mae"], 4),
            words.ratio(each["rmse"], baseline),
        )
        rows.append([labels.get(name, name), *errors, number(each["seconds"], 2)])
    yield table(["", "RMSE", "MAE", "/ no change", "seconds"], rows)
    yield from _verdicts_by_key(result) if is_keyed(result) else _both_fits(result["models"][0])
    yield line("")
    yield line(f"{words.counts(result)}. {result['scored']:,} are scored.")


def _verdicts_by_key(result: Result) -> Parts:
    rows = [
        [
            shorten(model["key"], 24),
            *(test["verdict"] for test in model["verdicts"]),
            number(model["contenders"][ONLINE]["rmse"], 4),
            number(model["refit"]["distance"], 3),
        ]
        for model in shown_keys(result["models"])
    ]
    yield table(["key", "against no change", "against refit", "RMSE", "θ distance"], rows, left=3)
    yield from rest(len(result["models"]), len(rows), "keys with fewer records")


def _both_fits(model: Result) -> Parts:
    rows = ([n, *map(number, values)] for n, values in terms_side_by_side(model, model["refit"]))
    yield table(["term", "online θ, now", "full fit θ"], rows)
    yield line(f"  distance, in standardised slopes: {number(model['refit']['distance'], 3)}")


def predict(result: Result) -> Parts:
    file = result["file"]
    text = f"Predicted {file['predicted']:,} of {file['records']:,} records."
    if file["rmse"] is not None:
        text += f' RMSE {number(file["rmse"], 4)}; "no change" {number(file["baseline_rmse"], 4)}.'
    yield line(text)


def publish(result: Result) -> Parts:
    left_out = f", and left out {result['broken']:,} broken lines" if result["broken"] else ""
    yield line(f"Sent {result['sent']:,} records to {result['topic']}{left_out}.")
