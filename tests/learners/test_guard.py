import numpy as np
import polars as pl
import pytest

from online_lr import OnlineRegressor
from tests.support import DATA, index, needs_data, pair, theta, ticks

pytestmark = pytest.mark.parametrize("learner", ["sgd", "rls"])


def learned(x, y, learner):
    model = OnlineRegressor(learner)
    model.learn_many(x, y)
    return model


@pytest.mark.parametrize("spoil", [lambda v: 10 * v, lambda v: 0, lambda v: 1.7e12])
@pytest.mark.parametrize("column", [0, 1])
@pytest.mark.parametrize("row", [0, 1, 2, 5, 12, 14, 25, 1000, 1990])
def test_a_lone_absurd_tick_teaches_nothing(learner, spoil, column, row):
    table = np.c_[pair(2000)]
    clean = learned(table[:, :1], table[:, 1], learner)
    table[row, column] = spoil(table[row, column])
    model = learned(table[:, :1], table[:, 1], learner)
    assert model.coefficients[0] == pytest.approx(clean.coefficients[0], rel=0.01)
    if row >= 1000:
        rest = np.delete(table, row, axis=0)
        assert theta(model) == theta(learned(rest[:, :1], rest[:, 1], learner))
        assert model.skipped == {"outlier": 1}


@pytest.mark.parametrize("seed", range(5))
def test_a_split_is_accepted_and_relearned(learner, seed):
    x, y = pair(2200, seed)
    x[2000:] /= 2
    model = learned(x, y, learner)
    assert model.coefficients[0] == pytest.approx(0.1, rel=0.1)
    assert (model.skipped, model.scores["jumps"]) == ({"outlier": 2}, 1)


def test_a_burst_of_zeros_leaves_no_lasting_harm(learner):
    x, y = pair(2300)
    y[2000:2006] = 0
    assert learned(x, y, learner).coefficients[0] == pytest.approx(0.05, rel=0.05)


def test_noise_that_grows_for_good_is_soon_learned_again(learner):
    x, y = pair(2000)
    y[1000:] += np.random.default_rng(1).normal(0, 5000, 1000)
    assert sum(learned(x, y, learner).skipped.values()) < 30


def test_a_stuck_feed_erodes_neither_theta_nor_the_noise_level(learner):
    x, y = pair(2000)
    model = learned(x, y, learner)
    slope, noise = model.coefficients[0], model.scores["noise"]
    model.learn_many(np.repeat(x[-1:], 5000, axis=0), np.repeat(y[-1:], 5000))
    assert model.coefficients[0] == pytest.approx(slope, rel=0.01)
    assert model.scores["noise"] == noise
    assert model.skipped["stuck"] > 4900


def test_a_stuck_target_is_held_back_while_the_features_move(learner):
    x, y = pair(7000)
    y[2000:] = y[2000]
    model = learned(x, y, learner)
    assert model.skipped["stuck"] > 4900 and model.scores["noise"] > 0.5


def test_a_rare_event_with_a_large_effect_is_learned(learner):
    x, y = pair(5000)
    event = np.arange(5000) % 200 == 199
    model = learned(np.c_[x, event], y + 1000 * event, learner)
    assert model.skipped == {} and model.coefficients[1] == pytest.approx(1000, rel=0.01)


def test_a_bad_tick_does_not_stay_in_a_moving_mean(learner, cli):
    x, y = pair(1000)
    table, command = (
        pl.DataFrame({"x": x[:, 0], "y": y}),
        f"replay pair.csv --target y --features ema(x,5) --learner {learner}",
    )
    table.filter(pl.int_range(1000) != 800).write_csv("pair.csv")
    clean = cli(command)
    table[800, "x"] = 0
    table.write_csv("pair.csv")
    assert cli(command)["models"] == clean["models"]


def test_long_forecasts_of_clean_walks_are_not_held_back_and_their_intervals_are_sane(learner, cli):
    ticks(20_000, ["A", "B"]).write_csv("feed.csv")
    result = cli(
        f"replay feed.csv --key symbol --target price --features price --horizon 2m "
        f"--learner {learner} --output out.csv"
    )
    assert result["skipped"] == {}
    rows, baseline = (
        pl.read_csv("out.csv", infer_schema_length=None)[10_000:],
        result["models"][0]["baseline_rmse"],
    )
    assert (rows["upper"] - rows["lower"]).max() < 10 * baseline
    assert learner == "rls" or result["models"][0]["rmse"] < 1.1 * baseline


def test_a_target_that_seldom_ticks_is_not_held_back(learner):
    x = np.random.default_rng(0).normal(size=(20_000, 1))
    assert learned(x, 100 + 0.01 * (np.arange(20_000) // 2500), learner).skipped == {}


def test_a_bad_tick_does_not_pass_for_a_jump_as_it_moves_through_the_lags(learner, cli):
    x, y = pair(1000)
    y[800] *= 10
    pl.DataFrame({"x": x[:, 0], "y": y}).write_csv("pair.csv")
    lags = "lag(y,1),lag(y,2),lag(y,3)"
    result = cli(
        f"replay pair.csv --target y --features x,{lags} --learner {learner} --output o.csv"
    )
    assert result["models"][0]["jumps"] == 0
    assert pl.read_csv("o.csv", infer_schema_length=None)["flag"][797] == "outlier"


@needs_data
def test_on_real_prices_it_holds_back_next_to_nothing_and_intervals_cover(learner, cli):
    costs = []
    for name, task in index("prices/tasks.json").items():
        command = f"replay {DATA}/prices/{name} --target {task['target']} --learner {learner}"
        command += f" --features {','.join(task['features'])} --output out.csv"
        command += f" --key {task['key']}" if task["key"] else ""
        errors = []
        for guard in ("--no-guard", ""):
            result = cli(f"{command} {guard}")
            rows = pl.read_csv("out.csv", infer_schema_length=None)[100:]
            errors.append(((rows["y"] - rows["prediction"]) ** 2).mean() ** 0.5)
        costs.append(errors[1] / errors[0])
        assert sum(result["skipped"].values()) < 0.001 * result["records"], name
        assert 0.88 <= rows["y"].is_between(rows["lower"], rows["upper"]).mean() <= 0.92, name
    assert np.exp(np.log(costs).mean()) < 1.02
