"""Commands on files, as whole processes."""

import gzip
import timeit

import polars as pl
import zstandard

from benchmarks.data import LARGE, saved, table, ticks, with_symbols
from benchmarks.measure import OURS, alone, best, cost, ours, peer, versus
from online_lr.inputs.sources import Input
from online_lr.online import learn
from online_lr.session import Session
from online_lr.settings import Settings

PEER = "polars-online sgd"


def on(path, *words, command="replay", **options):
    return ours(command, path, "--target", "y", *words, **options)


def as_vowpal_wabbit(frame, path):
    cells = [pl.format(f"{name}:{{}}", name) for name in frame.columns[:-1]]
    lines = frame.lazy().select(pl.concat_str("y", pl.lit("|"), *cells, separator=" "))
    lines.sink_csv(path, include_header=False, quote_style="never")
    return path


def replay(folder):
    path = saved(frame := table(LARGE), folder / "large.csv")
    mine, what = on(path), "`replay`, 10 M CSV records"
    yield versus(what, mine, PEER, peer("polars_online", path))
    yield cost(what, mine, "polars parsing alone", peer("polars_parse", path))
    theirs = peer("vowpal_wabbit", as_vowpal_wabbit(frame, folder / "large.vw"))
    yield versus(what, mine, "Vowpal Wabbit", theirs, "≥ 4x")
    yield alone("Its peak memory", f"{mine.megabytes:.0f} MB", "< 400 MB")
    yield cost("The guard's share", mine, "`--no-guard`", on(path, "--no-guard"), "< 1.15x")
    yield cost("With `--state`", on(path, "--state", folder / "state", "--fresh"), "without", mine)
    lms = on(path, "--learner", "lms", "--learning-rate", 1e-6)
    yield versus("With `--learner lms`", lms, PEER, peer("polars_online", path))
    for output in (folder / "out.csv", folder / "out.jsonl"):
        mine, what = on(path, output=output), f"With `--output {output.name}`"
        theirs = peer("polars_online", path, output=output, intervals=True)
        yield versus(what, mine, f"{PEER}, the same five numbers", theirs)
        theirs = peer("polars_online", path, output=output)
        yield versus(what, mine, f"{PEER}, only y and the prediction", theirs)
    path = saved(frame[:100], folder / "small.csv")
    yield versus("`replay`, 100 records", on(path), "a river script", peer("river", path), "≥ 1x")


def offline(folder):
    path = saved(table(LARGE), folder / "large.csv")
    mine, what = on(path, command="refit"), "`refit`, 10 M CSV records"
    yield versus(what, mine, "pandas + scikit-learn", peer("pandas_sklearn", path), "≥ 3x")
    theirs = peer("polars_numpy", path)
    yield versus(what, mine, f"polars + numpy, in {theirs.megabytes:,.0f} MB", theirs)
    yield alone("Its peak memory", f"{mine.megabytes:.0f} MB", "< 400 MB")
    for method in ("batch-gd", "sgd"):
        descent = on(path, "--method", method, command="refit")
        yield cost(f"`--method {method}`", descent, "exact", mine)
    replayed = on(path, "--state", folder / "state", "--fresh")
    for words in ([], ["--report", folder / "page.html"]):
        what = "`compare --report`" if words else "`compare`"
        yield cost(what, on(path, *words, command="compare"), "`replay`", replayed, "≤ 4x")
    peer("polars_online", path, state=folder / "bank")
    theirs = peer("polars_online", path, task="predict", state=folder / "bank")
    yield versus("`predict`, scoring only", ours("predict", folder / "state", path), PEER, theirs)


def quick(folder):
    """The commands that have no peer."""
    path, state = saved(table(100), folder / "small.csv"), folder / "state"
    on(path, "--state", state, "--checkpoint-every", 10)
    runs = {
        "`--help`": best([*OURS, "--help"]),
        "`demo`": ours("demo"),
        "`inspect --history`": ours("inspect", state, "--history"),
        "`diff`": ours("diff", state, 3, 8),
        "`predict`, 100 records": ours("predict", state, path),
        "`compare`, 100 records": on(path, command="compare"),
        "`rollback`": ours("rollback", state, "--to", 10),
    }
    return (alone(what, f"{run.seconds:.2f} s") for what, run in runs.items())


def forms(folder):
    frame = table(LARGE)
    text = (plain := saved(frame, folder / "feed.csv")).read_bytes()
    (folder / "feed.csv.gz").write_bytes(gzip.compress(text, 1))
    (folder / "feed.csv.zst").write_bytes(zstandard.compress(text))
    paths = {
        "gzip": folder / "feed.csv.gz",
        "zstd": folder / "feed.csv.zst",
        "Parquet": saved(frame, folder / "feed.parquet"),
        "Excel, 100,000 records": saved(frame[:100_000], folder / "feed.xlsx"),
        "JSON Lines": saved(frame, folder / "feed.jsonl"),
    }
    theirs = peer("polars_online", "-", piped=plain)
    yield versus("A pipe", on("-", piped=plain), PEER, theirs)
    for what, path in paths.items():
        yield versus(what, mine := on(path), PEER, peer("polars_online", path))
    yield cost(what, mine, "polars parsing alone", peer("polars_parse", path), "≤ 1.5x")

    frame = frame[:1_000_000]
    clean, lines = on(saved(frame, plain)), frame.write_csv().splitlines()
    lines[50::100] = [line[:30] for line in lines[50::100]]
    texts = {
        "Decimal commas": frame.write_csv(separator=";", decimal_comma=True),
        "Quoted numbers": frame.write_csv(quote_style="always"),
        "1% broken lines": "\n".join(lines),
    }
    for what, text in texts.items():
        plain.write_text(text)
        yield cost(f"{what}, 1 M records", on(plain), "clean", clean, "≤ 3x")


def features(folder):
    path, key = saved(ticks(LARGE), folder / "ticks.csv"), ("--key", "symbol")
    yield versus("One model", on(path), PEER, peer("polars_online", path))
    yield versus(
        "50 symbols", keyed := on(path, *key), PEER, peer("polars_online", path, task="key")
    )
    mine, theirs = on(path, *key, "--horizon", 5), peer("polars_online", path, task="horizon")
    yield versus("With `--horizon 5`", mine, PEER, theirs)
    yield cost("With `--horizon 5s`", on(path, *key, "--horizon", "5s"), "no horizon", keyed)
    mine = on(path, *key, "--target", "ret(y)", "--features", "ret(x0),ema(x1,10),lag(x2,3)")
    yield versus(
        "With `ret`, `ema` and `lag`", mine, PEER, peer("polars_online", path, task="derived")
    )
    join = ["--join", "symbol", "--price", "y", "--target", "SSSS1", "--features", "SSSS2,SSSS3"]
    yield cost("With `--join` and `--bar`", on(path, *join, "--bar", "5s"), "`--key`", keyed)


def keys(folder):
    frame, path, key = table(LARGE), folder / "keyed.csv", ("--key", "symbol")
    one = on(saved(with_symbols(frame, 1), path), *key)
    frame, what = with_symbols(frame, 10_000), "10,000 symbols, 10 M records"
    yield cost(what, mine := on(saved(frame, path), *key), "one symbol", one, "≤ 2x")
    yield versus(what, mine, PEER, peer("polars_online", path, task="key"))
    theirs = 20 * peer("river", saved(frame[: LARGE // 20], path)).seconds
    yield versus(what, mine, "a dict of river pipelines (20 × a twentieth)", theirs, "≥ 30x")
    with Session(Input("replay", (str(path),)), Settings(target="y", key="symbol")) as session:
        learn(session)
        pause = max(timeit.repeat(session.pipeline.snapshot, number=1, repeat=5))
    yield alone("Their checkpoint's pause, the longest of 5", f"{1000 * pause:.0f} ms", "< 100 ms")
