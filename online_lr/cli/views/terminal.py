"""Print a command's result for people."""

from collections.abc import Callable
from typing import Any, TextIO

from rich.console import Console

from online_lr.cli.views import checkpoints, results
from online_lr.cli.views.layout import Parts
from online_lr.schema import results as kinds

_VIEWS: dict[type, Callable[[Any], Parts]] = {
    kinds.Refit: results.refit,
    kinds.Compared: results.compare,
    kinds.Predicted: results.predict,
    kinds.Published: results.publish,
    kinds.Recorded: results.record,
    kinds.Inspected: checkpoints.inspect,
    kinds.Diff: checkpoints.diff,
    kinds.RolledBack: checkpoints.rollback,
}


def show(result: kinds.Value, stream: TextIO) -> None:
    if hasattr(stream, "reconfigure"):
        stream.reconfigure(errors="replace")
    console = Console(file=stream, width=None if stream.isatty() else 160)
    for part in _VIEWS.get(type(result), results.models)(result):
        console.print(part)
