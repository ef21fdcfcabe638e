"""inspect, diff, rollback and predict."""

import io
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.support import frame, theta, ticks

RUN = "replay feed.csv --target y --learner rls --state s --checkpoint-every 100 --output out.csv"


@pytest.fixture
def result(cli):
    frame(300).write_csv("feed.csv")
    return cli(RUN)


def files():
    return {path: path.read_bytes() for path in Path("s").iterdir()}


def test_inspect_shows_the_model_its_place_and_its_history(cli, result):
    shown = cli("inspect s --history")
    assert {name: shown[name] for name in result} == result
    assert [entry["records"] for entry in shown["history"]] == [100, 200, 300]
    assert (
        cli("inspect s/checkpoint-00000002.olr")["models"]
        == cli("inspect s --at 2")["models"]
        == shown["history"][1]["models"]
    )
    text = cli.run("inspect s --history").out
    for expected in (
        "y = ",
        "std. error",
        "after line 301",
        "checksum verified",
        "--learner rls",
        "█",
    ):
        assert expected in text


def test_diff_by_number_or_by_file(cli, result):
    changes = cli("diff s 1 3")["changes"]
    assert (
        changes
        == cli("diff s/checkpoint-00000001.olr s")["changes"]
        == cli("diff 1 3 --state s")["changes"]
    )
    assert changes["records"] == 200
    assert theta(changes) == list(np.subtract(theta(result), theta(cli("inspect s --at 1"))))
    assert "+200" in cli.run("diff s 1 3").out
    assert "It has: 1, 2, 3" in cli.fails("diff s 1 9")


def test_diff_of_different_models(cli, result):
    ticks(100).write_csv("ticks.csv")
    cli("replay ticks.csv --target price --key symbol --state t --checkpoint-every 2")
    changes = cli("diff s t")["changes"]
    assert changes["settings"]["learner"] == ["rls", "sgd"] and changes["added_keys"] == [
        "AAA",
        "BBB",
        "CCC",
    ]
    assert (
        "Keys added" in cli.run("diff s t").out and "change for key" in cli.run("diff t 45 50").out
    )


def test_rollback_reads_the_feed_again_and_can_be_undone(cli, result):
    output = Path("out.csv").read_bytes()
    assert cli("rollback s --to 1")["undo"] == 3
    assert cli("inspect s")["records"] == 100
    assert cli("rollback s --to 3")["models"] == result["models"]
    assert "To undo" in cli.run("rollback s --to 1").out
    assert cli(RUN) == result and Path("out.csv").read_bytes() == output


def test_the_checkpoint_that_undoes_a_rollback_outlasts_the_others(cli, result):
    cli("rollback s --to 1")
    cli(RUN + " --checkpoint-every 5")
    assert cli("rollback s --to 3")["models"] == result["models"]


def test_rollback_can_skip_the_bad_hour(cli, result):
    assert cli("rollback s --to 1 --skip")["skipped"] == {"rolled back": 200}
    more = frame(50, seed=1)
    pl.concat([frame(300), more]).write_csv("feed.csv")
    pl.concat([frame(300)[:100], more]).write_csv("without.csv")
    resumed = cli(RUN)
    assert resumed["models"] == cli("replay without.csv --target y --learner rls")["models"]
    assert (resumed["records"], len(pl.read_csv("out.csv"))) == (350, 350)


def test_rollback_with_skip_keeps_new_keys_and_waiting_records(cli):
    feed = pl.concat([ticks(100, ["A"]), ticks(300, ["A", "B"])]).drop("time")
    command = (
        "replay feed.csv --target price --key symbol --horizon 3 --state s --checkpoint-every 100"
    )
    feed[:300].write_csv("feed.csv")
    cli(command)
    cli("rollback s --to 1 --skip")
    feed.write_csv("feed.csv")
    resumed = cli(command)
    assert resumed["waiting"] == 6 and resumed["learned"] == sum(
        m["learned"] for m in resumed["models"]
    )


def test_predict_changes_nothing_and_needs_no_target(cli, result):
    before, table = files(), frame(20, seed=5)
    table.select("c", "b", "a").write_ndjson("ask.jsonl")
    rows = pl.read_csv(io.StringIO(cli.run("predict s ask.jsonl").out))
    expected = theta(result)[0] + table.drop("y").to_numpy() @ theta(result)[1:]
    assert rows["prediction"].to_numpy() == pytest.approx(expected)
    table.write_csv("ask.csv")
    scored = cli("predict s ask.csv")
    assert scored["file"]["rmse"] == pytest.approx(
        np.sqrt(np.mean((table["y"].to_numpy() - expected)[1:] ** 2))  # As "no change" is.
    )
    assert scored["models"] == result["models"] and files() == before
    table.drop("b").write_csv("ask.csv")
    assert "no column 'b'" in cli.fails("predict s ask.csv")


def test_predict_with_keys_lags_and_a_horizon(cli):
    feed, task = ticks(400), "--target price --features lag(price,1) --key symbol --horizon 2"
    feed[:399].write_csv("feed.csv")
    cli(f"replay feed.csv {task} --state s")
    feed[399:].write_csv("next.csv")
    assert "--carry-on" in cli.fails("predict s next.csv")
    assert cli("predict s next.csv --carry-on")["file"]["predicted"] == 1
    ticks(60, ["AAA", "NEW"]).write_csv("other.csv")
    assert cli("predict s other.csv --output out.csv")["file"]["unknown_key"] > 0
    rows = pl.read_csv("out.csv")
    assert (rows["prediction"].is_null() == (rows["key"] == "NEW")).all()


@pytest.mark.parametrize(
    "command", ["inspect x", "inspect .", "diff x x", "predict x feed.csv", "rollback x --to 1"]
)
def test_what_is_no_checkpoint_gets_a_clear_message(cli, command):
    Path("x").write_text("hello")
    assert "checkpoint" in (error := cli.fails(command)) or "state folder" in error


def test_rollback_with_skip_keeps_the_present_sources_form(cli):
    frame(100).write_csv("point.csv")
    for name in ("comma.csv", "more.csv"):
        frame(100, seed=len(name)).write_csv(name, separator=";", decimal_comma=True)
    cli("replay point.csv --target y --state s --decimal point")
    cli("replay comma.csv --state s --new-source --decimal comma")
    cli("rollback s --to 1 --skip")
    assert cli("replay comma.csv more.csv --state s")["learned"] == 200
