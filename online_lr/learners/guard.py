"""Tell a bad tick from a real jump, and notice a stuck feed.

A record is wild if its error is far beyond the typical one, or one of its values far outside all
that came before. A wild record is held back. A run of them is a jump, and is learned.
"""

import math

from consumers.jit import inline
from online_lr.learners.scores import young_gain
from online_lr.learners.state import Array, Flag, Floats, Record

WILD = 50.0
"""Typical errors, where a value is outside its range. Ordinary shocks reach about 40."""
WILD_INSIDE = 500.0
"""The same where every value has been seen before. The franc's jump in 2015 reached 190."""
STUCK_AFTER = 32
"""Live quotes repeat a whole record some 20 times in a row."""
REVIEW_AT = 12
"""The first records cannot be judged as they come. They are looked back on after so many."""
DISORDER = 7
"""How many more wild records it takes to accept a run whose errors do not agree."""


@inline
def compare(model: Record, columns: Array, row: Floats) -> tuple[bool, float]:
    """Whether the record repeats the last one, and by how many widths a value leaves its range."""
    repeat, beyond = model.learned > 0, 0.0
    for j in range(len(columns)):
        column, value = columns[j], row[j]
        repeat &= value == column.last
        if (value < column.low or value > column.high) and column.high > column.low:
            excess = max(column.low - value, value - column.high)
            beyond = max(beyond, excess / (column.high - column.low))
    return repeat, beyond


@inline
def judge(
    options: Record,
    model: Record,
    columns: Array,
    y: float,
    error: float,
    repeat: bool,
    beyond: float,
    news: bool,
) -> tuple[Flag, bool]:
    """The record's flag, and whether the past should be forgotten.

    `news` is false for a label that has been judged already, with another forecast.
    """
    model.repeats = model.repeats + 1 if repeat else 0
    if model.repeats >= STUCK_AFTER and model.tick > 0.0:  # A target that never moved is not stuck.
        model.held = 0
        return Flag.STUCK, False

    missed = far = False
    if beyond or abs(error) > WILD_INSIDE * model.typical_error:
        youth = 1.0 + 100.0 / model.learned  # Few records say little, so they allow more.
        far = model.learned >= 4 and beyond > WILD * youth
        # Neither rounding nor a move of a few ticks is absurd, however quiet the feed has been.
        limit = (WILD if beyond else WILD_INSIDE) * model.typical_error * youth**0.5
        limit += 10.0 * model.tick + 1e-9 * abs(y)
        ready = model.learned >= REVIEW_AT + 2 * len(columns) and model.tick > 0.0
        missed = ready and abs(error) > limit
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
def review(model: Record, columns: Array) -> bool:
    """Whether one of the first records stands absurdly far from all the others. If so, it is
    taken out of the ranges and of the typical errors."""
    spoilt = False
    for column in columns:
        allowed = 4.0 * WILD * (column.inner_high - column.inner_low)
        excess = max(column.inner_low - column.low, column.high - column.inner_high)
        if 0.0 < allowed < excess:
            column.low, column.high, spoilt = column.inner_low, column.inner_high, True
    if spoilt:
        model.calibrated = 0
        model.jumps += 1
    return spoilt


@inline
def calibrate(model: Record, error: float) -> None:
    model.typical_error += max(0.01, young_gain(model)) * (abs(error) - model.typical_error)


@inline
def remember(model: Record, columns: Array, row: Floats) -> None:
    """Take in the values of a record that was learned."""
    d = len(columns) - 1
    if model.learned < REVIEW_AT:
        for j in range(d + 1):
            column = columns[j]
            if model.learned == 0:
                column.last = column.low = column.high = row[j]
                column.inner_low, column.inner_high = math.inf, -math.inf
            else:
                column.inner_low = min(column.inner_low, max(column.low, row[j]))
                column.inner_high = max(column.inner_high, min(column.high, row[j]))
    move = abs(row[d] - columns[d].last)
    if move > 0.0 and (move < model.tick or model.tick == 0.0):
        model.tick = move
    for j in range(d + 1):
        column = columns[j]
        column.last = row[j]
        if row[j] < column.low or row[j] > column.high:
            column.low, column.high = min(column.low, row[j]), max(column.high, row[j])
