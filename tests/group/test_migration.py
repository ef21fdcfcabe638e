"""A group whose topics were written in any format carries on."""

import json
from pathlib import Path

import polars as pl
import pytest

from online_lr.checkpoint import format
from tests.support import theta

GOLDEN = Path(__file__).parents[1] / "checkpoint" / "golden"
TOPICS = {1: GOLDEN / "group-topics", 2: GOLDEN / "format-2" / "group-topics"}
"""What each format wrote to a group's two topics on reading the first half of feed.csv, with a
partition for each symbol and one left empty; and its result after the second half."""


@pytest.mark.parametrize(("version", "folder"), TOPICS.items())
def test_it_opens_whole_and_carries_on(cli, topic, version, folder):
    feed, group = pl.read_csv(GOLDEN / "feed.csv"), f"{topic.name}-group"
    words = f"--group {group} --brokers {topic.address}"
    topic.create(4)
    for partition, symbol in enumerate(["AAA", "BBB", "CCC"]):
        topic.send(feed.filter(symbol=symbol), "symbol", partition)
    names = {  # As the release made them.
        "state": {"num_partitions": 4, "configs": {"cleanup.policy": "compact"}},
        "registry": {"num_partitions": 1, "configs": {"retention.ms": "-1"}},
    }
    topic.admin.create_topics(
        {f"{group}.online-lr.{name}": how for name, how in names.items()},
        wait_for_metadata=True,
    )
    # The positions must name this broker's topic, which is new in every run.
    identity = {"topic": topic.name, "cluster_id": topic.admin.describe_cluster()["cluster_id"]}
    topic_id = str(topic.admin.describe_topics([topic.name])[0]["topic_id"])
    identity |= {"topic_id": topic_id} if version == 1 else {"topic_ids": {topic.name: topic_id}}
    producer = topic.producer()
    for partition in range(4):
        document = format.decode((folder / f"state-{partition}.olr").read_bytes())
        document.state["position"] |= identity
        data = b"".join(format.encode(document))
        producer.send(f"{group}.online-lr.state", data, b"0", partition=partition)
    for line in (folder / "registry.jsonl").read_text().splitlines():
        producer.send(f"{group}.online-lr.registry", line.replace("golden-in", topic.name).encode())
    producer.flush()

    expected = json.loads((folder / "results.json").read_text())
    saved = cli(f"inspect {words}")
    assert "other settings" in cli.fails(f"kafka {topic.name} {words} --target bid --key symbol")
    resumed = cli(f"kafka {topic.name} {words} --stop-at-end")
    assert (saved["format"], cli(f"inspect {words}")["format"]) == (version, format.VERSION)
    for result, known in zip((saved, resumed), expected, strict=True):
        assert [result[n] for n in ("records", "learned")] == [known["records"], known["learned"]]
        for model, other in zip(result["models"], known["models"], strict=True):
            assert theta(model) == pytest.approx(theta(other), rel=1e-9)
