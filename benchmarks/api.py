"""The Python API, in seconds for a record."""

import numpy as np
import pandas as pd
from sklearn.linear_model import SGDRegressor

from benchmarks import peers
from benchmarks.measure import fastest, peer, per_second, table, versus
from online_lr import OnlineRegressor


def one_by_one(make, frame):
    records = list(zip(frame.drop("y").to_dicts(), frame["y"], strict=True))

    def loop():
        model = make()
        for x, y in records:
            model.predict_one(x)
            model.learn_one(x, y)

    return fastest(loop) / len(records)


def in_bulk(x, y, learner="sgd"):
    rate = 1e-5 / x.shape[1] if learner == "lms" else None
    return fastest(lambda: OnlineRegressor(learner, rate).learn_many(x, y)) / len(y)


def polars_online(frame, learner, folder):
    frame.write_parquet(folder / "frame.parquet")
    run = peer("polars_online_in_memory", folder / "frame.parquet", learner)
    return run and float(run.out) / len(frame)


def partial_fit(x, y):
    options = {
        "learning_rate": "constant",
        "eta0": 1e-5 / x.shape[1],
        "penalty": None,
        "shuffle": False,
    }
    return fastest(lambda: SGDRegressor(**options).partial_fit(x, y)) / len(y)


def calls(folder):
    frame = table(2_000_000)
    x, y = np.ascontiguousarray(frame.drop("y")), frame["y"].to_numpy()
    river, sgd = one_by_one(peers.pipeline, frame[:30_000]), polars_online(frame, "sgd", folder)
    mine = in_bulk(x, y)
    rows = [
        ("`learn_many`, sgd", mine, "river's loop", river, "≥ 100x"),
        ("`learn_many`, sgd", mine, "polars-online sgd", sgd, "≥ 4x"),
        (
            "The same from a polars frame",
            in_bulk(frame.drop("y"), frame["y"]),
            "polars-online sgd",
            sgd,
            "≥ 2x",
        ),
        (
            "The same from a pandas frame",
            in_bulk(pd.DataFrame(x), pd.Series(y)),
            "polars-online sgd",
            sgd,
            "≥ 2x",
        ),
        (
            "`learn_many`, rls",
            in_bulk(x, y, "rls"),
            "polars-online rls",
            polars_online(frame, "rls", folder),
            "≥ 4x",
        ),
        (
            "`learn_many`, lms",
            in_bulk(x, y, "lms"),
            "scikit-learn `partial_fit`",
            partial_fit(x, y),
            "≥ 2x",
        ),
        (
            "`predict_one` + `learn_one`",
            one_by_one(OnlineRegressor, frame[:30_000]),
            "river's loop",
            river,
            "≥ 5x",
        ),
    ]
    for row in rows:
        yield versus(*row, show=per_second)
