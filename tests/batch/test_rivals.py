"""Each offline rival, against a plain loop over numpy."""

import numpy as np
import polars as pl
import pytest

from tests.support import rmse


def fitted(x, y, weights, intercept):
    design = np.c_[np.ones(len(x)) * intercept, x] * np.sqrt(weights)[:, None]
    return np.linalg.lstsq(design, y * np.sqrt(weights))[0]


def predictions(rows, name, horizon, options):
    """For one key, from the record at which 6 have been learned, or where horizon is 0."""
    x, y, ahead = rows.select("a", "b").to_numpy(), rows["y"].to_numpy(), max(horizon, 1)
    label, base, first = np.roll(y, -horizon), np.zeros(len(y)), 0
    if "change" in name:
        base, first = y if horizon else np.roll(y, 1), 1
    if "on changes" in name:
        x = x - np.roll(x, 1, axis=0)
    half_life = 75 if "forgetting" in name else np.inf
    half_life = options.get("half-life", np.inf) if name == "walk-forward" else half_life
    found, period, theta = {}, None, None
    for at in range(5 + ahead, len(y) - horizon):
        past = np.arange(first, at - ahead + 1)
        now = rows["time"][at] // 60 if "refit-every" in options else len(past) // 100
        if "now and then" not in name or now != period or len(past) <= 100:
            weights = 0.5 ** ((past[-1] - past) / half_life)
            weights *= rows["w"].to_numpy()[past] if "weight" in options else 1
            theta = fitted(x[past], (label - base)[past], weights, "no-intercept" not in options)
        found[at], period = label[at] - base[at] - theta @ [1, *x[at]], now
    return list(found.values())


@pytest.mark.parametrize("seed", range(12))
def test_each_rival_has_the_errors_of_a_plain_loop(cli, seed):
    random, horizon = np.random.default_rng(seed), [0, 1, 4][seed % 3]
    choices = {"half-life": 30, "weight": "w", "refit-every": "1m", "no-intercept": ""}
    options = {name: value for name, value in choices.items() if random.random() < 0.5}
    a, b, drift = 100 + random.normal(size=(3, 700)).cumsum(axis=1)
    table = pl.DataFrame({"time": 1_700_000_000 + np.arange(700), "a": a, "b": b})
    table = table.with_columns(
        y=2 * a - b + 0.3 * drift, w=random.uniform(0.1, 3, 700), k=random.integers(2, size=700)
    )
    table.write_csv("feed.csv")
    words = [f"--{n} {v}" for n, v in (options | {"horizon": horizon}).items() if v != 0]
    task = "--target y --features a,b --key k --learner rls --no-guard"
    for model in cli(f"compare feed.csv {task} {' '.join(words)}")["models"]:
        rivals = {n: e for n, e in model["contenders"].items() if n.startswith("walk-forward")}
        assert len(rivals) == (9 if horizon else 6) + ("half-life" in options)
        for name, found in rivals.items():
            errors = np.array(
                predictions(table.filter(k=int(model["key"])), name, horizon, options)
            )
            expected = rmse(errors), np.abs(errors).mean()
            assert (found["rmse"], found["mae"]) == pytest.approx(expected), name


@pytest.mark.parametrize("horizon", ["", "--horizon 2"])
@pytest.mark.parametrize("length", [1, 12])
def test_bad_ticks_give_no_win_over_a_crippled_rival(cli, horizon, length):
    random = np.random.default_rng(0)
    x, noise = random.normal(size=(2, 3000)).cumsum(axis=1)
    clean = pl.DataFrame({"x": 1000 + x, "y": 2000 + 2 * x + 0.5 * noise})
    is_bad = (np.arange(3000) >= 500) & (np.arange(3000) < 500 + length)
    later = []
    for table in (clean, clean.with_columns(pl.col("x") * np.where(is_bad, 10, 1))):
        table.write_csv("feed.csv")
        result = cli(f"compare feed.csv --target y {horizon}")
        later.append(rmse(np.array([each["rival_rmse"] for each in result["periods"][5:]])))
    assert later[1] < 1.02 * later[0] or result["headline"]["winner"] != "online"
