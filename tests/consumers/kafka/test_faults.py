"""A topic whose partitions are out of step, or whose log is cut, loses no record in silence."""

import shutil

import numpy as np
import polars as pl
import pytest

from consumers.kafka.cluster import Cluster, TopicFacts
from tests.support import frame, saved_records, stop, until

JOIN = "--join symbol --target ret(S0) --features ret(S1),ret(S2) --bar 10s"


def quotes(count):
    random = np.random.default_rng(0)
    table = {
        "time": 1_700_000_000 + np.arange(count),
        "symbol": random.choice(["S0", "S1", "S2"], count),
    }
    return pl.DataFrame(table | {"price": 100 + np.cumsum(random.normal(0, 0.01, count))})


@pytest.mark.parametrize("task", [JOIN, "--join symbol --target S0 --features S1 --horizon 30s"])
def test_a_join_over_many_partitions_goes_by_the_records_times(cli, topic, monkeypatch, task):
    monkeypatch.setattr("consumers.kafka.topic.BLOCK_BYTES", 1)
    quotes(40_000).write_csv("feed.csv")
    expected = cli(f"replay feed.csv {task}")
    cli.run(f"publish feed.csv {topic.words} --key symbol --partition-count 6")
    assert cli(f"kafka {topic.words} {task} --stop-at-end --state s") == expected


def test_a_live_join_waits_a_moment_for_a_slow_partition_and_no_longer_for_an_idle_one(
    cli, spawn, topic
):
    (table := quotes(600)).write_csv("feed.csv")
    expected, producer = cli(f"replay feed.csv {JOIN}"), topic.create(4).producer()
    process = spawn(f"kafka {topic.words} {JOIN} --state s --checkpoint-every 10ms --json")
    until(lambda: saved_records("s") == 0)
    for number, part in enumerate(table.iter_slices(200), start=1):
        for partition in range(3):
            its = part.filter(symbol=f"S{partition}")
            topic.send(its, partition=partition, producer=producer)
        until(lambda number=number: saved_records("s") == 200 * number)
    assert stop(process)[0] == expected


@pytest.mark.parametrize("new", [800, 200])
def test_a_truncated_log_stops_the_run_and_all_that_followed_can_be_learned(
    cli, broker, topic, new
):
    """The log is put back as it was, which is what electing a stale replica does."""
    command, log = (
        f"kafka {topic.words} --target y --state s --stop-at-end",
        broker.data / f"{topic.name}-0",
    )
    topic.create().send(frame(1000))
    shutil.copytree(log, "stale")
    topic.send(frame(500, seed=1))
    assert cli(command)["records"] == 1500
    broker.stop()
    shutil.rmtree(log)
    shutil.copytree("stale", log)
    broker.start()
    topic.send(frame(new, seed=2))
    assert "back to offset 1,000, and so lost 500 records" in cli.fails(command, 1)
    assert cli(f"{command} --new-source")["records"] == cli(command)["records"] == 1500 + new


def test_a_topic_may_gain_an_id_when_its_broker_is_upgraded(cli, topic, monkeypatch):
    command, describe = f"kafka {topic.words} --target y --state s --stop-at-end", Cluster.describe
    topic.create().send(frame(50))
    with monkeypatch.context() as patch:
        patch.setattr(
            Cluster,
            "describe",
            lambda *given: {t: TopicFacts("", f.leaders) for t, f in describe(*given).items()},
        )
        cli(command)
    topic.send(frame(20))
    assert cli(command)["records"] == 70 and cli("inspect s")["position"]["topic_ids"][topic.name]
