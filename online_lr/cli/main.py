"""Run a command, show its result, and turn a failure into a message and an exit status."""

import _thread
import gc
import itertools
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
    gc.set_threshold(50_000)  # Importing makes many objects, and no garbage.
    # Once it has freed this much, glibc keeps blocks' memory rather than map it anew for each.
    bytes(31 << 20)
    stop = threading.Event()
    _stop_on_signals(stop)
    status = main(sys.argv[1:], stop)
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(status)  # All is saved. Unloading the compiler would take longer than a small run.


def main(words: list[str], stop: threading.Event | None = None) -> int:
    try:
        arguments, given = parser.parse(words)
        with _logging():
            return _run(arguments, given, stop or threading.Event())
    except Mistake as mistake:
        return _fail(mistake, 2)


def _run(arguments: Any, given: dict[str, Any], stop: threading.Event) -> int:
    from consumers.source import SourceError, WrongSource
    from online_lr.cli.commands import COMMANDS, Invocation

    try:
        result = COMMANDS[arguments.command](call := Invocation(arguments, given, stop))
        _show(arguments.command, result, arguments.json, call.takes_stdout)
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
    else:
        from online_lr.views import terminal

        terminal.show(command, result, sys.stderr if stdout_is_taken else sys.stdout)


def _fail(cause: object, status: int) -> int:
    from online_lr.views.words import safe

    print(f"Error: {safe(cause, lines=True)}", file=sys.stderr)
    return status


def _stop_on_signals(stop: threading.Event) -> None:
    """A signal only sets a flag: an exception between two stages would count a block twice."""
    interrupts = itertools.count(1)

    def handle(number: int, frame: object) -> None:
        if number == signal.SIGINT and next(interrupts) == 3:  # Stop at once, as a crash would.
            os._exit(1)
        # Setting an event takes its lock, which the interrupted code may hold.
        _thread.start_new_thread(stop.set, ())

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handle)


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
