"""`Model.update` on frames, beside the libraries that quants use for the same."""

import numpy as np
import polars as pl
import statsmodels.api as sm
from statsmodels.regression.rolling import RollingOLS

from benchmarks.data import saved, table, with_symbols
from benchmarks.measure import fastest, once, peer, rates
from online_lr import Model

COUNT, WINDOW = 2_000_000, 250


def updating(frame, **options):
    features = [name for name in frame.columns if name.startswith("x")]
    return fastest(lambda: Model(features=features, **options).update(frame))


def theirs(name, frame, folder, *words):
    run = peer(name, saved(frame, folder / "frame.parquet"), *words, runner=once)
    return float(run.out)


def frames(folder):
    frame = table(COUNT)
    keyed, noise = with_symbols(frame, 500), np.random.default_rng(0).normal(size=(COUNT // 5, 19))
    targets = {f"y{n}": frame["y"][: COUNT // 5] + each for n, each in enumerate(noise.T)}
    wide = frame[: COUNT // 5].with_columns(**targets)
    cases = {
        "1 key": (frame, {"target": "y"}),
        "500 keys": (keyed, {"target": "y", "key": "symbol"}),
        "20 targets": (wide, {"target": ["y", *targets]}),
    }
    for learner in ("sgd", "rls"):
        for what, (data, options) in cases.items():
            mine = updating(data, learner=learner, **options)
            peer_seconds = theirs("polars_online_in_memory", data, folder, learner)
            yield rates(
                len(data),
                f"`update`, {learner}, {what}",
                mine,
                f"polars-online {learner}",
                peer_seconds,
            )

    for width in (1, 3, 10):
        frame, what = table(COUNT // 2, width), f"Rolling betas, {width} feature{'s' * (width > 1)}"
        mine = updating(frame, target="y", learner="rls", window=WINDOW, theta=True)
        for name in ("polars_online", "polars_ols"):
            seconds = theirs(f"{name}_rolling", frame, folder, WINDOW)
            yield rates(len(frame), what, mine, name.replace("_", "-"), seconds)
        y, x = frame["y"].to_numpy(), sm.add_constant(frame.select(pl.exclude("y")).to_numpy())
        seconds = fastest(
            lambda x=x, y=y: RollingOLS(y[:100_000], x[:100_000], WINDOW).fit(params_only=True)
        )
        yield rates(
            len(frame),
            what,
            mine,
            "`RollingOLS` (on a tenth)",
            seconds * len(frame) / 100_000,
            "≥ 50x",
        )
