"""The commands on a saved model, in a folder or a group."""

import logging
import os
from dataclasses import replace
from pathlib import Path

from online_lr.checkpoint import folder, history
from online_lr.checkpoint.contents import Checkpoint
from online_lr.cli.invocation import Invocation, check_access, check_report, running, write_report
from online_lr.inputs.sources import Input
from online_lr.schema.results import Inspected, Value
from online_lr.settings import Settings
from online_lr.utils.errors import UsageError

log = logging.getLogger(__name__)


def _is_group(settings: Settings) -> bool:
    if settings.brokers and not settings.group:
        raise UsageError("--brokers needs --group here.")
    return bool(settings.group)


def of_group(settings: Settings) -> Checkpoint | None:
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
    if checkpoint := of_group(settings):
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
    check_access(settings)
    if own.report:
        check_report(own.report, [own.path] if own.path else [])
    if own.path and os.path.isdir(own.path):
        page: KeptPage = FolderPage(Path(own.path))
    else:
        title = own.path or f"group {settings.group}"
        page = LatestPage(
            title, newest, lambda: of_group(settings) or folder.read_file(Path(title))
        )
    if own.report:
        write_report(own.report, page.as_file())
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
    saved = of_group(settings) or folder.read(Path(files.pop(0)))[1]
    if not files:
        raise UsageError("Name the state and then the file to predict: `predict STATE FILE`.")
    settings = replace(settings, group=None)
    with running(call, Input("replay", tuple(files)), settings) as job:
        return predict(job, settings, saved, call.arguments.carry_on)
