"""Score predictions that are made outside the online kernel."""

import numpy as np

from consumers.jit import kernel
from online_lr.arrays import Array, Floats, grown, is_usable
from online_lr.features.windows import Lag
from online_lr.learners.state import Action


def has_label(steps: Array) -> Array:
    return np.asarray((steps["action"] != Action.FORECAST) & is_usable(steps["y"]))


class AsIssued:
    """Carries a value from each forecast to the step that brings its label."""

    def __init__(self) -> None:
        self._values = np.zeros(0)

    def reserve(self, tickets: int) -> None:
        known = len(self._values)
        self._values = grown(self._values, tickets)
        self._values[known:] = np.nan

    def __call__(self, steps: Array, values: Floats) -> Floats:
        if not len(self._values):
            return values
        issued = np.array(values)
        _carry(steps, self._values, issued)
        return issued


@kernel
def _carry(steps: Array, by_ticket: Floats, values: Floats) -> None:
    """In order, since a ticket is used again once its label has come."""
    for i, step in enumerate(steps):
        if step.action == Action.FORECAST:
            by_ticket[step.ticket] = values[i]
        values[i] = by_ticket[step.ticket]


class NoChange:
    """The last target that was known when each prediction was made."""

    def __init__(self) -> None:
        self._previous, self._issued, self._ahead = Lag(1), AsIssued(), False

    def reserve(self, keys: int, tickets: int) -> None:
        self._previous.reserve(keys)
        self._issued.reserve(tickets)
        self._ahead |= tickets > 0

    def __call__(self, steps: Array) -> Floats:
        if self._ahead:
            return self._issued(steps, steps["y"])
        return self._previous(steps["y"], np.ascontiguousarray(steps["key"]))


class Errors:
    """Sums of errors for each key. A NaN is left out."""

    def __init__(self) -> None:
        self._sums = np.zeros((0, 3))

    def add(self, keys: Array, errors: Floats, models: int) -> None:
        self._sums = grown(self._sums, models)
        if (unknown := np.isnan(errors)).any():
            keys, errors = keys[~unknown], errors[~unknown]
        if models == 1:
            self._sums[0] += len(errors), np.square(errors).sum(), np.abs(errors).sum()
            return
        for column, weights in enumerate((None, np.square(errors), np.abs(errors))):
            self._sums[:models, column] += np.bincount(keys, weights, models)

    def by_key(self, models: int) -> tuple[Floats, Floats]:
        """RMSE and MAE."""
        count, squared, absolute = grown(self._sums, models)[:models].T
        with np.errstate(invalid="ignore"):
            return np.sqrt(squared / count), absolute / count

    def overall(self) -> tuple[float, float]:
        count, squared, absolute = self._sums.sum(axis=0)
        with np.errstate(invalid="ignore"):
            return float(np.sqrt(squared / count)), float(absolute / count)


def linear(intercept: Floats, slopes: Floats, keys: Array, x: Floats) -> Floats:
    """Each record's prediction by its key's θ. `x` has a row for each feature."""
    if len(slopes) == 1:
        return np.einsum("j,ji->i", slopes[0], x) + intercept[0]  # type: ignore[no-any-return]
    return np.einsum("ij,ji->i", slopes[keys], x) + intercept[keys]  # type: ignore[no-any-return]
