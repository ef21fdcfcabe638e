"""The pieces from which results are laid out on a terminal."""

import math
from collections.abc import Iterable, Iterator, Sequence

from rich.console import RenderableType
from rich.padding import Padding
from rich.segment import Segment, Segments
from rich.table import Table
from rich.text import Text

from online_lr.schema.results import Equation
from online_lr.utils.errors import safe

MOST_KEYS = 20
MOST_TERMS = 30
MOST_COLUMNS = 3

type Parts = Iterator[RenderableType]


def line(text: str, style: str = "") -> Text:
    return Text(safe(text), style)


def to_copy(command: str) -> RenderableType:
    """On one line, however long."""
    return Segments([Segment(safe(command)), Segment.line()])


def table(header: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> RenderableType:
    """The first `left` columns hold text, and the others numbers."""
    grid = Table(box=None, header_style="dim", show_header=any(header), pad_edge=False)
    for index, name in enumerate(header):
        is_text = index < left
        grid.add_column(line(name), justify="left" if is_text else "right", overflow="fold")
    for row in rows:
        grid.add_row(*map(line, row))
    return Padding(grid, (1, 0, 0, 2), expand=False)


def terms(model: Equation) -> list[tuple[str, float]]:
    return [("(intercept)", model.intercept), *model.coefficients.items()][: MOST_TERMS + 1]


def rest(total: int, shown: int, what: str) -> Parts:
    if total > shown:
        yield line(f"  and {total - shown:,} more {what}; --json has them all", "dim")


def terms_side_by_side(*models: Equation) -> Iterator[tuple[str, list[float]]]:
    """Each term, and its value in every model."""
    values = [dict(terms(model)) for model in models]
    names = dict.fromkeys(name for each in reversed(values) for name in each)
    return ((name, [each.get(name, math.nan) for each in values]) for name in names)
