"""`compare`: one pass to predict, one to choose among the settings, and one to judge."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from online_lr.batch.compare import grid, verdict
from online_lr.batch.compare.answer import BASELINES
from online_lr.batch.compare.comparison import Candidate, Comparison
from online_lr.batch.compare.judged import Judged
from online_lr.batch.compare.tally import COURSE, Tallier, Tally
from online_lr.batch.compare.trace import Trace
from online_lr.batch.refit.fit import Fit
from online_lr.batch.refit.spool import Spools
from online_lr.checkpoint.contents import Checkpoint
from online_lr.pipeline.model import Model, ReadWhole
from online_lr.schema.counts import NOT_LEARNED, Counts
from online_lr.schema.results import (
    HINDSIGHT,
    ONLINE,
    Choice,
    Compared,
    ComparedModel,
    Errors,
    FullFit,
    OnlineModel,
    Result,
    Tried,
    extended,
)
from online_lr.settings import Settings
from online_lr.settings.options import LISTED, MODEL_OPTIONS
from online_lr.utils.arrays import Array, Floats
from online_lr.utils.errors import UsageError


class Request(NamedTuple):
    settings: Settings
    lists: Mapping[str, Sequence[Any]] = {}
    """The values to try, for some of the `LISTED` options."""
    live: str = "tail FEED"
    """The command that would read this feed live."""
    river: bool = False
    charts: bool = False


class Findings(NamedTuple):
    """The result, and what else the report shows."""

    result: Compared
    fit: Fit
    traces: dict[str | None, Trace]
    warm_up: int
    course: dict[str, Floats]
    """Each contender's squared errors through the part that is reported, in fine periods."""


def compare(read: ReadWhole, request: Request) -> Findings:
    settings = request.settings
    candidates = grid.candidates(settings, request.lists)
    if candidates[1:] and settings.output:
        raise UsageError("--output is for the predictions of one setting, not of a list.")
    reading = next((each for each in candidates if each.timed), candidates[0])
    common = settings if candidates[1:] else reading
    with Spools() as spools:
        made: list[Comparison] = []

        def build(saved: Checkpoint) -> Comparison:
            if made:
                raise UsageError("compare judges one target at a time.")
            extras = request.river, request.charts
            made.append(Comparison(candidates, common, spools, extras, saved))
            return made[0]

        model, _ = read(Checkpoint(reading), build)
        return _conclude(model, request)


def _conclude(model: Model[Comparison], request: Request) -> Findings:
    comparison, keys = model.targets[0].estimator, model.features.keys
    scored = comparison.scored[: max(len(keys), 1)]
    if not scored.any():
        raise UsageError(
            f"Too few records: the first {comparison.warm_up} of each model are not scored."
        )
    fit, overlap = comparison.hindsight.fit(), comparison.overlap
    fit.warn(model.columns.features, keys)
    parts = min(len(comparison.candidates), 2)  # A choice takes the earlier half.
    periods = parts * verdict.periods(int(scored.max()) // parts, overlap)
    chosen, choice = 0, None
    if parts > 1:
        chosen, choice = _choose(comparison, scored, periods, request.live)
    candidate, contenders = comparison.candidates[chosen], [ONLINE, *comparison.others]
    tallier = _tally(comparison, fit, chosen, scored, periods)
    tally = tallier.tally.periods(slice(periods - periods // parts, None))
    each_key, whole = (
        Judged(t, contenders, comparison.rivals, overlap) for t in (tally, tally.pooled())
    )

    numbers: dict[str | None, int] = {key: number for number, key in enumerate(keys)} or {None: 0}
    online, seconds = _online(model, candidate), comparison.seconds
    seconds[ONLINE] = seconds[candidate]
    models = [
        extended(each, ComparedModel, refit=_full_fit(each, fit, at), **each_key.of(at))
        for each in online.models
        for at in [numbers[each.key]]
    ]
    overall = whole.of(0)
    overall["contenders"] = {
        name: Errors(each.rmse, each.mae, seconds.get(name, math.nan))
        for name, each in overall["contenders"].items()
    }
    result = extended(
        online,
        Compared,
        models=models,
        no_change="last target",
        scored=int(tally.counts.sum()),
        answer=whole.answer() + each_key.dominant(keys),
        periods=whole.by_period(),
        choice=choice,
        **overall,
    )
    course = dict(zip(contenders, tallier.course[COURSE - COURSE // parts :].T, strict=True))
    traces = dict(zip(numbers, comparison.traces, strict=False))
    return Findings(result, fit, traces, comparison.warm_up, course)


def _choose(comparison: Comparison, scored: Array, periods: int, live: str) -> tuple[int, Choice]:
    """The candidate that did best in the earlier half, and how all did in the later."""
    candidates = comparison.candidates
    tallier = Tallier(scored, periods, [2 * at for at in range(len(candidates))], [])
    for records in comparison.read():
        tallier.add(*records)
    pooled = tallier.tally.pooled()
    earlier, later = (pooled.periods(s) for s in (slice(periods // 2), slice(periods // 2, None)))
    failed = np.array([bool(each.failure) for each in candidates])
    before, after = (np.where(failed, np.nan, each.errors()[0][0]) for each in (earlier, later))
    chosen = int(np.lexsort((before, failed))[0])

    # Each candidate is a key of its own, at which it meets the chosen one.
    labels = [grid.as_typed(each.settings, LISTED) for each in candidates]
    meetings = Tally(*(each.repeat(len(labels), axis=0) for each in later))
    meetings.squared[:, :, 0] = later.squared[0].T
    meetings.squared[:, :, 1] = later.squared[0, :, chosen]
    meetings.squared[failed] = np.nan
    tests = verdict.judge(meetings, np.ones(len(labels), int), ["", "chosen"], comparison.overlap)
    outcomes = {None: "cannot be told apart", ONLINE: "better later", "chosen": "worse"}
    tried = [
        Tried(label, float(a), float(b), test.adjusted_p_value, outcome)
        for at, (label, a, b, test) in enumerate(zip(labels, before, after, tests, strict=True))
        for outcome in [
            "chosen" if at == chosen else "diverges" if failed[at] else outcomes[test.winner]
        ]
    ]
    options = grid.as_typed(candidates[chosen].settings, MODEL_OPTIONS)
    return chosen, Choice(labels[chosen], f"online-lr {live} {options}", tried)


def _tally(comparison: Comparison, fit: Fit, chosen: int, scored: Array, periods: int) -> Tallier:
    rows = {ONLINE: 2 * chosen} | comparison.rows
    tallier = Tallier(scored, periods, list(rows.values()), [rows[name] for name in BASELINES])
    for trace in comparison.traces:
        trace.start_second_pass(chosen)
    both = zip(comparison.read(), comparison.hindsight.spool.read(), strict=True)
    for (keys, y, is_scored, table), (x, _) in both:
        table[rows[HINDSIGHT]] = fit.predict(keys, x)
        tallier.add(keys, y, is_scored, table)
        for trace in comparison.traces:
            trace.add(keys, y, is_scored, {name: table[row] for name, row in rows.items()})
    return tallier


def _online(model: Model[Comparison], chosen: Candidate) -> Result[OnlineModel]:
    """As a `replay` with the chosen settings would give it."""
    of_learner = {reason.text for reason in NOT_LEARNED.values()}
    others = {n: count for n, count in model.counts.skipped.items() if n not in of_learner}
    counts = Counts(model.counts.records, 0, others) + chosen.counts
    models = chosen.bank.results(model.columns, model.features.keys)
    return Result.of(counts, model.columns.target, models, chosen.settings.learner)


def _full_fit(model: OnlineModel, fit: Fit, key: int) -> FullFit:
    """It is of the same terms as the learner's own θ."""
    own = (model.unshrunk or model).coefficients
    gaps = np.square(np.array([*own.values()], float) - fit.slopes[key])
    distance = np.sqrt(gaps @ np.abs(fit.solution.squares[key, :-1]) / fit.target_squares[key])
    slopes = dict(zip(own, fit.slopes[key].tolist(), strict=True))
    return FullFit(float(fit.intercept[key]), slopes, float(distance))
