from contextlib import closing

import pytest

from tests.support import frame, saved_records, stop, until
from tests.topics import Topic
from tools.clusters import OldBroker


@pytest.fixture(scope="module")
def cluster(has_java, tmp_path_factory):
    with OldBroker(tmp_path_factory.mktemp("old")) as running:
        yield running


def test_a_lone_run_on_kafka_2_7_resumes_and_publishes(cli, spawn, topic):
    (table := frame(600)).write_csv("feed.csv")
    topic.create().send(table[:300])
    command = f"kafka {topic.words} --target y --state s --output-topic out --checkpoint-every 100"
    cli(f"{command} --stop-at-end")
    process = spawn(f"{command} --json")
    topic.send(table[300:])
    until(lambda: saved_records("s") == 600)
    assert stop(process)[0] == cli("replay feed.csv --target y") and len(topic.read("out")) == 600
    assert cli("inspect s")["position"]["topic_ids"] == {topic.name: ""}


def test_so_does_a_group(cli, cluster):
    frame(300).write_csv("feed.csv")
    with closing(Topic(cluster.address, "for-a-group")) as topic:
        cli(f"publish feed.csv {topic.words} --partition-count 2")
        command = f"kafka {topic.words} --group desk --target y --learner rls --stop-at-end"
        assert cli(command)["learned"] == cli(command)["learned"] == 300
