"""Predictions as the rows of `--output`."""

import numpy as np
import polars as pl

from online_lr.schema.counts import HELD_BACK
from online_lr.schema.records import Examples, Records
from online_lr.schema.steps import Action, Flag
from online_lr.settings import Settings
from online_lr.utils.arrays import Array, Floats, is_usable

_SHOWN = {Flag.JUMP: "jump"} | {flag: reason.text for flag, reason in HELD_BACK.items()}
_FLAGS = pl.Series("flag", map(_SHOWN.get, Flag)).cast(pl.Categorical)
"""By `Flag`. They are no strings, since only users' text is checked before it is written."""


def predictions(
    settings: Settings, records: Records, examples: Examples
) -> tuple[pl.DataFrame, Array]:
    """A row for each record whose features were usable, and which records those are."""
    steps, rows = examples.steps, examples.rows
    with np.errstate(all="ignore"):
        y = np.where(is_usable(steps["y"]), steps["y"], np.nan)
        z, flags = (y - steps["prediction"]) / steps["noise"], steps["flag"]
    z[np.isinf(z) | (flags == Flag.ABSURD)] = np.nan
    current = {}
    if settings.horizon:
        # A forecast's own error is not known yet. It shows that of the label its record brought.
        at = np.flatnonzero(steps["action"] == Action.FORECAST)
        labelled = (at > 0) & (steps["action"][at - 1] != Action.FORECAST)
        z, flags = np.where(labelled, z[at - 1], np.nan), labelled * flags[at - 1]
        steps, rows, current, y = steps[at], rows[at], {"current": y[at]}, np.full(len(at), np.nan)

    prediction, margin = steps["prediction"].copy(), steps["margin"].copy()
    if not settings.horizon:  # A model that has learned nothing has nothing to say.
        prediction[steps["experience"] == 0] = np.nan
    numbers: dict[str, Floats] = {"y": y, "prediction": prediction} | current
    numbers |= {"lower": prediction - margin, "upper": prediction + margin, "z": z}
    columns = [pl.Series(name, values, nan_to_null=True) for name, values in numbers.items()]
    named = _FLAGS.new_from_index(Flag.NONE, len(flags))
    if flags.any():
        named = _FLAGS.gather(flags.astype(np.uint32))
    return pl.DataFrame([*_labels(settings, records, steps, rows), *columns, named]), rows


def _labels(settings: Settings, records: Records, steps: Array, rows: Array) -> list[pl.Series]:
    """The time and the key, where the run has them."""
    if settings.join:  # A row may come out with a later message than its own.
        ends = pl.Series("time", steps["time"]).cast(pl.Datetime("us"))
        return [ends.dt.strftime("%Y-%m-%dT%H:%M:%S%.fZ")]
    return [
        (cells if len(rows) == len(cells) else cells[rows]).alias(name)
        for name, cells in {"time": records.stamps, "key": records.keys}.items()
        if cells is not None
    ]
