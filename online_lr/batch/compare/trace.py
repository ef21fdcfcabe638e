"""One model's course through a feed, in few enough points to draw however long the feed is."""

from typing import Any

import numpy as np

from online_lr.schema.results import ONLINE
from online_lr.schema.steps import Action
from online_lr.utils.arrays import Array, Floats

SAMPLES = 500
LATEST = 120
BUCKETS = 6000
"""Fine enough for ADWIN to place a drift. The chart of errors merges them."""
CHART_BUCKETS = 150
LOOKS = np.unique(np.geomspace(1, 1e12, 2800).astype(np.int64))
"""The records at which θ is noted. Each is 1% further on."""


class Trace:
    def __init__(self, key: int) -> None:
        self.key, self.length = key, 0
        """How many of the key's records there are for the second pass."""
        self.looks, self.thetas = np.zeros(0, int), np.zeros((0, 0))
        """Once a candidate is chosen, its θ at each look, with a row for each term."""
        self._predicted, self._looked = 0, list[list[Floats | None]]()
        self._seen = self._length = 0
        self._samples: list[Floats] = []
        self.latest = np.zeros((3, 0))
        """Record numbers, targets and online predictions."""
        self._counts, self._absolute = np.zeros(0), np.zeros(0)
        self._squares: dict[str, Any] = {}

    def look(self, steps: Array, thetas: list[Floats | None]) -> None:
        """At each candidate's θ for these steps."""
        rows = np.flatnonzero((steps["key"] == self.key) & (steps["action"] <= Action.FORECAST))
        start, self._predicted = self._predicted, self._predicted + len(rows)
        rows = rows[LOOKS[slice(*np.searchsorted(LOOKS, [start, self._predicted]))] - start]
        if len(rows):
            self._looked.append([None if each is None else each[:, rows] for each in thetas])

    def count(self, keys: Array) -> None:
        self.length += int((keys == self.key).sum())

    def start_second_pass(self, chosen: int) -> None:
        if parts := [part for each in self._looked if (part := each[chosen]) is not None]:
            self.thetas = np.concatenate(parts, axis=1)
            self.looks = LOOKS[: self.thetas.shape[1]]
        self._length = max(self.length, 1)
        self._counts, self._absolute = np.zeros((2, min(BUCKETS, self._length)))

    def add(self, keys: Array, y: Floats, scored: Array, columns: dict[str, Floats]) -> None:
        """Take in the next records, with each contender's predictions."""
        rows = np.flatnonzero(keys == self.key)
        numbers = self._seen + np.arange(len(rows))
        self._seen += len(rows)
        rows, numbers = rows[scored[rows]], numbers[scored[rows]]
        y, size = y[rows], len(self._counts)
        points = np.array([numbers + 1, y, columns[ONLINE][rows]])
        self._samples.append(points[:, numbers % -(-self._length // SAMPLES) == 0])
        self.latest = np.c_[self.latest, points[:, -LATEST:]][:, -LATEST:]
        buckets = numbers * size // self._length
        self._counts += np.bincount(buckets, minlength=size)
        self._absolute += np.bincount(buckets, np.abs(y - points[2]), size)
        for name in columns:
            with np.errstate(over="ignore"):
                squares = np.bincount(buckets, np.square(y - columns[name][rows]), size)
            self._squares[name] = self._squares.get(name, 0) + squares

    @property
    def samples(self) -> Floats:
        return np.concatenate(self._samples, axis=1)

    def rolling_errors(self) -> tuple[Floats, dict[str, Floats]]:
        """The middle of each stretch of records, and each contender's RMSE over it."""
        size = len(self._counts)
        starts = np.arange(0, size, max(-(-size // CHART_BUCKETS), min(10, size)))
        counts = np.add.reduceat(self._counts, starts)
        middles = (starts + np.r_[starts[1:], size]) / 2 * self._length / size
        with np.errstate(invalid="ignore"):
            means = {n: np.add.reduceat(s, starts) / counts for n, s in self._squares.items()}
        return middles, {name: np.sqrt(mean) for name, mean in means.items()}

    def drifts(self) -> list[int]:
        """The records at which river's ADWIN finds that the online error has changed in size."""
        from river.drift import ADWIN

        filled = np.flatnonzero(self._counts)
        errors = self._absolute[filled] / self._counts[filled]
        detector, found = ADWIN(), []
        # ADWIN's bound is not free of units, so the errors are given in units of their mean.
        unit = errors.sum() / max(len(errors), 1) or 1
        for bucket, error in zip(filled, errors / unit, strict=True):
            detector.update(float(error))
            if detector.drift_detected:
                found.append(int((bucket + 1) * self._length / len(self._counts)))
        return found
