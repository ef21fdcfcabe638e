"""What each command does. Each imports only what it needs."""

import logging
import os
import signal
import sys
import threading
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from online_lr.checkpoint import folder, history
from online_lr.checkpoint.contents import Checkpoint
from online_lr.cli import demo as rates
from online_lr.inputs.sources import SOURCES, Input
from online_lr.pipeline.job import Job, Observer
from online_lr.schema.results import Inspected, Value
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
def _job(call: Invocation, source: Input, settings: Settings, live: bool = False) -> Iterator[Job]:
    """One that shows its progress, or if it is `live` its models, and serves what is asked for."""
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


def _learn(call: Invocation, source: Input, settings: Settings) -> Value:
    learn: Callable[[Job, Settings], Value]
    check: Callable[[Job, Settings], Value]
    _check_access(settings)
    if source.kind == "kafka" and settings.output_topic in source.names:
        raise UsageError("--output-topic is a topic that this run reads.")
    if (
        source.kind != "kafka"
        and settings.brokers
        and not (settings.output_topic or settings.group)
    ):
        raise UsageError(f"With {source.kind}, --brokers needs --output-topic.")
    if settings.group:
        from online_lr.group.command import check
        from online_lr.group.command import work as learn
    else:
        from online_lr.pipeline.check import check
        from online_lr.pipeline.online import learn
    if getattr(call.arguments, "check", False):
        source.check(settings)
        return check(Job(source, call.stop), settings)
    with _job(call, source, settings, source.is_live) as job:
        return learn(job, settings)


def _check_access(settings: Settings) -> None:
    if settings.serve is not None:
        from online_lr.web.server import check_access

        check_access(settings.serve_host)


def _check_report(page: str, taken: list[str]) -> None:
    if any(same_file(page, name) for name in taken) or page.endswith(".olr"):
        raise UsageError(f"--report {page} would overwrite a file that this run uses.")
    if os.path.isdir(page) or not os.access(os.path.dirname(page) or ".", os.W_OK):
        raise UsageError(f"Cannot write {page}: it must be a file in a folder that can be written.")


def _write_report(page: str, text: str) -> None:
    Path(page).write_text(text, "utf-8", errors="replace")
    log.info("Wrote %s.", page)


def _offline(call: Invocation, **defaults: Any) -> tuple[Input, Settings]:
    """The files that the command names; or with --brokers the topic, up to its end."""
    is_topic = "brokers" in call.given
    source = Input("kafka" if is_topic else "replay", tuple(call.arguments.inputs))
    return source, call.settings(stop_at_end=is_topic, **defaults)


def online(call: Invocation) -> Value:
    source = call.source or Input(call.arguments.command, tuple(call.arguments.inputs))
    return _learn(call, source, call.settings())


def demo(call: Invocation) -> Value:
    log.info(
        "Learning the krone (NOK) from six other daily rates against the euro.\n"
        "Source: European Central Bank, euro reference rates."
    )
    if not call.arguments.live:
        return _learn(call, Input("replay", (str(rates.FILE),)), call.settings(target="NOK"))
    log.info("Playing %d days a second. Stop it with Ctrl-C.", rates.DAYS_A_SECOND)
    with rates.playing() as feed:
        settings = call.settings(target="NOK", serve=0, state=str(feed.with_name("state")))
        return _learn(call, Input("tail", (str(feed),)), settings)


def publish(call: Invocation) -> Value:
    from online_lr.publish.command import publish

    own, settings = call.arguments, call.settings()
    of_file = replace(settings, schema=None, schema_registry=None, registry_ca=None)
    with _job(call, Input("replay", (own.file,)), of_file) as job:
        return publish(job, settings, own.topic, own.rate, own.partition_count, own.format)


def record(call: Invocation) -> Value:
    from online_lr.record.command import Subscription, record
    from online_lr.record.log import Log

    own = call.arguments
    subscription = Subscription.of(own.url, own.send, own.header, own.ping)
    with Log(Path(own.file), int(own.rotate_at * 10**6), own.keep) as file:
        return record(subscription, file, call.stop)


def refit(call: Invocation) -> Value:
    from online_lr.batch.refit.command import refit
    from online_lr.pipeline.session import read_whole

    source, settings = _offline(call, guard=False)
    with _job(call, source, settings) as job:
        return refit(partial(read_whole, job), settings)


def compare(call: Invocation) -> Value:
    from online_lr.batch.compare import live
    from online_lr.batch.compare.command import Request, compare
    from online_lr.pipeline.session import read_whole

    (source, settings), own = _offline(call), call.arguments
    model, page = None, own.report
    if own.saved or settings.group:
        if own.lists or (own.saved and settings.group):
            raise UsageError("--state or --group names one model, which has its own settings.")
        model = folder.read(Path(own.saved))[1] if own.saved else _of_group(settings)
        assert model
        source, settings = live.as_learned(model, source, settings)
    if not source.names:
        raise UsageError("Name a file or a topic, or a saved model with --state.")
    if page:
        _check_report(page, source.files)
    with _job(call, source, settings) as job:
        request = Request(
            settings, own.lists, live.command(source, settings), own.river, bool(page)
        )
        findings = compare(partial(read_whole, job), request)
    if model:
        live.say_how_alike(model, findings.result)
    if page:
        from online_lr.views.pages.report import render

        name = Path(source.names[0]).name if len(source.names) == 1 else str(source)
        _write_report(page, render(name, findings))
    return findings.result


def _is_group(settings: Settings) -> bool:
    if settings.brokers and not settings.group:
        raise UsageError("--brokers needs --group here.")
    return bool(settings.group)


def _of_group(settings: Settings) -> Checkpoint | None:
    if not _is_group(settings):
        return None
    from online_lr.group.reading import read_group

    return read_group(settings)


def inspect(call: Invocation) -> Value:
    own, settings = call.arguments, call.settings()
    if bool(own.path) == bool(settings.group):
        raise UsageError("Name a state folder or a checkpoint file, or give --group and --brokers.")
    if own.history and (settings.group or os.path.isfile(own.path)):
        raise UsageError("--history needs a state folder.")
    if settings.group and own.at is not None:
        raise UsageError("A group keeps only its latest state, so it has no history.")
    if checkpoint := _of_group(settings):
        result = history.describe(f"group {settings.group}", checkpoint)
    else:
        file, checkpoint = folder.read(path := Path(own.path), own.at)
        result = history.describe(file, checkpoint)
        if path.is_dir():
            result = history.in_folder(folder.Folder(path), result, own.at is None, own.history)
    if own.save:
        folder.write_file(Path(own.save), checkpoint)
    if own.report or settings.serve is not None:
        _browse(call, settings, checkpoint)
    return result


def _browse(call: Invocation, settings: Settings, newest: Checkpoint) -> None:
    from online_lr.views.pages.kept import FolderPage, KeptPage, LatestPage

    own = call.arguments
    _check_access(settings)
    if own.report:
        _check_report(own.report, [own.path] if own.path else [])
    if own.path and os.path.isdir(own.path):
        page: KeptPage = FolderPage(Path(own.path))
    else:
        title = own.path or f"group {settings.group}"
        page = LatestPage(
            title, newest, lambda: _of_group(settings) or folder.read_file(Path(title))
        )
    if own.report:
        _write_report(own.report, page.as_file())
    if settings.serve is not None:
        from online_lr.web import pages, server

        page.overview()
        routes = [*pages.routes(page), *pages.PROBES]
        with server.serving(routes, settings.serve_host, settings.serve) as address:
            log.info("Serving the page at %s/%s", address, f"#at={own.at}" if own.at else "")
            call.stop.wait()


def diff(call: Invocation) -> Value:
    which, state = call.arguments.which, call.arguments.folder
    if len(which) == 3 and not state:
        state, *which = which
    if len(which) != 2:
        raise UsageError("Name two checkpoints: `diff A B` for files, or `diff STATE 3 7`.")
    a, b = which

    def load(name: str) -> Inspected:
        if name.isdecimal() and state:
            return history.describe(*folder.read(Path(state), int(name)))
        if name.isdecimal() and not os.path.exists(name):
            raise UsageError(f"Name the state folder of checkpoint {name}: `diff STATE {a} {b}`.")
        return history.describe(*folder.read(Path(name)))

    return history.diff(load(a), load(b))


def rollback(call: Invocation) -> Value:
    return history.rollback(Path(call.arguments.path), call.arguments.to, call.arguments.skip)


def forget(call: Invocation) -> Value:
    settings, words = call.settings(), list(call.arguments.words)
    if _is_group(settings):
        from online_lr.group.reading import forget

        return forget(settings, words)
    if not words[1:]:
        raise UsageError("Name the state and then the keys: `forget STATE KEY...`.")
    return history.forget(Path(words[0]), words[1:])


def predict(call: Invocation) -> Value:
    from online_lr.batch.predict import predict

    settings, files = call.settings(), list(call.arguments.inputs)
    saved = _of_group(settings) or folder.read(Path(files.pop(0)))[1]
    if not files:
        raise UsageError("Name the state and then the file to predict: `predict STATE FILE`.")
    settings = replace(settings, group=None)
    with _job(call, Input("replay", tuple(files)), settings) as job:
        return predict(job, settings, saved, call.arguments.carry_on)


COMMANDS: dict[str, Callable[[Invocation], Value]] = {
    each.__name__: each
    for each in (demo, publish, record, refit, compare, inspect, diff, rollback, forget, predict)
}
COMMANDS |= dict.fromkeys(("run", *SOURCES), online)
