"""Tell a bad tick from a real jump, and notice a stuck feed.

A record is wild if its error is far beyond the typical one, or one of its values far outside all
that came before. A wild record is held back. A run of them is a jump, and is learned.
"""

from online_lr.learners.state import HIGH, INNER_HIGH, INNER_LOW, LAST, LOW, Context
from online_lr.schema.steps import Flag
from online_lr.utils.arrays import LARGEST, Struct
from online_lr.utils.jit import inline
from online_lr.utils.vectors import LANES, every, load, store

WILD = 50.0
"""Typical errors, where a value is outside its range. Ordinary shocks reach about 40."""
WILD_INSIDE = 500.0
"""The same where every value has been seen before. The franc's jump in 2015 reached 190."""
STUCK_AFTER = 32
"""Live quotes repeat a whole record some 20 times in a row."""
REVIEW_AT = 12
"""The first records cannot be judged as they come. They are looked back on after so many."""
UNFORESEEN = -1.0
"""Nothing is known of what such a feature does to the target, so no error is wild."""
DISORDER = 7
"""How many more wild records it takes to accept a run whose errors do not agree."""


@inline
def compare(context: Context) -> tuple[bool, bool]:
    """Whether the record repeats the last one, and whether a value is unusable or out of range."""
    ranges, same, inside = context.ranges, context.model.learned > 0, True
    for at in range(0, len(context.row), LANES):
        values = load(context.row, at)
        same &= every(values == load(ranges[LAST], at))
        inside &= every(load(ranges[LOW], at) <= values) & every(values <= load(ranges[HIGH], at))
    return same, not inside


@inline
def screen(
    context: Context, error: float, repeat: bool, outside: bool, new_label: bool
) -> tuple[Flag, bool, bool]:
    """The record's flag, whether the past should be forgotten, and whether it was spoilt too.

    `new_label` is false for a label that has been judged already, with another forecast.
    """
    model, y = context.model, context.row[context.width]
    if not context.parameters.guard:
        return Flag.NONE, False, False
    if _is_stuck(model, repeat, y == context.ranges[LAST, context.width], new_label):
        model.held = 0
        return Flag.STUCK, False, False
    beyond = _widths_beyond(context) if outside else 0.0
    flag, forget = _judge(context.parameters, model, y, error, beyond, new_label)
    if model.learned == REVIEW_AT and flag <= Flag.JUMP and _review(context):
        return Flag.JUMP, True, True
    return flag, forget, False


@inline
def _widths_beyond(context: Context) -> float:
    """How far the farthest value is outside its range, in widths of that range.

    It is `UNFORESEEN` where a feature moves for the first time and the others are as usual.
    """
    ranges, row, d = context.ranges, context.row, context.width
    beyond, first_move = 0.0, False
    for j in range(d + 1):
        if j == d and first_move and beyond < 1.0:
            return UNFORESEEN
        low, high = ranges[LOW, j], ranges[HIGH, j]
        if high > low:
            beyond = max(beyond, max(low - row[j], row[j] - high) / (high - low))
        first_move |= high == low and row[j] != low
    return beyond


@inline
def _is_stuck(model: Struct, repeat: bool, flat: bool, new_label: bool) -> bool:
    """Whether whole records repeat, or the target rests for far longer than it ever has."""
    if not flat:
        model.longest_rest, model.rest, model.repeats = max(model.longest_rest, model.rest), 0, 0
        return False
    model.repeats = model.repeats + 1 if repeat else 0
    model.rest += new_label
    frozen = model.rest >= max(STUCK_AFTER, 10 * model.longest_rest) and model.learned > 200
    # A target that never moved is not stuck.
    return bool((model.repeats >= STUCK_AFTER or frozen) and model.tick > 0.0)


@inline
def _judge(
    parameters: Struct, model: Struct, y: float, error: float, beyond: float, new_label: bool
) -> tuple[Flag, bool]:
    missed = far = False
    if beyond != UNFORESEEN and (beyond or abs(error) > WILD_INSIDE * model.typical_error):
        # Few records say little, so they allow more. The first ones are reviewed later.
        youth = 1.0 + (100.0 if model.learned < REVIEW_AT else REVIEW_AT) / model.learned
        far = model.learned >= 4 and beyond > WILD * youth
        # Neither rounding nor a move of a few ticks is absurd, however quiet the feed has been.
        limit = (WILD if beyond else WILD_INSIDE) * model.typical_error
        limit = limit * (1.0 + 30.0 / model.calibrated) + 10.0 * model.tick + 1e-9 * abs(y)
        missed = model.calibrated >= REVIEW_AT and model.tick > 0.0 and abs(error) > limit
    if not (missed or far):
        model.held = 0
        return Flag.NONE, False

    if new_label or model.held == 0:
        agrees = abs(error - model.held_error) <= 0.5 * abs(error) or not missed
        model.agreeing = model.agreeing + 1 if agrees and model.held else 1
        model.held += 1
        model.held_error = error
    shifted = model.agreeing >= parameters.patience
    if not shifted and model.held < parameters.patience + DISORDER:
        return Flag.OUTLIER, False

    # After a shift, a shift back is still wild. After disorder, such errors are the norm.
    typical = abs(error) / (2.0 * WILD_INSIDE if shifted else 4.0)
    model.typical_error = max(model.typical_error, typical)
    model.held = 0
    model.jumps += 1
    return Flag.JUMP, missed


@inline
def _review(context: Context) -> bool:
    """Whether one of the first records stands absurdly far from all the others. If so, it is
    taken out of the ranges and the typical errors."""
    ranges, spoilt = context.ranges, False
    for j in range(ranges.shape[1]):
        low, high = ranges[INNER_LOW, j], ranges[INNER_HIGH, j]
        if 0.0 < 4.0 * WILD * (high - low) < max(low - ranges[LOW, j], ranges[HIGH, j] - high):
            ranges[LOW, j], ranges[HIGH, j], spoilt = low, high, True
    if spoilt:
        context.model.calibrated = 0
        context.model.jumps += 1
    return spoilt


@inline
def remember(context: Context, outside: bool) -> None:
    """Take in the values of a record that was learned."""
    model, ranges, row, d = context.model, context.ranges, context.row, context.width
    move = abs(row[d] - ranges[LAST, d])
    if move > 0.0 and (move < model.tick or model.tick == 0.0) and model.learned:
        model.tick = move
    for at in range(0, len(row), LANES):
        store(ranges[LAST], at, load(row, at))
    if outside or model.learned < REVIEW_AT:
        low, high = ranges[LOW], ranges[HIGH]
        for j in range(d + 1):
            if model.learned == 0:
                low[j] = high[j] = row[j]
                ranges[INNER_LOW, j], ranges[INNER_HIGH, j] = LARGEST, -LARGEST
            elif model.learned < REVIEW_AT:
                ranges[INNER_LOW, j] = min(ranges[INNER_LOW, j], max(low[j], row[j]))
                ranges[INNER_HIGH, j] = max(ranges[INNER_HIGH, j], min(high[j], row[j]))
            low[j], high[j] = min(low[j], row[j]), max(high[j], row[j])
