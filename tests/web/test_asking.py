"""A record that is asked about gets the prediction that the feed would have given it."""

from copy import deepcopy
from itertools import product

import numpy as np
import polars as pl
import pytest

from online_lr import Model
from online_lr.pipeline import recent
from online_lr.schema.steps import STEP
from online_lr.web.asking import Question
from tests.support import ticks

LEARNERS = [{}, {"learner": "rls"}, {"learner": "rls", "window": 40}]
FEATURES = ["bid", "lag(price,2),diff(bid)", "zscore(bid,7),max(bid,5s),ema(bid,4),log(bid)"]
SHAPES = [
    {"lenient": True},
    {"key": "symbol"},
    {"key": "symbol", "horizon": "1h"},
    {"key": "symbol", "horizon": 1},
]


def ask(model, records):
    inner = model._feed.model
    return Question(records, range(len(records)), inner).put_to([inner])


def state(model):
    return {name: array.tobytes() for name, array in model._checkpoint().arrays.items()}


@pytest.mark.parametrize(
    ("learner", "features", "shape"), list(product(LEARNERS, FEATURES, SHAPES))
)
def test_each_record_is_answered_as_if_it_came_next(learner, features, shape):
    table = ticks(512, seed=len(features))
    table = table.with_columns(time=table["time"] + 3_600_000 * (np.arange(512) >= 250))
    model = Model(target="price", features=features, **learner, **shape)
    model.update(table[:500])
    before, records = state(model), table[500:].to_dicts()
    answers = ask(model, records)
    assert state(model) == before and any(each.prediction for each in answers)
    for at, answer in enumerate(answers):
        # On the feed, the label that a record brings is learned before its own forecast.
        row = table[500 + at]
        expected = model.predict(row) if "horizon" in shape else deepcopy(model).update(row)
        said = np.array([answer.prediction, answer.lower, answer.upper], float)
        np.testing.assert_array_equal(said, expected["prediction", "lower", "upper"].to_numpy()[0])


def test_several_targets_a_join_and_nested_fields():
    table = ticks(400).rename({"bid": "data.b"}).with_columns(half=pl.col("price") / 2)
    model = Model(target="price,half", features=["data.b"], learner="rls")
    model.update(table)
    (answer,) = ask(model, [{"data": {"b": 100}}])
    assert (
        answer.prediction
        == answer.targets["price"].prediction
        == pytest.approx(2 * answer.targets["half"].prediction)
    )

    model = Model(target="AAA", features=["BBB"], join="symbol", learner="rls")
    model.update(table)
    fit = model.result["models"][0]
    assert ask(model, [{"BBB": 99}])[0].prediction == pytest.approx(
        fit["intercept"] + 99 * fit["coefficients"]["BBB"]
    )


def test_a_model_with_nothing_to_say_says_why():
    model = Model(target="price", features="log(bid),lag(bid,3)", key="symbol")
    model.update(pl.concat([ticks(100, ["A"]), ticks(2, ["B"]), ticks(3, ["C"])]))
    records = [{"symbol": key, "bid": bid} for key, bid in [("A", -1), ("B", 1), ("C", 1)]]
    assert [each.reason for each in ask(model, records)] == [
        "undefined value",
        "warming up",
        "nothing learned yet",
    ]


def test_each_key_keeps_its_latest_points_within_a_limit(monkeypatch):
    monkeypatch.setattr(recent, "MOST_POINTS", 4096)
    random, course, seen = np.random.default_rng(0), recent.Course(1.0), []
    for keys in (1, 3, 20, 100, 500):
        steps = np.zeros(3000, STEP)
        steps["key"], steps["y"] = random.integers(keys, size=3000), random.random(3000)
        course.add(steps, keys)
        seen.append(steps)
    every = np.concatenate(seen)
    course.drop(np.arange(500) % 2 == 0)
    for key in range(0, 500, 2):
        (numbers, points), own = course.points(key // 2), every["y"][every["key"] == key]
        assert points["y"].tolist() == own[-8:].tolist() == own[numbers - 1].tolist()
