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
PATIENCE = 4
"""As the online model does, a rival forecasts "no change" at first: for so many horizons."""

LEVELS, CHANGES, CORRECTION, OWN_PAST = range(4)
"""The forms. The first regresses the target on the features, and the others the target's change:

- on the features' changes;
- on those, and on the last error of the regression on levels;
- in a forecast, on the features, the target's current value and its last move.
"""
MORE_COLUMNS = {CORRECTION: 1, OWN_PAST: 2}
FORM = struct(
    kind="i8",
    every="i8",  # How often the stale fit is renewed; 0 where there is none.
    every_is_time="?",
)
PAST = struct(
    learned="i8",
    time="i8",
    renewed="i8",  # The period in which the stale fit was made.
    lead="i8",  # How many forecasts were made before the first label came.
    target="f8",  # The last one, and the error on it of the regression on levels.
    spread="f8",
    has_last="?",
    is_clean="?",  # Whether the guard passed the last label, so that a change from it is real.
)
LAST, STALE = range(2)
BASE, FRESH_FORECAST, STALE_FORECAST = range(-3, 0)


class Memory(NamedTuple):
    pasts: Array
    rows: Floats
    """Each key's last features, and its stale θ."""
    state: rls.State
    waiting: Floats
    """For each slot, the features as they were regressed on, and then from `BASE` on."""
    scratch: Floats


class Rival:
    """One regression that is refitted at every record. Given `every`, it makes a second prediction
    from a stale fit, which is renewed only so often."""

    def __init__(
        self, names: list[str], settings: Settings, width: int, kind: int, every: Span | None
    ) -> None:
        self.names, self._parameters, self._form = names, parameters(settings), np.zeros(1, FORM)
        period = (int(every.records) or every.micros, bool(every.micros)) if every else (0, False)
        width += MORE_COLUMNS.get(kind, 0)
        self._form[0], row = (kind, *period), padded(width + 1)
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

    def run(self, steps: Array, x: Floats, levels: Floats, predictions: Floats) -> None:
        """After the online model has flagged the steps. `x` has a row for each feature, and
        `predictions` one for each name. `levels` are those of the regression on levels."""
        _walk(self._parameters, self._form, self._memory, steps, (x, levels), predictions)


def all_of(settings: Settings, width: int) -> list[list[Rival]]:
    """In teams, each of which runs in order and begins on levels. The one named `WALK_FORWARD` has
    the online model's own half-life."""
    third = (
        ("with the target's past", OWN_PAST)
        if settings.horizon
        else ("with error correction", CORRECTION)
    )

    def rival(names: list[str], kind: int, half_life: Span | None) -> Rival:
        how = Settings(intercept=settings.intercept, weight=settings.weight, half_life=half_life)
        return Rival(names, how, width, kind, settings.refit_every if names[1:] else None)

    whole, recent = [], []
    for words, kind in (("", LEVELS), ("on changes", CHANGES), third):
        name = f"{WALK_FORWARD} {words}".strip()
        first = f"{name}, all past" if settings.half_life and kind == LEVELS else name
        whole.append(rival([first, f"{name}, now and then"], kind, None))
        recent.append(rival([f"{name}, forgetting"], kind, Span(HALF_LIFE * (width + 1))))
    own = [[rival([WALK_FORWARD], LEVELS, settings.half_life)]] if settings.half_life else []
    return [*own, whole, recent]


@kernel
def _walk(
    parameters: Array,
    forms: Array,
    memory: Memory,
    steps: Array,
    given: tuple[Floats, Floats],
    predictions: Floats,
) -> None:
    form, row, work = forms[0], memory.scratch[0], memory.scratch[1:]
    (x, levels), d = given, memory.state.factor.shape[1]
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
            is_forecast = step.action == Action.FORECAST
            base = (step.baseline if is_forecast else past.target) if form.kind != LEVELS else 0.0
            _regressors(form.kind, past, base, x[:, i], last, row)
            fresh = stale = base + rls.predict(context)[0]
            if form.every:
                stale = base + _stale(form, context, step.time, memory.rows[key, STALE])
            if is_forecast:
                past.lead += past.learned == 0
                if form.kind != LEVELS and past.learned < 2 * (d + 1) + PATIENCE * past.lead:
                    fresh = stale = base
                kept = memory.waiting[step.slot]
                for j in range(d):
                    kept[j] = row[j]
                kept[BASE], kept[FRESH_FORECAST], kept[STALE_FORECAST] = base, fresh, stale
            if is_forecast or step.flag < Flag.ABSURD:
                for j in range(len(x)):
                    last[j] = x[j, i]
                past.target, past.has_last = step.baseline if is_forecast else step.y, True
                if form.kind == CORRECTION and past.learned >= 2 * d:
                    past.spread = step.y - levels[i]
        predictions[len(predictions) - 1, i], predictions[0, i] = stale, fresh
        if step.action != Action.FORECAST and step.flag <= Flag.ABSURD:
            _learn(form, context, step, step.y - base)


@inline
def _regressors(kind: int, past: Struct, base: float, x: Floats, last: Floats, row: Floats) -> None:
    d, of_changes = len(x), kind in (CHANGES, CORRECTION)
    for j in range(d):
        row[j] = (x[j] - last[j]) * past.has_last if of_changes else x[j]
    if kind == CORRECTION:
        row[d] = past.spread
    elif kind == OWN_PAST:
        move = base - past.target
        row[d], row[d + 1] = base, move if past.has_last and not math.isnan(move) else 0.0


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
    if form.kind != LEVELS:
        is_sound = step.flag == Flag.NONE and past.is_clean and not math.isnan(target)
    past.is_clean = step.flag != Flag.OUTLIER and step.flag != Flag.ABSURD
    if is_sound:
        decay, nothing = decay_of(context.parameters, past, step.time), broadcast(0.0)
        context.row[context.width] = target
        rls.learn(context, Update(0.0, nothing, 0.0, nothing, decay, True, 1.0, False, step.weight))
        past.learned, past.time = past.learned + 1, step.time
