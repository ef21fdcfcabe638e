"""The commands' options, as typed keywords. A test holds them to the one table."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Literal, TypedDict

type Names = str | Sequence[str]
type Duration = str | timedelta
"""Such as "5m"."""


class ReadingOptions(TypedDict, total=False):
    target: Names
    features: Names
    time: Names
    key: str
    where: Names | dict[str, object]
    horizon: int | Duration
    max_gap: Duration
    join: str
    price: str
    max_age: Duration
    bar: Duration
    decimal: Literal["point", "comma"]
    dates: Literal["day-first", "month-first"]
    time_unit: Literal["s", "ms", "us", "ns"]
    missing: Names
    order: Literal["oldest-first", "newest-first", "time"]
    strict: bool
    lenient: bool
    max_keys: int


class ModelOptions(ReadingOptions, total=False):
    learner: Literal["sgd", "rls", "lms"]
    learning_rate: float
    half_life: float | Duration
    window: int | Duration
    ridge: float
    weight: str
    intercept: bool
    guard: bool
    coverage: float
    expire: Duration
    theta: bool
