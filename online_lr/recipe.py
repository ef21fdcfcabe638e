"""From a run's settings to how its bank learns."""

from online_lr.errors import Mistake
from online_lr.features.expressions import Call, parse_columns, walk
from online_lr.flow import Columns
from online_lr.learners.bank import Recipe
from online_lr.settings import Settings


def check_learner(settings: Settings) -> None:
    if settings.learning_rate and settings.learner != "lms":
        raise Mistake(f"{settings.learner} sets its own step. A learning rate is for lms.")
    if settings.half_life and settings.learner == "lms":
        raise Mistake("lms forgets by its learning rate. A half-life is for sgd and rls.")


def recipe(settings: Settings, columns: Columns) -> Recipe:
    check_learner(settings)
    features, target = parse_columns(columns, joined=bool(settings.join))
    parts = walk(*features, target)
    lags = {part.n for part in parts if isinstance(part, Call) and part.function == "lag"}
    half_life = settings.half_life
    return Recipe(
        settings.learner,
        settings.learning_rate,
        half_life.records if half_life else 0,
        half_life.micros if half_life else 0,
        settings.intercept,
        settings.guard,
        settings.coverage,
        forecasts=bool(settings.horizon),
        echoes=min(len(lags), 20) + bool(settings.horizon),
    )
