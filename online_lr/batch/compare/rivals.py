"""The offline rivals: least squares on past records alone, in the forms that a quant would try."""

import math
from typing import NamedTuple

import numpy as np

from online_lr.learners import rls
from online_lr.learners.loop import decay_of
from online_lr.learners.state import Context, Update, parameters
from online_lr.schema.results import WALK_FORWARD
from online_lr.schema.steps import Action, Flag
from online_lr.settings import Settings
from online_lr.settings.values import Span
from online_lr.utils.arrays import Array, Floats, Struct, grown, struct, zeros
from online_lr.utils.jit import inline, kernel
from online_lr.utils.vectors import broadcast, padded, select

HALF_LIFE = 25
"""Records for each coefficient. Where nothing drifts, that adds under 1% to the RMSE."""
HISTORY = 100
"""A nightly job would start from some history, so until then a stale fit is kept up to date."""

FORM = struct(
    target_changes="?",
    feature_changes="?",
    every="i8",  # How often the stale fit is renewed; 0 where there is none.
    every_is_time="?",
)
PAST = struct(
    learned="i8",
    time="i8",
    renewed="i8",  # The period in which the stale fit was made.
    has_last="?",
    is_clean="?",  # Whether the guard passed the last label, so that a change from it is real.
)
LAST, STALE = range(2)
BASE, FRESH_FORECAST, STALE_FORECAST = range(-3, 0)


class Memory(NamedTuple):
    pasts: Array
    rows: Floats
    """Each key's last record, and its stale θ."""
    state: rls.State
    waiting: Floats
    """For each slot, the features as they were regressed on, and then from `BASE` on."""
    scratch: Floats


class Rival:
    """One regression that is refitted at every record. Given `every`, it makes a second prediction
    from a stale fit, which is renewed only so often."""

    def __init__(
        self,
        names: list[str],
        settings: Settings,
        width: int,
        changes: tuple[bool, bool],
        every: Span | None = None,
    ) -> None:
        self.names, self._parameters, self._form = names, parameters(settings), np.zeros(1, FORM)
        period = (int(every.records) or every.micros, bool(every.micros)) if every else (0, False)
        self._form[0], row = (*changes, *period), padded(width + 1)
        state, waiting = rls.Rls(settings, width).allocate(), zeros((0, width - BASE))
        self._memory = Memory(
            zeros((0,), PAST), zeros((0, 2, row)), state, waiting, zeros((5, row))
        )

    def reserve(self, keys: int, slots: int) -> None:
        old = self._memory
        self._memory = old._replace(
            pasts=grown(old.pasts, keys),
            rows=grown(old.rows, keys),
            state=rls.State(*(grown(each, keys) for each in old.state)),
            waiting=grown(old.waiting, slots),
        )

    def run(self, steps: Array, x: Floats, predictions: Floats) -> None:
        """After the online model has flagged the steps. `predictions` has a row for each name."""
        columns = np.ascontiguousarray(x.T)
        _walk(self._parameters, self._form, self._memory, steps, columns, predictions)


def all_of(settings: Settings, width: int) -> list[Rival]:
    """The one named `WALK_FORWARD` is on levels, and has the online model's own half-life."""
    forms = {WALK_FORWARD: (False, False), f"{WALK_FORWARD} on changes": (True, True)}
    if settings.horizon:
        forms[f"{WALK_FORWARD} on the target's change"] = (True, False)

    def forgetting(half_life: Span | None) -> Settings:
        return Settings(intercept=settings.intercept, weight=settings.weight, half_life=half_life)

    rivals = []
    if settings.half_life:
        rivals.append(Rival([WALK_FORWARD], forgetting(settings.half_life), width, (False, False)))
    for name, changes in forms.items():
        whole = f"{name}, all past" if settings.half_life and name == WALK_FORWARD else name
        names, recent = [whole, f"{name}, now and then"], Span(HALF_LIFE * (width + 1))
        rivals.append(Rival(names, forgetting(None), width, changes, settings.refit_every))
        rivals.append(Rival([f"{name}, forgetting"], forgetting(recent), width, changes))
    return rivals


@kernel
def _walk(
    parameters: Array, forms: Array, memory: Memory, steps: Array, x: Floats, predictions: Floats
) -> None:
    form, d, row, work = forms[0], len(x), memory.scratch[0], memory.scratch[1:]
    for i in range(len(steps)):
        step = steps[i]
        key = np.uint32(step.key)
        past, last, state = memory.pasts[key], memory.rows[key, LAST], select(memory.state, key)
        context = Context(parameters[0], past, work, state, d, row, work, (), key)
        if step.action >= Action.LABEL:
            kept = memory.waiting[step.slot]
            for j in range(d):
                row[j] = kept[j]
            rls.predict(context)
            base, fresh, stale = kept[BASE], kept[FRESH_FORECAST], kept[STALE_FORECAST]
        else:
            is_forecast, base = step.action == Action.FORECAST, 0.0
            if form.target_changes:
                base = step.baseline if is_forecast else last[d]
            for j in range(d):
                row[j] = (x[j, i] - last[j]) * past.has_last if form.feature_changes else x[j, i]
            fresh = stale = base + rls.predict(context)[0]
            if form.every:
                stale = base + _stale(form, context, step.time, memory.rows[key, STALE])
            if is_forecast:
                kept = memory.waiting[step.slot]
                for j in range(d):
                    kept[j] = row[j]
                kept[BASE], kept[FRESH_FORECAST], kept[STALE_FORECAST] = base, fresh, stale
            if is_forecast or step.flag < Flag.ABSURD:
                for j in range(d):
                    last[j] = x[j, i]
                last[d], past.has_last = step.y, True
        predictions[len(predictions) - 1, i], predictions[0, i] = stale, fresh
        if step.action != Action.FORECAST and step.flag <= Flag.ABSURD:
            _learn(form, context, step, step.y - base)


@inline
def _stale(form: Struct, context: Context, time: int, theta: Floats) -> float:
    past = context.model
    period = (time if form.every_is_time else past.learned) // form.every
    if period != past.renewed or past.learned <= HISTORY:
        past.renewed = period
        rls.coefficients(context, theta)
    prediction = theta[0]
    for j in range(context.width):
        prediction += theta[1 + j] * context.row[j]
    return float(prediction)


@inline
def _learn(form: Struct, context: Context, step: Struct, target: float) -> None:
    """What the guard holds back, a rival does not learn either. Nor is a jump a change to learn."""
    past, is_sound = context.model, step.flag <= Flag.JUMP
    if form.target_changes:
        is_sound = step.flag == Flag.NONE and past.is_clean and not math.isnan(target)
    past.is_clean = step.flag != Flag.OUTLIER and step.flag != Flag.ABSURD
    if is_sound:
        decay, nothing = decay_of(context.parameters, past, step.time), broadcast(0.0)
        context.row[context.width] = target
        rls.learn(context, Update(0.0, nothing, 0.0, nothing, decay, True, 1.0, False, step.weight))
        past.learned, past.time = past.learned + 1, step.time
