"""A loop's recent past, for the live page. However long it runs, this stays within its limits."""

import math
import threading
import time
from collections import deque
from typing import Any

import numpy as np

from online_lr.features.stage import Features
from online_lr.inputs.batch import Batch
from online_lr.pipeline.accounting import describe
from online_lr.pipeline.model import Model, Target
from online_lr.pipeline.rows import shown_z
from online_lr.schema.counts import NOT_LEARNED, Reason
from online_lr.schema.records import Examples
from online_lr.schema.steps import Action
from online_lr.utils.arrays import Array, Floats, sparse_zeros
from online_lr.utils.jit import kernel

POINT = np.dtype([(name, "f8") for name in ("y", "prediction", "margin", "z", "flag")])
POINTS_OF_A_KEY, MOST_POINTS = 256, 1 << 20
SAMPLES, MOST_SAMPLED = 300, 1 << 22
"""Of θ: how many there are, and how many numbers in all."""
FIRST_SAMPLES = 100
"""A backlog is cut into so many pieces, or a short one would give θ no course."""
EXAMPLES = 3


class Course:
    """One target's: each key's latest predictions, and samples of its θ."""

    def __init__(self, share: float) -> None:
        self._share = share
        self._points, self.counts = np.zeros((0, POINTS_OF_A_KEY), POINT), np.zeros(0, np.int64)
        self._samples = deque[Floats](maxlen=SAMPLES)
        """Each has a row for each key: the records learned, the intercept and the coefficients."""

    def add(self, steps: Array, keys: int) -> None:
        if keys > len(self.counts):
            self._keep(np.arange(len(self.counts)), 1 << (keys - 1).bit_length())
        _note(steps, self._points, self.counts)

    def _keep(self, keys: Array, capacity: int) -> None:
        """Only these keys, in room for so many. The more there are, the fewer points each has."""
        old, counts = self._points, self.counts[keys]
        most = max(int(self._share * MOST_POINTS / capacity), 4)
        depth = min(old.shape[1], 1 << (most.bit_length() - 1))
        self._points = sparse_zeros((capacity, depth), POINT)
        self.counts = np.pad(counts, (0, capacity - len(keys)))
        numbers = counts[:, None] - np.arange(1, depth + 1)
        points = old[keys[:, None], numbers % old.shape[1]]
        np.put_along_axis(self._points[: len(keys)], numbers % depth, points, axis=1)

    def drop(self, is_kept: Array) -> None:
        self._keep(np.flatnonzero(is_kept), len(self.counts))
        self._samples = deque((each[is_kept[: len(each)]] for each in self._samples), SAMPLES)

    def sample(self, target: Target[Any]) -> None:
        bank = target.estimator
        theta, _ = bank.theta(bank.views())
        self._samples.append(np.c_[bank.models["learned"], theta.intercept, theta.coefficients])
        while self._samples[-1].size * (len(self._samples) - 2) > self._share * MOST_SAMPLED:
            self._samples.popleft()

    def points(self, key: int) -> tuple[Array, Array]:
        """Their numbers among the key's records in this run, and the points."""
        count, depth = self.counts[key] if key < len(self.counts) else 0, self._points.shape[1]
        numbers = np.arange(max(count - depth, 0), count)
        return numbers + 1, self._points[np.full(len(numbers), key), numbers % depth]

    def latest_z(self, keys: int) -> Floats:
        counts, z = self.counts[:keys], np.full(keys, np.nan)
        seen = np.flatnonzero(counts)
        z[seen] = self._points["z"][seen, (counts[seen] - 1) % self._points.shape[1]]
        return z

    def samples(self, key: int) -> list[Floats]:
        return [each[key] for each in self._samples if key < len(each)]


class Recent:
    """Other threads read it under its `lock`."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.courses: list[Course] = []
        self.features: Features | None = None
        """Whose numbers the keys go by."""
        self.examples: dict[str, list[str]] = {}
        """The latest records that were skipped for each reason."""
        self._described_at: dict[Reason, float] = {}
        self._began = self._sample_at = time.monotonic()
        self._cuts, self._piece = FIRST_SAMPLES, 0

    def room(self, model: Model[Any], records: int) -> int:
        """How many of so many records may be learned before θ is next sampled."""
        self.features = self.features or model.features
        self._piece = max(self._piece, records // FIRST_SAMPLES, 5)
        return self._piece if self._cuts > 0 else records

    def add(
        self, model: Model[Any], batch: Batch, examples: list[Examples], faults: Examples
    ) -> None:
        with self.lock:
            features = self.features or model.features
            self.courses = self.courses or [Course(1 / len(examples)) for _ in examples]
            for course, each in zip(self.courses, examples, strict=True):
                course.add(each.steps, features.key_count)
            if features is not model.features:  # Keys have expired.
                is_kept = np.array([model.features.number(k) is not None for k in features.keys])
                for course in self.courses:
                    course.drop(is_kept)
            self.features = model.features
            is_cut = self._cuts > 0 and len(batch) >= self._piece
            if (now := time.monotonic()) >= self._sample_at or is_cut:
                self._sample(model, now)
            if faults.reasons.any() or faults.steps["flag"].any():
                self._describe(batch, faults, now)

    def _sample(self, model: Model[Any], now: float) -> None:
        """Ever less often, so that the samples span most of the run, or its last day."""
        for course, target in zip(self.courses, model.targets, strict=True):
            course.sample(target)
        cost = time.monotonic() - now
        self._cuts -= 1 + int(cost / 0.003)
        self._sample_at = now + max(min(2 * (now - self._began) / SAMPLES, 300), 0.5, 100 * cost)

    def _describe(self, batch: Batch, examples: Examples, now: float) -> None:
        flags = np.where(examples.steps["action"] == Action.FORECAST, 0, examples.steps["flag"])
        reasons = examples.reasons.copy()
        for flag, reason in NOT_LEARNED.items():
            reasons[examples.rows[flags == flag]] = reason
        for reason in map(Reason, (np.flatnonzero(np.bincount(reasons)[1:]) + 1).tolist()):
            known = self.examples.get(reason.text, [])
            if len(known) < EXAMPLES or now > self._described_at[reason] + 1:
                rows = np.flatnonzero(reasons == reason)[-EXAMPLES:]
                new = [describe(batch, examples, row, reason) for row in rows]
                self.examples[reason.text] = [*known, *new][-EXAMPLES:]
                self._described_at[reason] = now


@kernel
def _note(steps: Array, points: Array, counts: Array) -> None:
    """A forecast is noted with its label, when there is a truth to set it against."""
    for step in steps:
        if step.action != Action.FORECAST:
            point = points[step.key, counts[step.key] & (points.shape[1] - 1)]
            point.y, point.margin, point.flag = step.y, step.margin, step.flag
            is_made = step.experience or step.action >= Action.LABEL
            point.prediction, point.z = step.prediction if is_made else math.nan, shown_z(step)
            counts[step.key] += 1
