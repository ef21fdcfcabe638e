"""`Model` is `replay`, on frames."""

import copy
import json
import shlex
from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

from online_lr import Model, refit
from online_lr.api.options import ModelOptions
from online_lr.settings.options import MODEL_OPTIONS, OPTIONS, spell
from tests.consumers.test_tail import append
from tests.support import output, python, saved_records, stop, ticks, until

TASKS = [
    {"target": "price", "features": "bid"},
    {
        "target": "price",
        "key": "symbol",
        "features": "bid,ret(price),std(bid,9s)",
        "horizon": "5s",
        "theta": True,
    },
    {
        "target": "price,bid",
        "key": "symbol",
        "features": "lag(bid),zscore(price,9)",
        "horizon": 3,
        "expire": "4s",
    },
    {
        "target": "price",
        "key": "symbol",
        "learner": "rls",
        "window": "40s",
        "ridge": 0.1,
        "weight": "bid",
        "features": "bid",
    },
    {"target": "AAA", "features": "BBB", "join": "symbol", "theta": True},
    {"target": "ret(AAA),ret(CCC)", "features": "ret(BBB)", "join": "symbol", "bar": "10s"},
]


def words(task):
    return shlex.join(spell(n) if v is True else f"{spell(n)}={v}" for n, v in task.items())


def feed(count=3000):
    spoilt = pl.when(pl.int_range(count) % 211 != 7).then("bid")
    return ticks(count).with_columns(bid=spoilt)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("kind", ["polars", "pandas"])
def test_in_any_pieces_it_has_the_bits_of_replay(cli, task, kind, monkeypatch):
    monkeypatch.setattr("online_lr.api.feed.VALUES_AT_A_TIME", 1)
    (table := feed()).write_csv("feed.csv")
    expected = cli(f"replay feed.csv {words(task)} --output out.csv")
    table = table.with_columns(pl.from_epoch("time", "ms"))
    table = table if kind == "polars" else table.to_pandas().set_index("time")
    model, parts = Model(**task), []
    for start, end in [(0, 30), (30, 31), (31, 31), (31, 2500), (2500, 3000)]:
        parts.append(model.update(table[start:end]))
        model.save("s")
        model = (
            Model.load("s", theta=task.get("theta", False))
            if "expire" not in task
            else copy.deepcopy(model)
        )
    assert model.result == expected
    rows = pl.concat(parts if kind == "polars" else [pl.from_pandas(pd.concat(parts))])
    assert rows.columns == output().columns
    if "join" not in task:
        assert len(rows) == 3000 * len(task["target"].split(","))
    numbers = pl.selectors.float()
    assert (
        rows.drop_nulls("prediction")
        .select(numbers)
        .equals(
            output().drop_nulls("prediction").with_columns(pl.col("y").cast(float)).select(numbers)
        )
    )


@pytest.mark.parametrize("task", TASKS[1:])
def test_each_survives_kills(cli, spawn, task):
    feed().write_csv("all.csv")
    expected = cli(f"replay all.csv {words(task)} --output whole.csv")
    command = (
        f"tail feed.csv {words(task)} --state s --output out.csv --checkpoint-every 290 --json"
    )
    for number, part in enumerate(feed().iter_slices(1000)):
        append("feed.csv", part.write_csv(include_header=not number))
        process = spawn(command)
        until(lambda number=number: saved_records("s") > 1000 * number + 500)
        process.kill()
        process.wait()
    assert cli(command.replace("tail", "replay")) == expected
    assert output().equals(output("whole.csv"))


@pytest.mark.parametrize("task", [TASKS[2], TASKS[5]])
def test_each_target_ends_as_it_would_alone(task):
    (both := Model(**task)).update(table := feed())
    for target in task["target"].split(","):
        (alone := Model(**task | {"target": target})).update(table)
        own = [m for m in both.result["models"] if m.pop("target") == target]
        assert own == alone.result["models"]
        assert both.result["targets"][target]["skipped"] == alone.result["skipped"]


def test_several_targets_in_refit_predict_and_a_group(cli, topic):
    (table := feed(600).drop_nulls()).write_csv("feed.csv")
    task = "--key symbol --target price --target bid --features lag(bid),time"
    fitted = cli(f"refit feed.csv {task} --state s")["models"]
    assert [m["intercept"] for m in fitted[1::2]] == [
        m["intercept"]
        for m in cli(f"refit feed.csv {task.replace('--target price', '')}")["models"]
    ]
    cli("predict s feed.csv --output out.csv")
    assert output()["target"][:4].to_list() == ["price", "bid"] * 2
    topic.create(2).send(table, "symbol")
    assert (
        cli(f"kafka {topic.words} --group {topic.name} {task} --stop-at-end")["targets"]
        == cli(f"replay feed.csv {task}")["targets"]
    )
    assert (
        cli(f"inspect --group {topic.name} --brokers {topic.address}")["models"]
        == cli(f"replay feed.csv {task}")["models"]
    )


def test_a_saved_model_carries_on_live_and_comes_back(cli, spawn):
    (table := feed()).write_csv("feed.csv")
    expected = cli(f"replay feed.csv {words(TASKS[1])} --output whole.csv")
    dated = (
        table.with_columns(pl.from_epoch("time", "ms"))
        .to_pandas()
        .set_index("time")
        .rename_axis("when")
    )
    (model := Model(**TASKS[1])).update(dated[:1000])
    model.save("s")
    table[900:2000].write_csv("live.csv")
    process = spawn("tail live.csv --state s --checkpoint-every 50ms --json")
    until(lambda: saved_records("s") == 2100)
    (model := Model.load("s")).update(dated[2000:])
    stop(process)
    assert model.result["models"] == expected["models"]


def test_rows_take_the_frames_index_even_newest_first():
    table = (
        feed(200)
        .with_columns(pl.from_epoch("time", "ms"))
        .unique("time", maintain_order=True)
        .to_pandas()
    )
    table.index, options = (
        table.index * 7,
        {"target": "price", "features": ["bid"], "half_life": timedelta(minutes=1)},
    )
    rows = Model(**options).update(table)
    assert rows.index.equals(table.index) and rows["prediction"][table["bid"].isna()].isna().all()
    pd.testing.assert_frame_equal(Model(**options).update(table[::-1]), rows[::-1])


def test_predict_changes_nothing_and_needs_no_target():
    (model := Model(target="price", key="symbol", features="bid,lag(bid)")).update(feed()[:2000])
    before, later = model.result, feed()[2000:2001]
    predicted = model.predict(later.drop("price"))
    assert model.result == before and predicted["prediction"].equals(
        model.update(later)["prediction"]
    )


def test_results_show_in_a_notebook_and_convert_to_frames():
    table = feed(300).with_columns(symbol="<b>" + pl.col("symbol"))
    (model := Model(target="price", key="symbol")).update(table.to_pandas())
    assert "&lt;b&gt;AAA" in model._repr_html_() and "<b>" not in model._repr_html_()
    assert model.result.to_frame()["theta.bid"].tolist() == [
        m["coefficients"]["bid"] for m in model.result["models"]
    ]
    fit = refit(table, target="price", key="symbol")
    assert (
        "newey_west.standard_errors.bid" in fit.to_frame().columns
        and json.loads(json.dumps(fit)) == fit
    )


def test_the_keywords_are_the_options():
    assert set(MODEL_OPTIONS) <= set(ModelOptions.__annotations__) <= set(OPTIONS)
    with pytest.raises(ValueError, match="Did you mean 'half_life'"):
        Model(target="y", halflife=5)
    with pytest.raises(ValueError, match="no column 'prize'"):
        Model(target="prize").update(feed(50))
    with pytest.raises(TypeError, match="DataFrame"):
        Model(target="y").update(np.zeros((3, 2)))


def test_it_needs_neither_pyarrow_nor_the_sources(cli):
    code = """import sys; sys.modules["pyarrow"] = sys.modules["consumers"] = None
import pandas as pd; from online_lr import Model
days = pd.date_range("2024", periods=4, tz="UTC")
frame = pd.DataFrame({"s": list("abab"), "x": [1, 2, 3, 4], "y": [2.0, 1, 6, 2]}, days)
print(Model(target="y", key="s").update(frame)["key"].tolist())"""
    assert python(code) == "['a', 'b', 'a', 'b']\n"


def test_parquet_as_an_output_through_a_resume(cli):
    task = f"replay feed.csv {words(TASKS[1])} --output"
    for end in (1000, 3000):
        feed()[:end].write_csv("feed.csv")
        cli(f"{task} resumed.parquet --state s")
    cli(f"{task} out.parquet")
    cli(f"{task} out.csv")
    assert pl.read_parquet("out.parquet").equals(pl.read_parquet("resumed.parquet"))
    assert pl.read_parquet("out.parquet")["theta.bid"].equals(output()["theta.bid"])
    assert "runs that end" in cli.fails("tail feed.csv --target price --output live.parquet")


def test_ids_stay_themselves_when_pandas_makes_them_floats():
    table = pd.DataFrame({"id": [1, 2] * 50, "x": np.arange(100.0), "y": np.arange(100.0) * 2})
    model = Model(target="y", features="x", key="id")
    model.update(table[:50])
    model.update(table[50:].assign(id=table["id"].where(table.index != 60)))
    assert [(m["key"], m["learned"]) for m in model.result["models"]] == [("1", 49), ("2", 50)]
    assert model.result["skipped"] == {"missing value": 1}
    model.forget(1)
    assert [each["key"] for each in model.result["models"]] == ["2"]


def test_a_loaded_model_learns_an_overlapping_frame_once(tmp_path, caplog):
    table, task = ticks(900), {"target": "price", "features": "bid,lag(price)", "key": "symbol"}
    whole, first = Model(**task), Model(**task)
    whole.update(table), first.update(table[:500]), first.save(tmp_path / "s")
    model = Model.load(tmp_path / "s")
    model.update(table[400:700]), model.update(table[700:])
    assert model.result["models"] == whole.result["models"] and "over 100 rows" in caplog.text


@pytest.mark.parametrize(
    ("before", "change", "wait"),
    [
        ({"learner": "rls", "window": 250}, {"features": "a,b"}, 125),
        ({"learner": "rls"}, {"features": "a,b"}, 30),
        ({"learner": "rls"}, {"window": 12}, 12),
        ({"learner": "lms"}, {"learner": "rls", "half_life": 100}, 50),
    ],
)
def test_after_an_amendment_the_old_slope_stands_until_least_squares_can(before, change, wait):
    a, b, noise = np.random.default_rng(0).normal(size=(3, 800))
    table = pl.DataFrame({"a": a, "b": b, "y": 2 * a + b + noise})
    model = Model(target="y", features="a", guard=False, theta=True, **before)
    model.update(table[:500])
    slope = model.result["models"][0]["coefficients"]["a"]
    model.amend(**change)
    rows = model.update(table[500:505])
    assert model.result["models"][0]["coefficients"]["a"] == pytest.approx(slope)
    rows = pl.concat([rows, copy.deepcopy(model).update(table[505:])])
    fresh = Model(
        **{"target": "y", "features": "a", "guard": False, "theta": True} | before | change
    )
    assert rows["theta.a"][:wait].to_numpy() == pytest.approx(slope)
    for name in ("theta.a", "prediction"):
        expected = copy.deepcopy(fresh).update(table[500:])[name][wait:].to_numpy()
        assert rows[name][wait:].to_numpy() == pytest.approx(expected)


def test_targets_in_another_order_than_their_features_are_refused():
    table = ticks(50).select("bid", "price")
    x, y = pd.DataFrame({"bid": table["bid"].to_numpy()}), pd.Series(table["price"].to_numpy())
    with pytest.raises(ValueError, match="another order"):
        refit(x, y[::-1])
    assert refit(x[:-1], y[1:])["learned"] == 49


def test_a_new_model_does_not_silently_replace_a_feeds(cli):
    table = pl.DataFrame({"x": range(50), "y": range(50)})
    table.write_csv("feed.csv")
    cli("replay feed.csv --target y --state s")
    Model.load("s").save("s")
    (other := Model(target="x")).update(table)
    with pytest.raises(ValueError, match="fresh=True"):
        other.save("s")
    other.save("s", fresh=True), other.save("s")
    assert cli("inspect s")["target"] == "x"
