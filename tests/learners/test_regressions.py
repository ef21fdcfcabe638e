"""Windows, weights, ridges and robust errors equal statsmodels, and each row's θ is its own."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from statsmodels.regression.rolling import RollingWLS

from online_lr import Model, refit
from tests.support import least_squares, theta, ticks

NAMES = ["a", "b", "c"]
THETAS = [f"theta.{name}" for name in ("intercept", *NAMES)]


def table(count=600, seed=0):
    random = np.random.default_rng(seed)
    x = 100 + random.normal(size=(count, 3)).cumsum(axis=0)
    y = 5 + x @ [1.5, -1, 0.2] + pd.Series(random.normal(size=count)).ewm(alpha=0.2).mean()
    times = pd.Timestamp("2024") + pd.to_timedelta(random.integers(1, 4, count).cumsum(), "s")
    return pd.DataFrame(x, times, NAMES).assign(y=y.to_numpy(), w=random.uniform(0.1, 5, count))


def errors(model):
    return [model["intercept_standard_error"], *model["standard_errors"].values()]


def fitters(frame, **options):
    """The results of rls and of refit."""
    options = {"target": "y", "features": NAMES, "guard": False} | options
    (online := Model(learner="rls", **options)).update(frame)
    return online.result["models"][0], refit(frame, **options)["models"][0]


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("window", [6, 60])
def test_theta_at_every_row_is_rolling_least_squares(window, weight):
    frame = table()
    model = Model(
        target="y",
        features=NAMES,
        learner="rls",
        window=window,
        weight=weight,
        theta=True,
        guard=False,
    )
    weights = frame[weight] if weight else None
    centred = frame[NAMES] - 100  # Or statsmodels would be the less exact.
    expected = (
        RollingWLS(frame["y"], sm.add_constant(centred), window, weights=weights).fit().params
    )
    expected["const"] -= 100 * expected[NAMES].sum(axis=1)
    np.testing.assert_allclose(
        model.update(frame)[THETAS][window:], expected.shift()[window:], rtol=1e-5
    )


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("window", [None, 50, "90s"])
def test_the_last_fit_and_its_errors(window, weight, intercept):
    frame = last = table()
    if window:
        last = (
            frame[-window:]
            if window == 50
            else frame[frame.index > frame.index[-1] - pd.Timedelta(window)]
        )
    design = sm.add_constant(last[NAMES]) if intercept else last[NAMES]
    reference = sm.WLS(last["y"], design, last[weight] if weight else 1.0)
    online, offline = fitters(frame, window=window, weight=weight, intercept=intercept)
    for model in (online, offline):
        assert theta(model)[not intercept :] == pytest.approx(
            list(reference.fit().params), rel=1e-8
        )
        assert errors(model)[not intercept :] == pytest.approx(list(reference.fit().bse), rel=1e-7)
    how = {"maxlags": offline["newey_west"]["lags"], "use_correction": True}
    robust = reference.fit(cov_type="HAC", cov_kwds=how).bse
    assert errors(offline["newey_west"])[not intercept :] == pytest.approx(list(robust), rel=1e-7)


@pytest.mark.parametrize(
    "options", [{}, {"window": 40}, {"half_life": 30}, {"weight": "w", "window": 40}]
)
def test_a_ridge_does_not_fade(options):
    frame, ridge = table(), 25.0
    last = frame[-options.get("window", 600) :]
    weights = (
        last["w"]
        if "weight" in options
        else 0.5 ** (np.arange(len(last))[::-1] / options.get("half_life", np.inf))
    )
    penalties = np.array([0, 1, 1, 1]) * ridge / len(last)
    root = np.sqrt(np.asarray(weights))
    scaled = sm.OLS(root * last["y"], root[:, None] * sm.add_constant(last[NAMES]))
    expected = scaled.fit_regularized(alpha=penalties, L1_wt=0).params
    online, offline = fitters(frame, ridge=ridge, **options)
    assert theta(online) == pytest.approx(list(expected), rel=1e-6) == theta(offline)
    assert errors(online) == pytest.approx(errors(offline), rel=1e-7)


@pytest.mark.parametrize("column", ["a", "y", "w"])
@pytest.mark.parametrize("size", [1e5, 1e12, 1e28])
def test_a_window_is_exact_once_a_huge_value_has_left(column, size):
    frame = table(300)
    frame[NAMES] += 60_000
    frame.loc[frame.index[200], column] = size
    options = {"learner": "rls", "window": 30, "weight": "w", "theta": True, "guard": False}
    rows = Model(target="y", features=NAMES, **options).update(frame)
    for end in (231, 232, 260, 299):
        last = frame[end - 30 : end]
        exact = least_squares(last[NAMES].to_numpy(), last["y"].to_numpy(), last["w"].to_numpy())[0]
        assert list(rows[THETAS].iloc[end]) == pytest.approx(list(exact), rel=1e-9)


def test_a_burst_that_the_guard_undoes_leaves_the_window():
    frame = table(500)
    frame.loc[frame.index[400:420], "a"] *= 100
    (model := Model(target="y", features=NAMES, learner="rls", window=200)).update(frame)
    assert theta(model.result)[1:] == pytest.approx([1.5, -1, 0.2], abs=0.05)


def test_robust_errors_cover_where_plain_ones_do_not():
    misses = np.zeros(2)
    for seed in range(100):
        model = refit(table(1000, seed), target="y", features=NAMES)["models"][0]
        each = np.array(
            [model["standard_errors"]["a"], model["newey_west"]["standard_errors"]["a"]]
        )
        misses += abs(model["coefficients"]["a"] - 1.5) > 1.96 * each
    assert misses[0] > 35 and misses[1] < 16


def test_odd_weights_are_accounted_for():
    frame = table(50)
    frame.iloc[10:13, -1] = 0, -1, np.nan
    (model := Model(target="y", learner="rls", weight="w", guard=False)).update(frame)
    assert model.result["skipped"] == {"missing value": 1, "undefined value": 1, "zero weight": 1}
    assert list(model.result["models"][0]["coefficients"]) == NAMES
    with pytest.raises(ValueError, match="A weight is for rls"):
        Model(target="y", weight="w")


@pytest.mark.parametrize("horizon", [None, 1, "4s"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"learner": "rls"},
        {"learner": "rls", "window": 90},
        {"learner": "lms", "learning_rate": 1e-5},
    ],
)
def test_each_rows_theta_made_its_prediction(options, horizon):
    frame = ticks(3000).to_pandas()
    frame["price"] += np.random.default_rng(0).choice([-0.3, 0.3], 3000)
    model = Model(
        target="price", features="bid", key="symbol", horizon=horizon, theta=True, **options
    )
    rows = model.update(frame)
    made = rows["theta.intercept"] + rows["theta.bid"] * frame["bid"]
    if horizon:
        move = frame.groupby("symbol")["price"].diff().fillna(0)
        made += rows["theta.current"] * frame["price"] + rows["theta.last_move"] * move
    agrees = np.isclose(made, rows["prediction"], rtol=1e-9, equal_nan=True)
    assert agrees.all() and rows["prediction"].notna().sum() > 2990
