"""Gather records, and fit them by the chosen method."""

import numpy as np

from online_lr.batch.refit import descent
from online_lr.batch.refit.fit import Fit
from online_lr.batch.refit.moments import Moments
from online_lr.batch.refit.spool import Spool, weights_of
from online_lr.schema.steps import STEP, Flag
from online_lr.settings import Settings
from online_lr.settings.values import Span
from online_lr.utils.arrays import Array, Floats
from online_lr.utils.errors import UsageError, plural
from online_lr.utils.jit import kernel


class Regression:
    def __init__(self, settings: Settings, width: int, spool: Spool) -> None:
        self._settings, self._width = settings, width
        self.moments, self.spool = Moments(settings, width), spool
        self._kept = ["key", "y", "time", *["weight"] * bool(settings.weight)]

    def add(self, steps: Array, x: Floats, chosen: Array) -> None:
        """Keep the chosen steps for a second pass. Those not held back are fitted."""
        if np.count_nonzero(chosen) < len(chosen):
            steps, x = steps[chosen], x[chosen]
        if len(steps):
            flags, halvings = steps["flag"], np.zeros(len(steps))
            fitted = flags <= Flag.JUMP if np.count_nonzero(flags) else slice(None)
            halvings[fitted] = self.moments.add(steps[fitted], x[fitted].T)
            self.spool.add(x.T, {name: steps[name] for name in self._kept} | {"halvings": halvings})

    def latest(self, window: Span, spool: Spool) -> Regression:
        """Of only each key's last records, which go to another `spool`."""
        inner, totals = Regression(self._settings, self._width, spool), self.moments.totals
        inner.moments.reserve(self.moments.keys)
        left = totals["learned"].copy()
        for x, columns in self.spool.read():
            keys = columns["key"].astype(np.intp)
            _count_down(keys, left, to_come := np.empty(len(keys), np.int64))
            ages = totals["time"][keys] - columns["time"] if window.micros else to_come
            kept = (ages >= 0) & (ages < (window.micros or window.records))
            inner.add(steps_of(columns, kept), x.T[kept], np.ones(kept.sum(), bool))
        return inner

    def fit(self) -> Fit:
        """Of the records so far."""
        how, totals = self._settings, self.moments.totals
        most = totals["learned"].max(initial=0)
        parameters = self._width + how.intercept
        if not most or (most < parameters and not how.ridge):
            unsettled = plural(parameters, "coefficient")
            raise UsageError(f"Too few records: {most} cannot settle {unsettled}.")
        solution = self.moments.solve(how.ridge)
        if how.method == "exact":
            return Fit.exact(how, solution)
        problem, limits = (
            descent.Problem(solution, how.ridge),
            (how.learning_rate, how.max_iterations),
        )
        with np.errstate(over="ignore", invalid="ignore"):
            if how.method == "batch-gd":
                path = descent.batch_gd(problem, *limits)
            else:
                path = descent.sgd(problem, self.spool, totals, *limits)
        intercept = solution.means[:, -1] - (path.slopes * solution.means[:, :-1]).sum(axis=1)
        return Fit(how, solution, intercept, path.slopes, path)


def steps_of(columns: dict[str, Floats], kept: Array) -> Array:
    """Some of a spool's records."""
    steps = np.zeros(kept.sum(), STEP)
    for name in ("key", "y", "time"):
        steps[name] = columns[name][kept]
    steps["weight"] = weights_of(columns)[kept]
    return steps


@kernel
def _count_down(keys: Array, left: Array, to_come: Array) -> None:
    for i in range(len(keys)):
        left[keys[i]] -= 1
        to_come[i] = left[keys[i]]
