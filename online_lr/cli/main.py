"""Run a command, show its result, and turn a failure into a message and an exit status."""

import _thread
import gc
import itertools
import json
import logging
import os
import signal
import sys
import threading
from argparse import Namespace
from contextlib import suppress
from typing import NoReturn

from online_lr.cli import logs, parser
from online_lr.utils.errors import RunError, UsageError
from online_lr.utils.memory import keep_freed_blocks

log = logging.getLogger(__name__)


def entry() -> NoReturn:
    # No arithmetic here is large enough for BLAS threads, and starting them costs time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(50_000)  # Importing makes many objects, and no garbage.
    keep_freed_blocks()
    stop = threading.Event()
    _stop_on_signals(stop)
    status = main(sys.argv[1:], stop)
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(status)  # All is saved. Unloading the compiler would take longer than a small run.


def main(words: list[str], stop: threading.Event | None = None) -> int:
    with logs.shown() as messages:
        messages.as_json = "--log-format=json" in "=".join(words)  # Even if they cannot be parsed.
        try:
            _run(*parser.parse(words), stop or threading.Event(), messages)
        except UsageError as error:
            return _fail(error, 2)
        except BrokenPipeError:  # Whoever read our output has had enough, as `head` does.
            return 1
        except MemoryError:
            return _fail("Out of memory. Earlier checkpoints are unharmed.", 1)
        except (RunError, OSError) as error:
            return _fail(error, 1)
    return 0


def _run(
    arguments: Namespace, given: dict[str, object], stop: threading.Event, messages: logs.Messages
) -> None:
    from online_lr.cli.commands import COMMANDS
    from online_lr.cli.invocation import invocation

    call = invocation(arguments, given, stop)
    messages.as_json = call.given.get("log_format") == "json"
    result = COMMANDS[arguments.command](call)
    if call.as_json:
        print(json.dumps(result.as_json()), flush=True)
    else:
        from online_lr.views import terminal

        terminal.show(result, sys.stderr if call.takes_stdout else sys.stdout)


def _fail(cause: object, status: int) -> int:
    log.error("%s", cause)
    return status


def _stop_on_signals(stop: threading.Event) -> None:
    """A signal only sets a flag: an exception between two stages would count a block twice."""
    interrupts = itertools.count(1)
    # Under nohup, a run outlives its terminal.
    needs_terminal = os.isatty(2) and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN

    def handle(number: int, frame: object) -> None:
        if number == signal.SIGHUP and (os.isatty(2) or not needs_terminal):
            return  # It asks for outputs to be reopened, which the loop sees to by itself.
        if number == signal.SIGINT and next(interrupts) == 3:  # Stop at once, as a crash would.
            os._exit(1)
        # Setting an event takes its lock, which the interrupted code may hold.
        _thread.start_new_thread(stop.set, ())

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, handle)
