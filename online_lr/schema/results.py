"""The results of commands. Their fields are the keys that `--json` prints.

A figure that is not known is NaN, which JSON shows as null. A field that does not apply to a
result is None by default, and is left out.
"""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import asdict, replace

from online_lr.schema.counts import Counts
from online_lr.schema.records import Columns
from online_lr.utils.arrays import Array, Floats

ONLINE, WALK_FORWARD, HINDSIGHT = "online", "walk-forward", "hindsight"
NO_CHANGE, MEAN, RIVER = "no change", "mean", "river"


class Value(msgspec.Struct, frozen=True, omit_defaults=True):
    def as_json(self) -> dict[str, Any]:
        """As the dicts and lists that `json.loads` would give."""
        return msgspec.json.decode(msgspec.json.encode(self), type=dict[str, Any])


class Equation(Value, frozen=True):
    intercept: float
    coefficients: dict[str, float]


class Estimate(Equation, frozen=True, kw_only=True):
    standard_errors: dict[str, float] | None = None
    intercept_standard_error: float | None = None


class Unshrunk(Estimate, frozen=True, kw_only=True):
    """A forecasting learner's own θ."""

    weight: float
    """How much it counts in the forecasts, from 0 to 1."""


class WithoutFew(Equation, frozen=True):
    """A fit without the few records that decide the whole one."""

    left_out: int


class ModelResult(Estimate, frozen=True, kw_only=True):
    """One key's θ and errors."""

    key: str | None
    learned: int
    scored: int
    rmse: float
    mae: float
    baseline_rmse: float
    mean_rmse: float
    target: str | None = None
    """Where the run has several."""

    @property
    def label(self) -> str | None:
        """What tells it from the other models of its run."""
        return " ".join(filter(None, (self.key, self.target))) or None


class OnlineModel(ModelResult, frozen=True, kw_only=True):
    recent_rmse: float
    recent_mae: float
    recent_baseline_rmse: float
    recent_mean_rmse: float
    noise: float
    jumps: int
    unshrunk: Unshrunk | None = None


class NeweyWest(Value, frozen=True):
    """Standard errors that allow for errors that are correlated, over so many records."""

    lags: int
    standard_errors: dict[str, float]
    intercept_standard_error: float


class FittedModel(ModelResult, frozen=True, kw_only=True):
    r_squared: float
    residual_sd: float
    collinear: dict[str, list[str]]
    newey_west: NeweyWest
    without_influential: WithoutFew | None = None


class Result[M: ModelResult](Value, frozen=True, kw_only=True):
    records: int
    learned: int
    skipped: dict[str, int]
    waiting: int
    target: str | None
    models: Sequence[M]
    learner: str | None = None
    targets: dict[str, dict[str, Any]] | None = None
    """The counts of each, where there are several. Those above are the first one's."""

    @staticmethod
    def of(counts: Counts, target: str | None, models: Sequence[M], learner: str) -> Result[M]:
        totals: dict[str, Any] = asdict(counts) | {"skipped": dict(sorted(counts.skipped.items()))}
        ordered = sorted(models, key=lambda model: model.key or "")
        return Result(
            **totals, waiting=counts.waiting, target=target, models=ordered, learner=learner
        )

    @property
    def counts(self) -> Counts:
        return Counts(self.records, self.learned, self.skipped)

    @property
    def is_keyed(self) -> bool:
        return any(model.label is not None for model in self.models[:1])

    def busiest(self, most: int) -> list[M]:
        """The models that have learned most, still in the order of their keys."""
        chosen = sorted(self.models, key=lambda model: -model.learned)[:most]
        return sorted(chosen, key=lambda model: model.key or "")


class GroupResult(Result[OnlineModel], frozen=True, kw_only=True):
    partitions: list[int]
    split_keys: dict[str, list[int]]


class Refit(Result[FittedModel], frozen=True, kw_only=True):
    method: str
    converged: bool | None = None
    iterations: int | None = None
    cost_curve: list[tuple[int, float]] | None = None
    checkpoint: str | None = None


class Verdict(Value, frozen=True):
    against: str
    winner: str | None
    statistic: float
    p_value: float
    verdict: str
    adjusted_p_value: float
    """Allowing for the other keys."""
    gain: float
    """The share by which the online RMSE is lower, in the geometric mean of the periods."""
    gain_interval: tuple[float, float]
    overall_gain: float
    periods: int
    periods_won: float


class Skill(Value, frozen=True):
    """Of the online model, in moves from the better baseline's prediction."""

    against: str
    r_squared: float
    hit_rate: float
    correlation: float
    coverage: float


class Period(Value, frozen=True):
    scored: int
    rmse: float
    rival_rmse: float
    baseline_rmse: float
    skill: Skill


class Tried(Value, frozen=True):
    options: str
    earlier_rmse: float
    rmse: float
    adjusted_p_value: float
    verdict: str
    """Against the chosen one, on the later half."""


class Choice(Value, frozen=True):
    options: str
    command: str
    tried: list[Tried]


class Errors(Value, frozen=True):
    rmse: float
    mae: float
    seconds: float | None = None


class FullFit(Equation, frozen=True):
    distance: float
    """From the online slopes, with each column in units of its standard deviation."""


class ComparedModel(OnlineModel, frozen=True, kw_only=True):
    headline: Verdict
    verdicts: list[Verdict]
    skill: Skill
    contenders: dict[str, Errors]
    refit: FullFit


class Compared(Result[ComparedModel], frozen=True, kw_only=True):
    no_change: str
    scored: int
    answer: str
    headline: Verdict
    """Against the best of the offline refits."""
    verdicts: list[Verdict]
    skill: Skill
    periods: list[Period]
    contenders: dict[str, Errors]
    choice: Choice | None = None


class PredictedFile(Value, frozen=True):
    records: int
    predicted: int
    unknown_key: int
    scored: int
    rmse: float
    mae: float
    baseline_rmse: float
    mean_rmse: float
    targets: dict[str, PredictedFile] | None = None
    """The figures of each, where there are several. Those above are the first one's."""


class Predicted(Result[OnlineModel], frozen=True, kw_only=True):
    file: PredictedFile


class Published(Value, frozen=True):
    topic: str
    sent: int
    broken: int


class Recorded(Value, frozen=True):
    file: str
    messages: int
    gaps: int


class Checked(Value, frozen=True):
    source: str
    state: str
    columns: Columns | None
    tried: int
    """Records that were put through a model that was then thrown away."""
    usable: int
    skipped: dict[str, int]


class HistoryEntry(Value, frozen=True):
    """A kept checkpoint, with one key's model. A damaged one has only the first two fields."""

    number: int
    integrity: str
    origin: str | None = None
    saved_at: str | None = None
    records: int | None = None
    learned: int | None = None
    models: list[OnlineModel] | None = None


class Inspected(Result[OnlineModel], frozen=True, kw_only=True):
    checkpoint: str
    format: int
    integrity: str
    origin: str
    saved_at: str
    age_seconds: float
    settings: dict[str, Any]
    columns: Columns | None
    position: dict[str, Any] | None
    damaged: list[int] | None = None
    history: list[HistoryEntry] | None = None


class ModelChange(Equation, frozen=True):
    key: str | None
    learned: int
    rmse: float
    mae: float
    baseline_rmse: float
    mean_rmse: float
    recent_rmse: float


class Changes(Value, frozen=True):
    records: int
    learned: int
    skipped: dict[str, int]
    settings: dict[str, tuple[Any, Any]]
    added_keys: list[str | None]
    removed_keys: list[str | None]
    models: list[ModelChange]


class Diff(Inspected, frozen=True, kw_only=True):
    before: Inspected
    changes: Changes


class Forgotten(Inspected, frozen=True, kw_only=True):
    forgotten: list[str]
    undo: int | None


class RolledBack(Inspected, frozen=True, kw_only=True):
    rolled_back_to: int
    undo: int
    skip: bool


def extended[V: Value](value: Value, kind: type[V], **more: Any) -> V:
    """`value` as its subclass `kind`, which has `more` fields."""
    return kind(**asdict(value) | more)


def combined[R: Result[Any]](results: Sequence[R]) -> R:
    """From one result for each target."""
    if len(results) == 1:
        return results[0]
    models = [replace(model, target=each.target) for each in results for model in each.models]
    counts = {str(r.target): asdict(r.counts) | {"waiting": r.waiting} for r in results}
    ordered = sorted(models, key=lambda model: model.key or "")
    return replace(results[0], target=",".join(counts), targets=counts, models=ordered)


class Theta(NamedTuple):
    """In the data's own units, with a row for each key."""

    intercept: Floats
    coefficients: Floats
    standard_errors: Floats | None = None
    """The coefficients', and then the intercept's."""


class Standings(NamedTuple):
    """The online models of one target, as columns with a row for each key."""

    columns: Columns
    keys: Sequence[str | None]
    theta: Theta
    figures: dict[str, Array]

    def model(self, row: int) -> OnlineModel:
        theta = Theta._make(each if each is None else each[[row]] for each in self.theta)
        figures = {name: column[[row]] for name, column in self.figures.items()}
        return tabulate(OnlineModel, self.columns, theta, {"key": [self.keys[row]], **figures})[0]


def last_move(target: str) -> str:
    """The name of a forecast's term for the target's current value less the one before."""
    return f"last move of {target}"


def tabulate[V: Value](
    kind: type[V], columns: Columns, theta: Theta, others: Mapping[str, Array | list[Any]]
) -> list[V]:
    """A `kind` for each row of `theta`. Its `others` fields come as a column each.

    Coefficients after the features' are those of the target's current value and its last move. They
    are left out where 0.
    """
    names = [*columns.features, columns.target, last_move(columns.target)]
    is_shown = (theta.coefficients != 0) | (
        np.arange(len(theta.coefficients.T)) < len(columns.features)
    )

    def named(table: Floats) -> list[dict[str, float]]:
        rows = zip(table.tolist(), is_shown.tolist(), strict=True)
        return [dict(compress(zip(names, row, strict=False), shown)) for row, shown in rows]

    table = {"intercept": theta.intercept, "coefficients": named(theta.coefficients), **others}
    if (errors := theta.standard_errors) is not None:
        table["standard_errors"] = named(errors[:, :-1])
        table["intercept_standard_error"] = errors[:, -1]
    lists = [each if isinstance(each, list) else each.tolist() for each in table.values()]
    return [kind(**dict(zip(table, row, strict=True))) for row in zip(*lists, strict=True)]
