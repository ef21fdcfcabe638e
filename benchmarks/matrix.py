"""Every width and size. Each peer is named in the row, and each cell is its time over ours."""

from collections import defaultdict

from benchmarks import api
from benchmarks.data import LARGE, saved, table
from benchmarks.measure import alone, ours, peer, versus

WIDTHS = (2, 10, 100, 1000)
HEADER = ("What, and beside whom", *(f"{width:,} features" for width in WIDTHS))
VALUES = 100_000_000
"""The most in one file or array, so a wide table has fewer records."""


def cells(frame, folder):
    path = saved(frame, folder / "feed.csv")
    for learner in ("sgd", "rls"):
        if learner == "rls" and frame.width > 1000:  # Its cost grows with the square of the width.
            saved(frame[:10_000], path)
        mine = ours("replay", path, "--target", "y", "--learner", learner)
        theirs = peer("polars_online", path, learner=learner)
        yield f"`replay`, {learner}", mine, f"polars-online {learner}", theirs
        if learner == "sgd":
            if len(frame) == 100:
                yield "`replay`, sgd", mine, "a river script", peer("river", path)
            ridge = ["--ridge", 1] if len(frame) < frame.width else []  # Or too few records.
            mine, theirs = (
                ours("refit", path, "--target", "y", *ridge),
                peer("pandas_sklearn", path),
            )
            yield "`refit`", mine, "pandas + scikit-learn", theirs
    yield from api.learners(frame[: max(len(frame) // 5, 100)], folder)


def widths(folder, count):
    ratios = defaultdict(list)
    for width in WIDTHS:
        for row in cells(table(min(count, VALUES // width), width, seed=width + 1), folder):
            ratios[f"{row[0]}; {row[2]}"].append(versus(*row)[3])
    return ((what, *row) for what, row in ratios.items())


def small(folder):
    return widths(folder, 100)


def large(folder):
    return widths(folder, LARGE)


def largest(folder):
    """Ten million wide records, as one file that is named many times."""
    for width in WIDTHS[2:]:
        paths = [saved(table(VALUES // width, width), folder / "feed.csv")] * (width // 10)
        mine, theirs = ours("replay", *paths, "--target", "y"), peer("polars_online", *paths)
        yield versus(f"`replay`, 10 M records of {width:,} features", mine, "polars-online", theirs)
        yield alone("Its peak memory", f"{mine.megabytes:.0f} MB", "flat")
