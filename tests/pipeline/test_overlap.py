"""Going from history to a live feed that overlaps it learns each record once."""

import numpy as np
import polars as pl
import pytest

from tests.consumers.test_tail import append
from tests.support import saved_records, stop, theta, ticks, until


def feed(count):
    """Three records share each second."""
    seconds = pl.Series(1_700_000_000 + np.arange(count) // 3)
    return ticks(count).with_columns(time=pl.from_epoch(seconds).dt.to_string("%FT%TZ"))


@pytest.mark.parametrize("first", ["replay", "refit"])
@pytest.mark.parametrize("options", ["", "--key symbol", "--key symbol --half-life 5m"])
def test_a_topic_that_overlaps_the_history(cli, topic, small_blocks, first, options):
    table, task = feed(3000), f"--target price --features bid {options}"
    table.write_csv("all.csv")
    table[:2000].write_csv("history.csv")
    expected = cli(f"replay all.csv {task} --learner rls")
    small_blocks(300)
    cli(f"{first} history.csv {task} --state s" + " --learner rls" * (first == "replay"))
    command = (
        f"kafka {topic.create().words} {task} --learner rls --state s --new-source --stop-at-end"
    )
    for part in (table[1500:1999], table[1999:]):  # The first run stops among equal times.
        topic.send(part)
        result = cli(command)
    assert (result["learned"], result["skipped"]) == (3000, {"in the history": 500})
    for model, known in zip(result["models"], expected["models"], strict=True):
        assert theta(model) == pytest.approx(theta(known), rel=1e-7)


def test_a_tail_of_the_same_file_skips_nothing(cli, spawn):
    (table := feed(200))[:100].write_csv("feed.csv")
    cli("replay feed.csv --target price --features bid --state s")
    append("feed.csv", table[100:].write_csv(include_header=False))
    process = spawn("tail feed.csv --state s --checkpoint-every 10ms --json")
    until(lambda: saved_records("s") == 200)
    assert stop(process)[0]["learned"] == 200


def test_times_of_day_may_start_again(cli, spawn):
    table = feed(100).with_columns(pl.col("time").str.slice(11, 8))
    for name in ("monday.csv", "tuesday.csv"):
        table.with_columns(pl.col("bid") + len(name)).write_csv(name)
    cli("replay monday.csv --target price --features bid --no-guard --state s")
    process = spawn("tail tuesday.csv --state s --new-source --checkpoint-every 10ms --json")
    until(lambda: saved_records("s") == 200)
    assert stop(process)[0]["learned"] == 200
