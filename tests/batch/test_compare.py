import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from online_lr.batch.compare import verdict
from tests.support import frame, least_squares, pair, rmse, theta, ticks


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


@pytest.mark.parametrize("count", [200, 3000])
def test_of_two_equally_good_forecasts_one_is_named_in_about_one_run_in_twenty(count):
    random, named = np.random.default_rng(0), 0
    batch = np.arange(count) * verdict.batches(count) // count
    for _ in range(1500):
        a, b = (np.convolve(random.normal(size=count + 4), np.ones(5), "valid") for _ in "ab")
        named += bool(
            verdict.judge(np.bincount(batch, a**2 - b**2), np.bincount(batch), "b").winner
        )
    assert 0.03 < named / 1500 < 0.07


class Page(HTMLParser):
    def __init__(self, name):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(Path(name).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def test_the_report_is_self_contained_and_names_stay_text(cli):
    names = {"bid": "<script>$x$</script>", "price": "[red]"}
    ticks(900, ["<img src=x>", "B"]).rename(names).write_csv("feed.csv")
    outcome = cli.run("compare feed.csv --target [red] --key symbol --report page.html")
    page = Page("page.html")
    assert "<img src=x>" in outcome.out
    assert not {"script", "img", "link"} & set(page.tags) and page.tags.count("svg") == 7
    assert all(name in page.text for name in (*names.values(), "<img src=x>", "ADWIN"))
    assert not re.search(
        r"""(src|href)=["'](?!#)|url\((?!#)""", Path("page.html").read_text("utf-8")
    )


def test_the_report_stays_small_and_marks_a_drift(cli):
    table = frame(400_000)
    noise = np.random.default_rng(1).normal(0, 5, 400_000) * (np.arange(400_000) > 300_000)
    table.with_columns(y=pl.col("y") + noise).write_parquet("feed.parquet")
    cli("compare feed.parquet --target y --report page.html")
    assert Path("page.html").stat().st_size < 400_000
    assert re.search(r"ADWIN found [1-9] change", Page("page.html").text)
