"""Show how a run is doing: a progress bar or a live view on a terminal, and log lines elsewhere."""

import logging
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from online_lr.pipeline.job import Health, Run
from online_lr.schema.results import OnlineModel, Result
from online_lr.views import words

log = logging.getLogger(__name__)

LOG_SECONDS, BLOCKED_SECONDS = 10, 2
SHOWN_KEYS = 12


class Monitor(ExitStack):
    """An `Observer`. Only a `live` run shows its models, and a `quiet` one draws nothing."""

    def __init__(self, title: str, live: bool, quiet: bool) -> None:
        super().__init__()
        self.seconds, self.models = 0.3, SHOWN_KEYS if live else 0
        self._title, self._live, self._terminal = title, live, sys.stderr.isatty() and not quiet
        self._view: Any = None
        self._records: int | None = None
        self._seen_at = self._logged_at = time.monotonic()
        self._rate = 0.0
        self._latest: tuple[Result[OnlineModel], Run] | None = None
        self._lock, self._closed = threading.Lock(), threading.Event()
        if live:
            threading.Thread(target=self._stand_in, name="monitor", daemon=True).start()

    def _stand_in(self) -> None:
        """Keep showing the run's health while its loop is blocked."""
        while not self._closed.wait(BLOCKED_SECONDS):
            if (latest := self._latest) and time.monotonic() - self._seen_at > BLOCKED_SECONDS:
                self(*latest)

    def __exit__(self, *error: Any) -> bool:
        with self._lock:
            self._closed.set()
            self._latest = None  # It keeps the whole model in memory.
        return bool(super().__exit__(*error))

    def __call__(self, result: Result[OnlineModel], run: Run) -> None:
        with self._lock:
            self._latest = result, run
            if not self._closed.is_set():
                self._show(result, run.health)

    def _show(self, result: Result[OnlineModel], health: Callable[[], Health]) -> None:
        now, is_first = time.monotonic(), self._records is None
        fresh = 0 if self._records is None else max(result.records - self._records, 0)
        elapsed = max(now - self._seen_at, 1e-6)
        self._rate += (min(elapsed / 2, 1) if self._rate else 1) * (fresh / elapsed - self._rate)
        self._records, self._seen_at = result.records, now
        self.seconds = 0.25 if self._terminal and (fresh or is_first) else 1.0
        if self._terminal and (self._live or not is_first):  # A short replay needs no bar.
            self._draw((self._dashboard if self._live else self._progress)(result, health()))
        elif now - self._logged_at >= LOG_SECONDS:
            self._logged_at = now
            figures = {
                "records": result.records,
                "learned": result.learned,
                "skipped": result.skipped,
            }
            log.info("%s", self._log_line(result, health()), extra={"figures": figures})

    def _draw(self, picture: Any) -> None:
        from rich.console import Console
        from rich.live import Live

        if not self._view:
            view = Live(
                console=Console(stderr=True),
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
            )
            self._view = self.enter_context(view)
        self._view.update(picture, refresh=True)

    def _facts(self, health: Health) -> list[str]:
        facts = [f"{self._rate:,.0f} records/s"]
        if health.lag:
            facts.append("lag {:,} {}".format(*health.lag))
        if health.checkpoint_age is not None:
            saved = f"checkpoint {words.age(health.checkpoint_age)} old"
            facts.append(
                saved + ("" if health.unsaved or (health.lag or [0])[0] else ", up to date")
            )
        return facts

    def _log_line(self, result: Result[OnlineModel], health: Health) -> str:
        facts = [words.counts(result), *self._facts(health)]
        if health.keys:
            facts.append(f"{health.keys:,} keys")
        elif result.models:
            model = result.models[0]
            skill = words.skill(
                model.recent_rmse, model.recent_baseline_rmse, model.recent_mean_rmse
            )
            facts.append(
                f"RMSE of the {words.RECENTLY} {words.number(model.recent_rmse, 4)}, {skill}"
            )
            facts.append(words.equation(result.target, model, 4))
        return " | ".join(facts)

    def _dashboard(self, result: Result[OnlineModel], health: Health) -> Any:
        from rich.console import Group
        from rich.panel import Panel

        from online_lr.views.layout import line
        from online_lr.views.results import models

        parts = [
            *models(result, health.keys, recent=True),
            line(" · ".join(self._facts(health)), "cyan"),
        ]
        return Panel(Group(*parts), title=line(self._title), title_align="left", expand=False)

    def _progress(self, result: Result[OnlineModel], health: Health) -> Any:
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        done, row = health.progress, Table.grid(padding=(0, 1))
        bar = ProgressBar(None if done is None else 1, done or 0, width=30)
        text = f"{result.records:,} records, {self._rate:,.0f}/s"
        row.add_row(bar, Text("" if done is None else f"{done:4.0%}"), Text(text))
        return row
