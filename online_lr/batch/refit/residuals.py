"""What a second pass over the records tells of a fit's errors."""

import numpy as np

from online_lr.batch.refit.fit import Fit
from online_lr.batch.refit.spool import Spool
from online_lr.utils.arrays import Array, Floats
from online_lr.utils.jit import kernel

_SUMS = np.dtype([(n, "f8") for n in ("absolute", "squares", "products", "last", "largest")])


class Residuals:
    """A figure for each key. Every record counts alike, whatever its weight in the fit."""

    @np.errstate(all="ignore")
    def __init__(self, fit: Fit, spool: Spool) -> None:
        sums, counts = np.zeros(len(fit.slopes), _SUMS), fit.solution.counts
        for keys, _, _, errors in fit.errors_in(spool):
            _add(sums, keys, errors)
        self.rmse, self.mae = np.sqrt(sums["squares"] / counts), sums["absolute"] / counts
        self.largest = sums["largest"]
        self.correlation = sums["products"] / sums["squares"]
        """Of each error with the one before."""


@kernel
def _add(sums: Array, keys: Array, errors: Floats) -> None:
    for i in range(len(keys)):
        own, error = sums[keys[i]], errors[i]
        own.absolute += abs(error)
        own.squares += error * error
        own.products += own.last * error
        own.last, own.largest = error, max(own.largest, abs(error))
