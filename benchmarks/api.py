"""The Python API."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression, SGDRegressor

from benchmarks import peers
from benchmarks.data import for_rls, saved, share
from benchmarks.measure import fastest, once, peer, rates
from online_lr import OnlineRegressor, refit

PEER = "polars-online sgd"


def arrays(frame):
    return np.ascontiguousarray(frame.drop("y")), frame["y"].to_numpy()


def one_by_one(make, frame):
    records = list(zip(frame.drop("y").to_dicts(), frame["y"], strict=True))

    def loop():
        model = make()
        for x, y in records:
            model.predict_one(x)
            model.learn_one(x, y)

    return fastest(loop)


def in_bulk(x, y, *options):
    return fastest(lambda: OnlineRegressor(*options).learn_many(x, y))


def polars_online(frame, learner, folder, **options):
    path = saved(frame, folder / "frame.parquet")
    run = peer("polars_online_in_memory", path, learner, runner=once, **options)
    return run and float(run.out)


def partial_fit(x, y, rate):
    options = {"learning_rate": "constant", "eta0": rate, "penalty": None, "shuffle": False}
    return fastest(lambda: SGDRegressor(**options).partial_fit(x, y))


def learning(frame, folder):
    (x, y), count, rate = arrays(frame), len(frame), 1e-5 / (frame.width - 1)
    theirs = polars_online(frame, "sgd", folder)
    yield rates(count, "`learn_many`, sgd", in_bulk(x, y), PEER, theirs)
    tables = {"polars": (frame.drop("y"), frame["y"]), "pandas": (pd.DataFrame(x), pd.Series(y))}
    for name, table in tables.items():
        yield rates(count, f"The same from {name}", in_bulk(*table), PEER, theirs)
    mine, theirs = in_bulk(x, y, "lms", rate), partial_fit(x, y, rate)
    yield rates(count, "`learn_many`, lms", mine, "`partial_fit`", theirs)

    some = for_rls(frame)
    mine, theirs = in_bulk(*arrays(some), "rls"), polars_online(some, "rls", folder)
    yield rates(len(some), "`learn_many`, rls", mine, "polars-online rls", theirs)
    some = share(frame, 300_000)
    mine, theirs = one_by_one(OnlineRegressor, some), one_by_one(peers.pipeline, some)
    yield rates(len(some), "Dicts", mine, "river", theirs)


def offline(frame, folder):
    (x, y), count = arrays(frame), len(frame)
    model, fitted = OnlineRegressor(), LinearRegression().fit(x[:1000], y[:1000])
    model.learn_many(x[:1000], y[:1000])
    mine, theirs = fastest(lambda: model.predict_many(x)), fastest(lambda: fitted.predict(x))
    yield rates(count, "`predict_many`", mine, "scikit-learn", theirs)
    theirs = polars_online(frame, "sgd", folder, predict=True)
    yield rates(count, "`predict_many`", mine, PEER, theirs)
    ridge = {"ridge": 1} if count < frame.width else {}  # Or there are too few records.
    mine = fastest(lambda: refit(x, y, **ridge))
    theirs = fastest(lambda: LinearRegression().fit(x, y))
    yield rates(count, "`refit(X, y)`", mine, "scikit-learn", theirs)
