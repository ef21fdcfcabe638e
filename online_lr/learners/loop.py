"""The one loop that learns: predict each record, then learn it.

It is compiled once for each `learner`, a module with `predict`, `diverges` and `learn`.
"""

import math
from types import ModuleType

import numpy as np

from consumers.jit import inline, kernel
from online_lr.arrays import LARGEST, Array, Floats, Record
from online_lr.learners import guard, scores
from online_lr.learners.lanes import Lanes, every, load, prefetch, spread, store
from online_lr.learners.state import LANES, LAST, STAGED, Action, Flag, Lesson, Turn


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


@kernel
def predict(
    learner: ModuleType,
    options: Array,
    models: Array,
    columns: Floats,
    members: Array,
    matrices: Floats,
    scratch: Floats,
    predictions: Floats,
    x: Floats,
) -> None:
    """The first key's predictions alone, which take a fraction of the time of steps."""
    rows, state = scratch[:STAGED], (models[0], columns[0], members[0], matrices[0])
    for start in range(0, len(x), STAGED):
        count = min(STAGED, len(x) - start)
        for ahead in range(count):
            _copy_row(x, start + ahead, rows[ahead])
        for ahead in range(count):
            turn = Turn(options[0], *state, x.shape[1], rows[ahead], scratch[STAGED:])
            if not _is_usable(turn.row):
                _fill_gaps(turn)
            predictions[start + ahead] = learner.predict(turn)[0]


@inline
def _is_usable(row: Floats) -> bool:
    usable = True
    for at in range(0, len(row), LANES):
        usable &= every(load(row, at) <= LARGEST) & every(spread(-LARGEST) <= load(row, at))
    return usable


@inline
def _take(learner: ModuleType, turn: Turn, step: Record, tickets: Array) -> None:
    """Predict a record, and learn it if its label has come and it passes the guard."""
    repeat, outside = guard.compare(turn)
    gap = _fill_gaps(turn) if outside else Flag.NONE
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
    if gap != Flag.NONE:
        step.flag = gap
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
    for ahead in range(min(STAGED, len(steps) - start)):
        i = _nth(order, start + ahead)
        _copy_row(x, i, rows[ahead])
        rows[ahead, x.shape[1]] = steps[i].y


@inline
def _copy_row(x: Floats, i: int, row: Floats) -> None:
    for j in range(x.shape[1]):
        row[j] = x[i, j]


@inline
def _fill_gaps(turn: Turn) -> Flag:
    """Let the last value stand in for any that is not usable, and flag that."""
    flag = Flag.NONE
    for j in range(turn.width + 1):
        if not abs(turn.row[j]) <= LARGEST:
            is_missing = math.isnan(turn.row[j]) or flag == Flag.MISSING
            flag = Flag.MISSING if is_missing else Flag.INFINITE
            turn.row[j] = turn.columns[LAST, j]
    return flag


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
