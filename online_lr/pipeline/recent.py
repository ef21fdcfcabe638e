"""A loop's recent past, for the live page. However long it runs, this stays within its limits."""

import math
import threading
import time
from collections import deque
from collections.abc import Iterator
from functools import partial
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
SEEN = np.dtype([(name, "i8") for name in ("steps", "first", "last")])
"""A key's steps, and the numbers of two of them among all the keys'."""
SILENT_AFTER, SHORTEST_SILENCE = 30, 1000
"""Of a key's usual gaps; and of records, since those of others come in bursts."""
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
        self._points, self._seen = np.zeros((0, POINTS_OF_A_KEY), POINT), np.zeros(0, SEEN)
        self._steps = 0
        self._samples = deque[Floats](maxlen=SAMPLES)
        """Each has a row for each key: the records learned, the intercept and the coefficients."""

    def add(self, steps: Array, keys: int) -> None:
        if keys > len(self._seen):
            self._keep(np.arange(len(self._seen)), 1 << (keys - 1).bit_length())
        self._steps = _note(steps, self._points, self._seen, self._steps)

    def _keep(self, keys: Array, capacity: int) -> None:
        """Only these keys, in room for so many. The more there are, the fewer points each has."""
        old, counts = self._points, self._seen["steps"][keys]
        most = max(int(self._share * MOST_POINTS / capacity), 4)
        depth = min(old.shape[1], 1 << (most.bit_length() - 1))
        self._points = sparse_zeros((capacity, depth), POINT)
        self._seen = np.concatenate([self._seen[keys], np.zeros(capacity - len(keys), SEEN)])
        numbers = counts[:, None] - np.arange(1, depth + 1)
        points = old[keys[:, None], numbers % old.shape[1]]
        np.put_along_axis(self._points[: len(keys)], numbers % depth, points, axis=1)

    def drop(self, is_kept: Array) -> None:
        self._keep(np.flatnonzero(is_kept), len(self._seen))
        self._samples = deque((each[is_kept[: len(each)]] for each in self._samples), SAMPLES)

    def sample(self, target: Target[Any]) -> None:
        bank = target.estimator
        theta, _ = bank.theta(bank.views())
        self._samples.append(np.c_[bank.models["learned"], theta.intercept, theta.coefficients])
        while self._samples[-1].size * (len(self._samples) - 2) > self._share * MOST_SAMPLED:
            self._samples.popleft()

    def points(self, key: int) -> tuple[Array, Array]:
        """Their numbers among the key's records in this run, and the points."""
        count, depth = self._seen["steps"][key : key + 1].sum(), self._points.shape[1]
        numbers = np.arange(max(count - depth, 0), count)
        return numbers + 1, self._points[np.full(len(numbers), key), numbers % depth]

    def latest(self, keys: int) -> tuple[Floats, Array]:
        """Each key's z; and if it has fallen silent, the records that others have had since."""
        seen = np.concatenate([self._seen, np.zeros(keys, SEEN)])[:keys]
        gaps = np.maximum((seen["last"] - seen["first"]) / np.maximum(seen["steps"], 1), keys)
        silence, z = self._steps - seen["last"], np.full(keys, np.nan)
        silence[silence <= np.maximum(SILENT_AFTER * gaps, SHORTEST_SILENCE)] = 0
        live = np.flatnonzero((seen["steps"] > 0) & (silence == 0))
        z[live] = self._points["z"][live, (seen["steps"][live] - 1) % self._points.shape[1]]
        return z, silence

    def samples(self, key: int) -> list[Floats]:
        return [each[key] for each in self._samples if key < len(each)]


class Recent:
    """Other threads read it under its `lock`."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.courses: list[Course] = []
        self.features: Features | None = None
        """Whose numbers the keys go by."""
        self._examples: dict[Reason, list[str]] = {}
        self._undescribed: dict[Reason, Iterator[str]] = {}
        self._describe_at = 0.0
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
            if np.count_nonzero(faults.reasons) or np.count_nonzero(faults.steps["flag"]):
                self._note_skips(batch, faults)
            if now >= self._describe_at:  # Until then, their blocks are held.
                self._describe()
                self._describe_at = now + 1

    def examples(self) -> dict[str, list[str]]:
        """The latest records that were skipped for each reason."""
        with self.lock:
            self._describe()
            return {reason.text: texts for reason, texts in self._examples.items()}

    def _sample(self, model: Model[Any], now: float) -> None:
        """Ever less often, so that the samples span most of the run, or its last day."""
        for course, target in zip(self.courses, model.targets, strict=True):
            course.sample(target)
        cost = time.monotonic() - now
        self._cuts -= 1 + int(cost / 0.003)
        self._sample_at = now + max(min(2 * (now - self._began) / SAMPLES, 300), 0.5, 100 * cost)

    def _note_skips(self, batch: Batch, examples: Examples) -> None:
        flags = np.where(examples.steps["action"] == Action.FORECAST, 0, examples.steps["flag"])
        reasons = examples.reasons.copy()
        for flag, reason in NOT_LEARNED.items():
            reasons[examples.rows[flags == flag]] = reason
        for reason in map(Reason, (np.flatnonzero(np.bincount(reasons)[1:]) + 1).tolist()):
            rows = np.flatnonzero(reasons == reason)[-EXAMPLES:]
            self._undescribed[reason] = map(partial(describe, batch, examples, reason=reason), rows)

    def _describe(self) -> None:
        for reason, texts in self._undescribed.items():
            self._examples[reason] = [*self._examples.get(reason, ()), *texts][-EXAMPLES:]
        self._undescribed = {}


@kernel
def _note(steps: Array, points: Array, seen: Array, noted: int) -> int:
    """A forecast is noted with its label, when there is a truth to set it against."""
    for step in steps:
        if step.action != Action.FORECAST:
            own, noted = seen[step.key], noted + 1
            point = points[step.key, own.steps & (points.shape[1] - 1)]
            point.y, point.margin, point.flag = step.y, step.margin, step.flag
            is_made = step.experience or step.action >= Action.LABEL
            point.prediction, point.z = step.prediction if is_made else math.nan, shown_z(step)
            own.steps, own.first, own.last = own.steps + 1, own.first or noted, noted
    return noted
