"""Find out whether a few records decide a fit, and what it would be without them."""

from collections.abc import Iterator

import numpy as np

from online_lr.batch.refit.fit import Fit
from online_lr.batch.refit.moments import Moments
from online_lr.batch.refit.regression import steps_of
from online_lr.batch.refit.spool import Spool
from online_lr.utils.arrays import Array, Floats
from online_lr.utils.jit import table_kernel

FAR = 25.0
"""A record is far out if a value or its error has a square of so many times the mean one."""
DECISIVE = 0.3
"""Such records matter if they make up this much of a column's sum of squares."""
ROUNDS = 3
"""One wild record can hide a milder one, so they are taken out in rounds."""
MATERIAL = 0.05
"""How far the predictions must move, in standard deviations of the target."""


def without_influential(fit: Fit, spool: Spool, largest: Floats) -> tuple[Fit, Array]:
    """The fit without the far records, and for each key how many they are: 0 where they change
    little. `largest` is each key's largest error."""
    extremes = np.concatenate([fit.solution.extremes, largest[:, None]], axis=1)
    fits, left_out = [fit], np.zeros(len(fit.slopes), int)
    while len(fits) <= ROUNDS and (np.square(extremes) > _limits(fits[-1])).any():
        sums = np.zeros(extremes.shape)
        for keys, x, columns, kept in _remaining(spool, fits[:-1]):
            _leave_out_far(fits[-1], keys, x, columns["y"], kept, sums)
        if not (sums > DECISIVE * _totals(fits[-1])).any():
            break
        moments = Moments(fit.how, len(fit.slopes.T))
        moments.reserve(len(fit.slopes))
        for _, x, columns, kept in _remaining(spool, fits):
            moments.add(steps_of(columns, kept), x[:, kept])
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
            _leave_out_far(fit, keys, x, columns["y"], kept, np.zeros(_totals(fit).shape))
        yield keys, x, columns, kept


def _leave_out_far(fit: Fit, keys: Array, x: Floats, y: Floats, kept: Array, sums: Floats) -> None:
    """Clear `kept` for the far records, and add their squares to their keys' `sums`."""
    _find_far(keys, y, y - fit.predict(keys, x), fit.solution.means, _limits(fit), kept, sums, x)


@table_kernel
def _find_far(
    keys: Array,
    y: Floats,
    errors: Floats,
    means: Floats,
    limits: Floats,
    kept: Array,
    sums: Floats,
    x: Floats,
) -> None:
    d = len(x)
    for i, key in enumerate(keys):
        of_target, of_error = (y[i] - means[key, d]) ** 2, errors[i] ** 2
        is_far = of_target > limits[key, d] or of_error > limits[key, d + 1]
        for j in range(d):
            is_far |= (x[j, i] - means[key, j]) ** 2 > limits[key, j]
        if is_far and kept[i]:
            kept[i] = False
            for j in range(d):
                sums[key, j] += (x[j, i] - means[key, j]) ** 2
            sums[key, d] += of_target
            sums[key, d + 1] += of_error


def _totals(fit: Fit) -> Floats:
    """The sums of squares of the centred columns, and of the errors. Where they could be rounding,
    nothing is far."""
    solution, of_values = fit.solution, np.where(fit.varies, fit.solution.squares, np.inf)
    of_errors = np.maximum(fit.residual_squares, 1e-12 * of_values[:, -1])
    totals = np.concatenate([of_values, of_errors[:, None]], axis=1)
    if fit.how.weight:
        totals *= np.where(solution.mass > 0, solution.weight / solution.mass.clip(1e-300), 1)[
            :, None
        ]
    return totals


def _limits(fit: Fit) -> Floats:
    """Among few records, even one that decides all has no large square. Among millions, some
    ordinary ones have."""
    weight = np.maximum(fit.solution.weight, 1)[:, None]
    times = np.minimum(np.maximum(weight / 4, 6), np.maximum(FAR, 3 * np.log(weight)))
    return np.asarray(_totals(fit) / weight * times)


@np.errstate(all="ignore")
def _differ(whole: Fit, rest: Fit) -> Array:
    """Whether they predict the remaining records differently: by much, and by more than chance."""
    solution, change, d = rest.solution, whole.slopes - rest.slopes, len(rest.slopes.T)
    shift = whole.intercept - rest.intercept + (change * solution.means[:, :d]).sum(axis=1)
    squares = (
        np.einsum("ki,kij,kj->k", change, solution.centred[:, :d, :d], change)
        + solution.mass * shift**2
    )
    by_chance = 4 * (d + 1) * rest.goodness["residual_sd"] ** 2
    return np.asarray((squares > MATERIAL**2 * solution.squares[:, -1]) & (squares > by_chance))
