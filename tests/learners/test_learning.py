"""Inputs that break other online regressors, and the learners against independent references."""

import copy

import numpy as np
import polars as pl
import pytest

from online_lr import OnlineRegressor
from online_lr.utils.errors import Diverged
from tests.support import (
    DATA,
    LEARNERS,
    index,
    least_squares,
    needs_data,
    pair,
    rmse,
    steady,
    theta,
)

self_tuning = pytest.mark.parametrize("learner", ["sgd", "rls"])


def learned(x, y, **options):
    model = OnlineRegressor(**options)
    return model, model.learn_many(np.reshape(x, (len(y), -1)), y)


@self_tuning
@pytest.mark.parametrize("seed", range(5))
def test_raw_prices_need_no_scaling(learner, seed):
    x, y = pair(2000, seed)
    model, predictions = learned(x, y, learner=learner)
    assert model.coefficients[0] == pytest.approx(0.05, rel=0.02)
    assert rmse((y - predictions)[-500:]) < 1.2


@self_tuning
def test_tiny_returns_keep_their_slope(learner):
    x, noise = np.random.default_rng(0).normal(size=(2, 3000))
    model, _ = learned(1e-4 * x, 1.5e-4 * x + 2e-5 * noise, learner=learner)
    assert model.coefficients[0] == pytest.approx(1.5, rel=0.02)


@self_tuning
def test_a_first_move_after_a_long_rest_does_not_explode(learner):
    _, predictions = learned([0] * 2000 + [1] * 20, [1] * 2000 + [2] * 20, learner=learner)
    assert predictions.min() >= 0 and predictions.max() <= 3
    assert predictions[-1] > 1.5


@self_tuning
def test_theta_is_in_the_datas_own_units(learner):
    x = np.random.default_rng(0).normal(100, 10, 500)
    model, _ = learned(x, 2 * x, learner=learner)
    assert model.coefficients[0] == pytest.approx(2, rel=1e-3)


@self_tuning
def test_the_line_continues_far_outside_what_was_learned(learner):
    x = np.random.default_rng(0).random(1000)
    model, _ = learned(x, 2 * x, learner=learner)
    assert model.predict_one({0: 1e4}) == pytest.approx(2e4, rel=1e-3)


@self_tuning
def test_epoch_times_as_a_feature(learner):
    x = 1.7e12 + 1000.0 * np.arange(24)
    model, _ = learned(x, 0.002 * (x - 1.7e12) + 5, learner=learner)
    assert model.coefficients[0] == pytest.approx(0.002, rel=1e-6 if learner == "rls" else 0.1)


def test_rls_on_a_few_records():
    assert theta(learned([1, 2, 3], [3, 5, 7], learner="rls")[0]) == pytest.approx([1, 2])
    x = 60000 + np.array([0, 1, 3, 2, 5, 4])
    model, _ = learned(x, 0.5 * x + 100 + np.array([0, 0.1, -0.1, 0, 0.1, -0.1]), learner="rls")
    assert model.coefficients[0] == pytest.approx(0.494, abs=5e-4)


@pytest.mark.parametrize("guard", [True, False])
def test_rls_with_a_short_half_life_survives_flat_input(guard):
    model, _ = learned([0] * 4000 + [1], [0] * 4000 + [2], learner="rls", half_life=1, guard=guard)
    assert theta(model) == pytest.approx([0, 2], abs=1e-9)


@self_tuning
def test_identical_and_constant_columns_do_no_harm(learner):
    x, y = pair(2000)
    model, predictions = learned(np.c_[x, x, np.full(2000, 7.3), 3 * x], y, learner=learner)
    assert np.abs(theta(model)[1:]).max() < 1
    assert rmse((y - predictions)[-500:]) < 1.2


@pytest.mark.parametrize("options", LEARNERS)
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, None, "n/a", 1e300])
@pytest.mark.parametrize("where", ["x", "y"])
def test_one_unusable_value_teaches_nothing(options, bad, where):
    x, y = steady(100, 1)
    model = OnlineRegressor(**options)
    for row in range(100):
        if row in (0, 50):
            model.learn_one({0: bad if where == "x" else 1.0}, bad if where == "y" else 1.0)
        model.learn_one({0: x[row, 0]}, y[row])
    assert theta(model) == theta(learned(x, y, **options)[0])
    assert (model.learned, sum(model.skipped.values())) == (100, 2)


def test_an_absent_feature_is_never_read_as_zero():
    x, y = pair(500)
    model, _ = learned(x, y)
    assert model.predict_one({}) == pytest.approx(y[-1], abs=5)


@pytest.mark.parametrize("options", LEARNERS)
def test_predicting_changes_nothing(options):
    x, y = steady(200, 1)
    model, _ = learned(x[:100], y[:100], **options)
    twin = copy.deepcopy(model)
    model.predict_one({0: 1e29, "new": 1})
    model.predict_many(1e9 * x)
    assert model.learn_many(x[100:], y[100:]).tolist() == twin.learn_many(x[100:], y[100:]).tolist()


@pytest.mark.parametrize("intercept", [True, False])
def test_lms_is_the_textbook_loop(intercept):
    x, y = steady(500)
    weights, expected = [0.0] * 4, []
    for row, target in zip(x.tolist(), y.tolist(), strict=True):
        row = [float(intercept), *row]
        prediction = 0.0
        for weight, value in zip(weights, row, strict=True):
            prediction += weight * value
        expected.append(prediction)
        weights = [w + 0.03 * (target - prediction) * v for w, v in zip(weights, row, strict=True)]
    model, predictions = learned(x, y, learner="lms", learning_rate=0.03, fit_intercept=intercept)
    assert [*predictions, *theta(model)] == pytest.approx(expected + weights, rel=0, abs=1e-13)


@pytest.mark.parametrize(("data", "rate"), [(pair(300), 0.01), (steady(3000), 0.9)])
def test_lms_stops_when_it_diverges_and_keeps_a_finite_theta(data, rate):
    model = OnlineRegressor("lms", rate)
    with pytest.raises(Diverged, match="learning rate under"):
        model.learn_many(*data)
    assert np.isfinite(theta(model)).all()


def awkward(seed, count):
    """A steady stream whose columns are correlated and have any scale and offset."""
    random = np.random.default_rng(seed)
    width = int(random.integers(1, 13))
    z = random.normal(size=(count, width)) + random.normal(size=(count, 1)) * random.random() * 5
    scales = 10.0 ** random.integers(-6, 7, width)
    y = z @ random.normal(size=width) + random.normal(size=count) + 50
    return (z + random.normal(size=width) * 1000) * scales, y * 10.0 ** random.integers(-4, 5)


@pytest.mark.parametrize("seed", range(12))
def test_rls_is_weighted_least_squares(seed):
    x, y = awkward(seed, 600)
    half_life, intercept = [None, 80][seed % 2], seed % 3 > 0
    weights = 0.5 ** (np.arange(600)[::-1] / (half_life or np.inf))
    expected, errors = least_squares(x, y, weights, intercept)
    model, _ = learned(x, y, learner="rls", half_life=half_life, fit_intercept=intercept)
    assert theta(model)[not intercept :] == pytest.approx(expected, rel=1e-8, abs=0)
    assert list(model.standard_errors.values()) == pytest.approx(
        errors[intercept:], rel=1e-7, abs=0
    )


@pytest.mark.parametrize("seed", range(12))
def test_sgd_converges_to_least_squares_on_a_steady_stream(seed):
    x, y = awkward(seed, 20_000)
    expected, errors = least_squares(x, y)
    assert (np.abs(theta(learned(x, y)[0]) - expected) < 3 * errors).all()


@pytest.mark.parametrize("width", [2, 30, 100])
@pytest.mark.parametrize("seed", range(4))
def test_sgd_starts_without_wild_predictions(width, seed):
    x, y = steady(200, width, seed)
    assert rmse((y - learned(x, y)[1])[1:]) < 1.2 * y.std()


@pytest.mark.parametrize(("width", "common"), [(80, 100), (300, 0)])
def test_sgd_learns_many_features(width, common):
    random = np.random.default_rng(0)
    x = random.normal(size=(30_000, width)) + common * random.normal(size=(30_000, 1))
    y = x @ random.normal(size=width) + random.normal(size=30_000)
    assert rmse((y - learned(x, y)[1])[-5000:]) < 1.05


@pytest.mark.parametrize("seed", range(6))
def test_sgd_is_not_thrown_by_a_feature_that_barely_moves_at_first(seed):
    """As solar output does, in a feed that starts at night."""
    random, hours = np.random.default_rng(seed), np.arange(600)
    sun = np.maximum(-20_000 * np.sin(np.pi * (hours + 1) / 12), 0) + random.random(600)
    y = 80 + np.cumsum(random.normal(0, 5, 600))
    assert rmse((y - learned(sun, y)[1])[48:]) < 1.08 * rmse(np.diff(y)[47:])


def test_sgd_without_an_intercept_goes_through_the_origin():
    x, _ = pair(3000)
    y = 0.05 * x[:, 0] + np.random.default_rng(1).normal(size=3000)
    assert theta(learned(x, y, fit_intercept=False)[0]) == pytest.approx([0, 0.05], abs=1e-5)


def test_sgd_follows_a_drifting_slope():
    x, noise = np.random.default_rng(0).normal(size=(2, 6000))
    model, _ = learned(x, np.linspace(1, 3, 6000) * x + 0.1 * noise)
    assert model.coefficients[0] == pytest.approx(3, abs=0.1)


@pytest.mark.parametrize("seed", range(4))
def test_sgd_does_not_care_for_a_columns_scale_or_offset(seed):
    x, y = steady(2000, seed=seed)
    moved = learned(x * [1e-6, -3, 1e8] + [0, 5e4, -2e9], 1e3 * y + 7)[1]
    assert (moved[1:] - 7) / 1e3 == pytest.approx(learned(x, y)[1][1:], abs=1e-6)


@pytest.mark.parametrize("seed", range(20))
@self_tuning
def test_no_finite_input_makes_theta_infinite(learner, seed):
    random = np.random.default_rng(seed)
    table = random.choice([0, 1, -1, 3], (400, 4)) * 10.0 ** random.integers(-60, 30, (400, 4))
    table = np.repeat(table, random.integers(1, 30, 400), axis=0)
    options = {"guard": seed % 2, "half_life": [None, 3][seed // 2 % 2], "fit_intercept": seed % 3}
    model, predictions = learned(
        table[:, :3],
        table[:, 3],
        learner=learner,
        **{n: v if n == "half_life" else bool(v) for n, v in options.items()},
    )
    assert np.isfinite(theta(model)).all() and np.isfinite(predictions).all()


@pytest.mark.parametrize("options", LEARNERS)
@pytest.mark.parametrize("count", [1, 2, 4, 300])
def test_theta_gives_the_next_prediction(options, count):
    model, _ = learned(*steady(count), **options)
    expected = np.dot(theta(model), [1, 0.3, -2, 5])
    assert model.predict_one({0: 0.3, 1: -2, 2: 5}) == pytest.approx(expected, rel=1e-9)


def test_scores_are_those_of_the_predictions_after_the_first():
    x, y = steady(300)
    model, predictions = learned(x, y)
    expected = [rmse((y - predictions)[1:]), np.abs(y - predictions)[1:].mean(), rmse(np.diff(y))]
    assert [model.scores[n] for n in ("rmse", "mae", "baseline_rmse")] == pytest.approx(expected)


@needs_data
def test_untuned_it_beats_the_best_tuned_peer_on_real_prices():
    ratios = []
    for name, task in index("prices/tasks.json").items():
        if not task["key"]:
            table = pl.read_csv(DATA / "prices" / name, infer_schema_length=None)
            y = table[task["target"]].to_numpy()
            predictions = OnlineRegressor().learn_many(table[task["features"]], y)
            ratios.append(rmse((y - predictions)[100:]) / task["best_peer_rmse"])
    assert np.exp(np.log(ratios).mean()) <= 1.0 and max(ratios) <= 1.08


@self_tuning
@pytest.mark.parametrize(("width", "count"), [(1, 3), (1, 4), (1, 30), (2, 5), (5, 8), (5, 40)])
def test_a_few_points_on_a_line_give_that_line(learner, width, count):
    x = (
        np.random.default_rng(0).integers(1, 50, (count, width))
        if width > 1
        else np.c_[1 : count + 1]
    )
    expected = [1, *range(2, width + 2)]
    assert theta(learned(x, 1 + x @ expected[1:], learner=learner)[0]) == pytest.approx(expected)
