"""The one kernel: predict each record, then learn it.

It is compiled once for each `learner`, a module with `predict`, `diverges` and `learn`.
"""

import math
from types import ModuleType

import numpy as np

from consumers.jit import inline, kernel
from online_lr.arrays import LARGEST, Array, Floats, Record
from online_lr.learners import guard, scores
from online_lr.learners.lanes import Lanes, load, prefetch, store
from online_lr.learners.state import LAST, STAGED, Action, Flag, Lesson, Turn


@kernel
def run(
    learner: ModuleType,
    options: Array,
    models: Array,
    columns: Floats,
    members: Array,
    matrices: Floats,
    tickets: Array,
    scratch: Floats,
    order: Array,
    steps: Array,
    x: Floats,
) -> float:
    """Carry out `steps[i]` on the features `x[i]`, and return the last prediction.

    The steps are taken in the given `order`, or in their own if that is empty.
    """
    prediction, rows, work = 0.0, scratch[:STAGED], scratch[STAGED:]
    for i in range(len(steps)):
        if i % STAGED == 0:
            _stage(rows, i, order, steps, x)
        step = steps[_nth(order, i)]
        key, row = np.uint32(step.key), rows[i % STAGED]
        if len(order) and i + STAGED < len(steps):
            coming = steps[order[i + STAGED]].key
            if coming != steps[order[i + STAGED - 1]].key:
                prefetch(columns[coming])
                prefetch(members[coming])
                prefetch(matrices[coming])
        state = models[key], columns[key], members[key], matrices[key]
        turn = Turn(options[0], *state, x.shape[1], row, work)
        _take(learner, turn, step, tickets)
        prediction = step.prediction
        if step.flag == Flag.DIVERGED:
            break
    return prediction


@inline
def _take(learner: ModuleType, turn: Turn, step: Record, tickets: Array) -> None:
    """Predict a record, and learn it if its label has come and it passes the guard."""
    repeat, outside = guard.compare(turn)
    usable = not outside or _fill_gaps(turn)
    prediction, guesses = learner.predict(turn)
    step.prediction, step.flag = prediction, Flag.NONE
    step.baseline = turn.columns[LAST, turn.width] if turn.model.learned else math.nan
    scores.describe(turn.model, step)

    # A forecast is judged as it was issued, but learned from as the model stands now.
    issued = guesses
    if step.action != Action.LEARN:
        if step.action == Action.FORECAST:
            _issue(turn.model, step, guesses, tickets[step.ticket])
        if step.action <= Action.FORECAST:
            return
        issued = _redeem(tickets[step.ticket], step)
    if not usable:
        step.flag = Flag.UNUSABLE
        return

    error, new_label = step.y - prediction, step.action != Action.SAME_LABEL
    flag, forget = guard.screen(turn, error, repeat, outside, new_label)
    if flag <= Flag.JUMP and learner.diverges(turn, error):
        flag = Flag.DIVERGED
    step.flag = flag
    if flag > Flag.JUMP:
        return

    model, decay = turn.model, 0.0 if forget else decay_of(turn.options, turn.model, step.time)
    model.weight, model.time = decay * model.weight + 1.0, step.time
    telling, pace = scores.update(turn.options, model, step, not (repeat or forget))
    issued_error, pulls = step.y - step.prediction, issued - step.prediction
    learner.learn(turn, Lesson(error, guesses, decay, telling, pace, issued_error, pulls))
    guard.remember(turn, outside)
    model.learned += 1


@inline
def _nth(order: Array, i: int) -> int:
    return np.uint64(order[i] if len(order) else i)  # type: ignore[return-value]


@inline
def _stage(rows: Floats, start: int, order: Array, steps: Array, x: Floats) -> None:
    """Copy the next few records into rows that lanes can load, whatever the layout of `x`."""
    d = x.shape[1]
    for ahead in range(min(STAGED, len(steps) - start)):
        i = _nth(order, start + ahead)
        for j in range(d):
            rows[ahead, j] = x[i, j]
        rows[ahead, d] = steps[i].y


@inline
def _fill_gaps(turn: Turn) -> bool:
    """Whether all the values are usable. The last one stands in for any that is not."""
    usable = True
    for j in range(turn.width + 1):
        if not abs(turn.row[j]) <= LARGEST:
            turn.row[j], usable = turn.columns[LAST, j], False
    return usable


@inline
def decay_of(options: Record, model: Record, time: int) -> float:
    if options.half_life:
        return math.pow(0.5, max(time - model.time, 0) / options.half_life)
    return float(options.decay)


@inline
def _issue(model: Record, step: Record, guesses: Lanes, ticket: Record) -> None:
    """Keep a forecast until its label comes. "No change" is the target as it is now."""
    if abs(step.y) <= LARGEST and model.learned and not model.held:
        step.baseline = step.y
    _copy_forecast(step, ticket)
    store(ticket.guesses, 0, guesses)
    ticket.open = True


@inline
def _redeem(ticket: Record, step: Record) -> Lanes:
    _copy_forecast(ticket, step)
    ticket.open = False
    return load(ticket.guesses)


@inline
def _copy_forecast(source: Record, target: Record) -> None:
    target.prediction, target.baseline = source.prediction, source.baseline
    target.noise, target.margin, target.experience = source.noise, source.margin, source.experience
