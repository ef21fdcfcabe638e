"""Numbers held as the sum of two floats, good to about 32 digits. They may be `Lanes`."""

from consumers.jit import inline
from online_lr.learners.lanes import Lanes, fma


@inline
def add(a: Lanes, a_low: Lanes, b: Lanes, b_low: Lanes) -> tuple[Lanes, Lanes]:
    high = a + b
    b_taken = high - a
    return _tidy(high, (a - (high - b_taken)) + (b - b_taken) + (a_low + b_low))


@inline
def multiply(a: Lanes, a_low: Lanes, b: Lanes, b_low: Lanes) -> tuple[Lanes, Lanes]:
    return _tidy(a * b, fma(a, b, 0.0 - a * b) + (a * b_low + a_low * b))


@inline
def reciprocal(a: float, a_low: float) -> tuple[Lanes, Lanes]:
    guess = 1.0 / a
    return _tidy(guess, guess * (fma(-a, guess, 1.0) - a_low * guess))


@inline
def _tidy(high: Lanes, low: Lanes) -> tuple[Lanes, Lanes]:
    whole = high + low
    return whole, low - (whole - high)
