"""Brokers that restart, hang, lose partitions, hold to ACLs and enforce quotas."""

import json
import signal
import time
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pytest
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
)

from tests.group.test_group import SYMBOLS, TASK, group_of, records
from tests.pipeline.test_health import metric
from tests.support import frame, saved_records, stop, ticks, until
from tools.broker import PASSWORD, USERNAME
from tools.java import free_ports


@pytest.fixture
def login(cluster, monkeypatch):
    monkeypatch.setenv("KAFKA_PASSWORD", PASSWORD)
    return f"--brokers {cluster.login_address} --sasl PLAIN --username {USERNAME}"


def allow(topic, kind, name, operations, match="LITERAL"):
    resource = ResourcePattern(ResourceType[kind], name, ACLResourcePatternType[match])
    rights = [ACLOperation[each] for each in operations.split()]
    acls = [ACL(f"User:{USERNAME}", "*", r, ACLPermissionType.ALLOW, resource) for r in rights]
    assert not topic.admin.create_acls(acls)["failed"]


def allow_a_group(topic):
    """What docs/feeds.md lists, less what it calls optional."""
    group = f"{topic.name}-group"
    allow(topic, "TOPIC", topic.name, "READ")
    allow(topic, "TOPIC", f"{topic.name}-out", "WRITE CREATE")
    allow(topic, "TOPIC", f"{group}.online-lr.", "READ WRITE CREATE", "PREFIXED")
    allow(topic, "GROUP", group, "READ")
    allow(topic, "TRANSACTIONAL_ID", f"{group}.online-lr.", "WRITE", "PREFIXED")
    time.sleep(0.5)  # For all the brokers to hear of it.


def is_in_sync(topic):
    try:
        described = topic.admin.describe_topics()
    except Exception:
        return False
    parts = [part for each in described for part in each["partitions"]]
    return all(len(part["isr_nodes"]) == len(part["replica_nodes"]) for part in parts)


@contextmanager
def stopped(broker, topic, how=signal.SIGTERM):
    broker.stop(how)
    try:
        yield
    finally:
        broker.start()
        until(lambda: is_in_sync(topic))


def assert_published_once(topic, expected):
    lines = b"\n".join(message.value for message in topic.read(f"{topic.name}-out"))
    published = pl.read_ndjson(lines, infer_schema_length=None)
    by_key = [rows.sort("key", maintain_order=True) for rows in (published, pl.read_csv(expected))]
    assert by_key[0]["prediction"].to_list() == by_key[1]["prediction"].to_list()


def test_a_group_through_a_rolling_restart_and_a_kill(cli, spawn, cluster, topic, login):
    (feed := ticks(30_000, SYMBOLS)).write_csv("feed.csv")
    expected = cli(f"replay feed.csv {TASK} --output whole.csv")
    allow_a_group(topic.create(4))
    command = f"kafka {topic.name} --group {topic.name}-group {login} {TASK} --json"
    command += f" --output-topic {topic.name}-out --checkpoint-every 1s"

    def join(name):
        with Path(name).open("w") as log:
            return spawn(command, stderr=log)

    def progress():
        goal = min(records(cli, topic) + 300, len(feed))
        until(lambda: records(cli, topic) >= goal)

    with topic.streaming(feed, "symbol", rate=200):
        workers = [join("a.log"), join("b.log")]
        for number, broker in enumerate(cluster.brokers):
            progress()
            with stopped(broker, topic):
                progress()
            if number == 1:
                workers.pop(0).kill()
                workers.append(join("c.log"))
    until(lambda: records(cli, topic) == len(feed))
    for worker in workers:
        stop(worker)
    merged = cli(f"inspect {group_of(topic)}")
    assert {name: merged[name] for name in expected} == expected
    assert_published_once(topic, "whole.csv")


def test_a_missing_right_is_named(cli, topic, login):
    command = f"kafka {topic.create().name} {login} --target y --stop-at-end"
    assert "may not read the topic" in cli.fails(command)
    allow(topic, "TOPIC", topic.name, "READ")
    topic.send(frame(30))
    assert cli(command)["learned"] == 30
    assert f"{topic.name}-out" in cli.fails(f"{command} --output-topic {topic.name}-out")
    allow(topic, "TOPIC", "few.online-lr.", "READ WRITE CREATE", "PREFIXED")
    assert "lacks a right on the Group" in cli.fails(f"{command} --group few --learner rls", 1)


def test_a_lone_run_outlasts_a_restart_and_a_hang(cli, spawn, cluster, topic):
    (feed := ticks(1500)).write_csv("feed.csv")
    (port,), task = free_ports(1), "--key symbol --target price"
    producer = topic.create_on([[0, 1, 2], [1, 2, 0], [2, 0, 1]]).producer(request_timeout_ms=3000)
    process = spawn(
        f"kafka {topic.words} {task} --state s --checkpoint-every 50ms --metrics-port {port} "
        f"--output-topic {topic.name}-out --json"
    )

    def send(number):
        for partition, symbol in enumerate(["AAA", "BBB", "CCC"]):
            its = feed.slice(300 * number, 300).filter(symbol=symbol)
            topic.send(its, partition=partition, producer=producer)
        until(lambda: saved_records("s") == 300 * (number + 1) and metric(port, "source_up"), 40)

    send(0)
    with stopped(cluster.brokers[0], topic):
        send(1)
    send(2)
    cluster.brokers[1].send(signal.SIGSTOP)
    try:
        for attempt in range(3):  # Each begins at an address of its own choosing.
            assert (
                cli(f"kafka {topic.words} {task} --stop-at-end --state {attempt}")["records"] == 900
            )
        send(3)
    finally:
        cluster.brokers[1].send(signal.SIGCONT)
    until(lambda: is_in_sync(topic))
    send(4)
    assert stop(process)[0] == cli(f"replay feed.csv {task}")


def test_an_offline_partition_holds_up_no_other(cli, spawn, cluster, topic):
    topic.create_on([[0], [1]], **{"min.insync.replicas": "1"}).send(frame(30), partition=0)
    topic.send(frame(20), partition=1)
    command = f"kafka {topic.words} --target y --checkpoint-every 50ms --json --state"
    with stopped(cluster.brokers[1], topic):
        process = spawn(f"{command} live")
        assert "No broker serves" in cli.fails(f"{command} s --stop-at-end", 1)
        assert saved_records("s") == saved_records("live") == 30
    until(lambda: saved_records("live") == 50, 20)
    assert f"No broker serves {topic.name}, partition 1" in stop(process)[1]
    assert cli(f"{command} s --stop-at-end")["records"] == 50


def test_an_unclean_election_stops_the_run_and_all_that_followed_can_be_learned(
    cli, cluster, topic
):
    unsafe = {"min.insync.replicas": "1", "unclean.leader.election.enable": "true"}
    topic.create_on([[0, 1]], **unsafe).send(frame(1000))
    command = f"kafka {topic.words} --target y --state s --stop-at-end"
    cluster.brokers[1].stop(signal.SIGTERM)
    topic.send(frame(500, seed=1))
    assert cli(command)["records"] == 1500
    with stopped(cluster.brokers[0], topic):
        cluster.brokers[1].start()
        topic.send(frame(800, seed=2))
    assert "back to offset 1,000, and so lost 500 records" in cli.fails(command, 1)
    assert cli(f"{command} --new-source")["records"] == 2300


def test_a_group_publishes_the_records_that_reuse_a_cut_logs_offsets(cli, spawn, cluster, topic):
    """The log is cut between its checkpoint and its last prediction, while the worker is dead."""
    unsafe = {"min.insync.replicas": "1", "unclean.leader.election.enable": "true"}
    topic.create_on([[0, 1]], **unsafe).send(frame(100)[:60])
    group, out = f"{topic.name}-group", f"{topic.name}-out"
    command = f"kafka {topic.words} --target y --learner rls --group {group} --output-topic {out}"
    assert cli(f"{command} --stop-at-end")["records"] == 60
    topic.send(frame(100)[60:])
    cluster.brokers[1].stop(signal.SIGTERM)
    worker = spawn(f"{command} --session-timeout 6s --checkpoint-every 1h")
    until(lambda: len(topic.read(out)) == 100, 60)  # A worker's first records are checkpointed.
    topic.send(frame(50, seed=1))
    until(lambda: len(topic.read(out)) == 150, 60)
    worker.kill()
    with stopped(cluster.brokers[0], topic):
        cluster.brokers[1].start()
        topic.send(new := frame(80, seed=2))
    assert cli(f"{command} --stop-at-end")["records"] == 180
    assert [json.loads(each.value)["y"] for each in topic.read(out)[150:]] == new["y"].to_list()


def test_a_group_drains_a_backlog_under_a_quota(cli, spawn, cluster, topic, login):
    ticks(50_000, SYMBOLS).write_csv("feed.csv")
    cli(f"replay feed.csv {TASK} --output whole.csv")
    cli(f"publish feed.csv {topic.words} --key symbol --partition-count 3")
    allow_a_group(topic)
    with cluster.quota(USERNAME, 200_000):
        command = f"kafka {topic.name} --group {topic.name}-group {login} {TASK} --stop-at-end"
        out, err = spawn(f"{command} --output-topic {topic.name}-out --json").communicate(
            timeout=200
        )
    assert "to its quota" in err and "goes back" not in err, err
    assert json.loads(out)["records"] == 50_000
    assert_published_once(topic, "whole.csv")
