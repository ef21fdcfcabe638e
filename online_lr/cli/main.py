"""Run a command, show its result, and turn a failure into a message and an exit status."""

import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

from online_lr.cli import parser
from online_lr.errors import Failure, Mistake

_LOGGERS = ("online_lr", "consumers")


def entry() -> NoReturn:
    # No arithmetic here is large enough for BLAS threads, and starting them costs time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    status = main(sys.argv[1:])
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(status)  # All is saved. Unloading the compiler would take longer than a small run.


def main(words: list[str]) -> int:
    stop = threading.Event()
    try:
        arguments, given = parser.parse(words)
        with _stopping(stop), _logging():
            return _run(arguments, given, stop)
    except Mistake as mistake:
        return _fail(mistake, 2)


def _run(arguments: Any, given: dict[str, Any], stop: threading.Event) -> int:
    from consumers.source import SourceError, WrongSource
    from online_lr.cli.commands import COMMANDS, Call

    try:
        result = COMMANDS[arguments.command](call := Call(arguments, given, stop))
        _show(arguments.command, result, arguments.json, call.given.get("output") == "-")
    except WrongSource as mistake:
        return _fail(mistake, 2)
    except BrokenPipeError:  # Whoever read our output has had enough, as `head` does.
        return 1
    except MemoryError:
        return _fail("Out of memory. Earlier checkpoints are unharmed.", 1)
    except (Failure, SourceError, OSError) as failure:
        return _fail(failure, 1)
    return 0


def _show(command: str, result: dict[str, Any], as_json: bool, stdout_is_taken: bool) -> None:
    if as_json:
        import json

        print(json.dumps(result, allow_nan=False), flush=True)
        return
    from rich.console import Console

    from online_lr.views import tables

    stream = sys.stderr if stdout_is_taken else sys.stdout
    with suppress(AttributeError):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    console = Console(file=stream, width=None if stream.isatty() else 160)
    for part in getattr(tables, command, tables.models)(result):
        console.print(part)


def _fail(cause: object, status: int) -> int:
    from online_lr.views.words import safe

    print(f"Error: {safe(cause, lines=True)}", file=sys.stderr)
    return status


@contextmanager
def _stopping(stop: threading.Event) -> Iterator[None]:
    """A signal only sets a flag: an exception between two stages would count a block twice."""

    def handle(number: int, frame: object) -> None:
        stop.set()
        if number == signal.SIGINT and next(
            interrupts
        ):  # Pressed three times: stop as a crash would.
            os._exit(1)

    interrupts = iter([False, False, True])
    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from online_lr.views.words import safe

        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        with suppress(OSError):
            sys.stderr.write(prefix + safe(record.getMessage(), lines=True) + "\n")


@contextmanager
def _logging() -> Iterator[None]:
    handler = _Messages()
    for name in _LOGGERS:
        logging.getLogger(name).setLevel(logging.INFO)
        logging.getLogger(name).addHandler(handler)
    try:
        yield
    finally:
        for name in _LOGGERS:
            logging.getLogger(name).removeHandler(handler)
