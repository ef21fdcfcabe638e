"""The one loop that learns: predict each record, then learn it.

It is compiled once for each `learner`, which is a module as `base` describes.
"""

import math
from types import ModuleType

import numpy as np

from online_lr.learners import guard, scores
from online_lr.learners.state import LAST, Context, Memory, Update
from online_lr.schema.steps import Action, Flag
from online_lr.utils.arrays import LARGEST, Array, Floats, Struct
from online_lr.utils.jit import inline, kernel
from online_lr.utils.vectors import LANES, broadcast, every, load, prefetch, select, store

STAGED = 8
"""Records that are copied ahead, into rows that vectors can load whatever the layout of `x`."""


@kernel
def run(learner: ModuleType, memory: Memory, order: Array, steps: Array, x: Floats) -> float:
    """Carry out `steps[i]` on the features `x[i]`, in the given `order` unless that is empty.

    Return the last prediction, or infinity on stopping at a step that diverges.
    """
    prediction, rows, work = 0.0, memory.scratch[:STAGED], memory.scratch[STAGED:]
    for i in range(len(steps)):
        if i % STAGED == 0:
            for ahead in range(min(STAGED, len(steps) - i)):
                _copy_row(x, _nth(order, i + ahead), rows[ahead])
                rows[ahead, x.shape[1]] = steps[_nth(order, i + ahead)].y
        if len(order) and i + STAGED < len(steps):
            coming = steps[order[i + STAGED]].key
            if coming != steps[order[i + STAGED - 1]].key:
                prefetch((memory.ranges[coming],))
                prefetch(select(memory.state, coming))
        step = steps[_nth(order, i)]
        key = np.uint32(step.key)
        own = memory.models[key], memory.ranges[key], select(memory.state, key)
        context = Context(memory.parameters[0], *own, x.shape[1], rows[i % STAGED], work)
        _take(learner, context, step, memory.pending)
        prediction = step.prediction
        if step.flag == Flag.DIVERGED:
            return math.inf
    return prediction


@kernel
def predict(learner: ModuleType, memory: Memory, predictions: Floats, x: Floats) -> None:
    """The first key's predictions alone, which take a fraction of the time of steps."""
    rows, work = memory.scratch[:STAGED], memory.scratch[STAGED:]
    own = memory.models[0], memory.ranges[0], select(memory.state, 0)
    for start in range(0, len(x), STAGED):
        count = min(STAGED, len(x) - start)
        for ahead in range(count):
            _copy_row(x, start + ahead, rows[ahead])
        for ahead in range(count):
            context = Context(memory.parameters[0], *own, x.shape[1], rows[ahead], work)
            if not _is_usable(context.row):
                _fill_gaps(context)
            predictions[start + ahead] = learner.predict(context)[0]


@inline
def _take(learner: ModuleType, context: Context, step: Struct, pending: Array) -> None:
    """Predict a record, and learn it if its label has come and it passes the guard."""
    parameters, model = context.parameters, context.model
    repeat, outside = guard.compare(context)
    gap = _fill_gaps(context) if outside else Flag.NONE
    prediction, memo = learner.predict(context)
    step.prediction, step.flag = prediction, Flag.NONE
    step.baseline = context.ranges[LAST, context.width] if model.learned else math.nan
    scores.describe(model, step)

    # A forecast is judged as it was issued, but learned from as the model stands now.
    issued_memo = memo
    if step.action != Action.LEARN:
        if step.action == Action.FORECAST:
            if abs(step.y) <= LARGEST and model.learned and not model.held:
                step.baseline = step.y
            _copy_forecast(step, pending[step.slot])
            store(pending[step.slot].memo, 0, memo)
        if step.action <= Action.FORECAST:
            return
        _copy_forecast(pending[step.slot], step)
        issued_memo = load(pending[step.slot].memo)
    if gap != Flag.NONE:
        step.flag = gap
        return
    if parameters.frozen:
        scores.add(model, step.y, step.prediction, step.baseline)
        context.ranges[LAST, context.width] = step.y
        return

    error, new_label = step.y - prediction, step.action != Action.SAME_LABEL
    flag, forget, discard = guard.screen(context, error, repeat, outside, new_label)
    if flag <= Flag.JUMP and learner.diverges(context, error):
        flag = Flag.DIVERGED
    step.flag = flag
    if flag > Flag.JUMP:
        return

    decay = 0.0 if forget else decay_of(parameters, model, step.time)
    model.weight, model.time = decay * model.weight + 1.0, step.time
    informative, weight = scores.update(parameters, model, step, not (repeat or forget))
    update = Update(error, memo, step.prediction, issued_memo, decay, informative, weight, discard)
    learner.learn(context, update)
    guard.remember(context, outside)
    model.learned += 1


@inline
def _nth(order: Array, i: int) -> int:
    return np.uint64(order[i] if len(order) else i)  # type: ignore[return-value]


@inline
def _copy_row(x: Floats, i: int, row: Floats) -> None:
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
    target.prediction, target.baseline = source.prediction, source.baseline
    target.noise, target.margin, target.experience = source.noise, source.margin, source.experience
