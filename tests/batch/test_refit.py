from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from sklearn.linear_model import Ridge

import online_lr
from online_lr.batch.refit.fitter import Fitter
from online_lr.batch.refit.spool import Spools
from online_lr.checkpoint.contents import Checkpoint
from online_lr.pipeline.model import Model
from online_lr.schema.records import Columns, Records
from online_lr.settings import Settings
from tests.support import (
    DATA,
    frame,
    hedged,
    index,
    least_squares,
    needs_data,
    output,
    own_theta,
    pair,
    rmse,
    theta,
    ticks,
)

every_method = pytest.mark.parametrize("method", ["exact", "batch-gd", "sgd"])


@needs_data
@every_method
def test_portland_houses(cli, method):
    result = cli(f"refit {DATA}/certified/portland_housing.csv --target price --method {method}")
    assert theta(result) == pytest.approx([89.5979, 0.139211, -8.73802], rel=1e-5)


@needs_data
@pytest.mark.parametrize(
    "name",
    [
        name
        for name, facts in index("certified/certified.json").items()
        if "coefficient_sd" in facts
    ],
)
def test_nist_certified_values(cli, name):
    facts = index("certified/certified.json")[name]
    options = f"--target {facts['target']} --features {','.join(facts['features'])}"
    options += "" if facts["intercept"] else " --no-intercept"
    (model,) = cli(f"refit {DATA}/certified/{facts['file']} {options}")["models"]
    errors = [model["intercept_standard_error"], *model["standard_errors"].values()]
    first = not facts["intercept"]
    assert theta(model)[first:] == pytest.approx(facts["coefficients"], rel=1e-7, abs=0)
    exact_fit = 1e-7 if facts["residual_sd"] == 0 else 0
    assert errors[first:] == pytest.approx(facts["coefficient_sd"], rel=1e-6, abs=exact_fit)
    assert model["residual_sd"] == pytest.approx(facts["residual_sd"], rel=1e-7, abs=exact_fit)
    assert model["r_squared"] == pytest.approx(facts["r_squared"], rel=1e-9)


@every_method
def test_agrees_with_statsmodels(cli, method):
    table = frame(500).with_columns(b=1e6 * (pl.col("a") + 0.3 * pl.col("b")) + 1e9)
    table.write_csv("feed.csv")
    reference = sm.OLS(table["y"].to_numpy(), sm.add_constant(table.drop("y").to_numpy())).fit(
        method="qr"
    )
    result = cli(f"refit feed.csv --target y --method {method}")
    (model,) = result["models"]
    assert theta(model) == pytest.approx(reference.params, rel=1e-7)
    assert [model["intercept_standard_error"], *model["standard_errors"].values()] == pytest.approx(
        reference.bse
    )
    assert [model[name] for name in ("r_squared", "rmse", "mae", "baseline_rmse")] == pytest.approx(
        [
            reference.rsquared,
            rmse(reference.resid),
            np.abs(reference.resid).mean(),
            rmse(np.diff(table["y"])),
        ]
    )
    if method != "exact":
        assert result["converged"] and result["cost_curve"][-1] == [
            result["iterations"],
            pytest.approx(reference.ssr / 2),
        ]


@every_method
@pytest.mark.parametrize("intercept", [True, False])
def test_ridge_and_half_life_agree_with_scikit_learn(method, intercept):
    table, weights = frame(400), 0.5 ** (np.arange(400)[::-1] / 60)
    reference = Ridge(25, fit_intercept=intercept).fit(table.drop("y"), table["y"], weights)
    result = online_lr.refit(
        table.drop("y"), table["y"], method=method, ridge=25, half_life=60, intercept=intercept
    )
    assert theta(result) == pytest.approx([reference.intercept_, *reference.coef_], rel=1e-7)


@every_method
@pytest.mark.parametrize(
    "task", ["--features bid --half-life 200", "--features ret(bid),bid --horizon 4"]
)
def test_agrees_with_rls_for_each_key(cli, small_blocks, method, task):
    ticks(1500).write_csv("feed.csv")
    small_blocks(9000)
    online = cli(f"replay feed.csv --target price --key symbol {task} --learner rls")
    offline = cli(f"refit feed.csv --target price --key symbol {task} --method {method}")
    assert (offline["learned"], offline["skipped"]) == (online["learned"], online["skipped"])
    for a, b in zip(online["models"], offline["models"], strict=True):
        assert theta(b) == pytest.approx(own_theta(a), rel=1e-6, abs=1e-7)
        assert b["standard_errors"] == pytest.approx(
            a.get("unshrunk", a)["standard_errors"], rel=1e-6
        )


@every_method
def test_collinear_and_constant_columns_are_named(cli, method):
    table = frame(100, 2)
    table.with_columns(total=pl.col("a") + pl.col("b"), flat=0.1, twin=pl.col("b")).write_csv(
        "feed.csv"
    )
    (model,) = cli(f"refit feed.csv --target y --method {method}")["models"]
    assert model["collinear"] == {"total": ["a", "b"], "flat": [], "twin": ["b"]}
    assert (
        "'total' is collinear with 'a', 'b'" in cli.messages
        and "'flat' is constant" in cli.messages
    )
    assert theta(model) == pytest.approx(
        [*least_squares(table[["a", "b"]].to_numpy(), table["y"].to_numpy())[0], 0, 0, 0]
    )


@pytest.mark.parametrize("method", ["batch-gd", "sgd"])
def test_it_says_so_when_it_does_not_converge_or_diverges(cli, method):
    frame(100).write_csv("feed.csv")
    command = f"refit feed.csv --target y --method {method}"
    assert cli(f"{command} --max-iterations 2")["converged"] is False
    assert "did not converge" in cli.messages
    assert "diverges" in cli.fails(f"{command} --learning-rate 50")
    assert cli(f"{command} --learning-rate 0.02")["converged"]


def test_too_few_records(cli):
    frame(3).write_csv("feed.csv")
    assert "3 cannot settle 4" in cli.fails("refit feed.csv --target y")


@pytest.mark.parametrize("ridge", [0, 1])
def test_arrays_with_no_usable_row_are_refused_with_the_cause(ridge):
    table = frame(20).to_pandas()
    x, y = table[["a", "b"]], table["y"]
    with pytest.raises(ValueError, match=r"Too few records: 0 cannot settle 3 coefficients.$"):
        online_lr.refit(x[:0], y[:0], ridge=ridge)
    with pytest.raises(ValueError, match=r"Skipped 20 records, for want of a number in: y.$"):
        online_lr.refit(x, y * np.nan, ridge=ridge)
    with pytest.raises(ValueError, match=r"a number in: venue.$"):
        online_lr.refit(x.assign(venue="XLON"), y, ridge=ridge)


@pytest.mark.parametrize("method", ["exact", "batch-gd", "sgd"])
def test_with_no_feature_it_fits_the_mean(method):
    (model,) = online_lr.refit(np.empty((3, 0)), [1, 2, 6], method=method)["models"]
    assert model["intercept"] == pytest.approx(3)


def test_a_masked_value_is_a_missing_one():
    x, y = np.ma.masked_equal([[1], [2], [-99], [3], [4]], -99), [3, 5, 0, 7, -99]
    result = online_lr.refit(x, np.ma.masked_equal(y, -99))
    assert result["skipped"] == {"missing value": 2}
    assert result["models"][0]["coefficients"] == pytest.approx({"0": 2})


def test_columns_that_would_be_shown_under_one_name_are_refused():
    table = frame(20).to_pandas()
    with pytest.raises(ValueError, match="same name"):
        online_lr.refit(table[["a", "b"]].set_axis([1, "1"], axis=1), table["y"])


def test_it_uses_every_valid_record_unless_asked_to_guard(cli):
    x, y = pair(500)
    y[300] = 0
    pl.DataFrame({"x": x[:, 0], "y": y}).write_csv("feed.csv")
    assert theta(online_lr.refit("feed.csv", target="y")) == pytest.approx(least_squares(x, y)[0])
    assert cli("refit feed.csv --target y --guard")["skipped"] == {"outlier": 1}


@pytest.mark.parametrize(
    "task", ["--features bid", "--features ret(bid) --horizon 3 --half-life 90"]
)
def test_rls_carries_on_from_a_refit_as_if_it_had_learned_the_history(cli, task):
    feed, options = ticks(900), f"--target price --key symbol {task}"
    feed.write_csv("all.csv")
    feed[:500].write_csv("history.csv")
    feed[500:].write_csv("live.csv")
    cli(f"refit history.csv {options} --state s")
    assert "--fresh" in cli.fails(f"refit history.csv {options} --state s")
    resumed, whole = (
        cli("replay live.csv --state s"),
        cli(f"replay all.csv {options} --learner rls"),
    )
    assert resumed["learned"] == whole["learned"]
    for a, b in zip(resumed["models"], whole["models"], strict=True):
        assert own_theta(a) == pytest.approx(own_theta(b), rel=1e-8, abs=1e-9)


def test_a_model_that_forgets_by_the_clock_carries_on_in_the_refits_own_file(cli):
    feed = ticks(600, ["AAA"])
    feed[:500].write_csv("feed.csv")
    cli("refit feed.csv --target price --state s")
    feed.write_csv("feed.csv")
    result = cli("replay feed.csv --target price --learner rls --half-life 5m --state s")
    assert (result["records"], result["learned"]) == (600, 600)


@pytest.mark.parametrize("learner", ["sgd", "lms"])
def test_any_learner_starts_from_the_refits_theta(cli, learner):
    table = frame(1300)
    table[:1000].write_csv("feed.csv")
    fit = theta(cli("refit feed.csv --target y --state s"))
    table.write_csv("feed.csv")
    assert (
        cli(f"replay feed.csv --target y --learner {learner} --state s --output out.csv")["records"]
        == 1300
    )
    rows = pl.read_csv(Path("out.csv"))
    assert rows["prediction"][0] == pytest.approx(np.dot(fit, [1, *table.row(1000)[:3]]))
    assert rmse((rows["y"] - rows["prediction"]).to_numpy()) < 1.15


@pytest.mark.parametrize("weights", ["", "--half-life 20"])
@pytest.mark.parametrize("constant", [0.1, 7.3, 1e9 / 3])
def test_a_constant_target_has_no_r_squared_and_a_settled_column_no_partner(cli, weights, constant):
    feed = frame(3000).with_columns(flat=constant, late=np.r_[np.arange(100), [constant] * 2900])
    feed.write_csv("feed.csv")
    (model,) = cli(f"refit feed.csv --target flat --features a,b {weights}")["models"]
    assert model["r_squared"] is None and model["intercept"] == pytest.approx(constant)
    (model,) = cli(f"refit feed.csv --target y --features a,late {weights}")["models"]
    assert model["collinear"] == ({"late": []} if weights else {})


def test_a_name_in_a_list_may_have_a_comma(cli):
    frame(50, 1).rename({"a": "Price, USD"}).write_csv("feed.csv")
    (model,) = online_lr.refit("feed.csv", target="y", features=["Price, USD"])["models"]
    assert model["coefficients"] == {"Price, USD": pytest.approx(1, abs=0.5)}


@pytest.mark.parametrize("command", ["refit", "compare", "predict s"])
@pytest.mark.parametrize("task", ["--features bid,ret(bid) --lenient", "--key symbol --horizon 3"])
def test_the_size_of_blocks_changes_no_bit_of_a_result(cli, small_blocks, command, task):
    ticks(3000).write_csv("feed.csv")
    cli(f"replay feed.csv --target price {task} --state s")
    command = f"{command} feed.csv" + ("" if command == "predict s" else f" --target price {task}")
    results = [cli(command)]
    small_blocks(777)
    results.append(cli(command))
    for result in results:
        for contender in result.get("contenders", {}).values():
            del contender["seconds"]
    assert results[0] == results[1]


@pytest.mark.parametrize("width", [1, 6, 7, 15, 41, 140])
def test_every_width_agrees_with_statsmodels(width):
    """Widths end at each place in a vector, and the last is shared among threads."""
    random = np.random.default_rng(width)
    x = 100 + random.normal(size=(1003, width)).cumsum(axis=0)
    y = x @ random.normal(size=width) + np.convolve(random.normal(size=1005), [1, 1, 1], "valid")
    (model,) = online_lr.refit(x, y)["models"]
    reference, robust = sm.OLS(y, sm.add_constant(x)).fit(method="qr"), model["newey_west"]
    lags = {"maxlags": robust["lags"], "use_correction": True}
    assert theta(model) == pytest.approx(reference.params)
    for own, theirs in (
        (model, reference),
        (robust, reference.get_robustcov_results("HAC", **lags)),
    ):
        errors = [own["intercept_standard_error"], *own["standard_errors"].values()]
        assert errors == pytest.approx(theirs.bse, rel=1e-5)


@pytest.mark.parametrize("options", [{}, {"half_life": 90}, {"window": 300}, {"guard": True}])
def test_arrays_of_any_layout_give_what_a_frame_does(options, monkeypatch, tmp_path):
    monkeypatch.setattr("online_lr.api.offline.CHUNK", 130)
    table = frame(1000).to_numpy(writable=True)
    table[[5, 600], [0, -1]], table[700, -1] = np.nan, 1e6
    x, y, as_frame = table[:, :-1], table[:, -1], pl.DataFrame(table, [*"012y"], orient="row")
    expected = online_lr.refit(as_frame, target="y", **options)
    assert expected["models"][0]["learned"] < 999
    for each in (x, np.ascontiguousarray(x), np.asfortranarray(x), np.broadcast_to(x, x.shape)):
        assert online_lr.refit(each, y, **options) == expected
    saved = online_lr.refit(as_frame, target="y", state=tmp_path / "model", **options)
    assert saved["models"] == expected["models"]


def test_a_constant_feature_under_a_ridge_has_no_error():
    x = np.c_[np.arange(50.0), np.full(50, 3.0)]
    (model,) = online_lr.refit(x, np.sin(x[:, 0]), ridge=2)["models"]
    assert model["standard_errors"]["1"] == pytest.approx(0, abs=1e-7)


def test_looking_at_a_fit_before_its_end_changes_nothing():
    def fit(look):
        start = Checkpoint(Settings(guard=False), Columns("y", ["a", "b"], ["a", "b", "y"]))
        with Spools() as spools:
            model = Model(start, partial(Fitter, spools))
            for part in frame(100, 2).iter_slices(25):
                model.update(Records(part.to_numpy(), np.zeros(25, np.uint8)))
                assert not look or model.result().models[0].learned == model.counts.records
            return model.result()

    assert fit(look=True) == fit(look=False)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("options", ["", "--half-life 200", "--method batch-gd"])
@pytest.mark.parametrize("bad", [{"x": [0, 0]}, {"y": [0]}, {"x": [999_999, 0, 0]}])
def test_it_shows_the_fit_without_the_few_records_that_decide_it(cli, seed, options, bad):
    table = pl.DataFrame(dict(zip("xy", hedged(300, seed), strict=True)))
    ((column, values),) = bad.items()
    rows = [100, 200, 250][: len(values)]
    table.filter(~pl.int_range(300).is_in(rows)).write_csv("clean.csv")
    (clean,) = cli(f"refit clean.csv --target y {options}")["models"]
    assert "without_influential" not in clean and "decide" not in cli.messages
    table.with_columns(table[column].scatter(rows, values)).write_csv("feed.csv")
    (model,) = cli(f"refit feed.csv --target y {options}")["models"]
    assert "decide the fit" in cli.messages and model["learned"] == 300
    assert model["without_influential"]["left_out"] == len(rows)
    assert theta(model["without_influential"]) == pytest.approx(theta(clean), rel=1e-6)
    assert f"without {len(rows)} far-out" in cli.run(f"refit feed.csv --target y {options}").out


@pytest.mark.parametrize(("option", "words"), [("", "--learner rls"), ("--learner rls", "exactly")])
def test_it_is_said_which_learner_carries_on_and_how_to_get_the_other(cli, option, words):
    frame(300).write_csv("feed.csv")
    cli("refit feed.csv --target y --half-life 250 --state s")
    learner = cli(f"replay feed.csv --target y --half-life 250 --state s {option}")["learner"]
    assert f"{learner} carries on from the refit" in cli.messages and words in cli.messages


@needs_data
def test_sgd_is_no_worse_from_a_refit_than_from_nothing(cli):
    for name, task in index("prices/tasks.json").items():
        table = pl.read_csv(DATA / "prices" / name, infer_schema_length=None)
        table[: len(table) // 2].write_csv("past.csv")
        table[len(table) // 2 :].write_csv("next.csv")
        words = f"--target {task['target']} --features {','.join(task['features'])}"
        words += f" --key {task['key']}" if task["key"] else ""
        cli(f"refit past.csv {words} --state s --fresh")
        errors = []
        for start in ("--state s --output warm.csv", "--output cold.csv"):
            cli(f"replay next.csv {words} {start}")
            rows = output(start.split()[-1])
            errors.append((rows["y"] - rows["prediction"]).to_numpy())
        both = ~np.isnan(errors).any(axis=0)
        assert rmse(errors[0][both]) < 1.005 * rmse(errors[1][both]), name
