"""Print a command's result for people."""

from typing import TextIO

from rich.console import Console

from online_lr.result import Result
from online_lr.views import checkpoints, results

_VIEWS = {
    "refit": results.refit,
    "compare": results.compare,
    "predict": results.predict,
    "publish": results.publish,
    "inspect": checkpoints.inspect,
    "diff": checkpoints.diff,
    "rollback": checkpoints.rollback,
}


def show(command: str, result: Result, stream: TextIO) -> None:
    if hasattr(stream, "reconfigure"):
        stream.reconfigure(errors="replace")
    console = Console(file=stream, width=None if stream.isatty() else 160)
    for part in _VIEWS.get(command, results.models)(result):
        console.print(part)
