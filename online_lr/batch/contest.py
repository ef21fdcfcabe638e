"""The learner of `compare`: the online model and its rivals, side by side in one pass."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from online_lr.arrays import Array, Floats
from online_lr.batch.contenders import HINDSIGHT, NO_CHANGE, ONLINE, RIVER, WALK_FORWARD
from online_lr.batch.fitter import Fitter
from online_lr.batch.scoring import has_label
from online_lr.batch.trace import Trace
from online_lr.learners.bank import Bank, Recipe
from online_lr.learners.state import STEP, Estimates, Flag
from online_lr.settings.options import Fitting

CHARTED_KEYS = 4


class Contest:
    """Every contender's predictions go to the fitter's spool, to be judged in a second pass."""

    def __init__(self, online: Recipe, width: int, river: bool, charts: bool) -> None:
        offline = replace(online, learner="rls", learning_rate=None, guard=False)
        # Unguarded rls is least squares on the past, refitted at every record.
        self._online, self._walk = Bank(online, width), Bank(offline, width)
        self.fitter = Fitter(offline, width, Fitting())
        self.of_changes = False
        """Whether the target is a return or a difference, for which no change means 0."""
        self.warm_up = 2 * (width + 1)
        self.traces: list[Trace] = []
        self.names = [ONLINE, WALK_FORWARD, HINDSIGHT, NO_CHANGE, *([RIVER] if river else [])]
        self.seconds: dict[str, float] = {}
        self.scored = 0
        self._charts, self._tickets, self._steps = charts, 0, 0
        self._next_look = 1 if charts else sys.maxsize
        """The step after which the traces next look at θ."""
        for bank in (self._online, self._walk):  # Kernels load off the clock.
            bank.run(np.zeros(0, STEP), np.zeros((0, width)))
        self.fitter.moments.add(np.zeros(0, STEP), np.zeros((width, 0)))
        self._river = None
        if river:
            from online_lr.batch.challenger import Challenger

            self._river = Challenger()

    def reserve(self, keys: int, tickets: int = 0) -> None:
        self._tickets = tickets
        for learner in (self._online, self._walk, self.fitter):
            learner.reserve(keys, tickets)
        if self._charts:
            self.traces += [Trace(key) for key in range(len(self.traces), min(keys, CHARTED_KEYS))]

    def run(self, steps: Array, x: Floats) -> None:
        rival, start = steps.copy(), 0
        while start < len(steps):
            end = min(len(steps), start + self._next_look - self._steps)
            with self._timing(ONLINE):
                self._online.run(steps[start:end], x[start:end])
            # What the guard holds back is kept from the rivals too, or one tick would decide.
            rival["y"][start:end][steps["flag"][start:end] > Flag.JUMP] = np.nan
            with self._timing(WALK_FORWARD):
                self._walk.run(rival[start:end], x[start:end])
            self._steps, start = self._steps + end - start, end
            if self._steps == self._next_look:
                self._next_look += 1 + self._steps // 100
                for trace in self.traces:
                    trace.look(self._online, self._walk)

        labelled = has_label(rival)
        scored = labelled & (steps["experience"] >= self.warm_up)
        self.scored += int(scored.sum())
        extra = {ONLINE: steps["prediction"], WALK_FORWARD: rival["prediction"]}
        extra[NO_CHANGE] = np.where(scored, 0.0 if self.of_changes else steps["baseline"], np.nan)
        if self._river:
            with self._timing(RIVER):
                extra[RIVER] = self._river(rival, x, self._tickets)
        with self._timing(HINDSIGHT):
            self.fitter.gather(steps, x, labelled, extra)

    @contextmanager
    def _timing(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[name] = self.seconds.get(name, 0) + time.perf_counter() - start

    def estimates(self) -> Estimates:
        return self._online.estimates()

    def snapshot(self) -> dict[str, Array]:
        return self._online.snapshot()
