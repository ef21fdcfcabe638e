"""The estimator of `compare`: the online model and its rivals, side by side in one pass."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from online_lr.batch.compare.trace import Trace
from online_lr.batch.refit.regression import Regression
from online_lr.batch.refit.spool import Spool
from online_lr.checkpoint.contents import Checkpoint
from online_lr.learners.bank import Bank
from online_lr.schema.results import HINDSIGHT, MEAN, NO_CHANGE, ONLINE, RIVER, WALK_FORWARD
from online_lr.schema.steps import STEP, Action, Flag
from online_lr.utils.arrays import Array, Floats

CHARTED_KEYS = 4
LEFT_OUT = "left out"
"""The spool's column of the records that are not scored."""


class Comparison:
    """Every contender's predictions go to the spool, to be judged in a second pass."""

    def __init__(self, spool: Spool, river: bool, charts: bool, saved: Checkpoint) -> None:
        self._online = saved.bank()
        self.results, self.save, width = self._online.results, self._online.save, self._online.width
        # Unguarded rls is least squares on the past, refitted at every record.
        self._walk = Bank(replace(saved.settings, learner="rls", guard=False), width)
        self.hindsight = Regression(saved.settings, width, spool)
        self.warm_up = 2 * (width + 1)
        self.traces: list[Trace] = []
        self.names = [ONLINE, WALK_FORWARD, HINDSIGHT, NO_CHANGE, MEAN, *([RIVER] if river else [])]
        self.seconds: dict[str, float] = {}
        self.scored = self._steps = self._spooled = 0
        self.confirmed: list[int] = []
        """The places in the spool of absurd records that have turned out to be real."""
        self._doubted: dict[int, list[int]] = {}
        self._charts, self._next_look = charts, 1 if charts else sys.maxsize
        """The step after which the traces next look at θ."""
        for bank in (self._online, self._walk):  # Kernels load off the clock.
            bank.run(np.zeros(0, STEP), np.zeros((0, width)))
        self.hindsight.moments.add(np.zeros(0, STEP), np.zeros((width, 0)))
        self._river = None
        if river:
            from online_lr.batch.compare.river_baseline import RiverBaseline

            self._river = RiverBaseline()

    def reserve(self, keys: int, slots: int) -> None:
        self._online.reserve(keys, slots)
        self._walk.reserve(keys, slots)
        self.hindsight.moments.reserve(keys)
        if self._charts:
            self.traces += [Trace(key) for key in range(len(self.traces), min(keys, CHARTED_KEYS))]

    def run(self, steps: Array, x: Floats, with_thetas: bool) -> None:
        rival, start = steps.copy(), 0
        while start < len(steps):
            end = min(len(steps), start + self._next_look - self._steps)
            with self._timing(ONLINE):
                self._online.run(steps[start:end], x[start:end])
            # What the guard holds back, the rivals do not learn either.
            rival["y"][start:end][steps["flag"][start:end] > Flag.JUMP] = np.nan
            with self._timing(WALK_FORWARD):
                self._walk.run(rival[start:end], x[start:end])
            self._steps, start = self._steps + end - start, end
            if self._steps == self._next_look:
                self._next_look += 1 + self._steps // 100
                for trace in self.traces:
                    trace.look(self._online, self._walk)

        labelled = (steps["action"] != Action.FORECAST) & (steps["flag"] <= Flag.ABSURD)
        counts = labelled & (steps["experience"] >= self.warm_up) & ~np.isnan(steps["prediction"])
        is_sound = steps["flag"] != Flag.ABSURD
        self.scored += int((counts & is_sound).sum())
        self._follow_doubts(steps, labelled, counts)
        for trace in self.traces:
            trace.count(steps["key"][labelled])
        extra = {ONLINE: steps["prediction"], WALK_FORWARD: rival["prediction"]}
        extra |= {NO_CHANGE: steps["baseline"], MEAN: steps["mean"], LEFT_OUT: ~(counts & is_sound)}
        if self._river:
            with self._timing(RIVER):
                extra[RIVER] = self._river(steps, x)
        with self._timing(HINDSIGHT):
            self.hindsight.add(steps, x, labelled, extra)

    def _follow_doubts(self, steps: Array, spooled: Array, counts: Array) -> None:
        """Score absurd records after all once a jump confirms them, as the online model does."""
        rows = np.flatnonzero((steps["flag"] == Flag.ABSURD) | steps["confirms"])
        places = self._spooled + np.cumsum(spooled)[rows] - 1 if len(rows) else rows
        for step, place, is_counted in zip(steps[rows], places.tolist(), counts[rows], strict=True):
            if step["doubts"]:
                self._doubted[step["key"]] = []
            if step["confirms"]:
                self.confirmed += (real := self._doubted.pop(step["key"]))
                self.scored += len(real)
            elif is_counted:
                self._doubted[step["key"]].append(place)
        self._spooled += int(spooled.sum())

    @contextmanager
    def _timing(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[name] = self.seconds.get(name, 0) + time.perf_counter() - start
