"""The Python API, in seconds for a record."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression, SGDRegressor

from benchmarks import peers
from benchmarks.data import LARGE, saved, table
from benchmarks.measure import fastest, peer, rates
from online_lr import OnlineRegressor, refit


def arrays(frame):
    return np.ascontiguousarray(frame.drop("y")), frame["y"].to_numpy()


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


def polars_online(frame, learner, folder, **options):
    path = saved(frame, folder / "frame.parquet")
    run = peer("polars_online_in_memory", path, learner, **options)
    return run and float(run.out) / len(frame)


def partial_fit(x, y):
    step = {"learning_rate": "constant", "eta0": 1e-5 / x.shape[1]}
    fit = fastest(lambda: SGDRegressor(**step, penalty=None, shuffle=False).partial_fit(x, y))
    return fit / len(y)


def learners(frame, folder):
    """For each way to learn: its name, our time, its best peer and that one's time."""
    (x, y), width = arrays(frame), frame.width - 1
    for learner in ("sgd", "rls"):
        some = len(y) if learner == "sgd" else max(len(y) * 10 // max(width, 10) // 5, 100)
        mine = in_bulk(x[:some], y[:some], learner)
        theirs = polars_online(frame[:some], learner, folder)
        yield f"`learn_many`, {learner}", mine, f"polars-online {learner}", theirs
    yield "`learn_many`, lms", in_bulk(x, y, "lms"), "`partial_fit`", partial_fit(x, y)
    few = frame[: 300_000 // max(width, 10)]
    yield "Dicts", one_by_one(OnlineRegressor, few), "river", one_by_one(peers.pipeline, few)


def calls(folder):
    frame = table(LARGE)
    x, y = arrays(frame)
    sgd, rls, lms, dicts = learners(frame, folder)
    for row, target in {sgd: "≥ 4x", rls: "≥ 4x", lms: "≥ 2x", dicts: "≥ 5x"}.items():
        yield rates(*row, target)
    yield rates(*sgd[:2], *dicts[2:], "≥ 100x")
    yield rates("The same from polars", in_bulk(frame.drop("y"), frame["y"]), *sgd[2:])
    yield rates("The same from pandas", in_bulk(pd.DataFrame(x), pd.Series(y)), *sgd[2:])

    model, fitted = OnlineRegressor(), LinearRegression().fit(x[:1000], y[:1000])
    model.learn_many(x[:1000], y[:1000])
    mine = fastest(lambda: model.predict_many(x)) / LARGE
    theirs = polars_online(frame, "sgd", folder, call="predict")
    yield rates("`predict_many`", mine, "polars-online sgd", theirs)
    yield rates("`predict_many`", mine, "scikit-learn", fastest(lambda: fitted.predict(x)) / LARGE)
    mine, theirs = fastest(lambda: refit(x, y)), fastest(lambda: LinearRegression().fit(x, y))
    yield rates("`refit(X, y)`", mine / LARGE, "scikit-learn", theirs / LARGE)
