"""Commands on files, as whole processes."""

import timeit
from compression import zstd
from copy import deepcopy

import polars as pl
from zlib_ng import gzip_ng

from benchmarks.data import LARGE, for_rls, saved, share, table, ticks, with_symbols
from benchmarks.measure import OURS, alone, best, cost, once, ours, peer, versus
from online_lr.checkpoint.contents import Checkpoint
from online_lr.inputs.sources import Input
from online_lr.pipeline.job import Job
from online_lr.pipeline.session import read_whole
from online_lr.settings import Settings

PEER = "polars-online sgd"


def on(path, *words, command="replay", target="y", **options):
    return ours(command, path, "--target", target, *words, **options)


def as_vowpal_wabbit(frame, path):
    cells = [pl.format(f"{name}:{{}}", name) for name in frame.columns[:-1]]
    lines = frame.lazy().select(pl.concat_str("y", pl.lit("|"), *cells, separator=" "))
    lines.sink_csv(path, include_header=False, quote_style="never")
    return path


def commands(frame, folder):
    path, state, bank = saved(frame, folder / "feed.csv"), folder / "state", folder / "bank"
    mine, theirs = on(path), peer("polars_online", path)
    yield versus("`replay`, sgd", mine, PEER, theirs)
    if len(frame) == 100:
        yield versus("`replay`, sgd", mine, "a river script", peer("river", path))
    lms = on(path, "--learner", "lms", "--learning-rate", 1e-5 / frame.width)
    yield versus("`replay`, lms", lms, PEER, theirs)
    some = saved(for_rls(frame), folder / "some.csv")
    mine, theirs = on(some, "--learner", "rls"), peer("polars_online", some, learner="rls")
    yield versus("`replay`, rls", mine, "polars-online rls", theirs)

    for output in (folder / "out.csv", folder / "out.jsonl"):
        mine, what = on(path, output=output), f"`--output {output.name}`"
        theirs = peer("polars_online", path, output=output, intervals=True)
        yield versus(what, mine, f"{PEER}, the same five numbers", theirs)
        theirs = peer("polars_online", path, output=output)
        yield versus(what, mine, f"{PEER}, only y and the prediction", theirs)

    ridge = ["--ridge", 1] if len(frame) < frame.width else []  # Or there are too few records.
    mine = on(path, *ridge, command="refit")
    yield versus("`refit`", mine, "pandas + scikit-learn", peer("pandas_sklearn", path))
    yield versus("`refit`", mine, "polars + numpy", peer("polars_numpy", path))
    once([*OURS, "replay", path, "--target", "y", "--state", state])
    peer("polars_online", path, runner=once, state=bank)
    theirs = peer("polars_online", path, task="predict", state=bank)
    yield versus("`predict`, scoring only", ours("predict", state, path), PEER, theirs)


def forms(frame, folder):
    text = (plain := saved(frame, folder / "feed.csv")).read_bytes()
    (folder / "feed.csv.gz").write_bytes(gzip_ng.compress(text, 2))
    (folder / "feed.csv.zst").write_bytes(zstd.compress(text))
    paths = {
        "gzip": folder / "feed.csv.gz",
        "zstd": folder / "feed.csv.zst",
        "Parquet": saved(frame, folder / "feed.parquet"),
        "JSON Lines": saved(frame, folder / "feed.jsonl"),
        "Excel": saved(share(frame, 1_000_000), folder / "feed.xlsx"),
    }
    yield versus("A pipe", on("-", piped=plain), PEER, peer("polars_online", "-", piped=plain))
    for what, path in paths.items():
        yield versus(what, on(path), PEER, peer("polars_online", path))


def replay(folder):
    path = saved(frame := table(LARGE), folder / "large.csv")
    mine, theirs = on(path), peer("vowpal_wabbit", as_vowpal_wabbit(frame, folder / "large.vw"))
    yield versus("`replay`", mine, "Vowpal Wabbit", theirs, "≥ 4x")
    yield cost("`replay`", mine, "polars parsing alone", peer("polars_parse", path), "≤ 1.15x")
    yield alone("Its peak memory", f"{mine.megabytes:.0f} MB", "< 400 MB")
    yield cost("The guard's share", mine, "`--no-guard`", on(path, "--no-guard"), "< 1.15x")
    yield cost("With `--state`", on(path, "--state", folder / "state", "--fresh"), "without", mine)
    path = saved(frame, folder / "large.jsonl")
    yield cost("JSON Lines", on(path), "polars parsing alone", peer("polars_parse", path), "≤ 1.5x")

    frame, path = frame[:1_000_000], folder / "untidy.csv"
    clean, lines = on(saved(frame, path)), frame.write_csv().splitlines()
    lines[50::100] = [line[:30] for line in lines[50::100]]
    texts = {
        "Decimal commas": frame.write_csv(separator=";", decimal_comma=True),
        "Quoted numbers": frame.write_csv(quote_style="always"),
        "1% broken lines": "\n".join(lines),
    }
    for what, text in texts.items():
        path.write_text(text)
        yield cost(f"{what}, 1 M records", on(path), "clean", clean, "≤ 3x")


def offline(folder):
    path = saved(table(LARGE), folder / "large.csv")
    mine, theirs = on(path, command="refit"), peer("polars_numpy", path, runner=once)
    memory = f"{mine.megabytes:.0f} MB", f"polars + numpy: {theirs.megabytes:,.0f} MB"
    yield "`refit`'s peak memory", *memory, "", "< 400 MB"
    for method in ("batch-gd", "sgd"):
        descent = on(path, "--method", method, command="refit")
        yield cost(f"`--method {method}`", descent, "exact", mine)


def comparing(folder):
    path = saved(table(LARGE // 2), folder / "feed.csv")
    replayed, lives = on(path), "20,60,250,1000,5000,20000"
    for words in ([], ["--report", folder / "page.html"]):
        what = "`compare --report`" if words else "`compare`"
        yield cost(
            what, on(path, *words, command="compare"), "`replay`", replayed, "" if words else "≤ 3x"
        )
    mine = on(path, "--learner", "sgd,rls", "--half-life", lives, command="compare")
    theirs = peer("polars_online_many", path, half_lives=lives)
    yield versus("`compare` of twelve settings", mine, f"{PEER}, the same twelve", theirs)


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


def features(folder):
    path, key = saved(ticks(LARGE), folder / "ticks.csv"), ("--key", "symbol")
    yield versus("One model", on(path), PEER, peer("polars_online", path))
    yield versus(
        "50 symbols", keyed := on(path, *key), PEER, peer("polars_online", path, task="key")
    )
    mine, theirs = on(path, *key, "--horizon", 5), peer("polars_online", path, task="horizon")
    yield versus("With `--horizon 5`", mine, PEER, theirs)
    yield cost("With `--horizon 5s`", on(path, *key, "--horizon", "5s"), "no horizon", keyed)
    mine = on(path, *key, "--features", "ret(x0),ema(x1,10),lag(x2,3)", target="ret(y)")
    yield versus(
        "With `ret`, `ema` and `lag`", mine, PEER, peer("polars_online", path, task="derived")
    )
    join = ["--join", "symbol", "--price", "y", "--features", "SSSS2,SSSS3"]
    yield cost(
        "With `--join` and `--bar`",
        on(path, *join, "--bar", "5s", target="SSSS1"),
        "`--key`",
        keyed,
    )


def keys(folder):
    frame, path, key = table(LARGE), folder / "keyed.csv", ("--key", "symbol")
    one = on(saved(with_symbols(frame, 1), path), *key)
    frame, what = with_symbols(frame, 10_000), "10,000 symbols, 10 M records"
    yield cost(what, mine := on(saved(frame, path), *key), "one symbol", one, "≤ 2x")
    yield versus(what, mine, PEER, peer("polars_online", path, task="key"))
    theirs = 20 * peer("river", saved(frame[: LARGE // 20], path)).seconds
    yield versus(what, mine, "a dict of river pipelines (20 × a twentieth)", theirs, "≥ 30x")
    start = Checkpoint(Settings(target="y", key="symbol"))
    model, _ = read_whole(Job(Input("replay", (str(path),))), start, Checkpoint.bank)
    pause = max(timeit.repeat(lambda: deepcopy(model.checkpoint().arrays), number=1, repeat=5))
    yield alone("Their checkpoint's pause, the longest of 5", f"{1000 * pause:.0f} ms", "< 100 ms")
