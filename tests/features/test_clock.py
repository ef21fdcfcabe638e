"""Wrong times cost only their own records, and days without trading are no gaps."""

import numpy as np
import polars as pl
import pytest

from tests.support import output, walk

START, DAY = 1_700_000_000, 86_400


def write(times, name="feed.csv"):
    pl.DataFrame({"time": times, "p": walk(len(times))}).write_csv(name)


@pytest.mark.parametrize("shift", [3600, DAY, 365 * DAY])
@pytest.mark.parametrize("length", [1, 12, 25])
@pytest.mark.parametrize("start", [60, 300])
def test_ticks_from_the_future_are_all_that_is_lost(cli, small_blocks, shift, length, start):
    times = START + np.arange(600)
    write(times)
    clean = cli("replay feed.csv --target p --horizon 30s")
    times[start : start + length] += shift
    write(times)
    result = cli("replay feed.csv --target p --horizon 30s")
    assert (result["learned"], result["skipped"]) == (clean["learned"] - length, {"gap": length})

    whole = pl.read_csv("feed.csv")
    for count in (start, start + 1, start + length, start + length + 1, 600):
        whole[:count].write_csv("feed.csv")
        resumed = cli("replay feed.csv --target p --horizon 30s --state s")
    assert resumed == result


@pytest.mark.parametrize("seed", range(30))
def test_after_any_wrong_times_the_feed_is_learned_again(cli, seed):
    random = np.random.default_rng(seed)
    times = START + np.cumsum(random.exponential(2, 2000).astype(int))
    start, length = random.choice([0, 1, 5, 500]), random.choice([1, 12, 200])
    shifts = [365 * DAY, -365 * DAY, DAY, random.integers(DAY, 1000 * DAY, length), -times[start]]
    times[start : start + length] += shifts[seed % 5]
    write(times)
    task = ["--horizon 30s", "--features lag(p) --half-life 5m --learner rls"][seed % 2]
    result = cli(f"replay feed.csv --target p {task} --lenient")
    assert result["learned"] >= 2000 - 2 * length - 70


def test_records_that_are_sent_again_stay_late(cli):
    write(START + np.r_[0:500, 400:600])
    assert cli("replay feed.csv --target p --horizon 30s")["skipped"] == {"late": 99}


def test_daily_bars_are_learned_across_weekends_and_holidays(cli):
    days = np.arange("2024-01-01", "2024-12-31", dtype="datetime64[D]")
    write(days[np.is_busday(days, holidays=["2024-03-29", "2024-04-01"])])
    result = cli("replay feed.csv --target p --horizon 1d --output out.csv")
    assert (result["learned"], result["skipped"]) == (len(output()) - 1, {})
    assert cli("replay feed.csv --target p --horizon 1d --max-gap 1d")["skipped"]["gap"] > 50
