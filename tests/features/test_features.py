from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from online_lr import OnlineRegressor
from online_lr.features.expressions import Call, parse
from online_lr.settings.values import Span
from online_lr.utils.errors import UsageError
from tests.support import least_squares, output, own_theta, theta, ticks

RECIPES = [
    "--key symbol --target price --features bid",
    "--key symbol --target ret(price) --features lag(ret(price),2),ema(log(bid),5)",
    "--key symbol --target price --features bid,diff(price) --horizon 3",
    "--key symbol --target price --features bid --horizon 10s --half-life 2m --learner rls",
    "--join symbol --target AAA --features BBB,lag(CCC,1) --max-age 5s",
    "--join symbol --target ret(AAA) --features ret(BBB) --bar 5s --horizon 2",
]


@pytest.mark.parametrize("recipe", RECIPES[:4])
def test_each_symbol_learns_as_it_would_alone(cli, recipe):
    feed = ticks(900)
    feed.write_csv("all.csv")
    models = cli(f"replay all.csv {recipe}")["models"]
    assert [model["key"] for model in models] == ["AAA", "BBB", "CCC"]
    for model in models:
        feed.filter(symbol=model["key"]).write_csv("one.csv")
        assert cli(f"replay one.csv {recipe}")["models"] == [model]


def test_symbols_that_differ_only_in_case_are_pointed_out(cli):
    ticks(50, ["btc", "BTC"]).write_csv("feed.csv")
    assert len(cli(f"replay feed.csv {RECIPES[0]}")["models"]) == 2
    assert "look alike" in cli.messages


def test_thousands_of_symbols_learn_as_each_would_alone(cli):
    feed = ticks(40_000, [f"S{number}" for number in range(700)])
    feed.write_csv("all.csv")
    for model in cli(f"replay all.csv {RECIPES[0]} --output out.csv")["models"][::97]:
        own, alone = feed.filter(symbol=model["key"]), OnlineRegressor()
        predictions = alone.learn_many(own[["bid"]], own["price"])
        assert output().filter(key=model["key"])["prediction"].to_list() == [None, *predictions[1:]]
        assert theta(model) == theta(alone)
    assert len(cli.run(f"replay all.csv {RECIPES[0]}").out.splitlines()) < 30
    assert "--max-keys" in cli.fails(f"replay all.csv {RECIPES[0]} --max-keys 699")


@pytest.mark.parametrize("recipe", RECIPES)
def test_blocks_and_restarts_change_no_bit(cli, small_blocks, recipe):
    feed = ticks(600)
    feed.write_csv("feed.csv")
    whole = cli(f"replay feed.csv {recipe} --output whole.csv")
    small_blocks(170)
    for count in (50, 51, 333, 600):
        feed.head(count).write_csv("feed.csv")
        parts = cli(f"replay feed.csv {recipe} --output parts.csv --state s --checkpoint-every 77")
    assert parts == whole
    assert Path("parts.csv").read_bytes() == Path("whole.csv").read_bytes()


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("cut", [90, 301])
def test_changing_the_future_changes_no_earlier_prediction(cli, recipe, cut):
    feed, outputs = ticks(400), []
    other = ticks(400, seed=cut).with_columns(feed["time"])
    for future in (feed[:0], feed[cut:], other[cut:]):
        pl.concat([feed[:cut], future]).write_csv("feed.csv")
        cli(f"replay feed.csv {recipe} --output out.csv")
        outputs.append(Path("out.csv").read_text())
    assert outputs[1] != outputs[2] and all(each.startswith(outputs[0]) for each in outputs)


@pytest.mark.parametrize(
    ("expression", "reference"),
    [
        ("lag(price, 3)", lambda t: t.price.shift(3)),
        ("diff(price)", lambda t: t.price.diff()),
        ("ret(Price,2)", lambda t: t.price.pct_change(2)),
        ("ema(log(price),9)", lambda t: np.log(t.price).ewm(span=9, adjust=False).mean()),
        ("-(bid + price) / 2 - 1e1", lambda t: -(t.bid + t.price) / 2 - 10),
        ("sqrt(abs(diff(bid))) * price^2", lambda t: t.bid.diff().abs() ** 0.5 * t.price**2),
    ],
)
def test_derived_columns_agree_with_pandas(cli, expression, reference):
    ticks(200).write_csv("feed.csv")
    result = cli(
        f"replay feed.csv --key symbol --target '{expression}' --features bid --output out.csv"
    )
    expected = pd.concat(
        reference(part) for _, part in pd.read_csv("feed.csv").groupby("symbol")
    ).sort_index()
    assert output()["y"].to_numpy() == pytest.approx(expected.to_numpy(), nan_ok=True, rel=1e-9)
    assert result["skipped"].get("warming up", 0) == expected.isna().sum()


def test_a_column_whose_name_looks_like_an_expression_is_that_column():
    columns = ["Close/Last", "Close", "Last", "Change %", "log(x)", "2", "Vol."]
    for name in columns:
        assert parse(name, columns) == name
    assert parse("lag(close/last,2)", columns) == Call("lag", ("close/last",), Span(2))
    assert parse("Close / Last", columns) == Call("/", ("Close", "Last"))
    assert parse("Change % * `2` + Vol.", columns) == Call(
        "+", (Call("*", ("Change %", "2")), "Vol.")
    )
    assert parse("BTC-USD - ETH/USDT", None) == Call("-", ("BTC-USD", "ETH/USDT"))


@pytest.mark.parametrize(
    "text",
    [
        "lag(x,0)",
        "lag(x,-1)",
        "lag(x,1.5)",
        "lag(x,x)",
        "ema(x)",
        "lg(x)",
        "log(x",
        "__import__('os')",
        "log(" * 200 + "x" + ")" * 200,
        "ret(" * 40 + "x" + ")" * 40,
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_expression_is_refused(text):
    with pytest.raises(UsageError):
        parse(text, ["x"])


def test_an_undefined_value_is_skipped_and_a_bad_record_does_not_enter_the_lags(cli):
    Path("feed.csv").write_text("x,y\n1,1\n2,2\n-1,3\nbad,99\n4,4\n")
    result = cli("replay feed.csv --target y --features log(x),lag(y,1) --output out.csv")
    assert result["skipped"] == {"warming up": 1, "undefined value": 1, "not a number": 1}
    cli("replay feed.csv --target lag(y,1) --features x --output out.csv")
    assert output()["y"].to_list() == [None, 1, 2, 3]


def test_a_forecast_is_written_at_once_and_learned_when_its_label_comes(cli):
    feed = ticks(300, ["AAA"])
    feed.write_csv("feed.csv")
    result = cli(
        "replay feed.csv --target price --features bid --horizon 5 --output out.csv --learner rls"
    )
    x, y = feed[["bid"]].to_numpy(), feed["price"].to_numpy()
    assert (result["learned"], result["waiting"], len(output())) == (295, 5, 300)
    assert own_theta(result) == pytest.approx(least_squares(x[:-5], y[5:])[0], rel=1e-9)


def test_labels_across_an_overnight_gap_are_dropped_and_counted(cli):
    minutes = np.r_[0:100, 1440:1540]
    feed = ticks(200, ["AAA"]).with_columns(time=1_700_000_000 + 60 * pl.Series(minutes))
    feed.write_csv("feed.csv")
    result = cli("replay feed.csv --target price --horizon 5m --learner rls")
    assert (result["learned"], result["skipped"], result["waiting"]) == (190, {"gap": 5}, 5)
    rows = np.r_[0:95, 100:195]
    expected = least_squares(feed[["bid"]].to_numpy()[rows], feed["price"].to_numpy()[rows + 5])[0]
    assert own_theta(result) == pytest.approx(expected, rel=1e-9)
    assert cli("replay feed.csv --target price --horizon 5m --max-gap 1d")["learned"] == 195


def test_late_records_are_left_out_and_times_from_the_future_do_not_stop_the_feed(cli):
    times = 1_700_000_000 + np.arange(300)
    times[50], times[100:102] = times[40], [2_000_000_000, 2_000_000_001]
    ticks(300, ["AAA"]).with_columns(time=pl.Series(times)).write_csv("feed.csv")
    result = cli("replay feed.csv --target price --horizon 3s")
    assert (
        result["skipped"] == {"late": 1, "gap": 2}
        and result["learned"] == 294
        and result["waiting"] == 3
    )


def test_a_half_life_as_a_duration_weighs_records_by_their_age(cli):
    feed = ticks(400, ["AAA"])
    feed.write_csv("feed.csv")
    weights = 0.5 ** ((feed["time"].max() - feed["time"].to_numpy()) / 60_000)
    expected = least_squares(feed[["bid"]].to_numpy(), feed["price"].to_numpy(), weights)[0]
    for command in ("replay feed.csv --learner rls", "refit feed.csv"):
        assert theta(cli(f"{command} --target price --half-life 1m")) == pytest.approx(
            expected, rel=1e-8
        )


def test_a_join_uses_the_latest_price_that_is_fresh_enough(cli):
    lines = [
        "0,ETH,1",
        "1,BTC,10",
        "2,BTC,20",
        "3,XRP,7",
        "4,ETH,41",
        "5,BTC,30",
        "3,BTC,99",
        "6,ETH,61",
        "90,ETH,5",
    ]
    Path("feed.csv").write_text("\n".join(["time,symbol,price", *lines]))
    result = cli("replay feed.csv --join symbol --target ETH --features BTC --learner rls")
    assert theta(result) == pytest.approx([1, 2])
    assert result["skipped"] == {
        "filtered out": 1,
        "joined": 3,
        "late": 1,
        "stale price": 1,
        "warming up": 1,
    }
    assert "No price came for 'BTCC'" in cli.fails(
        "replay feed.csv --join symbol --target ETH --features BTCC"
    )


@pytest.mark.parametrize("order", [["ETH", "BTC"], ["BTC", "ETH"]])
def test_symbols_that_share_their_times_are_paired_whichever_comes_first(cli, order):
    btc = ticks(100, ["BTC"])["price"]
    wide = pl.DataFrame(
        {"time": 1_700_000_000 + 86_400 * np.arange(100), "BTC": btc, "ETH": 2 * btc + 1}
    )
    long = wide.unpivot(order, index="time", variable_name="symbol", value_name="price")
    long.sort("time", maintain_order=True).write_csv("feed.csv")
    result = cli("replay feed.csv --join symbol --target ETH --features BTC --learner rls")
    assert theta(result) == pytest.approx([1, 2]) and result["learned"] >= 99


def test_bars_recover_a_slope_that_ticks_at_different_moments_hide(cli):
    random = np.random.default_rng(0)
    level, is_eth = np.cumsum(random.normal(0, 1e-4, 100_000)), random.random(100_000) < 0.5
    columns = {"time": 1_700_000_000 + np.arange(100_000), "symbol": np.where(is_eth, "ETH", "BTC")}
    pl.DataFrame(columns | {"price": np.exp(level * (1 + 0.5 * is_eth))}).write_csv("feed.csv")
    command = "replay feed.csv --join symbol --target ret(ETH) --features ret(BTC)"
    assert theta(cli(f"{command} --bar 2m"))[1] == pytest.approx(1.5, rel=0.05)
    assert theta(cli(f"{command} --learner rls"))[1] < 1.2


@pytest.mark.parametrize("count", [10, 200])
def test_a_join_passes_over_other_symbols_whatever_is_wrong_with_them(cli, count):
    lines = [f"{t},A,{t % 7}\n{t},B,{t % 5}\n{t},C,\n{t},D,?!\nsoon,E,1" for t in range(count)]
    Path("feed.csv").write_text("\n".join(["time,symbol,price", *lines[:3], "3,,1", *lines[3:]]))
    skipped = cli("replay feed.csv --join symbol --target A --features B")["skipped"]
    assert (skipped["filtered out"], skipped["missing value"]) == (3 * count, 1)
