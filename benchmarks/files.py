"""Commands on files, as whole processes."""

import sys
import time

import numpy as np
import polars as pl

from benchmarks.measure import best, cost, ours, peer, table, versus
from online_lr.inputs.sources import Input
from online_lr.session import Session
from online_lr.settings import Settings

LARGE = 10_000_000


def large(folder):
    frame = table(LARGE)
    frame.write_csv(folder / "large.csv")
    return frame, folder / "large.csv"


def as_vowpal_wabbit(frame, path):
    cells = [pl.format(f"{name}:{{}}", name) for name in frame.columns[:-1]]
    lines = frame.lazy().select(pl.concat_str("y", pl.lit("|"), *cells, separator=" "))
    lines.sink_csv(path, include_header=False, quote_style="never")
    return path


def replay(folder):
    frame, path = large(folder)
    mine, what = ours("replay", path, "--target", "y"), "`replay`, 10 M CSV records"
    yield versus(
        what,
        mine,
        "Vowpal Wabbit",
        peer("vowpal_wabbit", as_vowpal_wabbit(frame, folder / "large.vw")),
        "≥ 4x",
    )
    yield versus(what, mine, "polars-online sgd", peer("polars_online", path), "≥ 2x")
    yield cost(what, mine, "polars parsing alone", peer("polars_parse", path))
    yield "Its peak memory", f"{mine.megabytes:.0f} MB", "", "", "< 400 MB"
    yield cost(
        "The guard's share of it",
        mine,
        "`--no-guard`",
        ours("replay", path, "--target", "y", "--no-guard"),
        "< 1.15x",
    )
    for name in ("out.csv", "out.jsonl"):
        mine, theirs = (
            ours("replay", path, "--target", "y", "--output", folder / name),
            peer("polars_online", path, "sgd", folder / name),
        )
        yield versus(f"With `--output {name}`", mine, "polars-online sgd", theirs, "≥ 2x")
    yield versus(
        "With `--learner rls`",
        ours("replay", path, "--target", "y", "--learner", "rls"),
        "polars-online rls",
        peer("polars_online", path, "rls"),
        "≥ 2x",
    )
    frame.write_parquet(path := folder / "large.parquet")
    yield versus(
        "From Parquet",
        ours("replay", path, "--target", "y"),
        "polars-online sgd",
        peer("polars_online", path),
        "≥ 2x",
    )
    frame[:100].write_csv(path := folder / "small.csv")
    yield versus(
        "`replay`, 100 records",
        ours("replay", path, "--target", "y"),
        "a river script",
        peer("river", path),
        "≥ 1x",
    )
    yield (
        "`--help`",
        f"{best([sys.executable, '-m', 'online_lr', '--help']).seconds:.2f} s",
        "",
        "",
        "",
    )


def offline(folder):
    _, path = large(folder)
    mine, replayed = ours("refit", path, "--target", "y"), ours("replay", path, "--target", "y")
    yield versus(
        "`refit`, 10 M CSV records",
        mine,
        "pandas + scikit-learn",
        peer("pandas_sklearn", path),
        "≥ 3x",
    )
    yield "Its peak memory", f"{mine.megabytes:.0f} MB", "", "", "< 400 MB"
    for method in ("batch-gd", "sgd"):
        yield cost(
            f"`--method {method}`",
            ours("refit", path, "--target", "y", "--method", method),
            "exact",
            mine,
        )
    yield cost("`compare`", ours("compare", path, "--target", "y"), "`replay`", replayed, "≤ 4x")
    reported = ours("compare", path, "--target", "y", "--report", page := folder / "page.html")
    yield cost(
        f"`compare --report` ({page.stat().st_size // 1000} kB)",
        reported,
        "`replay`",
        replayed,
        "≤ 4x",
    )
    ours("replay", path, "--target", "y", "--state", folder / "state")
    yield cost(
        "`predict`, scoring only", ours("predict", folder / "state", path), "`replay`", replayed
    )


def forms(folder):
    frame = table(1_000_000)
    lines = frame.write_csv().splitlines()
    texts = {
        "Clean": frame.write_csv(),
        "Decimal commas": frame.write_csv(separator=";", decimal_comma=True),
        "Quoted numbers": frame.write_csv(quote_style="always"),
        "1% broken lines": "\n".join(
            line[:30] if n % 100 == 50 else line for n, line in enumerate(lines)
        ),
    }
    runs = {}
    for name, text in texts.items():
        (folder / "feed.csv").write_text(text)
        runs[name] = ours("replay", folder / "feed.csv", "--target", "y")
        if name != "Clean":
            yield cost(f"{name}, 1 M records", runs[name], "clean", runs["Clean"], "≤ 3x")
    table(LARGE).write_ndjson(path := folder / "feed.jsonl")
    mine = ours("replay", path, "--target", "y")
    yield cost(
        "JSON Lines, 10 M records",
        mine,
        "polars parsing alone",
        peer("polars_parse", path),
        "≤ 1.5x",
    )
    yield versus(
        "JSON Lines, 10 M records", mine, "polars-online sgd", peer("polars_online", path), "≥ 2x"
    )


def keys(folder):
    frame, runs = table(LARGE), {}
    for count in (1, 10_000):
        symbols = pl.Series(np.random.default_rng(0).integers(count, size=LARGE)).cast(pl.String)
        frame = frame.with_columns(symbol=symbols.str.pad_start(5, "S"))
        frame.write_csv(path := folder / "keyed.csv")
        runs[count] = ours("replay", path, "--target", "y", "--key", "symbol")
    what = "10,000 symbols, 10 M records"
    yield cost(what, runs[10_000], "one symbol", runs[1], "≤ 2x")
    frame[: LARGE // 20].write_csv(part := folder / "part.csv")
    yield versus(
        what,
        runs[10_000],
        "a dict of river pipelines (20 × a twentieth)",
        20 * peer("river", part).seconds,
        "≥ 30x",
    )
    with Session(Input("replay", (str(part),)), Settings(target="y", key="symbol")) as session:
        session.learn()
        pauses = []
        for _ in range(5):
            start = time.perf_counter()
            session.pipeline.snapshot()
            pauses.append(time.perf_counter() - start)
    yield (
        "Their checkpoint's pause, the longest of 5",
        f"{1000 * max(pauses):.0f} ms",
        "",
        "",
        "< 100 ms",
    )
