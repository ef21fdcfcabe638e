"""Memory follows the records that came, silent keys expire, and too much is refused."""

import numpy as np
import polars as pl
import pytest

from online_lr.features.windows import Lag
from online_lr.settings.values import Span
from tests.support import output, ticks

TASK = "--key symbol --target price --features bid,lag(bid,3),ema(bid,5) --horizon 2"


def test_a_lag_takes_room_only_as_it_fills():
    random, lag = np.random.default_rng(0), Lag(Span(100_000), False)
    lag.reserve(3000)
    lag(random.random(9000), random.integers(3000, size=9000, dtype=np.int32), None, np.empty(9000))
    assert lag.pool.used[0] < 30_000 and lag.save(3000)["rows"].size == 9000


@pytest.mark.parametrize("n", [1, 7, 9, 100])
def test_lags_equal_polars_through_any_restores(n):
    random = np.random.default_rng(n)
    x, keys, found = (
        random.random(3000),
        random.integers(9, size=3000, dtype=np.int32),
        np.empty(3000),
    )
    (lag := Lag(Span(n), False)).reserve(9)
    for rows in np.split(np.arange(3000), np.sort(random.integers(3000, size=20))):
        lag(x[rows], keys[rows], None, part := np.empty(len(rows)))
        found[rows], saved, lag = part, lag.save(9), Lag(Span(n), False)
        lag.restore(saved, 9)
    expected = pl.DataFrame({"x": x, "k": keys}).select(pl.col("x").shift(n).over("k"))
    np.testing.assert_array_equal(found, expected["x"].to_numpy())


def with_silences():
    """BBB is silent for half an hour and returns. CCC never does."""
    row = pl.int_range(pl.len())
    silent = ((pl.col("symbol") == "BBB") & row.is_between(1000, 3400)) | (
        (pl.col("symbol") == "CCC") & (row > 2000)
    )
    return ticks(6000).with_row_index().filter(~silent)


@pytest.mark.parametrize("learner", ["sgd", "rls"])
def test_a_silent_key_is_dropped_and_starts_afresh(cli, learner):
    (feed := with_silences()).write_csv("feed.csv")
    feed.filter((pl.col("symbol") == "AAA") | (pl.col("index") > 3400)).write_csv("left.csv")
    result = cli(f"replay feed.csv {TASK} --learner {learner} --expire 10m")
    assert result["models"] == cli(f"replay left.csv {TASK} --learner {learner}")["models"]
    assert (result["skipped"]["expired"], result["waiting"]) == (4, 4)


def test_expiry_does_not_depend_on_blocks_or_resumes(cli, small_blocks):
    random = np.random.default_rng(0)
    names = (np.arange(4000) // 40 + random.geometric(0.3, 4000)).astype(str)
    (feed := ticks(4000, ["A"]).with_columns(symbol=pl.Series(names))).write_csv("feed.csv")
    command = f"replay feed.csv {TASK} --expire 20s --max-keys 40"
    expected = cli(f"{command} --output whole.csv")
    small_blocks(700)
    for end in (333, 2001, 4000):
        feed[:end].write_csv("feed.csv")
        result = cli(f"{command} --output out.csv --state s")
    assert result == expected and output().equals(output("whole.csv"))


def test_ticks_from_the_future_expire_nothing(cli):
    ahead = pl.int_range(pl.len()).is_between(500, 511) * 10**11
    ticks(1000).with_columns(pl.col("time") + ahead).write_csv("feed.csv")
    assert cli(f"replay feed.csv {TASK} --expire 10m") == cli(f"replay feed.csv {TASK}")


def test_expiry_may_begin_at_a_resume_and_needs_times(cli):
    (feed := with_silences())[:2000].write_csv("feed.csv")
    cli(f"replay feed.csv {TASK} --state s")
    feed.write_csv("feed.csv")
    assert [m["key"] for m in cli("replay feed.csv --state s --expire 10m")["models"]] == [
        "AAA",
        "BBB",
    ]
    feed.drop("time").write_csv("feed.csv")
    assert "--time" in cli.fails(f"replay feed.csv {TASK} --expire 10m")


@pytest.mark.parametrize(
    ("options", "what"),
    [
        ("--key k --features x", "The models of"),
        ("--features lag(x,100000)", "The lags"),
        ("--features x --horizon 100000", "The waiting"),
    ],
)
def test_a_run_that_would_exhaust_memory_is_refused(cli, monkeypatch, options, what):
    monkeypatch.setattr("online_lr.utils.memory.SMALL", 1000)
    monkeypatch.setattr("online_lr.utils.memory.free", lambda: 100_000)
    pl.DataFrame(dict.fromkeys("kxy", np.arange(20_000))).write_csv("feed.csv")
    assert what in cli.fails(f"replay feed.csv --target y {options}", 1)
