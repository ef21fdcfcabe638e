"""The commands that read a feed, and the table of all. Each imports only what it needs."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from online_lr.checkpoint import folder
from online_lr.cli import demo as rates
from online_lr.cli.invocation import Invocation, check_access, check_report, running, write_report
from online_lr.cli.saved import diff, forget, inspect, of_group, predict, rollback
from online_lr.inputs.sources import SOURCES, Input
from online_lr.pipeline.job import Job
from online_lr.schema.results import Value
from online_lr.settings import Settings
from online_lr.utils.errors import UsageError

log = logging.getLogger(__name__)


def _learn(call: Invocation, source: Input, settings: Settings) -> Value:
    learn: Callable[[Job, Settings], Value]
    check: Callable[[Job, Settings], Value]
    check_access(settings)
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
    with running(call, source, settings, source.is_live) as job:
        return learn(job, settings)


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
    with running(call, Input("replay", (own.file,)), of_file) as job:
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
    with running(call, source, settings) as job:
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
        model = folder.read(Path(own.saved))[1] if own.saved else of_group(settings)
        assert model
        source, settings = live.as_learned(model, source, settings)
    if not source.names:
        raise UsageError("Name a file or a topic, or a saved model with --state.")
    if page:
        check_report(page, source.files)
    with running(call, source, settings) as job:
        request = Request(
            settings, own.lists, live.command(source, settings), own.river, bool(page)
        )
        findings = compare(partial(read_whole, job), request)
    if model:
        live.say_how_alike(model, findings.result)
    if page:
        from online_lr.views.pages.report import render

        name = Path(source.names[0]).name if len(source.names) == 1 else str(source)
        write_report(page, render(name, findings))
    return findings.result


COMMANDS: dict[str, Callable[[Invocation], Value]] = {
    each.__name__: each
    for each in (demo, publish, record, refit, compare, inspect, diff, rollback, forget, predict)
}
COMMANDS |= dict.fromkeys(("run", *SOURCES), online)
