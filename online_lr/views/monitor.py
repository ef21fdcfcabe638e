"""Show how a run is doing: a progress bar or a live view on a terminal, and log lines elsewhere."""

import logging
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from online_lr.result import Result
from online_lr.views import words

if TYPE_CHECKING:
    from rich.console import RenderableType

log = logging.getLogger(__name__)

LOG_SECONDS = 10
SHOWN_KEYS = 12


class Monitor(ExitStack):
    """Call it often, between blocks. It takes a fresh status when one is due, and shows it."""

    def __init__(
        self, status: Callable[[int], Result], live: bool, watched: bool, quiet: bool
    ) -> None:
        """`status` gives a result with so many models. `watched` means that metrics are served."""
        super().__init__()
        self._take, self._live, self._watched = status, live, watched
        self._terminal = sys.stderr.isatty() and not quiet
        self._view: Any = None
        self.status: Result | None = None
        self._taken = self._logged = time.monotonic()
        self._due = self._taken + (0 if live else 0.3)
        self._rate = 0.0

    def __call__(self) -> None:
        now = time.monotonic()
        if now < self._due:
            return
        status = self._take(100 if self._watched else SHOWN_KEYS if self._live else 0)
        cost, elapsed = time.monotonic() - now, max(now - self._taken, 1e-6)
        fresh = max(status["records"] - self.status["records"], 0) if self.status else 0
        self._rate += (min(elapsed / 2, 1) if self._rate else 1) * (fresh / elapsed - self._rate)
        self.status, self._taken = status | {"rate": self._rate}, now
        if self._terminal:
            self._draw(self.status)
        elif now - self._logged >= LOG_SECONDS:
            self._logged = now
            log.info("%s", _log_line(self.status))
        # Looking never takes more than a small share of the time, however many models there are.
        pause = 0.25 if self._terminal and fresh else 1.0
        self._due = now + max(pause, 30 * cost)

    def _draw(self, status: Result) -> None:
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
        self._view.update(_dashboard(status) if self._live else _progress(status), refresh=True)


def _health(status: Result) -> list[str]:
    facts = [f"{status['rate']:,.0f} records/s"]
    if status["lag"]:
        facts.append("lag {:,} {}".format(*status["lag"]))
    if status["checkpoint_age"] is not None:
        saved = f"checkpoint {words.age(status['checkpoint_age'])} old"
        facts.append(saved + ("" if status["unsaved"] else ", up to date"))
    return facts


def _log_line(status: Result) -> str:
    facts = [words.counts(status), *_health(status)]
    if status["keys"]:
        facts.append(f"{status['keys']:,} keys")
    elif status["models"]:
        model = status["models"][0]
        errors = (words.number(model[name], 4) for name in ("recent_rmse", "recent_baseline_rmse"))
        facts.append('recent RMSE {}, "no change" {}'.format(*errors))
        facts.append(words.equation(status["target"], model, 4))
    return " | ".join(facts)


def _dashboard(status: Result) -> "RenderableType":
    from rich.console import Group
    from rich.panel import Panel

    from online_lr.views.layout import line
    from online_lr.views.results import models

    parts = [*models(status, recent=True), line(" · ".join(_health(status)), "cyan")]
    return Panel(Group(*parts), title=line(status["source"]), title_align="left", expand=False)


def _progress(status: Result) -> "RenderableType":
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    done = status["progress"]
    row = Table.grid(padding=(0, 1))
    text = f"{status['records']:,} records, {status['rate']:,.0f}/s"
    bar = ProgressBar(None if done is None else 1, done or 0, width=30)
    row.add_row(bar, Text("" if done is None else f"{done:4.0%}"), Text(text))
    return row
