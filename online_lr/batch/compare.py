"""`compare`: the online model beside its offline rivals, on the same records."""

import math
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from online_lr import resume
from online_lr.batch import verdict
from online_lr.batch.fitter import Fitter
from online_lr.batch.scoring import Errors, has_label, linear
from online_lr.batch.trace import Trace
from online_lr.errors import Mistake
from online_lr.features.expressions import change_over, parse_columns
from online_lr.flow import Columns
from online_lr.learners.bank import Bank, Recipe
from online_lr.learners.state import STEP, Array, Estimates, Flag, Floats
from online_lr.result import Result, known
from online_lr.session import Session
from online_lr.settings import Fitting
from online_lr.snapshot import recipe

ONLINE, WALK_FORWARD, HINDSIGHT, NO_CHANGE, RIVER = (
    "online",
    "walk-forward",
    "hindsight",
    "no change",
    "river",
)
CHARTED_KEYS = 4


class Comparison:
    """Runs every contender in one pass. A second pass, over the spool, scores them."""

    def __init__(self, online: Recipe, width: int, how: Fitting, river: bool, charts: bool) -> None:
        offline = replace(online, learner="rls", learning_rate=None, guard=False)
        # Unguarded rls is least squares on the past, refitted at every record.
        self._online, self._walk = Bank(online, width), Bank(offline, width)
        self.fitter = Fitter(offline, width, how)
        self.of_changes = False
        """Whether the target is a return or a difference, for which no change means 0."""
        self.warm_up = 2 * (width + 1)
        self.traces: list[Trace] = []
        self._charts, self._tickets, self._scored, self._steps = charts, 0, 0, 0
        self._next_look = 1
        self._seconds = Counter[str]()
        self._online.run(np.zeros(0, STEP), np.zeros((0, width)))  # Kernels load off the clock.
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
        rival = steps.copy()
        start = 0
        while start < len(steps):
            end = (
                min(len(steps), start + self._next_look - self._steps)
                if self._charts
                else len(steps)
            )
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
        self._scored += int(scored.sum())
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
        self._seconds[name] += time.perf_counter() - start  # type: ignore[assignment]

    def estimates(self) -> Estimates:
        return self._online.estimates()

    def snapshot(self) -> dict[str, Array]:
        return self._online.snapshot()

    def score(self, result: Result, names: list[str], keys: list[str]) -> None:
        """Add the contenders' errors, their θ and the verdicts to the online model's result."""
        if not self._scored:
            raise Mistake(
                f"Too few records: the first {self.warm_up} of each model are not scored."
            )
        fit, models = self.fitter.fit(), self._online.keys
        self.fitter.warn(names, keys)
        contenders = [ONLINE, WALK_FORWARD, HINDSIGHT, NO_CHANGE, *([RIVER] if self._river else [])]
        errors = {name: Errors() for name in contenders}
        parts, done = verdict.batches(self._scored), 0
        counts = np.zeros(models * parts)
        differences = {rival: np.zeros(models * parts) for rival in (NO_CHANGE, WALK_FORWARD)}
        for trace in self.traces:
            trace.expect(int(self.fitter.moments.totals["learned"][trace.key]))

        for x, columns in self.fitter.spool.read():
            key = columns["key"].astype(np.intp)
            columns[HINDSIGHT] = linear(fit.intercept, fit.slopes, key, x)
            for trace in self.traces:
                trace.add(key, columns, contenders)
            scored: Array | slice = ~np.isnan(columns[NO_CHANGE])
            scored = slice(None) if np.all(scored) else scored  # type: ignore[arg-type]
            key, y = key[scored], columns["y"][scored]
            missed = {name: y - columns[name][scored] for name in contenders}
            with np.errstate(over="ignore"):
                for name in contenders:
                    errors[name].add(key, missed[name], models)
            cell = key * parts + np.arange(done, done + len(y)) * parts // self._scored
            done += len(y)
            counts += np.bincount(cell, minlength=len(counts))
            for rival, sums in differences.items():
                sums += np.bincount(
                    cell, verdict.difference(missed[ONLINE], missed[rival], y), len(sums)
                )

        def verdicts(rows: slice) -> list[Result]:
            def pooled(cells: Floats) -> Floats:
                return np.asarray(cells.reshape(models, parts)[rows].sum(axis=0))

            return [
                verdict.judge(pooled(s), pooled(counts), rival) for rival, s in differences.items()
            ]

        result["no_change"] = "zero" if self.of_changes else "last target"
        result["scored"], result["verdicts"] = self._scored, verdicts(slice(None))
        result["contenders"] = {
            name: _figures(*errors[name].overall()) | {"seconds": self._seconds.get(name)}
            for name in contenders
        }
        numbers = {key: number for number, key in enumerate(keys)}
        by_key = {name: errors[name].by_key(models) for name in contenders}
        spreads = np.einsum("kii->ki", fit.solution.centred)
        for model in result["models"]:
            k = numbers.get(model["key"], 0)
            model["verdicts"] = verdicts(slice(k, k + 1))
            model["contenders"] = {
                n: _figures(rmse[k], mae[k]) for n, (rmse, mae) in by_key.items()
            }
            online = np.array(list(model["coefficients"].values()), float)
            with np.errstate(all="ignore"):
                gaps = np.square(online - fit.slopes[k]) * spreads[k, :-1] / spreads[k, -1]
            model["refit"] = {
                "intercept": float(fit.intercept[k]),
                "coefficients": dict(zip(names, fit.slopes[k].tolist(), strict=True)),
                "distance": known(float(np.sqrt(gaps.sum()))),
            }


def _figures(rmse: float, mae: float) -> Result:
    return {"rmse": known(float(rmse)), "mae": known(float(mae))}


def compare(session: Session, river: bool, charts: bool) -> tuple[Result, Comparison | None]:
    settings = session.settings

    def new_comparison(columns: Columns) -> Comparison:
        how = Fitting(ridge=settings.ridge)
        made = Comparison(recipe(settings, columns), len(columns.features), how, river, charts)
        lag = change_over(parse_columns(columns, joined=bool(settings.join))[1])
        ahead = settings.horizon.records or math.inf if settings.horizon else 1
        made.of_changes = 0 < lag <= ahead  # A longer change is partly known already.
        session.callback(made.fitter.spool.close)
        return made

    session.open(resume.blank(settings), new_comparison)
    session.run()
    pipeline, result = session.pipeline, session.result()
    if not (isinstance(comparison := pipeline.learner, Comparison) and pipeline.columns):
        return result, None
    comparison.score(result, pipeline.columns.features, pipeline.keys)
    return result, comparison
