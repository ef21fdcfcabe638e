"""No finite burst does lasting harm, and a real jump is followed: across options and faults."""

import numpy as np
import polars as pl
import pytest

from online_lr import OnlineRegressor
from online_lr.checkpoint.contents import Checkpoint
from online_lr.pipeline.model import Model
from online_lr.schema.labels import Labels
from online_lr.schema.records import Columns, Records
from online_lr.settings.options import from_python
from tests.support import hedged, rmse, rows_of, walk

COUNT = 4000
FAULTS = {
    "zero": lambda values, random: 0 * values,
    "minus one": lambda values, random: 0 * values - 1,
    "marker": lambda values, random: 0 * values + 999_999,
    "cents": lambda values, random: 100 * values,
    "tenth": lambda values, random: values / 10,
    "ten percent": lambda values, random: 1.1 * values,
    "garbage": lambda values, random: random.uniform(0, 1000, len(values)),
    "any size": lambda values, random: 10 ** random.uniform(-3, 9, len(values)),
}
FEATURES = [["x"], ["x", "lag(y,1)"], ["x", "lag(y,10)"], ["x", "ema(x,10)"]]


def new_model(features, options):
    columns = Columns("y", features, ["x", "y"], key=options.get("key"))
    return Model(Checkpoint(from_python(options), columns), Checkpoint.bank)


def records(x, y, keyed=False):
    """With keys, a clean symbol ticks between these records."""
    if not keyed:
        return Records(np.c_[x, y], np.zeros(len(y), np.uint8))
    values = np.c_[x, y, *hedged(len(y), seed=99)].reshape(-1, 2)
    return Records(values, np.zeros(len(values), np.uint8), keys=Labels(["A", "B"] * len(y)))


def learn(x, y, features, options):
    """The sum of the first key's own slopes, its last errors, and the result."""
    model, feed = new_model(features, options), records(x, y, "key" in options)
    rows, ahead = rows_of(model, feed), options.get("horizon", 0)
    predictions = (rows.filter(key="A") if "key" in options else rows)["prediction"].to_numpy()
    result = model.result()
    slopes = (result.models[0].unshrunk or result.models[0]).coefficients
    return sum(slopes.values()), rmse(y[-1000:] - predictions[-1000 - ahead :][:1000]), result


def scenario(seed):
    random = np.random.default_rng(seed)
    options = {"learner": random.choice(["sgd", "rls", "rls", "lms"])}
    choices = {"horizon": [0, 0, 1, 20], "key": ["", "key"], "half_life": [0, 2000]}
    if options["learner"] == "lms":
        choices |= {"half_life": [0], "learning_rate": [1e-5]}
    options |= {
        n: value for n, values in choices.items() if (value := random.choice(values).item())
    }
    (x, y), spoilt = hedged(COUNT, seed), np.array(hedged(COUNT, seed))
    places = [20, 300, 2000] + [0, 2, 7] * (options["learner"] != "lms")  # It cannot judge those.
    for start in random.choice(places, random.integers(1, 3), replace=False):
        burst = slice(start, start + random.choice([1, 2, 3, 5, 12, 40, 150]))
        fault = FAULTS[random.choice(list(FAULTS))]
        for column in [[0], [1], [0, 1]][random.integers(3)]:
            spoilt[column, burst] = fault((x, y)[column][burst], random)
    return (x, y), spoilt, FEATURES[random.integers(len(FEATURES))], options


@pytest.mark.parametrize("seed", range(300))
def test_after_any_bursts_it_ends_as_a_clean_run_does(seed):
    clean, spoilt, features, options = scenario(seed)
    (slope, error, result), (clean_slope, clean_error, expected) = (
        learn(*each, features, options) for each in (spoilt, clean)
    )
    assert error < 1.05 * clean_error
    if "horizon" not in options:  # A forecast of a walk has no slope to speak of.
        assert slope == pytest.approx(clean_slope, rel=0.015)
    assert result.as_json()["models"][1:] == expected.as_json()["models"][1:]


@pytest.mark.parametrize("seed", range(40))
def test_saving_and_loading_in_and_around_a_burst_changes_no_bit(seed):
    _, spoilt, features, options = scenario(seed)
    feed = records(*spoilt[:, :600], "key" in options)
    whole, model, parts = new_model(features, options), new_model(features, options), []
    for start in range(0, len(feed), 13):
        parts.append(rows_of(model, feed[start : start + 13]))
        model = Model(Checkpoint.decode(b"".join(model.checkpoint().encode())), Checkpoint.bank)
    assert pl.concat(parts).equals(rows_of(whole, feed))
    assert model.result().as_json() == whole.result().as_json()


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("learner", ["sgd", "rls"])
def test_the_model_from_before_a_burst_comes_back_whole(learner, seed):
    x, y = hedged(1000, seed)
    kept = np.r_[:500, 505:1000]
    expected = learn(
        *(np.r_[each[kept], each[-5:]] for each in (x, y)), ["x"], {"learner": learner}
    )
    x[500:505] *= 100
    found = learn(*(np.r_[each, each[-5:]] for each in (x, y)), ["x"], {"learner": learner})
    assert found[0] == pytest.approx(expected[0], rel=1e-12 if learner == "rls" else 1e-3)
    assert found[2].models[0].jumps == 2


@pytest.mark.parametrize("seed", range(5))
def test_an_accepted_burst_does_not_blind_the_guard_to_a_later_tick(seed):
    x, y = hedged(COUNT, seed)
    clean = learn(x, y, ["x"], {"learner": "rls"})[0]
    x[500:503], x[1500] = 999_999, 0
    assert learn(x, y, ["x"], {"learner": "rls"})[0] == pytest.approx(clean, rel=0.002)


@pytest.mark.parametrize("scattered", [False, True])
@pytest.mark.parametrize("learner", ["sgd", "rls"])
def test_markers_in_both_bid_and_ask_are_never_learned(learner, scattered):
    random, bid = np.random.default_rng(0), walk(1050)
    ask = bid + 0.01 + random.normal(0, 0.001, 1050)
    rows = random.choice(range(20, 300), 50, replace=False) if scattered else np.r_[100:150]
    bid[rows] = ask[rows] = -1
    result = learn(bid, ask, ["x"], {"learner": learner})[2]
    assert (result.learned, result.skipped) == (1000, {"outlier": 50})


@pytest.mark.parametrize("seed", range(40))
def test_a_split_is_followed(seed):
    (x, y), _, features, options = scenario(seed)
    factors = np.array([[4, 1], [1, 4], [4, 4], [0.5, 0.5]][seed % 4], float)
    if options["learner"] == "lms":
        options["learning_rate"] /= min(factors.min(), 1.0) ** -2
    after = np.array([x, y]) / factors[:, None]
    split = np.c_[np.array([x, y])[:, :1500], after[:, 1500:]]
    assert learn(*split, features, options)[1] < 1.1 * learn(*after, features, options)[1]


def test_a_counter_that_wraps_round_is_no_jump():
    y = walk(COUNT)
    result = learn(np.arange(COUNT) // 3 % 60.0, y, ["x"], {"learner": "rls"})[2]
    assert (result.skipped, result.models[0].jumps) == ({}, 0)


@pytest.mark.parametrize("price", [140.0, 250.0])
def test_a_move_to_a_price_that_then_stands_still_is_followed(price):
    x, y = hedged(1000)
    y[500:] = price
    predictions = (model := OnlineRegressor()).learn_many(x[:, None], y)
    assert predictions[510:] == pytest.approx(price, rel=1e-3) and model.skipped["outlier"] < 5


@pytest.mark.parametrize("zeros", [slice(500), slice(100, 2600)])
def test_zeros_that_were_learned_are_forgotten_even_among_daily_moves(zeros):
    x = walk(8000, 3, 1e-2)
    y = 1.5 * x + np.random.default_rng(0).normal(0, 0.5, 8000)
    x[zeros] = 0
    (model := OnlineRegressor("rls")).learn_many(x[:, None], y)
    assert model.coefficients[0] == pytest.approx(1.5, 0.01)


def test_a_long_run_of_zeros_in_a_feature_teaches_nothing():
    x = walk(3000, 3, 1e-2)
    y = 1.5 * x + np.random.default_rng(0).normal(0, 0.5, 3000)
    x[100:600] = 0
    (model := OnlineRegressor("rls")).learn_many(x[:, None], y)
    assert 500 <= model.skipped["outlier"] < 520 and model.coefficients[0] == pytest.approx(
        1.5, 0.01
    )
