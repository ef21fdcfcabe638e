"""Feeds to time on."""

import numpy as np
import polars as pl

LARGE = 10_000_000


def table(count, width=10, seed=0):
    """Noisy prices near 100 with four decimals, and a target that is linear in them."""
    random = np.random.default_rng(seed)
    x = (100 + 5 * random.standard_normal((count, width))).round(4)
    y = x @ np.random.default_rng(width).normal(size=width) + random.standard_normal(count)
    return pl.DataFrame(x, [f"x{j}" for j in range(width)]).with_columns(y=y.round(4))


def share(frame, values):
    """The first records, with about so many features' values, or all if there are only 100."""
    return frame[: max(values // max(frame.width - 1, 10), 100)]


def for_slow_peers(frame):
    """A fifth of a large table."""
    return share(frame, 20_000_000)


def for_rls(frame):
    """Fewer records of a wide table, since its cost grows with the square of the width."""
    return (
        frame
        if frame.width <= 11
        else share(frame, 20_000_000 if frame.width < 1000 else 5_000_000)
    )


def with_symbols(frame, count):
    numbers = np.random.default_rng(0).integers(count, size=len(frame))
    return frame.with_columns(symbol=pl.Series(numbers).cast(pl.String).str.pad_start(5, "S"))


def ticks(count, symbols=50):
    """Nearer to a real feed: ISO times, symbols, and five prices that walk."""
    random = np.random.default_rng(1)
    x = 100 * np.exp(np.cumsum(random.normal(0, 1e-4, (count, 5)), axis=0))
    y = x @ [1, 2, -1, 0.5, 0.2] + random.normal(0, 0.01, count)
    times = pl.Series(1_700_000_000_000 + np.cumsum(random.integers(1, 50, count)))
    frame = pl.DataFrame(np.c_[x, y].round(4), [*(f"x{j}" for j in range(5)), "y"])
    stamps = times.cast(pl.Datetime("ms")).dt.strftime("%Y-%m-%dT%H:%M:%S%.3fZ")
    return with_symbols(frame.with_columns(time=stamps), symbols)


def saved(frame, path):
    """Write a frame in the form that the file's name says."""
    writers = {".csv": frame.write_csv, ".jsonl": frame.write_ndjson, ".xlsx": frame.write_excel}
    writers.get(path.suffix, frame.write_parquet)(path)
    return path
