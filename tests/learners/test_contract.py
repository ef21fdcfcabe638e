"""What every learner in the table must do, whatever its arithmetic."""

from itertools import pairwise

import numpy as np
import polars as pl
import pytest

from online_lr import OnlineRegressor
from online_lr.checkpoint.contents import Checkpoint
from online_lr.learners.base import find
from online_lr.pipeline.model import Model
from online_lr.schema.labels import Labels
from online_lr.schema.records import Columns, Records
from online_lr.settings.options import LEARNERS, from_python
from tests.support import frame, rmse, rows_of, steady, theta

pytestmark = pytest.mark.parametrize("learner", LEARNERS)
crossed = pytest.mark.parametrize(
    ("width", "options"),
    [
        (1, {}),
        (7, {"horizon": 3}),
        (8, {"intercept": False, "half_life": 50}),
        (3, {"horizon": 1, "half_life": 50, "guard": False}),
    ],
)


def new_model(learner, width, options):
    options = {n: v for n, v in options.items() if n != "half_life" or n in find(learner).options}
    names = [f"x{number}" for number in range(width)]
    settings = from_python({"learner": learner, "key": "key"} | options)
    return Model(
        Checkpoint(settings, Columns("y", names, [*names, "y"], key="key")), Checkpoint.bank
    )


def feed(width, count=900):
    """Three keys, with some bad ticks and missing targets."""
    random, (x, y) = np.random.default_rng(width), steady(count, width)
    y[random.integers(count, size=9)], y[random.integers(300, count, 3)] = np.nan, 1e4
    keys = pl.Series(random.choice(["A", "B", "C"], count))
    return Records(np.c_[x, y], np.zeros(count, np.uint8), keys=Labels(keys))


@crossed
def test_any_blocks_with_a_save_and_a_load_between_them_give_the_same_bits(learner, width, options):
    records, whole = feed(width), new_model(learner, width, options)
    expected, model, parts = rows_of(whole, records), new_model(learner, width, options), []
    cuts = [0, 1, 2, *sorted(np.random.default_rng(0).integers(3, 900, 20)), 900]
    for start, end in pairwise(cuts):
        parts.append(rows_of(model, records[start:end]))
        model = Model(Checkpoint.decode(b"".join(model.checkpoint().encode())), Checkpoint.bank)
    assert pl.concat(parts).equals(expected)
    assert model.result().as_json() == whole.result().as_json()


@crossed
def test_each_key_learns_as_it_would_alone(learner, width, options):
    records = feed(width)
    together, alone = (new_model(learner, width, options) for _ in range(2))
    expected = rows_of(together, records).filter(key="B")
    assert rows_of(alone, records[np.flatnonzero(records.keys.series == "B")]).equals(expected)
    assert alone.result().as_json()["models"] == together.result().as_json()["models"][1:2]


@crossed
def test_theta_gives_the_next_prediction(learner, width, options):
    records, model = feed(width), new_model(learner, width, options)
    model.update(records)
    x = np.linspace(-1, 1, width)
    asked = Records(np.array([[*x, 4.0]]), np.zeros(1, np.uint8), keys=Labels(["A"]))
    before, prediction = model.result(), rows_of(model, asked)["prediction"][0]
    # A record first labels an earlier forecast, and its own may lean on its target too.
    terms = theta((model.result() if "horizon" in options else before).models[0])
    assert prediction == pytest.approx(np.dot(terms, [1, *x, 4.0][: len(terms)]), rel=1e-9)


def test_it_learns(learner):
    x, y = steady(5000)
    assert rmse((y - OnlineRegressor(learner).learn_many(x, y))[-1000:]) < 1.1


def test_a_new_feature_changes_no_prediction_until_it_moves(learner):
    (x, y), model = steady(200), OnlineRegressor(learner)
    model.learn_many(x, y)
    before = model.predict_one(record := dict(enumerate(x[0])))
    model.learn_one({"new": 5.0}, None)
    assert "new" in model.coefficients
    assert model.predict_one(record | {"new": 5.0}) == pytest.approx(before, rel=1e-12)


def test_it_starts_from_a_refit_with_that_theta(cli, learner):
    frame(300).write_csv("feed.csv")
    fit = cli("refit feed.csv --target y --state s")
    resumed = cli(f"replay feed.csv --target y --learner {learner} --state s")
    assert theta(resumed) == pytest.approx(theta(fit), rel=1e-9)
