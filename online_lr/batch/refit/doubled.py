"""Numbers held as the sum of two floats, good to about 32 digits. They may be vectors."""

from online_lr.utils.jit import inline
from online_lr.utils.vectors import Vector, fma


@inline
def add(a: Vector, a_low: Vector, b: Vector, b_low: Vector) -> tuple[Vector, Vector]:
    high = a + b
    b_taken = high - a
    return _tidy(high, (a - (high - b_taken)) + (b - b_taken) + (a_low + b_low))


@inline
def multiply(a: Vector, a_low: Vector, b: Vector, b_low: Vector) -> tuple[Vector, Vector]:
    return _tidy(*_product(a, a_low, b, b_low))


@inline
def add_product(
    a: Vector, a_low: Vector, b: Vector, b_low: Vector, c: Vector, c_low: Vector
) -> tuple[Vector, Vector]:
    """a + bc."""
    return add(a, a_low, *_product(b, b_low, c, c_low))


@inline
def reciprocal(a: float, a_low: float) -> tuple[Vector, Vector]:
    guess = 1.0 / a
    return _tidy(guess, guess * (fma(-a, guess, 1.0) - a_low * guess))


@inline
def _product(a: Vector, a_low: Vector, b: Vector, b_low: Vector) -> tuple[Vector, Vector]:
    return a * b, fma(a, b_low, fma(a_low, b, fma(a, b, 0.0 - a * b)))


@inline
def _tidy(high: Vector, low: Vector) -> tuple[Vector, Vector]:
    whole = high + low
    return whole, low - (whole - high)
