"""Every width and size. A cell has the peer's time over ours, and then our own figure."""

import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path

from benchmarks import api, files, live
from benchmarks.data import LARGE, saved, table
from benchmarks.measure import alone, ours, peer, versus

WIDTHS = (2, 10, 100, 1000)
HEADER = ("What; beside whom", *(f"{width:,} features" for width in WIDTHS))
VALUES = 100_000_000
"""The most in one file or array, so a wide table has fewer records."""
PARTS = {
    "commands": files.commands,
    "forms": files.forms,
    "feeds": live.feeds,
    "learning": api.learning,
    "fitting": api.offline,
}


def at_each_width(part, count, folder):
    cells = defaultdict(list)
    for width in WIDTHS:
        frame = table(min(count, VALUES // width), width, seed=width + 1)
        with tempfile.TemporaryDirectory(dir=folder) as own:
            for what, mine, beside, ratio, _ in part(frame, Path(own)):
                cells[f"{what}; {beside.rpartition(':')[0]}"].append(f"{ratio} ({mine})")
    return ((what, *row, *[""] * (len(WIDTHS) - len(row))) for what, row in cells.items())


SUITES = {
    f"{size}-{name}": partial(at_each_width, part, count)
    for size, count in {"large": LARGE, "small": 100}.items()
    for name, part in PARTS.items()
}


def largest(folder):
    """Ten million wide records, as one file that is named many times."""
    for width in WIDTHS[2:]:
        paths = [saved(table(VALUES // width, width), folder / "feed.csv")] * (width // 10)
        mine, theirs = ours("replay", *paths, "--target", "y"), peer("polars_online", *paths)
        yield versus(f"`replay`, 10 M records of {width:,} features", mine, "polars-online", theirs)
        yield alone("Its peak memory", f"{mine.megabytes:.0f} MB", "flat")
