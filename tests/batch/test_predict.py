import polars as pl
import pytest

from tests.support import frame, ticks


@pytest.mark.parametrize("names", [("X:A", "X:B"), ("BTC-USD", "ETH/USD")])
def test_a_join_with_a_lag_of_a_symbol_predicts(cli, names):
    ticks(400, names).write_csv("feed.csv")
    task = f"--join symbol --target {names[0]} --features lag({names[1]},1)"
    cli(f"replay feed.csv {task} --state s --output learned.csv")
    file = cli("predict s feed.csv --output predicted.csv")["file"]
    assert file["predicted"] == len(pl.read_csv("learned.csv")) > 100


def test_each_target_gets_the_figures_that_it_would_alone(cli):
    frame(300).write_csv("feed.csv")
    frame(100, seed=1).write_csv("later.csv")
    files = {}
    for targets in ("y", "a", "y,a"):
        cli(f"replay feed.csv --target {targets} --features b --state {targets}")
        files[targets] = cli(f"predict {targets} later.csv")["file"]
    assert files.pop("y,a") == files["y"] | {"targets": files}


def test_it_warns_of_each_target_that_a_key_has_no_model_of(cli):
    feed = frame(100).with_columns(symbol=pl.Series(["P", "Q"] * 50))
    feed.with_columns(a=pl.when(symbol="P").then("a")).write_csv("feed.csv")
    feed.head(2).write_csv("later.csv")
    cli("replay feed.csv --target y,a --features b --key symbol --state s --lenient")
    assert cli("predict s later.csv")["file"]["targets"]["a"]["predicted"] == 1
    assert "No prediction of 'a' for 1 record: the key has no model." in cli.messages
    assert "of 'y'" not in cli.messages
