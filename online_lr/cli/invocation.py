"""What a command is called with, and what several commands do around their work."""

import logging
import os
import signal
import sys
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from online_lr.cli import demo as rates
from online_lr.inputs.sources import Input
from online_lr.pipeline.job import Job, Observer
from online_lr.settings import Settings
from online_lr.settings.options import completed
from online_lr.utils.errors import UsageError
from online_lr.utils.files import same_file
from online_lr.views.monitor import Monitor

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Invocation:
    arguments: Namespace
    given: dict[str, Any]
    """The settings that were asked for."""
    as_json: bool
    stop: threading.Event
    source: Input | None = None
    """The one that a config file names."""

    @property
    def takes_stdout(self) -> bool:
        return "-" in (self.given.get("output"), self.given.get("rejects"))

    def settings(self, **defaults: Any) -> Settings:
        if self.as_json and self.takes_stdout:
            raise UsageError("--json and - would share standard output. Name a file instead of -.")
        return Settings(**defaults | self.given, given=frozenset(self.given))


def invocation(arguments: Namespace, given: dict[str, Any], stop: threading.Event) -> Invocation:
    """A command line, completed by its config file."""
    call = Invocation(arguments, completed(given), arguments.json, stop)
    if arguments.command == "run":
        from online_lr.cli import config

        source, configured = config.load(Path(arguments.config))
        as_json = configured.pop("json", False) or call.as_json
        return Invocation(arguments, completed(configured | given), as_json, stop, source)
    is_printed = arguments.command == "predict" and not call.as_json
    return replace(call, given={"output": "-"} | call.given) if is_printed else call


@contextmanager
def running(
    call: Invocation, source: Input, settings: Settings, live: bool = False
) -> Iterator[Job]:
    """A job that shows its progress, or if `live` its models, and serves what is asked for."""
    source.check(settings)
    # On import, polars hooks SIGINT to abort whatever it is doing. A stop must be ours alone.
    signal.signal(signal.SIGINT, signal.getsignal(signal.SIGINT))
    title = f"{source.kind} {source}" + (f", group {settings.group}" if settings.group else "")
    title = rates.TITLE if call.arguments.command == "demo" else title
    is_quiet = settings.log_format == "json" or (settings.output == "-" and sys.stdout.isatty())
    with ExitStack() as stack:
        observers: list[Observer] = [stack.enter_context(Monitor(title, live, is_quiet))]
        if settings.serve is not None or settings.metrics_port is not None:
            from online_lr.web.api import serving

            observers.append(stack.enter_context(serving(title, settings)))
        yield Job(source, call.stop, observers)


def check_access(settings: Settings) -> None:
    if settings.serve is not None:
        from online_lr.web import server

        server.check_access(settings.serve_host)


def check_report(page: str, taken: list[str]) -> None:
    if any(same_file(page, name) for name in taken) or page.endswith(".olr"):
        raise UsageError(f"--report {page} would overwrite a file that this run uses.")
    if os.path.isdir(page) or not os.access(os.path.dirname(page) or ".", os.W_OK):
        raise UsageError(f"Cannot write {page}: it must be a file in a folder that can be written.")


def write_report(page: str, text: str) -> None:
    Path(page).write_text(text, "utf-8", errors="replace")
    log.info("Wrote %s.", page)
