"""Keep bad ticks from doing lasting harm, while still following real jumps.

A record is wild if its error is far beyond the typical one, a price leaps as it never has, or a
value is far outside its range. It is held back. A run of them is a jump, at which the model starts
again, unless it has only met a wider range. Two things undo a wrong call:

- The model from before a jump is kept for a while. It comes back if it predicts well again, where
  the new one fails.
- Ever longer windows of records review the model's past, and start it again if that was wild.
"""

from online_lr.learners.scores import young_gain
from online_lr.learners.state import HIGH, LAST, LEAP, LOW, WINDOW_HIGH, WINDOW_LOW, Context
from online_lr.utils.arrays import LARGEST, Floats, Struct
from online_lr.utils.jit import inline
from online_lr.utils.vectors import LANES, Vector, every, load, maximum, store, where

ORDINARY, WILD, ABSURD = range(3)
"""A record is absurd where no market is likely to have made it."""

WILD_ERROR = 50.0
"""Typical errors, where a value is outside its range. Ordinary shocks reach about 40."""
WILD_ERROR_INSIDE = 500.0
"""The same where every value has been seen before. The franc's jump in 2015 reached 190."""
NEAR, FAR, VERY_FAR = 8.0, 50.0, 2000.0
"""Distances from a column's range, in widths of that range."""
ABSURD_MOVE = 0.3
"""For a price, as a fraction of it."""
LARGEST_SPLIT = 55.0
YOUNG = 12
"""Errors are judged from this age on, and a review's window is at least so long."""
DISORDER = 7
"""How many more wild records it takes to accept a run whose errors do not agree."""
PROBATION = 2000
STUCK_AFTER = 32
"""Live quotes repeat a whole record some 20 times in a row."""
TYPICAL_GAIN = 0.01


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
def is_stuck(context: Context, repeat: bool, new_label: bool) -> bool:
    """Whether whole records repeat, or the target rests for far longer than it ever has."""
    model = context.model
    if context.row[context.width] != context.ranges[LAST, context.width]:
        model.longest_rest, model.rest, model.repeats = max(model.longest_rest, model.rest), 0, 0
        return False
    model.repeats = model.repeats + 1 if repeat else 0
    model.rest += new_label
    frozen = model.rest >= max(STUCK_AFTER, 10 * model.longest_rest) and model.learned > 200
    # A target that never moved is not stuck.
    return bool((model.repeats >= STUCK_AFTER or frozen) and model.tick > 0.0)


@inline
def judge(context: Context, error: float, outside: bool) -> tuple[int, bool]:
    """The verdict on a record, and whether a run of such records would break with the past."""
    model, d, miss = context.model, context.width, abs(error)
    size, move = model.typical_size, abs(context.row[d] - context.ranges[LAST, d])
    is_usual = miss <= min(WILD_ERROR_INSIDE * model.typical_error, ABSURD_MOVE * size)
    if is_usual and not outside and move <= context.ranges[LEAP, d]:
        return ORDINARY, False
    verdict, breaks, is_first_move = (
        judge_features(context) if outside else (ORDINARY, False, False)
    )
    if is_first_move and verdict == ORDINARY:  # Nothing is known of what it does to the target.
        return ORDINARY, False
    of_target, leaps = judge_value(context, d)
    verdict, breaks = max(verdict, of_target), breaks or leaps
    if model.age >= YOUNG and model.tick > 0.0:
        # Neither rounding nor a move of a few ticks is wild, however quiet the feed has been.
        miss, typical = miss - 10.0 * model.tick - 1e-9 * size, _typical_error(model)
        if miss > ABSURD_MOVE * size and size > 60.0 * typical:
            return ABSURD, True
        if miss > (WILD_ERROR if outside else WILD_ERROR_INSIDE) * typical:
            return max(verdict, WILD), True
    return verdict, breaks


@inline
def _typical_error(model: Struct) -> float:
    """Few records say little, so they allow more."""
    return float(model.typical_error * (1.0 + 30.0 / model.age))


@inline
def judge_features(context: Context) -> tuple[int, bool, bool]:
    """The worst that `judge_value` finds, and whether a feature moves for the first time."""
    verdict, leaps, is_first_move = ORDINARY, False, False
    for j in range(context.width):
        low, high = context.ranges[LOW, j], context.ranges[HIGH, j]
        if not low <= context.row[j] <= high:
            own, own_leaps = judge_value(context, j)
            verdict, leaps = max(verdict, own), leaps or own_leaps
            is_first_move |= low == high
    return verdict, leaps, is_first_move


@inline
def judge_value(context: Context, j: int) -> tuple[int, bool]:
    """The verdict on one column's value, and whether it is a price that leaps."""
    age, ranges, value = context.model.age, context.ranges, context.row[j]
    if age < 4 or ranges[LEAP, j] == 0.0:
        return ORDINARY, False
    caution = 1.0 + (100.0 if age < YOUNG else YOUNG) / age  # Few records say little.
    move, distance = (
        abs(value - ranges[LAST, j]),
        max(ranges[LOW, j] - value, value - ranges[HIGH, j]),
    )
    size, leap = abs(ranges[LAST, j]), ranges[LEAP, j]
    # A feature must also leave its range, or a counter that wraps round would leap each time.
    if size > 4.0 * leap and (j == context.width or 4.0 * distance > move):
        verdict = _judge_leap(move, caution * leap, size)
        if verdict != ORDINARY:
            return verdict, True
    width = caution * (ranges[HIGH, j] - ranges[LOW, j])
    return (
        ABSURD if distance > VERY_FAR * width else WILD if distance > FAR * width else ORDINARY,
        False,
    )


@inline
def _judge_leap(move: float, usual: float, size: float) -> int:
    """For a price of this size, beside a usual move. It may bounce within one tick for long, so a
    move of under half a percent is always ordinary."""
    if move > max(4.0 * usual, ABSURD_MOVE * size):
        return ABSURD
    return WILD if move > max(FAR * usual, size / 200.0) else ORDINARY


@inline
def is_near(context: Context) -> bool:
    """Whether every value is ordinary, and in or near its range."""
    near = True
    for j in range(context.width + 1):
        low, high, value = context.ranges[LOW, j], context.ranges[HIGH, j], context.row[j]
        near &= max(low - value, value - high) <= NEAR * (high - low) or high == low
        near &= judge_value(context, j)[0] == ORDINARY
    return near


@inline
def fits(former: Context, error: float) -> bool:
    """Whether the feed is where the model from before a jump, which makes this error, left off."""
    limit = WILD_ERROR / 4.0 * _typical_error(former.model) + 10.0 * former.model.tick
    return bool(abs(error) <= limit) and is_near(former)


@inline
def is_return(model: Struct, former: Struct, error: float, is_wild: bool, new_label: bool) -> bool:
    """For a record that fits the `former` model: whether the new one, with this error, has failed.
    A few records must agree, unless it is still young or finds the record wild."""
    has_failed = abs(error) > WILD_ERROR / 4.0 * _typical_error(former)
    model.returns = model.returns + new_label if has_failed else 0
    return bool(is_wild or model.returns >= (1 if model.age < YOUNG else 3))


@inline
def hold(context: Context, error: float, new_label: bool) -> bool:
    """Count a wild record. Return whether its run has become a jump."""
    model, y = context.model, context.row[context.width]
    if model.held == 0:
        model.held_moves = model.agreeing = 0
    if model.held == 0 or (new_label and (model.held >= PROBATION or not _has_marker(context))):
        agrees = abs(error - model.held_error) <= 0.5 * abs(error)
        model.agreeing = model.agreeing + 1 if agrees else 1
        model.held_moves, model.held_target, model.held_error = model.held_moves + 1, y, error
    model.held += 1
    patience = context.parameters.patience
    return bool(model.agreeing >= patience or model.held_moves >= patience + DISORDER)


@inline
def _has_marker(context: Context) -> bool:
    """Whether a value such as 0, −1 or 999999 stands in for a missing price."""
    d, row = context.width, context.row
    found = row[d] == context.model.held_target and is_no_price(context, d)
    for j in range(d):
        found |= (row[j] == 0.0 or row[j] == -1.0) and is_no_price(context, j)
    return found


@inline
def is_no_price(context: Context, j: int) -> bool:
    """Whether a value is absurd, and beyond what even a split or a crash would make."""
    low, high, value = context.ranges[LOW, j], context.ranges[HIGH, j], context.row[j]
    is_beyond = abs(value) > LARGEST_SPLIT * max(-low, high) or LARGEST_SPLIT * value < low > 0.0
    return bool(is_beyond and judge_value(context, j)[0] == ABSURD)


@inline
def review(context: Context) -> bool:
    """Whether a column has made a leap that the latest window shows to be wild. Open a new one."""
    model, ranges, is_spoilt, has_rested = context.model, context.ranges, False, False
    for j in range(context.width + 1):
        low, high, leap = ranges[WINDOW_LOW, j], ranges[WINDOW_HIGH, j], ranges[LEAP, j]
        width, size = high - low, max(low, -high)
        if width == 0.0:
            has_rested |= leap > 0.0
        elif j == context.width and has_rested:  # A rare event may explain the target's leap.
            pass
        elif size > 2.0 * width > 0.0:  # A price.
            is_spoilt |= _judge_leap(leap, 2.0 * width, size) != ORDINARY
            has_marker = ranges[LOW, j] == 0.0 or ranges[LOW, j] == -1.0
            is_spoilt |= has_marker and low > 0.0 and leap > 0.5 * low and model.age > 8 * YOUNG
        elif width > 0.0:  # What is never negative, such as a volume, has heavy tails.
            is_spoilt |= leap > (VERY_FAR if low >= 0.0 else FAR) * width
        ranges[WINDOW_LOW, j], ranges[WINDOW_HIGH, j] = LARGEST, -LARGEST
    model.review_at = model.age + max(YOUNG, model.age // 4)
    return is_spoilt


@inline
def remember(
    context: Context, error: float, repeat: bool, outside: bool, overlap_weight: float
) -> None:
    """Take in a record that was learned."""
    model, ranges, row = context.model, context.ranges, context.row
    y, move = row[context.width], abs(row[context.width] - ranges[LAST, context.width])
    if model.age == 0:
        for j in range(len(row)):
            ranges[:, j] = row[j]
            ranges[LEAP, j] = 0.0
        model.typical_size, model.review_at = abs(y), 3
    elif not repeat:
        gain = young_gain(model.age, overlap_weight * TYPICAL_GAIN)
        model.typical_error += gain * (abs(error) - model.typical_error)
        model.typical_size += gain * (abs(y) - model.typical_size)
        if move > 0.0:
            model.tick = min(move, model.tick) if model.tick else move
        for at in range(0, len(row), LANES):
            values, last = load(row, at), load(ranges[LAST], at)
            leap = maximum(values - last, last - values)
            store(ranges[LEAP], at, maximum(leap, load(ranges[LEAP], at)))
            store(ranges[LAST], at, values)
            _widen(ranges[WINDOW_LOW], ranges[WINDOW_HIGH], at, values)
            if outside:
                _widen(ranges[LOW], ranges[HIGH], at, values)
    model.age += 1


@inline
def _widen(low: Floats, high: Floats, at: int, values: Vector) -> None:
    store(high, at, maximum(values, load(high, at)))
    store(low, at, where(values < load(low, at), values, load(low, at)))
