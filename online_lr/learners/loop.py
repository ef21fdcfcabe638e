"""The one loop that learns: predict each record, then score it, judge it and learn it.

It is compiled once for each `learner`, which is a module as `base` describes.
"""

import math
from types import ModuleType

import numpy as np

from online_lr.learners import guard, scores, shrinkage
from online_lr.learners.screening import screen
from online_lr.learners.state import LAST, LEAP, NO_COLUMN, Context, Memory, Update, spare_row
from online_lr.schema.steps import Action, Flag
from online_lr.utils.arrays import LARGEST, Array, Floats, Struct
from online_lr.utils.jit import inline, kernel
from online_lr.utils.vectors import (
    LANES,
    Vector,
    broadcast,
    every,
    load,
    prefetch,
    select,
    store,
)

STAGED = 8
"""Records that are copied ahead, into rows that vectors can load whatever the layout of `x`."""


@kernel
def run(
    learner: ModuleType, memory: Memory, order: Array, thetas: Floats, steps: Array, x: Floats
) -> float:
    """Carry out `steps[i]` on the features `x[i]`, in the given `order` unless that is empty.
    Unless `thetas` is empty, its column i gets the θ behind that step's prediction.

    Return the last prediction, or infinity on stopping at a step that diverges.
    """
    prediction, rows, work = 0.0, memory.scratch[:STAGED], memory.scratch[STAGED:]
    count = len(steps)
    for i in range(count):
        if i % STAGED == 0:
            for ahead in range(min(STAGED, count - i)):
                _copy_features(x, _nth(order, i + ahead), rows[ahead])
                rows[ahead, x.shape[1]] = steps[_nth(order, i + ahead)].y
        if len(order) and i + STAGED < count:
            coming = steps[order[i + STAGED]].key
            if coming != steps[order[i + STAGED - 1]].key:
                prefetch((memory.ranges[coming],))
                prefetch(select(memory.state, coming))
        step = steps[_nth(order, i)]
        key = np.uint32(step.key)
        own = memory.models[key], memory.ranges[key], select(memory.state, key)
        context = Context(
            memory.parameters[0], *own, x.shape[1], rows[i % STAGED], work, memory.history, key
        )
        _take(learner, memory, context, step, thetas[:, _nth(order, i) * (len(thetas) > 0)])
        prediction = step.prediction
        if step.flag == Flag.DIVERGED:
            return math.inf
    return prediction


@kernel
def predict(learner: ModuleType, memory: Memory, predictions: Floats, x: Floats) -> None:
    """The first key's predictions alone, which take a fraction of the time of steps."""
    rows, work = memory.scratch[:STAGED], memory.scratch[STAGED:]
    model, ranges, state = memory.models[0], memory.ranges[0], select(memory.state, 0)
    for start in range(0, len(x), STAGED):
        count = min(STAGED, len(x) - start)
        for ahead in range(count):
            _copy_features(x, start + ahead, rows[ahead])
        for ahead in range(count):
            context = Context(
                memory.parameters[0],
                model,
                ranges,
                state,
                x.shape[1],
                rows[ahead],
                work,
                memory.history,
                0,
            )
            if not _is_usable(context.row):
                _fill_gaps(context)
            prediction = learner.predict(context)[0]
            if model.anchor != NO_COLUMN:
                parts = shrinkage.parts(context, prediction, model.level, math.nan, 0.0)
                prediction = shrinkage.shrink(model, parts, model.learner_weight)
            predictions[start + ahead] = prediction


@inline
def _take(
    learner: ModuleType, memory: Memory, context: Context, step: Struct, theta: Floats
) -> None:
    parameters, model = context.parameters, context.model
    repeat, outside = guard.compare(context)
    gap = _fill_gaps(context) if outside else Flag.NONE
    own, memo = learner.predict(context)
    step.flag, step.confirms, step.doubts = Flag.NONE, False, False

    # A forecast is judged as it was issued, but learned from as the model stands now.
    issued, issued_memo, level, move = own, memo, model.level, 0.0
    if step.action >= Action.LABEL:
        forecast = memory.pending[step.slot]
        _copy_forecast(forecast, step)
        issued, issued_memo = forecast.unshrunk, load(forecast.memo)
        level, move, step.weight = forecast.level, forecast.move, forecast.weight
    else:
        step.weight = step.weight if parameters.weighted else 1.0
        trust = _issue(memory, context, step, own, memo, outside)
        if len(theta):
            learner.coefficients(context, theta)
            shrinkage.shrink_coefficients(model, context.width, trust, theta)
        if step.action == Action.PREDICT and parameters.guard and outside:
            is_wild = guard.judge_features(context)[0] != guard.ORDINARY
            step.flag = Flag.OUTLIER if is_wild else Flag.NONE
        if step.action != Action.LEARN:
            return
    if gap != Flag.NONE:
        step.flag = gap
        return

    discard = False
    if parameters.guard and not parameters.frozen:
        discard = screen(learner, memory, context, step, step.y - own, repeat, outside)
        if step.flag == Flag.JUMP:
            (own, memo), repeat, outside = learner.predict(context), False, True
    elif not parameters.frozen and learner.diverges(context, step.y - own):
        step.flag = Flag.DIVERGED
    if step.flag == Flag.DIVERGED:
        return
    _score(memory, context, step)
    if parameters.frozen:
        return

    overlap = max(min(model.learned, 2**31 - 1) - step.experience, 0)
    # Whether there was a prediction, which was issued after the last jump.
    is_current = model.learned - overlap > model.since and not math.isnan(step.prediction)
    # A price that rests is evidence too, though there is nothing to learn from it.
    if model.anchor != NO_COLUMN and is_current and step.flag in (Flag.NONE, Flag.STUCK):
        parts = shrinkage.parts(context, issued, level, step.baseline, move)
        shrinkage.weigh(model, step.y, parts, overlap)
    if step.flag <= Flag.JUMP and step.weight == 0.0:
        step.flag = Flag.WEIGHTLESS
    if step.flag > Flag.JUMP:
        return

    decay = decay_of(parameters, model, step.time) if model.age else 0.0
    model.weight, model.time = decay * model.weight + 1.0, step.time
    weight, informative = 4.0 / (4.0 + overlap) if overlap else 1.0, is_current and not repeat
    if informative:
        scores.calibrate(parameters, model, step, weight)
    if model.anchor != NO_COLUMN:
        model.level += (step.y - model.level) / model.weight * parameters.intercept
    error = step.y - own
    learner.learn(
        context,
        Update(error, memo, issued, issued_memo, decay, informative, weight, discard, step.weight),
    )
    guard.remember(context, error, repeat, outside, weight)
    model.learned += 1


@inline
def _issue(
    memory: Memory, context: Context, step: Struct, own: float, memo: Vector, outside: bool
) -> float:
    """Give a step its prediction, from the learner's `own`, and return the weight that this has in
    it. A forecast is kept for its label."""
    parameters, model = context.parameters, context.model
    score = memory.scores[_score_row(memory, model, step)]
    is_forecast = step.action == Action.FORECAST
    step.prediction = own
    scores.set_margin(model, step)
    move, weight = 0.0, 1.0
    if is_forecast and abs(step.y) <= LARGEST:
        move = step.y - score.last if score.targets else 0.0
        scores.observe(score, step.y, model.held > 0)
    scores.set_baselines(score, step)
    if model.anchor != NO_COLUMN:
        weight, is_known = model.learner_weight, True
        if is_forecast and parameters.guard and not parameters.frozen:
            if model.held or (outside and guard.judge_features(context)[0] != guard.ORDINARY):
                weight = 0.0
            move *= abs(move) <= context.ranges[LEAP, context.width]  # Or it may be a bad tick's.
            is_known = not (outside and guard.is_no_price(context, context.width))
        parts = shrinkage.parts(context, own, model.level, step.baseline, move)
        if not is_known:  # Neither the last price nor this one can be relied on.
            step.prediction = step.margin = math.nan
        elif math.isnan(parts.current):  # Only the learner can say anything, and with no interval.
            step.prediction, step.margin = own if model.learned else math.nan, math.nan
            weight = 1.0
        else:
            step.prediction = shrinkage.shrink(model, parts, weight)
    if is_forecast:
        forecast = memory.pending[step.slot]
        _copy_forecast(step, forecast)
        forecast.unshrunk, forecast.level, forecast.move = own, model.level, move
        forecast.weight = step.weight
        store(forecast.memo, 0, memo)
    return weight


@inline
def _score(memory: Memory, context: Context, step: Struct) -> None:
    score = memory.scores[_score_row(memory, context.model, step)]
    if step.action == Action.LEARN:
        scores.set_baselines(score, step)  # They may have lost a bad tick since the prediction.
        scores.observe(score, step.y, context.model.held > 0)
    is_known = context.model.learned or not context.parameters.frozen
    if is_known and not math.isnan(step.prediction):
        if not math.isnan(step.baseline):
            scores.add(score, step.y, step.prediction, step.baseline, step.mean)
        elif context.parameters.frozen and step.action == Action.LEARN:
            apart = memory.scores[spare_row(memory, step.key)]
            scores.add(apart, step.y, step.prediction, math.nan, math.nan)


@inline
def _score_row(memory: Memory, model: Struct, step: Struct) -> np.uint32:
    """While the guard is in doubt, records go to the spare scores, which a jump confirms."""
    return np.uint32(spare_row(memory, step.key) if model.in_doubt else step.key)


@inline
def _nth(order: Array, i: int) -> int:
    return np.uint64(order[i] if len(order) else i)  # type: ignore[return-value]


@inline
def _copy_features(x: Floats, i: int, row: Floats) -> None:
    for j in range(x.shape[1]):
        row[j] = x[i, j]


@inline
def _is_usable(row: Floats) -> bool:
    usable = True
    for at in range(0, len(row), LANES):
        usable &= every(load(row, at) <= LARGEST) & every(broadcast(-LARGEST) <= load(row, at))
    return usable


@inline
def _fill_gaps(context: Context) -> Flag:
    """Let the last value stand in for any that is not usable, and flag that."""
    flag, row = Flag.NONE, context.row
    for j in range(context.width + 1):
        if not abs(row[j]) <= LARGEST:
            flag = Flag.MISSING if math.isnan(row[j]) or flag == Flag.MISSING else Flag.INFINITE
            row[j] = context.ranges[LAST, j]
    return flag


@inline
def decay_of(parameters: Struct, model: Struct, time: int) -> float:
    """What a record of this time leaves of the weight of the earlier ones."""
    if parameters.half_life:
        return math.pow(0.5, max(time - model.time, 0) / parameters.half_life)
    return float(parameters.decay)


@inline
def _copy_forecast(source: Struct, target: Struct) -> None:
    target.prediction, target.experience = source.prediction, source.experience
    target.baseline, target.mean = source.baseline, source.mean
    target.noise, target.margin = source.noise, source.margin
