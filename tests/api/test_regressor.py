import copy

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import checks, datasets, evaluate, metrics, preprocessing

from online_lr import OnlineRegressor
from tests.support import LEARNERS, frame, python, steady, theta


@pytest.mark.filterwarnings("ignore:Most records teach nothing")  # One check drops features.
@pytest.mark.parametrize("learner", ["sgd", "rls"])
def test_passes_rivers_checks(learner):
    ran = 0
    for check in checks.yield_checks(OnlineRegressor(learner)):
        check(OnlineRegressor(learner))
        ran += 1
    assert ran > 15


def test_rivers_measure_of_memory_leaves_out_the_compiler():
    model = preprocessing.MinMaxScaler() | OnlineRegressor()
    model.learn_one({"a": 1.0}, 2.0)
    assert 1000 < model._raw_memory_usage < 100_000


def test_works_in_a_river_pipeline_and_its_evaluation():
    def score(model):
        return evaluate.progressive_val_score(datasets.TrumpApproval(), model, metrics.MAE()).get()

    assert score(OnlineRegressor()) < 0.3
    assert score(preprocessing.MinMaxScaler() | OnlineRegressor()) < 1


@pytest.mark.parametrize("options", LEARNERS)
@pytest.mark.parametrize("seed", range(3))
def test_any_split_into_blocks_gives_the_bits_of_one_record_at_a_time(options, seed):
    random = np.random.default_rng(seed)
    x, y = steady(9000, seed=seed)
    x[random.integers(9000, size=20), 1], y[random.integers(200, 9000, 5)] = np.nan, 1e6
    one, many, expected = OnlineRegressor(**options), OnlineRegressor(**options), []
    for row, target in zip(x.tolist(), y, strict=True):
        expected.append(one.predict_one(dict(enumerate(row))))
        one.learn_one(dict(enumerate(row)), target)
    cuts = np.sort(random.integers(4000, size=12))
    blocks = zip(np.split(np.asfortranarray(x), cuts), np.split(y, cuts), strict=True)
    assert np.concatenate([many.learn_many(*block) for block in blocks]).tolist() == expected
    assert (theta(many), many.skipped, many.scores) == (theta(one), one.skipped, one.scores)


def test_frames_are_matched_by_name_and_may_have_gaps():
    table = frame(200).with_columns(pl.when(pl.int_range(200) != 7).then(pl.col("a")))
    expected = OnlineRegressor().learn_many(table.drop("y").to_numpy(), table["y"].to_numpy())
    as_pandas = pd.DataFrame(table.to_dict(as_series=False), index=range(5, 205)).astype("Float64")
    for data in (table, as_pandas):
        model = OnlineRegressor()
        first = model.learn_many(data[["a", "b", "c"]][:100], data["y"][:100])
        second = model.learn_many(data[["c", "a", "b"]][100:], data["y"][100:])
        assert [*first, *second] == expected.tolist()
        assert (list(model.coefficients), model.skipped) == (["a", "b", "c"], {"missing value": 1})
    assert model.predict_many(as_pandas).index.equals(as_pandas.index)


@pytest.mark.parametrize("options", [{"learner": "sgd"}, {"learner": "rls"}])
def test_a_feature_can_come_and_go(options):
    x, y = steady(3000, 2)
    model = OnlineRegressor(**options)
    for row in range(3000):
        record = {"a": x[row, 0]} | ({"b": x[row, 1] + 1000} if row >= 100 else {})
        model.learn_one(record | ({"stray": 5.0} if row == 500 else {}), y[row])
    assert [model.coefficients[name] for name in "ab"] == pytest.approx([1, 2], abs=0.15)
    assert model.skipped == {"missing value": 10}


@pytest.mark.parametrize("options", LEARNERS)
def test_saving_and_loading_at_every_point_changes_no_bit(options, tmp_path):
    x, y = steady(60)
    whole, model = OnlineRegressor(**options), OnlineRegressor(**options)
    for row, expected in enumerate(whole.learn_many(x, y)):
        model.save(tmp_path / "model.olr")
        model = OnlineRegressor.load(tmp_path / "model.olr")
        assert model.learn_many(x[row : row + 1], y[row : row + 1]) == [expected]
    assert (theta(model), model.scores) == (theta(whole), whole.scores)
    assert model._get_params() == whole._get_params()


def test_input_that_teaches_nothing_or_names_nothing_gets_a_warning():
    table, model = frame(50).with_columns(symbol=pl.lit("AAPL")), OnlineRegressor()
    with pytest.warns(match="for want of a number in: symbol"):
        model.learn_many(table.drop("y"), table["y"])
    with pytest.warns(match="None of the model's features"):
        model.predict_one({"A": 1.0})


def test_a_model_of_an_array_takes_a_frame_in_order():
    table, model = frame(50).drop("y"), OnlineRegressor()
    model.learn_many(*steady(50))
    assert model.predict_many(table).to_list() == model.predict_many(table.to_numpy()).tolist()


def test_a_copy_learns_apart_from_its_original():
    model = OnlineRegressor()
    model.learn_one({("a", 1): 1.0}, 2.0)
    twin = copy.deepcopy(model)
    twin.learn_one({("a", 1): 2.0}, 4.0)
    assert (model.learned, twin.learned, list(twin.coefficients)) == (1, 2, [("a", 1)])


def test_python_and_the_command_line_share_checkpoints(cli):
    table = frame(300).with_columns(symbol=pl.Series(["A", "B"] * 150))
    table.write_csv("feed.csv")
    result = cli("replay feed.csv --target y --key symbol --state state")
    model = OnlineRegressor.load("state", key="B")
    assert theta(model) == theta(result["models"][1])
    model.save("b.olr")
    assert theta(cli("inspect b.olr")) == theta(model)
    cli("predict b.olr feed.csv --output out.csv")
    assert pl.read_csv("out.csv")["prediction"].to_list() == model.predict_many(table).to_list()
    with pytest.raises(ValueError, match="keys are: A, B"):
        OnlineRegressor.load("state")


def test_the_interval_holds_the_share_that_was_asked_for():
    x, y = steady(4000, 1)
    model, hits = OnlineRegressor(coverage=0.8), 0
    for value, target in zip(x[:, 0], y, strict=True):
        lower, upper = model.predict_interval_one({"x": value})
        hits += lower <= target <= upper
        model.learn_one({"x": value}, target)
    assert hits / 4000 == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize(
    "options",
    [
        {"learner": "adam"},
        {"half_life": 0},
        {"half_life": "5m"},
        {"learning_rate": 0.1},
        {"coverage": 1},
        {"learner": "lms", "half_life": 5},
    ],
)
def test_senseless_options_are_refused(options):
    with pytest.raises(ValueError, match=r"learn|half.life|coverage"):
        OnlineRegressor(**options)


def test_arrays_of_the_wrong_shape_are_refused():
    model = OnlineRegressor()
    model.learn_many(*steady(10))
    for x, y in [
        (np.ones(10), np.ones(10)),
        (np.ones((10, 2)), np.ones(10)),
        (np.ones((10, 3)), [1]),
    ]:
        with pytest.raises(ValueError, match="X "):
            model.learn_many(x, y)


@pytest.mark.parametrize("width", [1, 7, 8, 20])
@pytest.mark.parametrize("learner", [options["learner"] for options in LEARNERS])
def test_predict_many_has_the_bits_of_predict_one(learner, width, monkeypatch):
    monkeypatch.setattr("online_lr.api.regressor.VALUES_FOR_A_THREAD", 100)
    random = np.random.default_rng(width)
    x, model = random.normal(size=(301, width)), OnlineRegressor(learner)
    model.learn_many(x, x.sum(axis=1) + random.normal(size=len(x)))
    x.flat[random.choice(x.size, 40)] = [np.nan, np.inf, -1e31, 1e9] * 10
    expected = [model.predict_one(dict(enumerate(row))) for row in x.tolist()]
    for table in (x, np.asfortranarray(x), x[:9]):
        assert model.predict_many(table).tolist() == expected[: len(table)]


def test_a_table_with_none_of_the_features_gets_a_warning_before_anything_is_learned():
    model = OnlineRegressor()
    model.learn_one({"z": None}, 1)
    with pytest.warns(UserWarning, match="None of the model's features"):
        model.learn_many(pl.DataFrame({"a": [1.0, 2.0]}), [1, 2])


def test_a_parameter_cannot_be_changed_behind_the_models_back():
    model = OnlineRegressor()
    with pytest.raises(AttributeError, match="clone"):
        model.half_life = 5
    assert model.half_life is None and model.clone({"half_life": 5}).half_life == 5


def test_a_clone_with_its_attributes_is_a_copy():
    (x, y), model = steady(60), OnlineRegressor("rls", half_life=20)
    model.learn_many(x[:30], y[:30])
    twin = model.clone(include_attributes=True)
    assert twin.learn_many(x[30:], y[30:]).tolist() == model.learn_many(x[30:], y[30:]).tolist()
    assert twin.learned == model.learned == 60
    with pytest.raises(ValueError, match="other parameters"):
        model.clone({"half_life": 5}, include_attributes=True)


def test_a_users_own_module_named_consumers_is_not_in_the_way(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "consumers.py").write_text("OWN = True")
    code = """if True:
        import consumers
        from online_lr import OnlineRegressor, refit
        (model := OnlineRegressor()).learn_one({"x": 1}, 2)
        model.save("model.olr")
        fit = refit([[1], [2], [3]], [3, 5, 7])
        print(consumers.OWN, OnlineRegressor.load("model.olr").learned, fit["learned"])
    """
    assert python(code) == "True 1 3\n"
