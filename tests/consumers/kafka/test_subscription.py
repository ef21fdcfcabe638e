"""Many topics, by lists and patterns."""

import json
from contextlib import closing

import pytest

from tests.group.test_group import records
from tests.support import saved_records, stop, ticks, until
from tests.topics import Topic

TASK = "--target price --features bid --horizon 2"


def send(topic, feed, symbol):
    with closing(Topic(topic.address, f"{topic.name}.{symbol}")) as its:
        if its.name not in its.admin.list_topics():
            its.create()
        its.send(feed.filter(symbol=symbol).drop("symbol"))


def by_symbol(result):
    return [model | {"key": model["key"][-3:]} for model in result["models"]]


@pytest.fixture
def feed(cli):
    (table := ticks(900)).write_csv("feed.csv")
    return table


def test_a_list_may_grow_and_a_pattern_takes_later_topics(cli, spawn, topic, feed):
    name, options = topic.name, f"--brokers {topic.address} --key @topic {TASK} --state s"
    send(topic, feed[:300], "AAA")
    send(topic, feed[:300], "BBB")
    cli(f"kafka {name}.AAA {options} --stop-at-end")
    assert len(cli(f"kafka {name}.AAA {name}.BBB {options} --stop-at-end")["models"]) == 2
    process = spawn(
        f"kafka {name}.* {options} --checkpoint-every 50ms --output-topic {name}.out --json"
    )
    for symbol, rows in {"AAA": feed[300:], "BBB": feed[300:], "CCC": feed}.items():
        send(topic, rows, symbol)
    until(lambda: saved_records("s") == 900)
    topic.admin.delete_topics([f"{name}.CCC"])
    until(lambda: "was deleted" in process.stderr.readline())
    assert by_symbol(stop(process)[0]) == cli(f"replay feed.csv --key symbol {TASK}")["models"]
    assert {json.loads(each.value)["topic"][-3:] for each in topic.read(f"{name}.out")} == {
        "AAA",
        "BBB",
        "CCC",
    }


def test_a_join_over_topics_and_refit(cli, topic, feed):
    (feed := feed.unique("time", maintain_order=True)).write_csv("feed.csv")
    for symbol in ("AAA", "BBB", "CCC"):
        send(topic, feed, symbol)
    task = f"--join @topic --target {topic.name}.AAA --features {topic.name}.BBB"
    (ours,) = cli(f"refit {topic.name}.* --brokers {topic.address} {task}")["models"]
    (expected,) = cli("refit feed.csv --join symbol --target AAA --features BBB")["models"]
    assert (ours["intercept"], ours["learned"]) == (expected["intercept"], expected["learned"])
    assert "no topic" in cli.fails(f"refit {topic.name}x* --brokers {topic.address} {task}")


def test_a_group_shares_the_topics_of_a_pattern(cli, spawn, topic, feed):
    send(topic, feed, "BBB")
    group = f"--group {topic.name}-group --brokers {topic.address}"
    command = f"kafka {topic.name}* {group} --key @topic {TASK} --checkpoint-every 200ms --json"
    cli(f"{command} --stop-at-end")
    worker = spawn(command)
    until(lambda: "Learning" in worker.stderr.readline())
    send(topic, feed, "AAA")
    send(topic, feed, "CCC")
    until(lambda: records(cli, topic) == 900)
    stop(worker)
    merged = cli(f"inspect {group}")
    assert by_symbol(merged) == cli(f"replay feed.csv --key symbol {TASK}")["models"]
    assert f"{topic.name}.CCC:0" in merged["position"]["offsets"]


def test_headers_are_columns(cli, topic, feed):
    producer = topic.create(2).producer()
    for time, symbol, price, bid in feed.iter_rows():
        headers = [
            ("other", b"x" * (time % 300)),
            ("symbol", symbol.encode()),
            ("bid", b"%r" % bid),
        ]
        value = json.dumps({"price": price}).encode()
        producer.send(topic.name, value, symbol.encode(), headers)
    producer.send(topic.name, b'{"price":1}')
    producer.flush()
    command = f"kafka {topic.words} --stop-at-end --target price --features @header.bid --key"
    assert "'@header.symbol'" in cli.fails(f"{command} @header.symbl")
    ours, expected = (
        cli(f"{command} @header.symbol"),
        cli("replay feed.csv --target price --key symbol"),
    )
    assert [m["intercept"] for m in ours["models"]] == [m["intercept"] for m in expected["models"]]
    assert ours["skipped"]["missing value"] == 1
