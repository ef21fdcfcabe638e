"""The page of a run. It reads the models only when it is asked, and not often."""

import math
import time
from collections import deque
from contextlib import nullcontext
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from online_lr.pipeline.job import Health, Run
from online_lr.pipeline.loop import Loop
from online_lr.pipeline.recent import Course
from online_lr.schema.counts import Counts
from online_lr.schema.results import OnlineModel, Result, last_move
from online_lr.schema.steps import Flag
from online_lr.settings.values import Span
from online_lr.utils.arrays import LARGEST, Array
from online_lr.utils.threads import Rationed
from online_lr.views import words
from online_lr.views.pages import charts, parts
from online_lr.views.pages.charts import Chart, series
from online_lr.views.pages.parts import Address, ModelPage, Moment, Overview, Table, Tile

BEATS = 600
"""Seconds of the rate and the lag."""
QUIET_SECONDS = 30
BEHIND_SECONDS = 5
BUSY_RATE = 50_000
_MARKS = {"outlier": "red", "stuck": "sand", "jump": "violet"}
_FLAGS = {"outlier": (Flag.OUTLIER, Flag.ABSURD), "stuck": (Flag.STUCK,), "jump": (Flag.JUMP,)}


class _Beat(NamedTuple):
    time: float
    records: int
    lag: float


class _Part(NamedTuple):
    """Of a run: one target of one loop."""

    sheet: parts.Sheet
    loop: Loop[Any]
    course: Course
    z: Array
    silence: Array


class LivePage:
    def __init__(self, title: str) -> None:
        self._title = title
        self._run: Run | None = None
        self._result: Result[OnlineModel] | None = None
        self._beats = deque[_Beat](maxlen=BEATS)
        self._counts, self._records = dict[str, int](), 0
        self._parts, self._table = Rationed(self._read), Rationed(self._tabulate)

    def note(self, result: Result[OnlineModel], run: Run) -> None:
        self._result, self._run = result, run

    @property
    def _horizon(self) -> Span | None:
        loops = self._run.loops().values() if self._run else ()
        return next((loop.model.settings.horizon for loop in loops if loop.model), None)

    def beat(self) -> None:
        """Each second, whatever the loop is doing."""
        if self._run:
            counts = {title: loop.counts.records for title, loop in self._run.loops().items()}
            # A partition that has just come to this worker brings its earlier records.
            fresh = sum(max(n - self._counts.get(title, n), 0) for title, n in counts.items())
            self._counts, self._records, lag = counts, self._records + fresh, self._run.health().lag
            self._beats.append(_Beat(time.time(), self._records, lag[0] if lag else math.nan))

    def _read(self) -> list[_Part]:
        found, loops = [], self._run.loops() if self._run else {}
        for title, loop in loops.items():
            if (model := loop.model) and (recent := loop.recent):
                with model.lock:
                    keys = model.features.keys
                    standings = [t.estimator.standings(t.columns, keys) for t in model.targets]
                for at, sheet in enumerate(parts.sheets(standings, title)):
                    with recent.lock:
                        course = recent.courses[at] if recent.courses else Course(1)
                        latest = course.latest(len(sheet[0].keys))
                    found.append(_Part(sheet, loop, course, *latest))
        return found

    def overview(self) -> Overview:
        if not (self._run and (result := self._result)):
            status = Tile("neutral", "Starting", "It is opening its source and its state.")
            moment = Moment(None, status, parts.verdict([]), {}, {}, [], {})
            return Overview("online-lr", self._title, [moment], None, [], [])
        health, loops, beats = self._run.health(), self._run.loops().values(), list(self._beats)
        found, examples = self._parts(), dict[str, list[str]]()
        sheets = [part.sheet for part in found]
        counts = Counts()
        for loop in loops:
            examples |= loop.recent.examples() if loop.recent else {}
            with loop.model.lock if loop.model else nullcontext():
                counts += loop.counts
        figures = {"records a second": f"{(rate := _rate(beats)):,.{int(rate < 10)}f}"}
        figures |= {f"{health.lag[1]} unread": f"{health.lag[0]:,}"} if health.lag else {}
        if health.checkpoint_age is not None:
            saved = words.age(health.checkpoint_age) + " ago" if health.unsaved else "up to date"
            figures["checkpoint"] = saved
        moment = Moment(
            None,
            _status(health, beats),
            parts.verdict(
                sheets, np.concatenate([part.silence > 0 for part in found]) if found else None
            ),
            figures,
            parts.counted(counts, sum(len(sheet[0].keys) for sheet in sheets)),
            parts.skips(counts, examples),
            {},
        )
        saves = sorted(each for loop in loops for each in list(loop.checkpoints or ()))[:-9:-1]
        rows = [[f"{at:%Y-%m-%d %H:%M:%S}", f"{n:,}", f"{1000 * s:,.0f} ms"] for at, n, s in saves]
        return Overview(
            parts.named(result.target, self._horizon),
            f"{self._title} · learner {result.learner}",
            [moment],
            next(iter(parts.busiest(sheets)), None),
            _flow(beats, health),
            [["saved (UTC)", "after records", "took"], *rows] if rows else [],
            is_busy=rate > BUSY_RATE,
        )

    def table(self, at: int | None) -> Table:
        return self._table()

    def _tabulate(self) -> Table:
        found = self._parts()
        z = np.concatenate([part.z for part in found]) if found else np.zeros(0)
        return parts.table([part.sheet for part in found], {"z": z})

    def model(self, address: Address) -> ModelPage | None:
        every = self._parts()
        if not (place := parts.find([part.sheet for part in every], address)):
            return None
        (standings, *_), loop, course, _, silence = every[place[0]]
        model, columns = standings.model(place[1]), standings.columns
        detail = parts.detail(columns.target, self._horizon, model)
        if count := int(silence[place[1]]):
            cause = f"None of the last {count:,} records was its own. What follows is from before."
            detail = replace(detail, verdict=Tile("warning", "It has fallen silent", cause))
        moments = {"": detail}
        assert loop.recent
        with loop.recent.lock:
            features = loop.recent.features
            key = features.number(model.key) if features and model.key else 0
            if key is None:
                return ModelPage(moments, [], [])
            (numbers, points), samples = course.points(key), course.samples(key)
        theta = standings.theta
        now = np.r_[model.learned, theta.intercept[place[1]], theta.coefficients[place[1]]]
        rows = [*(each for each in samples if 0 < each[0] < model.learned), now]
        # A forecast's last two terms are left out while they are 0.
        table = np.array(
            [np.pad(each, (0, len(columns.features) + 4 - len(each))) for each in rows]
        )
        learned, *courses = table[charts.settled(table[:, 0])].T
        names = ["(intercept)", *columns.features, columns.target, last_move(columns.target)]
        shown = {
            name: each
            for at, (name, each) in enumerate(zip(names, courses, strict=True))
            if at < len(names) - 2 or each.any()
        }
        thetas = charts.thetas("records learned", learned, shown) if model.learned else []
        return ModelPage(moments, _latest(numbers, points) if len(numbers) else [], thetas)


def _rate(beats: list[_Beat]) -> float:
    """Over the last few seconds."""
    if len(beats) < 2:
        return 0.0
    first, last = beats[-6:][0], beats[-1]
    return (last.records - first.records) / max(last.time - first.time, 1)


def _status(health: Health, beats: list[_Beat]) -> Tile:
    if health.is_stuck:
        cause = "Its output may not be read, or its disk or its brokers may be slow."
        return Tile("bad", "Stuck", f"It has been held up for {words.age(health.blocked)}. {cause}")
    if not health.is_up:
        return Tile("bad", "The source is down", "The run goes on when it is back.")
    if health.trouble:
        return Tile("bad", "Learning nothing", health.trouble)
    if health.silence is None:
        return Tile("neutral", "Waiting for records", "The source is up, and has sent none yet.")
    if health.silence > QUIET_SECONDS:
        detail = f"The source is up, but has sent nothing for {words.age(health.silence)}."
        return Tile("warning", "The feed is quiet", detail)
    lags = [beat.lag for beat in beats[-BEHIND_SECONDS:]]
    if health.lag and len(lags) == BEHIND_SECONDS:
        pace = _rate(beats) * (1 if health.lag[1] == "records" else 1000)
        if min(*lags, health.lag[0]) > pace > 0:
            headline = "Catching up" if lags[-1] < lags[0] else "Falling behind"
            return Tile("warning", headline, "{:,} {} are unread.".format(*health.lag))
    ago = "just now" if health.silence < 2 else f"{words.age(health.silence)} ago"
    return Tile("good", "Healthy", f"The last record came {ago}.")


def _flow(beats: list[_Beat], health: Health) -> list[Chart]:
    if len(beats) < 2:
        return []
    times, records, lags = np.array(beats).T
    x = [f"{datetime.fromtimestamp(each, UTC):%Y-%m-%d %H:%M:%S}" for each in times[1:]]
    courses = {"Records a second": np.diff(records) / np.diff(times).clip(0.5)}
    courses |= {f"Lag, in {health.lag[1]}": lags[1:]} if health.lag else {}
    return [
        Chart(
            title, "UTC", [series(title, "blue", x, y.round(1), "area")], "from zero", size="half"
        )
        for title, y in courses.items()
    ]


def _latest(numbers: Array, points: Array) -> list[Chart]:
    """An absurd tick is only marked, since it would flatten all else."""
    is_shown = (points["flag"] != Flag.ABSURD) & ~(np.abs(points["y"]) > LARGEST)
    y, predicted = (np.where(is_shown, points[name], np.nan) for name in ("y", "prediction"))
    flagged = {name: numbers[np.isin(points["flag"], flags)] for name, flags in _FLAGS.items()}
    marks = [series(n, _MARKS[n], at, style="marks") for n, at in flagged.items() if len(at)]
    label, spread = "record of this run", series("z", "blue", numbers, points["z"], "area")
    return [
        charts.predictions("Prediction and truth", label, numbers, y, predicted, points["margin"]),
        Chart("The spread's z-score, and the guard's flags", label, [spread, *marks]),
    ]
