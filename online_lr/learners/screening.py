"""Act on the guard's verdicts: hold a record back, start again, or go back to the former model."""

from types import ModuleType

from online_lr.learners import guard, scores, shrinkage
from online_lr.learners.state import Context, Memory, spare_row
from online_lr.schema.steps import Action, Flag
from online_lr.utils.arrays import Struct
from online_lr.utils.jit import inline
from online_lr.utils.vectors import copy_row, select

MOST_REFUSED = 200
"""So many bad ticks in a row are held back, rather than let them make a learner diverge."""


@inline
def screen(
    learner: ModuleType,
    memory: Memory,
    context: Context,
    step: Struct,
    error: float,
    repeat: bool,
    outside: bool,
) -> bool:
    """Flag a record, and act on a jump. Return whether what was learned is to be discarded."""
    model, new_label = context.model, step.action != Action.SAME_LABEL
    if guard.is_stuck(context, repeat, new_label):
        step.flag, model.held, model.in_doubt = Flag.STUCK, 0, False
        return False
    verdict, breaks = guard.judge(context, error, outside)
    is_wild, diverges = verdict != guard.ORDINARY, learner.diverges(context, error)
    if not (is_wild or diverges or model.held or model.probation or model.age >= model.review_at):
        return False

    is_near_former, fits_former = _ask_former(learner, memory, context, step)
    former = memory.models[spare_row(memory, step.key)]
    is_back = fits_former and guard.is_return(model, former, error, is_wild, new_label)
    is_held = is_wild and not (is_back or guard.hold(context, error, new_label))
    if diverges and not (is_held or is_back):
        model.held += not is_wild
        is_held = model.held <= MOST_REFUSED and not (is_near_former and guard.is_near(context))
        if not is_held:
            step.flag = Flag.DIVERGED
            return False
    if is_held:
        _hold_back(memory, model, step, verdict)
        return False

    _end_run(memory, model, step, is_wild or is_back)
    is_spoilt = not is_wild and model.age >= model.review_at and guard.review(context)
    if is_back or (is_spoilt and fits_former):
        _copy_model(memory, step, step.key, spare_row(memory, step.key))
    elif is_spoilt or breaks:
        _start_again(memory, model, step, is_spoilt)
    elif not is_wild:
        model.probation -= model.probation > 0
        return False
    step.flag, model.jumps = Flag.JUMP, model.jumps + 1
    scores.admit(memory.scores[step.key])
    return bool(model.age == 0 and (is_spoilt or step.confirms or verdict == guard.ABSURD))


@inline
def _ask_former(
    learner: ModuleType, memory: Memory, context: Context, step: Struct
) -> tuple[bool, bool]:
    """Whether a record is near the range of any model from before a jump, and whether it fits."""
    if not context.model.probation:
        return True, False
    spare = spare_row(memory, step.key)
    parts = memory.models[spare], memory.ranges[spare], select(memory.state, spare)
    former = Context(
        context.parameters,
        *parts,
        context.width,
        context.row,
        context.work,
        context.history,
        context.key,
    )
    fits = guard.fits(former, step.y - learner.predict(former)[0])
    learner.predict(context)  # It may leave things in `work` for `learn`.
    context.model.returns *= fits
    return guard.is_near(former), fits


@inline
def _hold_back(memory: Memory, model: Struct, step: Struct, verdict: int) -> None:
    """From the first absurd record of a run, its scores go to the spare row."""
    if verdict == guard.ABSURD and not model.in_doubt:
        copy_row((memory.scores,), spare_row(memory, step.key), step.key)
        model.in_doubt = step.doubts = True
    step.flag = Flag.ABSURD if model.in_doubt else Flag.OUTLIER


@inline
def _end_run(memory: Memory, model: Struct, step: Struct, was_real: bool) -> None:
    if model.in_doubt and was_real:
        copy_row((memory.scores,), step.key, spare_row(memory, step.key))
        step.confirms = True
    model.held, model.in_doubt = 0, False


@inline
def _start_again(memory: Memory, model: Struct, step: Struct, is_spoilt: bool) -> None:
    """The model is kept as the former one, unless it is spoilt or has not proved itself."""
    if not (is_spoilt or model.probation):
        _copy_model(memory, step, spare_row(memory, step.key), step.key)
        model.probation = min(4 * model.age, guard.PROBATION)
    model.age = model.returns = 0
    model.calibrated, model.since = model.calibrated * (not is_spoilt), model.learned
    shrinkage.reset(model)


@inline
def _copy_model(memory: Memory, step: Struct, target: int, source: int) -> None:
    """To or from a key's spare row. Its counts go on as they are."""
    model = memory.models[step.key]
    learned, jumps = model.learned, model.jumps
    copy_row((memory.models, memory.ranges), target, source)
    copy_row(memory.state, target, source)
    model.learned, model.since, model.jumps = learned, learned, jumps
