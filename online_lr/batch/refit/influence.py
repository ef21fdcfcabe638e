"""Find out whether a few records decide a fit, and what it would be without them."""

from collections.abc import Iterator

import numpy as np

from online_lr.batch.refit.fit import Fit
from online_lr.batch.refit.moments import Moments
from online_lr.batch.refit.spool import Spool
from online_lr.schema.steps import STEP
from online_lr.utils.arrays import Array, Floats

FAR = 25.0
"""A record is far out if a value or its error has a square of so many times the mean one."""
DECISIVE = 0.3
"""Such records matter if they make up this much of a column's sum of squares."""
ROUNDS = 3
"""One wild record can hide a milder one, so they are taken out in rounds."""
MATERIAL = 0.05
"""How far the predictions must move, in standard deviations of the target."""


def without_influential(fit: Fit, spool: Spool, extremes: Floats) -> tuple[Fit, Array]:
    """The fit without the far records, and for each key how many they are: 0 where they change
    little. `extremes` has each column's largest distance from its mean, and the largest error."""
    fits, left_out = [fit], np.zeros(len(fit.slopes), int)
    while len(fits) <= ROUNDS and (np.square(extremes) > _limits(fits[-1])).any():
        sums = np.zeros(extremes.shape)
        for keys, x, columns, kept in _remaining(spool, fits[:-1]):
            squares = _squares(fits[-1], keys, x, columns["y"])
            np.add.at(sums, keys[far := kept & _is_far(fits[-1], keys, squares)], squares[far])
        if not (sums > DECISIVE * _totals(fits[-1])).any():
            break
        moments = Moments(fit.how, len(fit.slopes.T))
        moments.reserve(len(fit.slopes))
        for keys, x, columns, kept in _remaining(spool, fits):
            steps = np.zeros(kept.sum(), STEP)
            steps["key"], steps["y"], steps["time"] = (
                keys[kept],
                columns["y"][kept],
                columns["time"][kept],
            )
            moments.add(steps, np.ascontiguousarray(x[:, kept]))
        fits.append(Fit.exact(fit.how, moments.solve(fit.how.ridge)))
    if len(fits) > 1:
        left_out = (fit.solution.counts - fits[-1].solution.counts) * _differ(fit, fits[-1])
    return fits[-1], left_out


def _remaining(
    spool: Spool, fits: list[Fit]
) -> Iterator[tuple[Array, Floats, dict[str, Floats], Array]]:
    """All the records, and which of them are not far out by any of these fits."""
    for x, columns in spool.read():
        keys, kept = columns["key"].astype(np.intp), np.ones(x.shape[1], bool)
        for fit in fits:
            kept &= ~_is_far(fit, keys, _squares(fit, keys, x, columns["y"]))
        yield keys, x, columns, kept


def _squares(fit: Fit, keys: Array, x: Floats, y: Floats) -> Floats:
    """For each record, of its values' distances from their means, and of its error."""
    distances: Floats = np.c_[np.c_[x.T, y] - fit.solution.means[keys], y - fit.predict(keys, x)]
    return np.square(distances)


def _is_far(fit: Fit, keys: Array, squares: Floats) -> Array:
    return np.asarray((squares > _limits(fit)[keys]).any(axis=1))


def _totals(fit: Fit) -> Floats:
    """The sums of those squares. Where they could be rounding, nothing is far."""
    of_values = np.where(fit.varies, fit.solution.squares, np.inf)
    return np.asarray(np.c_[of_values, np.maximum(fit.residual_squares, 1e-12 * of_values[:, -1])])


def _limits(fit: Fit) -> Floats:
    """Among few records, even one that decides all has no large square."""
    weight = np.maximum(fit.solution.weight, 1)[:, None]
    return np.asarray(_totals(fit) / weight * np.clip(weight / 4, 6, FAR))


@np.errstate(all="ignore")
def _differ(whole: Fit, rest: Fit) -> Array:
    """Whether they predict the remaining records differently: by much, and by more than chance."""
    solution, change, d = rest.solution, whole.slopes - rest.slopes, len(rest.slopes.T)
    shift = whole.intercept - rest.intercept + (change * solution.means[:, :d]).sum(axis=1)
    squares = (
        np.einsum("ki,kij,kj->k", change, solution.centred[:, :d, :d], change)
        + solution.weight * shift**2
    )
    by_chance = 4 * (d + 1) * rest.goodness["residual_sd"] ** 2
    return np.asarray((squares > MATERIAL**2 * solution.squares[:, -1]) & (squares > by_chance))
