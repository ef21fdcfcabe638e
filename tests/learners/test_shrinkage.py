"""A forecast starts as the naive one, departs from it on merit, and its θ is the model."""

import numpy as np
import polars as pl
import pytest

from online_lr import OnlineRegressor
from tests.support import DATA, index, least_squares, needs_data, output, rmse, theta, walk

every_learner = pytest.mark.parametrize("learner", ["sgd", "rls", "lms --learning-rate 1e-5"])


def ratio(horizon, rows=slice(None)):
    """Of the published forecasts' error to that of "no change"."""
    now, forecast = (output()[name].to_numpy()[rows] for name in ("current", "prediction"))
    errors = now[horizon:] - forecast[:-horizon]
    known = ~np.isnan(errors)
    return rmse(errors[known]) / rmse((now[horizon:] - now[:-horizon])[known])


@every_learner
@pytest.mark.parametrize("features", ["p", "other", "p,other,ema(p,5)"])
@pytest.mark.parametrize(("seed", "horizon"), list(enumerate([1, 10, 10, 60])))
def test_on_a_walk_it_never_loses_even_when_frozen(cli, learner, features, seed, horizon):
    table = pl.DataFrame({"p": walk(6000, seed), "other": walk(6000, seed + 50)})
    table[:2000].write_csv("past.csv")
    table[2000:].write_csv("next.csv")
    task = f"--target p --features {features} --horizon {horizon} --learner {learner}"
    result = cli(f"replay past.csv {task} --state s --output out.csv")
    assert output()["prediction"][:10].equals(output()["current"][:10]) and ratio(horizon) < 1.02
    assert result["models"][0]["coefficients"]["p"] == pytest.approx(1, abs=0.01)
    file = cli("predict s next.csv --output out.csv")["file"]
    assert file["rmse"] / file["baseline_rmse"] == pytest.approx(ratio(horizon))
    assert ratio(horizon) < 1.05


@pytest.mark.parametrize("learner", ["sgd", "rls"])
@pytest.mark.parametrize("features", ["signal", "signal,p"])
@pytest.mark.parametrize("strength", [0.3, 3])
def test_theta_gives_the_next_forecast_everywhere(cli, learner, features, strength):
    random = np.random.default_rng(0)
    signal, p = random.normal(size=3000), np.zeros(3000)
    for i in range(2999):
        p[i + 1] = 0.9 * p[i] + strength * signal[i] + random.normal()
    table = pl.DataFrame({"signal": signal, "p": p + 100})
    table[:-1].write_csv("past.csv")
    table[-1:].write_csv("next.csv")
    task = f"--target p --features {features} --horizon 1 --learner {learner}"
    (model,) = cli(f"replay past.csv {task} --state s")["models"]
    row = table.row(-1, named=True)
    expected = model["intercept"] + sum(
        slope * row[n] for n, slope in model["coefficients"].items()
    )
    assert model["rmse"] < model["baseline_rmse"] and cli("inspect s")["models"] == [model]
    cli("predict s next.csv --output out.csv")
    loaded = OnlineRegressor.load("s")
    found = [output()["prediction"][0], loaded.predict_one(row), loaded.predict_many(table[-1:])[0]]
    assert found == pytest.approx([expected] * 3, rel=1e-12)
    assert theta(loaded) == pytest.approx(theta(model), rel=1e-12)


def test_with_clear_merit_a_forecast_is_the_learners_own(cli):
    x, noise = np.random.default_rng(0).normal(size=(2, 1000))
    y = np.r_[0, 0, 3 + 2 * x[:-2]] + 0.1 * noise
    pl.DataFrame({"x": x, "y": y}).write_csv("feed.csv")
    (model,) = cli("replay feed.csv --target y --horizon 2 --learner rls")["models"]
    expected, errors = least_squares(x[:-2, None], y[2:])
    assert theta(model) == pytest.approx(expected, rel=1e-9)
    assert model["standard_errors"] == {"x": pytest.approx(errors[1])}


@every_learner
@pytest.mark.parametrize("horizon", [1, 60])
@pytest.mark.parametrize("factor", [0.9, 0.25])
def test_after_a_drop_or_a_split_it_forecasts_the_new_price(cli, learner, horizon, factor):
    p = walk(3000) * np.where(np.arange(3000) < 200, 1, factor)
    pl.DataFrame({"p": p}).write_csv("feed.csv")
    task = f"--target p --features p --horizon {horizon} --learner {learner}"
    cli(f"replay feed.csv {task} --output out.csv")
    assert not output()["prediction"].null_count()
    assert (output()["prediction"] / p - 1).abs().max() < 1e-3
    assert ratio(horizon, slice(200, None)) < 1.02


@pytest.mark.parametrize("learner", ["sgd", "rls"])
@pytest.mark.parametrize(("seed", "step"), list(enumerate([5e-5, 1e-4, 2e-4, 5e-4])))
def test_a_price_that_bounces_between_ticks_never_loses_even_when_frozen(cli, learner, seed, step):
    table = pl.DataFrame({"p": np.round(walk(8000, seed, step) / 20, 2)})
    table[:4000].write_csv("past.csv")
    table[4000:].write_csv("next.csv")
    task = f"--target p --features p --horizon 1 --learner {learner}"
    (model,) = cli(f"replay past.csv {task} --state s --output out.csv")["models"]
    assert ratio(1) < 1.01
    cli("predict s next.csv --output out.csv")
    assert ratio(1) < (0.98 if step > 1e-4 else 1.01)
    assert "last move of p" in model["coefficients"] or step < 2e-4
    table = table[4000:].with_columns(pl.col("p").diff().fill_null(0).alias("last move of p"))
    expected = model["intercept"] + sum(b * table[n] for n, b in model["coefficients"].items())
    assert output()["prediction"].to_numpy() == pytest.approx(expected.to_numpy(), rel=1e-12)
    loaded = OnlineRegressor.load("s").predict_many(table)
    assert loaded.to_numpy() == pytest.approx(expected.to_numpy(), rel=1e-12)


def test_a_weight_that_has_begun_to_lose_is_withdrawn(cli):
    p = np.r_[100 + np.random.default_rng(0).normal(0, 0.1, 2000), walk(2000, 1, 1e-3)]
    pl.DataFrame({"p": p}).write_csv("feed.csv")
    cli("replay feed.csv --target p --features p --horizon 1 --output out.csv")
    assert ratio(1, slice(200, 2000)) < 0.75 and ratio(1, slice(2100, None)) < 1.02


def test_where_nothing_is_known_the_output_is_empty(cli):
    p = walk(100)
    p[50] = 0
    pl.DataFrame({"x": walk(100, 1), "p": np.r_[np.nan, p[1:]]}).write_csv("feed.csv")
    cli("replay feed.csv --target p --horizon 3 --output out.csv")
    assert output()["prediction"].is_null().arg_true().to_list() == [0, 50]
    cli("replay feed.csv --target p --output out.csv")
    assert output()["prediction"].is_null().arg_true().to_list() == [0, 1]


@needs_data
def test_on_real_prices_forecasts_gain_and_never_lose(cli):
    ratios = []
    for name, task in index("prices/forecasts.json").items():
        for horizon in (1, 5, 20, 100):
            words = f"--target {task['target']} --features {','.join(task['features'])}"
            (model,) = cli(
                f"replay {DATA}/prices/{name} {words} --horizon {horizon} --output out.csv"
            )["models"]
            ratios.append(ratio(horizon))
            assert model["rmse"] / model["baseline_rmse"] == pytest.approx(ratios[-1], rel=1e-3)
    assert np.exp(np.log(ratios).mean()) <= 0.965 and max(ratios) <= 1.02


@needs_data
def test_a_day_ahead_forecast_of_power_is_sane_from_the_first(cli):
    cli(f"replay {DATA}/prices/power_de_hourly.csv --target price_de --horizon 24 --output out.csv")
    assert output()["prediction"][:48].equals(output()["current"][:48]) and ratio(24) < 1
