"""A group refuses topics that would lose its state, and never takes lost state for a new start."""

import pytest

from tests.group.test_group import SYMBOLS, TASK, group_of
from tests.pipeline.test_health import metric
from tests.support import stop, ticks, until
from tests.topics import Topic
from tools.java import free_ports


def worker(topic):
    return f"kafka {topic.name} {group_of(topic)} {TASK}"


@pytest.mark.parametrize(
    ("suffix", "config"), [("state", "cleanup.policy"), ("registry", "retention.ms")]
)
def test_a_topic_that_would_delete_the_state_is_refused(cli, topic, suffix, config):
    own = Topic(topic.create().address, f"{topic.name}-group.online-lr.{suffix}")
    own.create(**{"retention.ms": "604800000"}).close()
    assert f"Set {config}=" in cli.fails(worker(topic))


def test_lost_state_is_not_taken_for_a_new_group(cli, topic):
    topic.create().send(ticks(300), "symbol")
    cli(f"{worker(topic)} --stop-at-end")
    topic.admin.delete_topics([state := f"{topic.name}-group.online-lr.state"])
    until(lambda: state not in topic.admin.list_topics())
    assert "up to offset 300, but its checkpoint has gone" in cli.fails(
        f"{worker(topic)} --stop-at-end"
    )


def test_a_session_timeout_that_the_brokers_refuse_is_explained(cli, topic):
    error = cli.fails(f"{worker(topic.create())} --session-timeout 300ms")
    assert "group.min.session.timeout.ms" in error


def test_a_worker_stops_when_its_topic_is_deleted_and_does_not_make_it_again(spawn, topic):
    topic.create(2).send(ticks(300), "symbol", producer=(producer := topic.producer()))
    producer.close()  # Or it would make the topic again itself.
    process = spawn(worker(topic))
    until(lambda: "Learning partition" in process.stderr.readline())
    topic.admin.delete_topics([topic.name])
    assert process.wait(60) and topic.name not in topic.admin.list_topics()


def test_counters_only_rise_and_an_empty_partition_does_not_age_the_checkpoint(spawn, topic):
    (port,), seen = free_ports(1), [0]
    command = f"{worker(topic.create(4))} --checkpoint-every 500ms --json"

    def look():
        seen.append(metric(port, "records_total"))
        return seen[-1]

    first = spawn(f"{command} --metrics-port {port}")
    with topic.streaming(ticks(4000, SYMBOLS[:2]), "symbol", rate=200):
        until(lambda: look() > 1500)
        assert metric(port, "checkpoint_age_seconds") < 4
        second = spawn(command)
        until(lambda: "Learning partition" in second.stderr.readline())
        stop(second)
    until(lambda: look() == 4000)
    stop(first)
    assert seen == sorted(seen)
