"""The one kernel: predict each record, then learn it."""

import math

from consumers.jit import inline, kernel
from online_lr.learners import guard, lms, rls, scores, sgd
from online_lr.learners.lanes import load, store
from online_lr.learners.state import (
    LARGEST,
    LAST,
    STAGED,
    Action,
    Array,
    Flag,
    Floats,
    Learner,
    Record,
)


@kernel
def run(
    options: Record,
    models: Array,
    all_columns: Floats,
    all_members: Array,
    all_matrices: Floats,
    tickets: Array,
    work: Floats,
    directions: Floats,
    rows: Floats,
    order: Array,
    steps: Array,
    x: Floats,
) -> float:
    """Carry out `steps[i]` on the features `x[i]`, and return the last prediction.

    The steps are taken in the given `order`, or in their own if that is empty.
    """
    option, d, prediction = options[0], x.shape[1], 0.0
    for i in range(len(steps)):
        if i % STAGED == 0:
            _stage(rows, i, order, steps, x)
        step, row = steps[order[i] if len(order) else i], rows[i % STAGED]
        model, columns = models[step.key], all_columns[step.key]
        members, matrices = all_members[step.key], all_matrices[step.key]
        repeat, outside = guard.compare(columns, row)
        usable = not outside or _fill_gaps(row, columns, d)

        guesses = load(model.trust, 0)  # Only sgd has any.
        if option.learner == Learner.SGD:
            guesses = sgd.guess(members, row)
            prediction = sgd.blend(model, guesses)
        elif option.learner == Learner.LMS:
            prediction = lms.predict(columns, row, d)
        else:
            prediction = rls.predict(option, model, columns, matrices[0], row, work)
        step.prediction, step.flag = prediction, Flag.NONE
        step.baseline = columns[LAST, d] if model.learned else math.nan
        scores.describe(model, step)

        # A forecast is judged as it was issued, but learned from as the model stands now.
        issued = guesses
        if step.action == Action.PREDICT:
            continue
        if step.action == Action.FORECAST:
            if abs(step.y) <= LARGEST and model.learned and not model.held:
                step.baseline = step.y
            _copy_forecast(step, tickets[step.ticket])
            store(tickets[step.ticket].guesses, 0, guesses)
            tickets[step.ticket].open = True
            continue
        if step.action != Action.LEARN:
            _copy_forecast(tickets[step.ticket], step)
            issued = load(tickets[step.ticket].guesses, 0)
            tickets[step.ticket].open = False
        if not usable:
            step.flag = Flag.UNUSABLE
            continue

        error, issued_error = step.y - prediction, step.y - step.prediction
        repeat, forget = repeat and model.learned > 0, False
        if option.guard:
            news = step.action != Action.SAME_LABEL
            if guard.is_stuck(model, repeat, step.y == columns[LAST, d], news):
                step.flag, model.held = Flag.STUCK, 0
                continue
            beyond = guard.widths_beyond(columns, row, d) if outside else 0.0
            step.flag, forget = guard.judge(option, model, step.y, error, beyond, news)
            if step.flag > Flag.JUMP:
                continue
            if model.learned == guard.REVIEW_AT and guard.review(model, columns):
                step.flag, forget = Flag.JUMP, True
                sgd.unlearn(columns, members)
        if option.learner == Learner.LMS and lms.diverges(option, columns, row, d, error):
            step.flag = Flag.DIVERGED
            break

        decay = 0.0 if forget else decay_of(option, model, step.time)
        model.weight, model.time = decay * model.weight + 1.0, step.time
        # A prediction made before anything was learned says nothing of the model.
        scored = not math.isnan(step.baseline)
        if scored:
            scores.score(model, issued_error, step.y - step.baseline)
        informative, pace = scored and not repeat and not forget, scores.pace(model, step)
        if informative:
            scores.calibrate(option, model, issued_error, step.margin, pace)

        if option.learner == Learner.LMS:
            lms.learn(option, columns, row, d, error)
        elif option.learner == Learner.RLS:
            rls.learn(option, model, columns, matrices[0], row, work, decay)
        elif model.weight == 1.0 and option.intercept:
            sgd.start(columns, members, matrices, row)
        else:
            if informative:
                sgd.reweigh(model, issued, step.prediction, issued_error, pace)
            sgd.learn(
                option,
                model,
                columns,
                members,
                matrices,
                row,
                guesses,
                decay,
                pace,
                work,
                directions,
            )
            if informative:  # Apart from `reweigh`, so that neither waits for the other's division.
                sgd.share_out(model, pace)
        guard.remember(model, columns, row, d, outside)
        model.learned += 1
    return prediction


@inline
def _stage(rows: Floats, start: int, order: Array, steps: Array, x: Floats) -> None:
    """Copy the next few records into rows that lanes can load, whatever the layout of `x`."""
    d = x.shape[1]
    for ahead in range(min(STAGED, len(steps) - start)):
        i = order[start + ahead] if len(order) else start + ahead
        for j in range(d):
            rows[ahead, j] = x[i, j]
        rows[ahead, d] = steps[i].y


@inline
def _fill_gaps(row: Floats, columns: Floats, d: int) -> bool:
    """Whether all the values are usable. The last one stands in for any that is not."""
    usable = True
    for j in range(d + 1):
        if not abs(row[j]) <= LARGEST:
            row[j], usable = columns[LAST, j], False
    return usable


@inline
def decay_of(option: Record, model: Record, time: int) -> float:
    if option.half_life:
        return math.pow(0.5, max(time - model.time, 0) / option.half_life)
    return float(option.decay)


@inline
def _copy_forecast(source: Record, target: Record) -> None:
    target.prediction, target.baseline = source.prediction, source.baseline
    target.noise, target.margin, target.experience = source.noise, source.margin, source.experience
