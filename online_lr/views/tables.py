"""Each command's result, for a terminal."""

from collections.abc import Iterable, Iterator, Sequence

import msgspec
from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from online_lr.errors import listed, shorten
from online_lr.result import Result
from online_lr.settings import Settings
from online_lr.settings.options import SAVED_OPTIONS, describe
from online_lr.views import words
from online_lr.views.words import number

MOST_KEYS = 20
MOST_TERMS = 30
MOST_COLUMNS = 3

Parts = Iterator[RenderableType]


def line(text: str, style: str = "") -> Text:
    return Text(words.safe(text), style)


def table(header: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> RenderableType:
    """The first `left` columns hold text, and the others numbers."""
    grid = Table(box=None, header_style="dim", show_header=any(header), pad_edge=False)
    for index, name in enumerate(header):
        is_text = index < left
        grid.add_column(line(name), justify="left" if is_text else "right", overflow="fold")
    for row in rows:
        grid.add_row(*map(line, row))
    return Padding(grid, (1, 0, 0, 2), expand=False)


def _busiest(models: list[Result]) -> list[Result]:
    shown = sorted(models, key=lambda model: -model["learned"])[:MOST_KEYS]
    return sorted(shown, key=lambda model: model["key"] or "")


def _is_keyed(result: Result) -> bool:
    return any(model["key"] is not None for model in result["models"][:1])


def _terms(model: Result) -> list[tuple[str, float | None]]:
    return [("(intercept)", model["intercept"]), *model["coefficients"].items()][: MOST_TERMS + 1]


def _rest(total: int, shown: int, what: str) -> Parts:
    if total > shown:
        yield line(f"  and {total - shown:,} more {what}; --json has them all", "dim")


def models(result: Result, recent: bool = False) -> Parts:
    """θ and the errors: in full for one model, and a row each for many."""
    if _is_keyed(result):
        yield from _many(result, "recent_" if recent else "")
    elif result["models"]:
        yield from _one(result["target"], result["models"][0])
    yield line("")
    yield line(words.counts(result))


def _one(target: str, model: Result) -> Parts:
    yield line(words.equation(target, model), "bold")
    rows = [[name, number(value)] for name, value in _terms(model)]
    if "standard_errors" in model:
        errors = [model["intercept_standard_error"], *model["standard_errors"].values()]
        rows = [[*row, number(error, 3)] for row, error in zip(rows, errors, strict=False)]
    yield table(["term", "θ", "std. error"][: len(rows[0])], rows)
    yield from _rest(len(model["coefficients"]), MOST_TERMS, "terms")

    spans = (
        {"all records": "", "recent": "recent_"} if "recent_rmse" in model else {"in sample": ""}
    )
    scores = []
    for span, prefix in spans.items():
        rmse, mae, baseline = (model[prefix + name] for name in ("rmse", "mae", "baseline_rmse"))
        scores.append(
            [span, *(number(v, 4) for v in (mae, rmse, baseline)), words.ratio(rmse, baseline)]
        )
    yield table(["error", "MAE", "RMSE", 'RMSE of "no change"', "ratio"], scores)
    if "r_squared" in model:
        yield line(f"  R² {number(model['r_squared'])}, residual sd {number(model['residual_sd'])}")


def _many(result: Result, prefix: str) -> Parts:
    shown, total = _busiest(result["models"]), result.get("keys") or len(result["models"])
    names = list(shown[0]["coefficients"])[:MOST_COLUMNS]
    yield line(f"{result['target']}: a model for each of {total:,} keys", "bold")
    header = ["key", "learned", "intercept", *(shorten(name, 14) for name in names)]
    rows = [
        [
            shorten(model["key"], 24),
            f"{model['learned']:,}",
            *(number(value, 4) for _, value in _terms(model)[: len(names) + 1]),
            number(model[prefix + "rmse"], 4),
            words.ratio(model[prefix + "rmse"], model[prefix + "baseline_rmse"]),
        ]
        for model in shown
    ]
    yield table([*header, "RMSE", "/ no change"], rows)
    yield from _rest(total, len(shown), "keys with fewer records")
    yield from _rest(len(shown[0]["coefficients"]), len(names), "terms")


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
        yield line(
            words.verdict(test),
            {"online": "bold green", None: "bold"}.get(test["winner"], "bold red"),
        )
    contenders, notes = (
        result["contenders"],
        {
            "hindsight": "full fit (hindsight)",
            "walk-forward": "walk-forward refit",
            "no change": f"no change ({result['no_change']})",
        },
    )
    baseline = contenders["no change"]["rmse"]
    rows = [
        [
            notes.get(name, name),
            number(each["rmse"], 4),
            number(each["mae"], 4),
            words.ratio(each["rmse"], baseline),
            number(each["seconds"], 2),
        ]
        for name, each in contenders.items()
    ]
    yield table(["", "RMSE", "MAE", "/ no change", "seconds"], rows)
    if _is_keyed(result):
        rows = [
            [
                shorten(model["key"], 24),
                *(test["verdict"] for test in model["verdicts"]),
                number(model["contenders"]["online"]["rmse"], 4),
                number(model["refit"]["distance"], 3),
            ]
            for model in _busiest(result["models"])
        ]
        yield table(
            ["key", "against no change", "against refit", "RMSE", "θ distance"], rows, left=3
        )
        yield from _rest(len(result["models"]), len(rows), "keys with fewer records")
    else:
        model = result["models"][0]
        pairs = zip(_terms(model), _terms(model["refit"]), strict=True)
        yield table(
            ["term", "online θ, now", "full fit θ"],
            ([n, number(a), number(b)] for (n, a), (_, b) in pairs),
        )
        yield line(f"  distance, in standardised slopes: {number(model['refit']['distance'], 3)}")
    yield line("")
    yield line(f"{words.counts(result)}. {result['scored']:,} are scored.")


def inspect(result: Result) -> Parts:
    yield from models(result)
    chosen = msgspec.convert(result["settings"], Settings)
    given = [
        describe(n, getattr(chosen, n))
        for n in SAVED_OPTIONS
        if getattr(chosen, n) != getattr(Settings, n) or n == "learner"
    ]
    damaged = "".join(f"; checkpoint {n} is damaged" for n in result.get("damaged", ()))
    facts = {
        "checkpoint": result["checkpoint"],
        "saved": f"{result['saved_at']}, "
        f"{words.age(result['age_seconds'])} ago, by {result['origin']}",
        "integrity": f"format {result['format']}, checksum verified{damaged}",
        "position": words.position(result["position"]),
        "settings": " ".join(given),
    }
    yield table(["", ""], facts.items(), left=2)
    if "history" in result:
        yield from _history(result["history"])


def _history(entries: list[Result]) -> Parts:
    rows, course = [], []
    for entry in entries:
        if entry["integrity"] != "ok":
            rows.append([str(entry["number"]), "damaged", "", "", "", ""])
            continue
        model = entry["models"][0] if entry["models"] else {}
        course += entry["models"]
        errors = (number(model.get(name), 4) for name in ("recent_rmse", "recent_baseline_rmse"))
        rows.append(
            [
                str(entry["number"]),
                entry["saved_at"][:19],
                entry["origin"],
                f"{entry['records']:,}",
                *errors,
            ]
        )
    yield table(["#", "saved (UTC)", "by", "records", "recent RMSE", "no change"], rows, left=3)
    if course:
        series = {
            name: [dict(_terms(model)).get(name) for model in course]
            for name, _ in _terms(course[-1])
        }
        series["(recent RMSE)"] = [model["recent_rmse"] for model in course]
        title = "over these checkpoints" + (
            f", for {course[-1]['key']}" if course[-1]["key"] else ""
        )
        plots = (
            [n, words.sparkline(v), number(v[0], 4), number(v[-1], 4)] for n, v in series.items()
        )
        yield table(["", title, "first", "last"], plots, left=2)


def diff(result: Result) -> Parts:
    before, changes = result["before"], result["changes"]
    yield line(f"A  {before['checkpoint']}", "bold")
    yield line(f"B  {result['checkpoint']}", "bold")
    rows = [["saved", before["saved_at"], result["saved_at"], ""]]
    rows += [
        [n, f"{before[n]:,}", f"{result[n]:,}", f"{changes[n]:+,}"] for n in ("records", "learned")
    ]
    for why, change in changes["skipped"].items():
        rows.append(
            [
                why,
                *(f"{each['skipped'].get(why, 0):,}" for each in (before, result)),
                f"{change:+,}",
            ]
        )
    rows += [[name, str(a), str(b), ""] for name, (a, b) in changes["settings"].items()]
    if changes["models"] and not _is_keyed(result):
        a, b, change = before["models"][0], result["models"][0], changes["models"][0]
        old, new = dict(_terms(a)), dict(_terms(b))
        rows += [[n, number(old.get(n)), number(new.get(n)), _signed(v)] for n, v in _terms(change)]
        scores = {"RMSE": "rmse", "recent RMSE": "recent_rmse"}
        rows += [
            [label, number(a[n], 4), number(b[n], 4), _signed(change[n])]
            for label, n in scores.items()
        ]
    yield table(["", "A", "B", "change"], rows)
    if changes["models"] and _is_keyed(result):
        shown = _busiest(changes["models"])
        names = [shorten(name, 14) for name, _ in _terms(shown[0])[: MOST_COLUMNS + 1]]
        moved = (
            [
                shorten(m["key"], 24),
                f"{m['learned']:+,}",
                *(_signed(v) for _, v in _terms(m)[: len(names)]),
            ]
            for m in shown
        )
        yield table(["change for key", "learned", *names], moved)
        yield from _rest(len(changes["models"]), len(shown), "keys")
    yield line("")
    for label in ("added", "removed"):
        if keys := [key for key in changes[f"{label}_keys"] if key is not None]:
            yield line(f"Keys {label}: {listed(keys)}")
    for label, each in (("A", before), ("B", result)):
        yield line(f"{label} is at {words.position(each['position'])}")


def _signed(change: float | None) -> str:
    return "–" if change is None else f"{change:+.4g}"


def rollback(result: Result) -> Parts:
    yield from models(result)
    how = "skips to where the feed stood" if result["skip"] else "reads the feed again from there"
    yield line(
        f"Checkpoint {result['rolled_back_to']} is current again, as {result['checkpoint']}."
    )
    yield line(f"The next run {how}: {words.position(result['position'])}.")
    yield line(f"To undo this, roll back --to {result['undo']}.")


def predict(result: Result) -> Parts:
    file = result["file"]
    text = f"Predicted {file['predicted']:,} of {file['records']:,} records."
    if file["rmse"] is not None:
        text += f' RMSE {number(file["rmse"], 4)}; "no change" {number(file["baseline_rmse"], 4)}.'
    yield line(text)


def publish(result: Result) -> Parts:
    left_out = f", and left out {result['broken']:,} broken lines" if result["broken"] else ""
    yield line(f"Sent {result['sent']:,} records to {result['topic']}{left_out}.")
