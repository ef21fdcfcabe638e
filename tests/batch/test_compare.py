import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats

from online_lr import compare
from online_lr.batch.compare import live
from online_lr.cli.demo import FILE as DEMO_FILE
from online_lr.inputs.sources import Input
from online_lr.settings.options import from_python
from online_lr.views.pages.document import asset
from tests.support import DATA, frame, least_squares, needs_data, pair, rmse, theta, ticks


def test_every_contender_is_scored_on_the_same_records(cli):
    table = frame(150, 2)
    table.write_csv("feed.csv")
    result = cli("compare feed.csv --target y --river --output out.csv")
    x, y = table.drop("y").to_numpy(), table["y"].to_numpy()
    full = least_squares(x, y)[0]
    predictions = {
        "online": pl.read_csv("out.csv")["prediction"].to_numpy()[6:],
        "walk-forward": [least_squares(x[:i], y[:i])[0] @ [1, *x[i]] for i in range(6, 150)],
        "hindsight": full[0] + x[6:] @ full[1:],
        "no change": y[5:-1],
        "mean": [y[:i].mean() for i in range(6, 150)],
    }
    for name, each in predictions.items():
        assert result["contenders"][name]["rmse"] == pytest.approx(rmse(y[6:] - each))
    assert result["contenders"]["river"]["rmse"] > result["contenders"]["online"]["rmse"]
    assert theta(result) == theta(cli("replay feed.csv --target y"))
    assert theta(result["models"][0]["refit"]) == pytest.approx(full)


def test_a_real_edge_is_found_in_either_direction(cli):
    x, y = pair(3000)
    pl.DataFrame({"x": x[:, 0] / 60_000, "y": y}).write_csv("feed.csv")
    assert cli("compare feed.csv --target y")["verdicts"][0]["winner"] == "online"
    slow = cli("compare feed.csv --target y --learner lms --learning-rate 0.001 --no-guard")
    assert slow["verdicts"][0]["statistic"] > 0 and slow["contenders"]["online"]["rmse"] > 100
    frame(3000).write_csv("steady.csv")
    jumpy = cli("compare steady.csv --target y --learner lms --learning-rate 0.2")
    assert jumpy["verdicts"][1]["winner"] == "walk-forward"


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(
    "task",
    [
        "--target price --features price --horizon 5",
        "--target price --features lag(price,1)",
        "--target ret(price) --features lag(ret(price))",
    ],
)
def test_on_a_random_walk_it_claims_no_win(cli, seed, task):
    ticks(3000, ["AAA"], seed).write_csv("feed.csv")
    result = cli(f"compare feed.csv {task}")
    assert result["verdicts"][0]["winner"] != "online"
    errors = {name: each["rmse"] for name, each in result["contenders"].items()}
    assert errors["online"] > 0.99 * min(errors["no change"], errors["mean"])


def test_one_bad_tick_does_not_decide_the_verdict(cli):
    x, y = pair(1000)
    x[500] *= 10
    pl.DataFrame({"x": x[:, 0], "y": y}).write_csv("feed.csv")
    assert cli("compare feed.csv --target y --learner rls")["verdicts"][1]["winner"] is None


def test_rls_is_no_different_from_the_walk_forward_refit(cli):
    frame(300).write_csv("feed.csv")
    assert (
        cli("compare feed.csv --target y --learner rls")["verdicts"][1]["verdict"] == "no evidence"
    )


def test_the_strongest_rival_is_on_changes_and_the_answer_names_it(cli):
    result = cli(f"compare {DEMO_FILE} --target NOK --features SEK,USD,GBP")
    refits = {n: e["rmse"] for n, e in result["contenders"].items() if n.startswith("walk-forward")}
    best = result["headline"]["against"]
    assert best == min(refits, key=refits.get) and best in result["answer"]
    assert refits["walk-forward"] > 0.5 and refits[best] < 0.041


def test_an_exact_fit_has_no_winner_among_the_refits():
    x = np.random.default_rng(0).normal(size=3000).cumsum()
    result = compare(pl.DataFrame({"x": x, "y": 2 * x + 1}), target="y", learner="rls")
    assert result["answer"].startswith("Either will do")


def test_the_answer_names_a_key_that_decides_it():
    parts = [frame(300, 2) * (1000 if key == "big" else 1) for key in ("a", "b", "big")]
    table = pl.concat(parts).with_columns(k=np.repeat(["a", "b", "big"], 300))
    assert "But big alone has 100%" in compare(table, target="y", key="k")["answer"]


@needs_data
def test_hourly_eth_clearly_beats_no_change(cli):
    file = DATA / "prices/crypto4_hourly.csv"
    test = cli(f"compare {file} --target ETH --features BTC,BNB,ADA")["verdicts"][0]
    assert (test["against"], test["winner"]) == ("no change", "online") and test["p_value"] < 0.001


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--target noise --features a", "Do not trade"),
        ("--target y --features a,b --learner rls", "Either will do"),
        ("--target y --features a,b --learner lms --learning-rate 0.2", "Refit offline"),
        (
            "--target y --features a,b --learner lms --learning-rate 1e-7 --no-guard",
            "Refit offline",
        ),
        ("--target y --features a,b --horizon 900", "too few records"),
    ],
)
def test_the_answer_says_what_to_do(cli, options, words):
    frame(3000, 2).with_columns(noise=np.random.default_rng(5).normal(size=3000)).write_csv("f.csv")
    assert words in cli(f"compare f.csv {options}")["answer"]


@pytest.mark.parametrize("horizon", [0, 3])
def test_the_figures_are_those_of_the_output(cli, horizon):
    table = ticks(4000, ["A", "B"])
    table.with_columns(bid=pl.col("bid").shift(-horizon).over("symbol")).drop_nulls().write_csv(
        "feed.csv"
    )
    task = "--key symbol --target price --features bid --no-guard --output out.csv"
    result = cli(f"compare feed.csv {task} {f'--horizon {horizon}' * bool(horizon)}")
    pooled, count = [], len(result["periods"])
    for model in result["models"]:
        rows = pl.read_csv("out.csv").filter(key=model["key"])
        known = rows["current"] if horizon else rows["y"].shift(1)
        rows = rows.with_columns(known=known, y=known.shift(-horizon) if horizon else rows["y"])
        rows = rows[3 + horizon if horizon else 4 : len(rows) - horizon]
        pooled.append(rows.with_columns(period=(np.arange(len(rows)) + 0.5) * count // len(rows)))
        assert model["skill"] == pytest.approx(skill(rows), nan_ok=True)
    rows = pl.concat(pooled)
    assert len(rows) == result["scored"] and result["skill"] == pytest.approx(skill(rows))
    periods = rows.sort("period").partition_by("period")
    for found, part in zip(result["periods"], periods, strict=True):
        assert found["skill"] == pytest.approx(skill(part))
    ratios = [np.log(1 - skill(part)["r_squared"]) for part in periods]
    expected, test = stats.ttest_1samp(ratios, 0), result["verdicts"][0]
    assert (test["statistic"], test["p_value"]) == pytest.approx(expected[:2])
    bounds = 1 - np.exp(np.array(expected.confidence_interval()) / 2)
    assert test["gain_interval"] == pytest.approx(bounds[::-1])
    assert test["periods_won"] == pytest.approx(np.mean(np.array(ratios) < 0))


def skill(rows):
    y, predicted, known = (rows[name].to_numpy() for name in ("y", "prediction", "known"))
    forecast, outcome, bounded = predicted - known, y - known, rows.drop_nulls("lower")
    forecast[np.abs(forecast) < 1e-14 * known] = 0
    moves = (forecast * outcome)[forecast * outcome != 0]
    return {
        "against": "no change",
        "r_squared": 1 - (rmse(y - predicted) / rmse(outcome)) ** 2,
        "hit_rate": (moves > 0).mean() if len(moves) else None,
        "correlation": np.corrcoef(forecast, outcome)[0, 1] if len(moves) else None,
        "coverage": bounded["y"].is_between(bounded["lower"], bounded["upper"]).mean(),
    }


def test_a_list_is_chosen_from_on_the_earlier_half_and_judged_on_the_later(cli):
    random, x = np.random.default_rng(0), np.random.default_rng(1).normal(size=4004)
    slope = np.r_[np.ones(2004), 1 + np.cumsum(random.normal(0, 0.1, 2000))]
    pl.DataFrame({"x": x, "y": slope * x + random.normal(size=4004)}).write_csv("a feed.csv")
    task = "'a feed.csv' --target y --no-guard"
    result = cli(f"compare {task} --learner rls --half-life 5,none,1e6 --window 8")
    tried = {each["options"]: each for each in result["choice"]["tried"]}
    for options, each in tried.items():
        cli(f"replay {task} {options} --output out.csv")
        errors = pl.read_csv("out.csv").select(pl.col("y") - pl.col("prediction"))[4:].to_numpy()
        expected = rmse(errors[:2000]), rmse(errors[2000:])
        assert (each["earlier_rmse"], each["rmse"]) == pytest.approx(expected)
    verdicts = [each["verdict"] for each in tried.values()]
    assert verdicts[0] == "better later" and "chosen" in verdicts[1:3] and len(verdicts) == 4
    chosen = tried[result["choice"]["options"]]
    assert result["contenders"]["online"]["rmse"] == pytest.approx(chosen["rmse"])
    assert result["scored"] == 2000 and result["headline"]["winner"] != "online"
    command = result["choice"]["command"]
    again = cli(command.replace("online-lr tail", "replay"))
    assert theta(again) == theta(result) and again["learned"] == result["learned"]
    assert command in cli.run(f"compare {task} --learner rls --half-life 5,none,1e6 --window 8").out


def test_each_learner_gets_its_own_options_and_one_that_diverges_is_out(cli):
    frame(500).write_csv("feed.csv")
    lists = "--learner lms,sgd,rls --learning-rate 50,0.01 --ridge 0,1 --no-guard"
    result = cli(f"compare feed.csv --target y {lists}")
    tried = {each["options"]: each["verdict"] for each in result["choice"]["tried"]}
    assert [*tried] == [
        f"--learner {each}"
        for each in (
            "lms --learning-rate 50",
            "lms --learning-rate 0.01",
            "sgd",
            "rls",
            "rls --ridge 1",
        )
    ]
    assert tried["--learner lms --learning-rate 50"] == "diverges" and result["learned"] == 500


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--window 5,10", "A window is for rls"),
        ("--half-life 5,soon", "expected a count"),
        ("--half-life 5,10 --output out.csv", "one setting"),
        ("--learner lms --learning-rate 50,60 --no-guard", "diverges"),
        (f"--half-life {','.join(map(str, range(1, 102)))}", "over 100 settings"),
        ("--target a", "one target at a time"),
        ("--refit-every 1d", "time"),
    ],
)
def test_what_cannot_be_compared_is_refused(cli, options, message):
    frame(200).write_csv("feed.csv")
    assert message in cli.run(f"compare feed.csv --target y {options}").err


def test_a_saved_model_is_judged_with_its_own_settings_and_left_alone(cli):
    ticks(1500).write_csv("feed.csv")
    task = "--key symbol --target price --features bid --learner rls --window 50"
    cli(f"replay feed.csv {task} --state s")
    before = {file: file.read_bytes() for file in Path("s").iterdir()}
    assert timeless(cli("compare --state s")) == timeless(cli(f"compare feed.csv {task}"))
    assert "to the bit" in cli.run("compare --state s").err
    assert "--window 50 then" in cli.fails("compare --state s --window 9")
    ticks(2000).write_csv("more.csv")
    assert "judged on all 2,000" in cli.run("compare more.csv --state s").err
    assert {file: file.read_bytes() for file in Path("s").iterdir()} == before


@pytest.mark.parametrize("how", ["--state s", "--group {topic}"])
def test_a_saved_model_is_judged_on_its_topic(cli, broker, topic, how):
    ticks(600).write_csv("feed.csv")
    brokers, how = f"--brokers {broker.address}", how.format(topic=topic.name)
    cli(f"publish feed.csv {topic.name} {brokers} --key symbol")
    task = "--key symbol --target price --features bid"
    cli(f"kafka {topic.name} {brokers} {task} {how} --stop-at-end")
    assert timeless(cli(f"compare {how} {brokers}")) == timeless(cli(f"compare feed.csv {task}"))


def timeless(result):
    for each in result["contenders"].values():
        del each["seconds"]
    return result


def test_frames_and_small_blocks_give_the_same_result(cli, request):
    table = ticks(1500)
    table.write_csv("feed.csv")
    task = {"key": "symbol", "target": "price", "features": "bid", "horizon": 2}
    command = "compare feed.csv --half-life 20,1m " + " ".join(
        f"--{n} {v}" for n, v in task.items()
    )
    expected = timeless(cli(command))
    report = compare(table, half_life=[20, "1m"], **task)
    assert len(report.to_frame()) == len(expected["models"]) and "Chosen" in report._repr_html_()
    report["choice"]["command"] = report["choice"]["command"].replace("FEED", "feed.csv")
    assert timeless(report) == expected
    request.getfixturevalue("small_blocks")
    assert timeless(cli(command)) == expected


def test_the_report_stays_small_and_marks_a_drift(cli):
    table = frame(400_000)
    noise = np.random.default_rng(1).normal(0, 5, 400_000) * (np.arange(400_000) > 300_000)
    table.with_columns(y=pl.col("y") + noise).write_parquet("feed.parquet")
    cli("compare feed.parquet --target y --report page.html")
    assert Path("page.html").stat().st_size < len(asset("plotly.js")) + 400_000
    assert re.search(r"ADWIN found [1-9] change", Path("page.html").read_text("utf-8"))


def test_the_printed_command_has_no_secret():
    urls = {
        "schema_registry": "https://me:hu@sh@a:1,https://me:hush@b",
        "token_url": "https://c/t?k=hush",
    }
    command = live.command(Input("kafka", ("t",)), from_python({"brokers": "k:1", **urls}))
    assert "https://a:1,https://b" in command and "https://c/t" in command and "sh" not in command
