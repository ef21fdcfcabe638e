"""The estimator of `compare`: the online candidates and their rivals, side by side in one pass."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from online_lr.batch.compare import rivals
from online_lr.batch.compare.trace import Trace
from online_lr.batch.refit.regression import Regression
from online_lr.batch.refit.spool import Spool
from online_lr.checkpoint.contents import Checkpoint
from online_lr.schema.counts import Counts
from online_lr.schema.records import Columns
from online_lr.schema.results import HINDSIGHT, MEAN, NO_CHANGE, RIVER
from online_lr.schema.steps import STEP, Action, Flag
from online_lr.settings import Settings
from online_lr.utils.arrays import Array, Floats, copied, grown
from online_lr.utils.errors import Diverged
from online_lr.utils.threads import in_parallel

CHARTED_KEYS = 4


class Candidate:
    """The online model under one choice of settings."""

    def __init__(self, saved: Checkpoint) -> None:
        self.settings, self.bank, self.counts = saved.settings, saved.bank(), Counts()
        self.failure: Diverged | None = None

    def run(
        self, steps: Array, x: Floats, answers: Floats, with_thetas: bool
    ) -> tuple[Array, Floats | None]:
        """Its own steps, and its θ. Its predictions and margins go into `answers`."""
        own, thetas = copied(steps), None
        try:
            thetas = None if self.failure else self.bank.run(own, x, with_thetas)
        except Diverged as failure:
            self.failure = failure
        answers[0], answers[1] = (
            (np.nan,) * 2 if self.failure else (own["prediction"], own["margin"])
        )
        labels = own["action"] != Action.FORECAST if self.settings.horizon else slice(None)
        self.counts.add_flags(own["flag"][labels])
        return own, thetas


class Comparison:
    """All predictions go to a spool, to be judged in later passes. Its table has two rows for each
    candidate, and then one for each of the `others`."""

    def __init__(
        self,
        candidates: Sequence[Settings],
        common: Settings,
        new_spool: Callable[[], Spool],
        extras: tuple[bool, bool],
        saved: Checkpoint,
    ) -> None:
        """`common` is what the candidates have in common. The `extras` are river, and charts."""
        self.candidates = [Candidate(saved.replace(settings=each)) for each in candidates]
        width, (river, self._charts) = self.candidates[0].bank.width, extras
        self._teams, self._spool = rivals.all_of(common, width), new_spool()
        self.hindsight, self.warm_up = Regression(common, width, new_spool()), 2 * (width + 1)
        self.rivals = [name for team in self._teams for each in team for name in each.names]
        self.others = [*self.rivals, HINDSIGHT, NO_CHANGE, MEAN, *[RIVER] * river]
        self.rows = {name: at for at, name in enumerate(self.others, start=2 * len(candidates))}
        self.traces: list[Trace] = []
        self.seconds: dict[Any, float] = {}
        """By a contender's name, or by a candidate."""
        self.scored = np.zeros(0, np.int64)
        """For each key."""
        self._confirmed: list[int] = []
        """The places in the spool of absurd records that have turned out to be real."""
        self._doubted: dict[int, list[int]] = {}
        self._spooled = self._experience = 0
        self._river = None
        if river:
            from online_lr.batch.compare.river_baseline import RiverBaseline

            self._river = RiverBaseline()
        self.run(np.zeros(0, STEP), np.zeros((0, width)), False)  # Kernels load off the clock.
        self.hindsight.moments.add(np.zeros(0, STEP), np.zeros((width, 0)))
        self.seconds.clear()

    @property
    def leader(self) -> Candidate:
        """The one whose guard decides what the rivals learn, and which records are scored."""
        for each in self.candidates:
            if not each.failure:
                return each
        raise self.candidates[0].failure  # type: ignore[misc]

    @property
    def overlap(self) -> float:
        """How many more labels come, on average, while a forecast waits for its own."""
        learned = self.hindsight.moments.totals["learned"].astype(float)
        return max(float((learned @ (learned - 1) / 2 - self._experience) / learned.sum()), 0.0)

    def results(self, columns: Columns, keys: Sequence[str], most: int | None) -> list[Any]:
        return self.leader.bank.results(columns, keys, most)

    def save(self, slots: Array) -> dict[str, Array]:
        return self.leader.bank.save(slots)

    def reserve(self, keys: int, slots: int) -> None:
        for each in self.candidates:
            each.bank.reserve(keys, slots)
        for rival in chain(*self._teams):
            rival.reserve(keys, slots)
        self.hindsight.moments.reserve(keys)
        self.scored = grown(self.scored, keys)
        if self._charts:
            self.traces += [Trace(key) for key in range(len(self.traces), min(keys, CHARTED_KEYS))]

    def run(self, steps: Array, x: Floats, with_thetas: bool) -> Floats | None:
        table = np.empty((2 * len(self.candidates) + len(self.others), len(steps)))
        wants_thetas = with_thetas or self._charts
        answers = in_parallel(
            [
                partial(self._timed, each, each.run, steps, x, table[2 * at :], wants_thetas)
                for at, each in enumerate(self.candidates)
            ]
        )
        own, thetas = answers[self.candidates.index(self.leader)]
        steps.view(np.uint8)[:] = own.view(np.uint8)
        for trace in self.traces:
            trace.look(steps, [each for _, each in answers])

        labelled = (steps["action"] != Action.FORECAST) & (steps["flag"] <= Flag.ABSURD)
        columns = np.ascontiguousarray(x.T)
        calls = [partial(self._run_team, team, steps, columns, table) for team in self._teams]
        calls.append(partial(self._timed, HINDSIGHT, self.hindsight.add, steps, x, labelled))
        if self._river:
            calls.append(
                partial(self._timed, RIVER, self._river, steps, x, table[self.rows[RIVER]])
            )
        in_parallel(calls)
        table[self.rows[NO_CHANGE]], table[self.rows[MEAN]] = steps["baseline"], steps["mean"]
        if labelled.any():
            self._keep(
                *((steps, table) if labelled.all() else (steps[labelled], table[:, labelled]))
            )
        return thetas if with_thetas else None

    def _run_team(self, team: list[rivals.Rival], steps: Array, x: Floats, table: Floats) -> None:
        levels = table[self.rows[team[0].names[0]]]
        for rival in team:
            rows = table[self.rows[rival.names[0]] :][: len(rival.names)]
            self._timed(rival.names[0], rival.run, steps, x, levels, rows)

    def _timed(self, name: Any, call: Callable[..., Any], *arguments: Any) -> Any:
        start, result = time.thread_time(), call(*arguments)
        self.seconds[name] = self.seconds.get(name, 0) + time.thread_time() - start
        return result

    def _keep(self, steps: Array, table: Floats) -> None:
        """Spool the labelled steps, and settle which are scored."""
        flags, keys = steps["flag"].copy(), steps["key"].copy()
        counts = (steps["experience"] >= self.warm_up) & ~np.isnan(table[self.rows[NO_CHANGE]])
        for at, each in enumerate(self.candidates):
            counts &= ~np.isnan(table[2 * at]) | bool(each.failure)
        is_scored = counts & (flags != Flag.ABSURD)
        self.scored += np.bincount(keys[is_scored], minlength=len(self.scored))
        self._experience += int(steps["experience"][flags <= Flag.JUMP].sum())
        # As in the online model, absurd records are scored after all once a jump confirms them.
        for at in np.flatnonzero((flags == Flag.ABSURD) | steps["confirms"]).tolist():
            if steps[at]["doubts"]:
                self._doubted[keys[at]] = []
            if steps[at]["confirms"]:
                self._confirmed += (real := self._doubted.pop(keys[at], []))
                self.scored[keys[at]] += len(real)
            elif counts[at]:
                self._doubted.setdefault(keys[at], []).append(self._spooled + at)
        self._spooled += len(steps)
        for trace in self.traces:
            trace.count(keys)
        columns = {"key": keys, "y": steps["y"], "left out": ~is_scored}
        self._spool.add(np.ascontiguousarray(table), columns)

    def read(self) -> Iterator[tuple[Array, Floats, Array, Floats]]:
        """The labelled records' keys and targets, whether each is scored, and the table."""
        confirmed, end = np.sort(np.array(self._confirmed, int)), 0
        for table, columns in self._spool.read():
            is_scored, start, end = columns["left out"] == 0, end, end + table.shape[1]
            is_scored[confirmed[slice(*np.searchsorted(confirmed, [start, end]))] - start] = True
            yield columns["key"].astype(np.intp), columns["y"], is_scored, table
