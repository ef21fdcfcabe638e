"""`compare`'s result, for a terminal."""

from online_lr.batch.compare.answer import percent
from online_lr.schema.results import HINDSIGHT, MEAN, Choice, Compared, ComparedModel, Equation
from online_lr.utils.errors import shorten
from online_lr.views import words
from online_lr.views.layout import MOST_KEYS, Parts, line, rest, table, terms_side_by_side, to_copy
from online_lr.views.words import number

_LABELS = {HINDSIGHT: "full fit (hindsight)", MEAN: "mean so far"}


def compare(result: Compared) -> Parts:
    yield line(result.answer, "bold")
    yield table(words.VERDICT, map(words.verdict, (result.headline, result.verdicts[0])), left=2)
    yield line(f"  {words.GAIN}", "dim")
    if result.choice:
        yield from _choice(result.choice)
    better, rows = result.skill.against, []
    for name, each in result.contenders.items():
        ratio = words.ratio(each.rmse, result.contenders[better].rmse)
        errors = number(each.rmse, 4), number(each.mae, 4), ratio
        rows.append([_LABELS.get(name, name), *errors, number(each.seconds, 2)])
    yield table(["", "RMSE", "MAE", f"/ {better}", "seconds"], rows)
    yield table(words.SKILL, [words.figures(result.skill)], left=0)
    yield line(f"  {words.moves(result.skill)} --report has them by period.", "dim")
    yield from _by_key(result) if result.is_keyed else _both_fits(result.models[0])
    part = "in the later half" if result.choice else "after each model's first few"
    yield line("")
    yield line(f"{words.counts(result)}. {result.scored:,} are scored, {part}.")


def _choice(choice: Choice) -> Parts:
    rows = (
        [each.options, each.verdict, number(each.earlier_rmse, 4), number(each.rmse, 4)]
        for each in choice.tried
    )
    yield table(["setting", "against the chosen", "earlier RMSE", "later RMSE"], rows, left=2)
    yield line(
        "  Chosen on the earlier half. All else here is of the later. To run it live:", "dim"
    )
    yield to_copy(f"  {choice.command}")


def _by_key(result: Compared) -> Parts:
    rows = [
        [
            shorten(str(model.key), 24),
            model.headline.verdict,
            model.verdicts[0].verdict,
            percent(model.headline.gain, "+"),
            *words.figures(model.skill),
        ]
        for model in result.busiest(MOST_KEYS)
    ]
    yield table(["key", "against best refit", "against baseline", "gain", *words.SKILL], rows, 3)
    yield from rest(len(result.models), len(rows), "keys with fewer records")
    yield line(f"  {words.by_key(result)}", "dim")


def _both_fits(model: ComparedModel) -> Parts:
    fits: dict[str, Equation] = {"online θ, now": model}
    fits |= {"learner's own": model.unshrunk} if model.unshrunk else {}
    sides = terms_side_by_side(*fits.values(), model.refit)
    yield table(["term", *fits, "full fit θ"], ([n, *map(number, values)] for n, values in sides))
    distance = number(model.refit.distance, 3)
    yield line(f"  distance between the last two, in standardised slopes: {distance}")
