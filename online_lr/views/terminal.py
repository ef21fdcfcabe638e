"""Print a command's result for people."""

import io
from collections.abc import Callable
from typing import Any, TextIO

from rich.console import Console

from online_lr.schema import results as kinds
from online_lr.views import checkpoints, comparison, results
from online_lr.views.layout import Parts

_VIEWS: dict[type, Callable[[Any], Parts]] = {
    kinds.Refit: results.refit,
    kinds.Compared: comparison.compare,
    kinds.Predicted: results.predict,
    kinds.Published: results.publish,
    kinds.Checked: results.check,
    kinds.Recorded: results.record,
    kinds.Inspected: checkpoints.inspect,
    kinds.Diff: checkpoints.diff,
    kinds.Forgotten: checkpoints.forget,
    kinds.RolledBack: checkpoints.rollback,
}


def show(result: kinds.Value, stream: TextIO) -> None:
    if hasattr(stream, "reconfigure"):
        stream.reconfigure(errors="replace")
    console = Console(file=stream, width=None if stream.isatty() else 160)
    for part in _VIEWS.get(type(result), results.models)(result):
        console.print(part, crop=False)


def as_html(result: kinds.Value) -> str:
    """The same, for a notebook. It takes the page's own colours."""
    console = Console(file=io.StringIO(), width=120, record=True, force_jupyter=False)
    for part in _VIEWS.get(type(result), results.models)(result):
        console.print(part, crop=False)
    return console.export_html(
        inline_styles=True, code_format='<pre style="overflow-x: auto">{code}</pre>'
    )
