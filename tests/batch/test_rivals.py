"""Each offline rival, against a plain loop over numpy."""

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter

from tests.support import DATA, needs_data, rmse

LEVELS = "walk-forward"


def fitted(x, y, weights, intercept):
    design = np.c_[np.ones(len(x)) * intercept, x] * np.sqrt(weights)[:, None]
    return np.linalg.lstsq(design, y * np.sqrt(weights))[0]


def errors_of(rows, name, horizon, options, start):
    """For one key's records, from that one on."""
    x, y, ahead = rows.select("a", "b").to_numpy(), rows["y"].to_numpy(), max(horizon, 1)
    label, base, first = np.roll(y, -horizon), np.zeros(len(y)), int(name.split(",")[0] != LEVELS)
    if first:
        base = y if horizon else np.roll(y, 1)
    if "on changes" in name or "correction" in name:
        x = x - np.roll(x, 1, axis=0)
    if "correction" in name:
        levels = f"{LEVELS}, forgetting" if "forgetting" in name else f"{LEVELS}, all past"
        x = np.c_[x, np.r_[np.zeros(8), errors_of(rows, levels, 0, options, 7)[:-1]]]
    if "target's past" in name:
        x = np.c_[x, y, y - np.roll(y, 1)]
    half_life = 75 if "forgetting" in name else np.inf
    half_life = options.get("half-life", np.inf) if name == LEVELS else half_life
    found, period, theta = [], None, None
    for at in range(start, len(y) - horizon):
        past = np.arange(first, at - ahead + 1)
        now = rows["time"][at] // 60 if "refit-every" in options else len(past) // 100
        if "now and then" not in name or now != period or len(past) <= 100:
            weights = 0.5 ** ((past[-1] - past) / half_life)
            weights *= rows["w"].to_numpy()[past] if "weight" in options else 1
            theta = fitted(x[past], (label - base)[past], weights, "no-intercept" not in options)
        waits = horizon and first and len(past) < 2 * len(theta) + 4 * (horizon + 1)
        found.append(label[at] - base[at] - (0 if waits else theta @ [1, *x[at]]))
        period = now
    return np.array(found)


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
        assert len(rivals) == 9 + ("half-life" in options)
        for name, found in rivals.items():
            rows = table.filter(k=int(model["key"]))
            errors = errors_of(rows, name, horizon, options, 5 + max(horizon, 1))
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


@pytest.mark.parametrize("horizon", ["", "--horizon 1", "--horizon 12"])
@pytest.mark.parametrize("kind", ["reverting", "bouncing"])
def test_where_nothing_drifts_online_gains_next_to_nothing(cli, kind, horizon):
    x, shocks, bounce = np.random.default_rng(0).normal(size=(3, 5000))
    y = lfilter([1], [1, -0.5], shocks) if kind == "reverting" else shocks.cumsum() + bounce / 2
    pl.DataFrame({"x": x, "y": y}).write_csv("feed.csv")
    assert cli(f"compare feed.csv --target y {horizon}")["headline"]["overall_gain"] < 0.02


@needs_data
def test_a_rivals_first_forecasts_do_not_decide_the_answer(cli):
    task = "--target price_de --features load_mwh,price_de --horizon 24"
    assert (
        cli(f"compare {DATA}/prices/power_de_hourly.csv {task}")["headline"]["winner"] != "online"
    )
