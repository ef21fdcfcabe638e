"""What each command does. Each imports only what it needs."""

import logging
import os
import signal
import sys
import threading
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from online_lr.checkpoint.folder import write_file
from online_lr.errors import Mistake
from online_lr.result import Result
from online_lr.settings import Settings
from online_lr.snapshots import history
from online_lr.snapshots.snapshot import Snapshot

if TYPE_CHECKING:
    from online_lr.inputs.sources import Input
    from online_lr.kafka.worker import Worker
    from online_lr.session import Session

log = logging.getLogger(__name__)

DEMO_FILE = Path(__file__).parents[1] / "data" / "ecb_rates.csv"

Run = TypeVar("Run", "Session", "Worker")


@dataclass
class Invocation:
    arguments: Namespace
    given: dict[str, Any]
    """The settings that were asked for. A command may add to them."""
    stop: threading.Event

    @property
    def takes_stdout(self) -> bool:
        return "-" in (self.given.get("output"), self.given.get("rejects"))

    @property
    def settings(self) -> Settings:
        if self.arguments.json and self.takes_stdout:
            raise Mistake("--json and - would share standard output. Name a file instead of -.")
        return Settings(**self.given, given=frozenset(self.given))


def _take_back_interrupts() -> None:
    """On import, polars hooks SIGINT to abort whatever it is doing. A stop must be ours alone."""
    signal.signal(signal.SIGINT, signal.getsignal(signal.SIGINT))


@contextmanager
def _watched(run: Run, live: bool) -> Iterator[Run]:
    """Show a run's progress, or if it is `live` its models; serve its metrics; close it."""
    from online_lr.views.monitor import Monitor

    _take_back_interrupts()
    with run:
        settings, port = run.settings, run.settings.metrics_port
        rows_on_terminal = settings.output == "-" and sys.stdout.isatty()
        monitor = Monitor(run.status, live, port is not None, rows_on_terminal)
        run.watch = run.enter_context(monitor)
        if port is not None:
            from online_lr.views.metrics import serving

            run.enter_context(serving(settings.metrics_host, port, lambda: monitor.status))
        yield run


def _session(
    call: Invocation, source: "Input", live: bool = False
) -> AbstractContextManager["Session"]:
    from online_lr.session import Session

    return _watched(Session(source, call.settings, call.stop), live)


def _learn(call: Invocation, source: "Input") -> Result:
    from online_lr.online import learn

    settings = call.settings
    if source.kind == "kafka" and settings.output_topic == source.names[0]:
        raise Mistake("--output-topic is the topic that this run reads.")
    if settings.group:
        from online_lr.kafka.worker import Worker

        with _watched(Worker(source, settings, call.stop), live=True) as worker:
            return worker.learn()
    with _session(call, source, live=source.kind != "replay") as session:
        return learn(session)


def _input(call: Invocation, kind: Any = None) -> "Input":
    """The files that the command names; or, for an offline command with --brokers, the topic."""
    from online_lr.inputs.sources import Input

    if kind is None and call.given.get("brokers"):
        kind, call.given["stop_at_end"] = "kafka", True
    return Input(kind or "replay", tuple(call.arguments.inputs))


def online(call: Invocation) -> Result:
    return _learn(call, _input(call, call.arguments.command))


def demo(call: Invocation) -> Result:
    from online_lr.inputs.sources import Input

    log.info(
        "Learning the krone (NOK) from six other daily rates against the euro.\n"
        "Source: European Central Bank, euro reference rates."
    )
    call.given["target"] = "NOK"
    return _learn(call, Input("replay", (str(DEMO_FILE),)))


def run(call: Invocation) -> Result:
    from online_lr.cli import config

    source, configured = config.load(Path(call.arguments.config))
    call.arguments.json |= configured.pop("json", False)
    call.given = configured | call.given
    return _learn(call, source)


def publish(call: Invocation) -> Result:
    from online_lr.kafka.publish import publish

    _take_back_interrupts()
    own = call.arguments
    return publish(own.file, own.topic, call.settings, own.rate, own.partition_count, call.stop)


def refit(call: Invocation) -> Result:
    from online_lr.batch.refit import refit

    call.given.setdefault("guard", False)
    with _session(call, _input(call)) as session:
        return refit(session)


def compare(call: Invocation) -> Result:
    from online_lr.batch.compare import compare
    from online_lr.session import same_file

    source, page = _input(call), call.arguments.report
    if page and any(same_file(page, name) for name in source.names):
        raise Mistake(f"--report {page} would overwrite a file that this run uses.")
    if page and (os.path.isdir(page) or not os.access(os.path.dirname(page) or ".", os.W_OK)):
        raise Mistake(f"Cannot write {page}: it must be a file in a folder that can be written.")
    with _session(call, source) as session:
        result, contest = compare(session, call.arguments.river, bool(page))
        if page and contest:
            from online_lr.views.report import render

            name = Path(source.names[0]).name if len(source.names) == 1 else str(source)
            html = render(name, result, contest, session.pipeline.keys)
            Path(page).write_text(html, "utf-8", errors="replace")
            log.info("Wrote %s.", page)
        return result


def _of_group(call: Invocation) -> Snapshot:
    from online_lr.kafka.store import read_group

    return read_group(call.settings)


def inspect(call: Invocation) -> Result:
    arguments = call.arguments
    if group := call.given.get("group"):
        if arguments.history or arguments.at is not None:
            raise Mistake("A group keeps only its latest state, so it has no history.")
        snapshot = _of_group(call)
        result = history.describe(f"group {group}", snapshot)
    elif arguments.path:
        file, snapshot = history.load(path := Path(arguments.path), arguments.at)
        result = history.describe(file, snapshot)
        result |= history.of_folder(path, result, arguments.at is None, arguments.history)
    else:
        raise Mistake("Name a state folder or a checkpoint file, or give --group and --brokers.")
    if arguments.save:
        write_file(Path(arguments.save), snapshot.checkpoint())
    return result


def diff(call: Invocation) -> Result:
    which, folder = call.arguments.which, call.arguments.folder
    if len(which) == 3 and not folder:
        folder, *which = which
    if len(which) != 2:
        raise Mistake("Name two checkpoints: `diff A B` for files, or `diff STATE 3 7`.")
    a, b = which

    def load(name: str) -> tuple[Path, Snapshot]:
        if name.isdecimal() and folder:
            return history.load(Path(folder), int(name))
        if name.isdecimal() and not os.path.exists(name):
            raise Mistake(f"Name the state folder of checkpoint {name}: `diff STATE {a} {b}`.")
        return history.load(Path(name))

    return history.diff(load(a), load(b))


def rollback(call: Invocation) -> Result:
    return history.rollback(Path(call.arguments.path), call.arguments.to, call.arguments.skip)


def predict(call: Invocation) -> Result:
    from online_lr.batch.predict import predict

    arguments = call.arguments
    if call.given.get("group"):
        saved = _of_group(call)
    else:
        _, saved = history.load(Path(arguments.inputs.pop(0)))
    if not arguments.inputs:
        raise Mistake("Name the state and then the file to predict: `predict STATE FILE`.")
    if not arguments.json:
        call.given.setdefault("output", "-")
    with _session(call, _input(call, "replay")) as session:
        return predict(session, saved, arguments.carry_on)


COMMANDS: dict[str, Callable[[Invocation], Result]] = {
    each.__name__: each
    for each in (demo, run, publish, refit, compare, inspect, diff, rollback, predict)
}
COMMANDS |= dict.fromkeys(("replay", "tail", "kafka"), online)
