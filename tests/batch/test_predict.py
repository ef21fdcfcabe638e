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
