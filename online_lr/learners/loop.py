"""The one kernel: predict each record, then learn it."""

import math

from consumers.jit import inline, kernel
from online_lr.learners import guard, lms, rls, scores, sgd
from online_lr.learners.lanes import load, store
from online_lr.learners.state import LARGEST, Action, Array, Flag, Floats, Learner, Record


@kernel
def run(
    options: Record,
    models: Array,
    all_columns: Array,
    all_members: Array,
    all_matrices: Floats,
    tickets: Array,
    work: Floats,
    directions: Floats,
    steps: Array,
    x: Floats,
) -> float:
    """Carry out `steps[i]` on the features `x[i]`, in order. Return the last prediction."""
    option, row, d = options[0], work[len(work) - 1], x.shape[1]
    prediction = 0.0
    for i in range(len(steps)):
        step = steps[i]
        model, columns = models[step.key], all_columns[step.key]
        members, matrices = all_members[step.key], all_matrices[step.key]
        usable = _fetch(row, x[i], columns) and abs(step.y) <= LARGEST
        row[d] = step.y

        guesses = load(model.trust, 0)  # Only sgd has any.
        if option.learner == Learner.SGD:
            guesses = sgd.guess(members, row)
            prediction = sgd.blend(model, guesses)
        elif option.learner == Learner.LMS:
            prediction = lms.predict(columns, row)
        else:
            prediction = rls.predict(option, model, columns, matrices[0], row, work[0])
        step.prediction, step.flag = prediction, Flag.NONE
        step.baseline = columns[d].last if model.learned else math.nan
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
        repeat, beyond = guard.compare(model, columns, row)
        forget = False
        if option.guard:
            news = step.action != Action.SAME_LABEL
            step.flag, forget = guard.judge(
                option, model, columns, step.y, error, repeat, beyond, news
            )
            if step.flag > Flag.JUMP:
                continue
            if model.learned == guard.REVIEW_AT and guard.review(model, columns):
                step.flag, forget = Flag.JUMP, True
                sgd.unlearn(columns, members)
        if option.learner == Learner.LMS and lms.diverges(option, columns, row, error):
            step.flag = Flag.DIVERGED
            break

        decay = 0.0 if forget else decay_of(option, model, step.time)
        model.weight, model.time = decay * model.weight + 1.0, step.time
        # A prediction made before anything was learned says nothing of the model.
        scored = not math.isnan(step.baseline)
        if scored:
            scores.score(model, issued_error, step.y - step.baseline)
        informative = scored and not repeat and not forget
        if informative:
            scores.calibrate(option, model, issued_error, step.margin)
            guard.calibrate(model, error)

        if option.learner == Learner.LMS:
            lms.learn(option, columns, row, error)
        elif option.learner == Learner.RLS:
            rls.learn(option, model, columns, matrices[0], row, work[0], decay)
        elif model.weight == 1.0 and option.intercept:
            sgd.start(members, matrices, row)
        else:
            if informative:
                sgd.reweigh(model, issued, step.prediction, issued_error)
            sgd.learn(
                option, model, columns, members, matrices, row, guesses, decay, work, directions
            )
        guard.remember(model, columns, row)
        model.learned += 1
    return prediction


@inline
def _fetch(row: Floats, x: Floats, columns: Array) -> bool:
    """Copy the features and say whether all are usable. The last value stands in for a gap."""
    usable = True
    for j in range(len(x)):
        row[j] = x[j]
        if not abs(x[j]) <= LARGEST:
            row[j], usable = columns[j].last, False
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
