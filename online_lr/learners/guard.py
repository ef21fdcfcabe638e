"""Tell a bad tick from a real jump, and notice a stuck feed.

A record is wild if its error is far beyond the typical one, or one of its values far outside all
that came before. A wild record is held back. A run of them is a jump, and is learned.
"""

from consumers.jit import inline
from online_lr.learners.lanes import larger, load, magnitude, store, total
from online_lr.learners.state import (
    HIGH,
    INNER_HIGH,
    INNER_LOW,
    LANES,
    LARGEST,
    LAST,
    LOW,
    Flag,
    Floats,
    Record,
)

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
def compare(columns: Floats, row: Floats) -> tuple[bool, bool]:
    """Whether the record repeats the last one, and whether a value is unusable or out of range."""
    moved = outside = 0.0 * load(row, 0)
    for at in range(0, len(row), LANES):
        values = load(row, at)
        moved += magnitude(values - load(columns[LAST], at))
        outside += larger(
            larger(load(columns[LOW], at) - values, 0.0), values - load(columns[HIGH], at)
        )
    return total(moved) == 0.0, total(outside) != 0.0


@inline
def widths_beyond(columns: Floats, row: Floats, d: int) -> float:
    """How far the farthest value is outside its range, in widths of that range.

    It is `UNFORESEEN` where a feature moves for the first time and the others are as usual.
    """
    beyond, first_move = 0.0, False
    for j in range(d + 1):
        if j == d and first_move and beyond < 1.0:
            return UNFORESEEN
        low, high = columns[LOW, j], columns[HIGH, j]
        if high > low:
            beyond = max(beyond, max(low - row[j], row[j] - high) / (high - low))
        first_move |= high == low and row[j] != low
    return beyond


@inline
def is_stuck(model: Record, repeat: bool, flat: bool, news: bool) -> bool:
    """Whether whole records repeat, or the target rests for far longer than it ever has."""
    model.repeats = model.repeats + 1 if repeat else 0
    if not flat:
        model.longest_rest, model.rest = max(model.longest_rest, model.rest), 0
    model.rest += flat and news
    frozen = model.rest >= max(STUCK_AFTER, 10 * model.longest_rest) and model.learned > 200
    # A target that never moved is not stuck.
    return bool((model.repeats >= STUCK_AFTER or frozen) and model.tick > 0.0)


@inline
def judge(
    options: Record,
    model: Record,
    y: float,
    error: float,
    beyond: float,
    news: bool,
) -> tuple[Flag, bool]:
    """The record's flag, and whether the past should be forgotten.

    `news` is false for a label that has been judged already, with another forecast.
    """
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

    if news or model.held == 0:
        agrees = abs(error - model.held_error) <= 0.5 * abs(error) or not missed
        model.agreeing = model.agreeing + 1 if agrees and model.held else 1
        model.held += 1
        model.held_error = error
    shifted = model.agreeing >= options.patience
    if not shifted and model.held < options.patience + DISORDER:
        return Flag.OUTLIER, False

    # After a shift, a shift back is still wild. After disorder, such errors are the norm.
    typical = abs(error) / (2.0 * WILD_INSIDE if shifted else 4.0)
    model.typical_error = max(model.typical_error, typical)
    model.held = 0
    model.jumps += 1
    return Flag.JUMP, missed


@inline
def review(model: Record, columns: Floats) -> bool:
    """Whether one of the first records stands absurdly far from all the others. If so, it is
    taken out of the ranges and of the typical errors."""
    spoilt = False
    for j in range(columns.shape[1]):
        low, high = columns[INNER_LOW, j], columns[INNER_HIGH, j]
        if 0.0 < 4.0 * WILD * (high - low) < max(low - columns[LOW, j], columns[HIGH, j] - high):
            columns[LOW, j], columns[HIGH, j], spoilt = low, high, True
    if spoilt:
        model.calibrated = 0
        model.jumps += 1
    return spoilt


@inline
def remember(model: Record, columns: Floats, row: Floats, d: int, outside: bool) -> None:
    """Take in the values of a record that was learned."""
    move = abs(row[d] - columns[LAST, d])
    if move > 0.0 and (move < model.tick or model.tick == 0.0) and model.learned:
        model.tick = move
    for at in range(0, len(row), LANES):
        store(columns[LAST], at, load(row, at))
    if outside or model.learned < REVIEW_AT:
        low, high = columns[LOW], columns[HIGH]
        for j in range(d + 1):
            if model.learned == 0:
                low[j] = high[j] = row[j]
                columns[INNER_LOW, j], columns[INNER_HIGH, j] = LARGEST, -LARGEST
            elif model.learned < REVIEW_AT:
                columns[INNER_LOW, j] = min(columns[INNER_LOW, j], max(low[j], row[j]))
                columns[INNER_HIGH, j] = max(columns[INNER_HIGH, j], min(high[j], row[j]))
            low[j], high[j] = min(low[j], row[j]), max(high[j], row[j])
