import gzip
import json
import os
import random
import signal
import threading
from contextlib import closing
from itertools import pairwise
from operator import attrgetter
from pathlib import Path
from time import sleep

import numpy as np
import polars as pl
import pytest
from cryptography.hazmat.primitives.serialization import (
    BestAvailableEncryption,
    Encoding,
    PrivateFormat,
    pkcs12,
)
from kafka import TopicPartition

from consumers.kafka import batches
from consumers.kafka.cluster import Cluster
from consumers.kafka.start import Reading
from consumers.kafka.subscription import Subscription
from consumers.kafka.topic import Topics
from online_lr.outputs.messages import Messages
from online_lr.outputs.producer import Producer
from tests.support import frame, saved_records, stop, theta, ticks, until
from tools.broker import PASSWORD, USERNAME
from tools.java import free_ports

DRAIN = "--target y --state s --stop-at-end"


def replayed(cli, table, options="--target y"):
    table.write_csv("same.csv")
    return cli(f"replay same.csv {options}")


@pytest.mark.parametrize("codec", [None, "gzip", "snappy", "lz4", "zstd"])
def test_the_bulk_reader_gives_what_the_stock_one_does(topic, codec):
    chance = random.Random(0)
    producer = topic.create().producer(compression_type=codec, transactional_id=topic.name)
    producer.init_transactions()
    for number in range(9):
        producer.begin_transaction()
        for _ in range(chance.randrange(1, 150)):
            value = chance.choice([None, b"", b"a\nb", b"x" * chance.randrange(40_000), b"plain"])
            key = chance.choice([None, b"k", b"long" * 50]) if value is not None else b"gone"
            headers, timestamp = (
                chance.choice([[], [("h", b"v")]]),
                1_800_000_000_000 - chance.randrange(10**11),
            )
            producer.send(topic.name, value, key, headers, timestamp_ms=timestamp // 2)
        producer.flush()
        producer.abort_transaction() if number % 3 == 1 else producer.commit_transaction()
    stock = topic.read()
    for skip in (0, 7):  # The second start is inside a batch.
        connection, reading = (
            {"bootstrap_servers": [topic.address]},
            Reading(Subscription((topic.name,)), stop_at_end=True),
        )
        with closing(Topics(connection, reading, None)) as source:
            position = source.start() | {"offsets": {"0": stock[skip].offset}}
        found = []
        with closing(Topics(connection, reading, position)) as source:
            while not source.finished:
                if block := source.poll(0.1):
                    texts = (
                        each.split(b"\n")[:-1] for each in (block.field("@key"), block.content)
                    )
                    found += zip(block.offsets, block.field("@timestamp"), *texts, strict=True)
        expected = [
            (m.offset, m.timestamp, m.key or b"", (m.value or b"").replace(b"\n", b" "))
            for m in stock
        ]
        assert found == expected[skip:]


def test_mangled_batches_are_never_read_out_of_bounds():
    record = bytes([22, 0, 2, 4, 2]) + b"k" + bytes([8]) + b"abcd" + bytes([0])
    table, chance = np.array([(3 * len(record), 3, 0, 0, 0, -1)]), random.Random(0)
    outcomes = set()
    for _ in range(3000):
        buffer, messages = (
            np.frombuffer(bytearray(3 * record), np.uint8),
            np.empty(3, batches.MESSAGE),
        )
        start = chance.randrange(len(buffer))
        buffer[start : start + chance.choice([1, 12])] = chance.choice([255, chance.randrange(256)])
        outcomes.add(sound := batches._locate(buffer, table, messages))
        for part in ("key", "value") if sound else ():
            assert (messages[f"{part}_at"] + messages[f"{part}_size"].clip(0) <= len(buffer)).all()
    assert outcomes == {True, False}


def test_poison_and_tombstones_are_skipped_once_with_their_offsets(cli, topic):
    table = frame(60)
    pretty = [json.dumps(row, indent=2).encode() for row in table.iter_rows(named=True)]
    topic.create().send([b"\xff not JSON", *pretty[:30], None, b"{", *pretty[30:]], key=b"k")
    result = cli(f"kafka {topic.words} {DRAIN}")
    assert "partition 0, offset 32: broken line" in cli.messages
    assert result["skipped"] == {"broken line": 2, "empty message": 1}
    assert result["models"] == replayed(cli, table)["models"]
    assert cli(f"kafka {topic.words} {DRAIN}") == result and "Skipped" not in cli.messages


@pytest.mark.parametrize("header", [True, False])
def test_csv_lines(cli, topic, header):
    topic.create().send(
        frame(40).write_csv(include_header=header).encode().splitlines(keepends=True)
    )
    columns = "" if header else "--columns a,b,c,y"
    assert cli(f"kafka {topic.words} {DRAIN} {columns}") == replayed(cli, frame(40))


def test_binary_keys_stay_distinct_and_a_binary_first_message_does_no_harm(cli, topic):
    topic.create().send([random.Random(0).randbytes(200)])
    for number in (10, 32, 200, 201):
        topic.send(
            [json.dumps(row).encode() for row in frame(5).to_dicts()], key=number.to_bytes(4)
        )
    result = cli(f"kafka {topic.words} {DRAIN} --key @key")
    assert [model["key"][-2:] for model in result["models"]] == ["0a", "20", "c8", "c9"]


def test_aborted_and_open_transactions_are_not_learned(cli, topic):
    producer, table = topic.create().producer(transactional_id=topic.name), frame(90)
    producer.init_transactions()
    for part, end in [(table[:50], "commit"), (frame(30, seed=1), "abort"), (table[50:], None)]:
        producer.begin_transaction()
        topic.send(part, producer=producer)
        if end:
            getattr(producer, f"{end}_transaction")()
    assert cli(f"kafka {topic.words} {DRAIN}")["records"] == 50
    producer.commit_transaction()
    until(lambda: len(topic.read()) == 90)
    assert cli(f"kafka {topic.words} {DRAIN}") == replayed(cli, table)


def test_the_messages_key_and_timestamp_serve_and_partitions_merge_in_time(cli, topic, monkeypatch):
    feed = ticks(9000).with_columns(time=1_700_000_000_000 + 100 * pl.int_range(9000))
    producer = topic.create(3).producer()
    for time, symbol, price, _ in feed.iter_rows():
        value = json.dumps(
            {"price": price, "padding": "x" * (400 if symbol == "AAA" else 1)}
        ).encode()
        producer.send(
            topic.name, value, symbol.encode(), partition="ABC".index(symbol[0]), timestamp_ms=time
        )
    producer.flush()
    monkeypatch.setattr("consumers.kafka.topic.BLOCK_BYTES", 1)  # Many fetches, at unequal paces.
    task = "--target AAA --features BBB,CCC"
    command = f"kafka {topic.words} --join @key --time @timestamp {task} --stop-at-end"
    expected = replayed(cli, feed, f"--join symbol {task}")
    assert cli(f"{command} --state s --checkpoint-every 1000") == expected
    cli("rollback s --to 5")
    assert cli(f"{command} --state s") == expected
    assert cli(f"{command} --state t --start 2023-11-14T22:26:40Z")["records"] == 1000
    chosen = cli(
        f"kafka {topic.words} --key @key --target price --horizon 1 --partitions 1 --stop-at-end"
    )
    assert [model["key"] for model in chosen["models"]] == ["BBB"]


def test_a_live_run_follows_new_partitions_and_publishes_and_mirrors(spawn, topic):
    topic.create().send(frame(5))
    options = f"--start latest --output-topic {topic.name}-out --mirror-group {topic.name}"
    process = spawn(
        f"kafka {topic.words} --target y --state s --checkpoint-every 50ms {options} --json"
    )
    until(lambda: saved_records("s") == 0)
    topic.send(frame(20))
    topic.admin.create_partitions({topic.name: 2})
    topic.admin.wait_for_topics([topic.name])
    until(lambda: len(topic.admin.describe_topics([topic.name])[0]["partitions"]) == 2)
    topic.send([b'{"a":1,"b":2,"c":3}'], partition=1)
    until(lambda: saved_records("s") == 21)
    assert stop(process)[0]["learned"] == 20
    rows = [json.loads(message.value) for message in topic.read(f"{topic.name}-out")]
    assert [(row["partition"], row["offset"]) for row in rows] == [
        *((0, n) for n in range(5, 25)),
        (1, 0),
    ]
    assert rows[-1]["y"] is None and rows[-1]["prediction"] > 5
    mirrored = topic.admin.list_group_offsets(topic.name)[topic.name]
    assert {place.partition: each.offset for place, each in mirrored.items()} == {0: 25, 1: 1}


def test_a_saved_offset_of_0_is_an_offset(cli, spawn, topic):
    process = spawn(f"kafka {topic.create().words} --target y --state s --start latest --json")
    until(lambda: saved_records("s") == 0)
    stop(process)
    topic.send(frame(30))
    assert cli(f"kafka {topic.words} {DRAIN} --start latest")["learned"] == 30


def test_offsets_lost_to_retention_stop_the_run(cli, topic):
    topic.create().send(frame(30))
    cli(f"kafka {topic.words} {DRAIN}")
    topic.send(frame(30, seed=1))
    topic.admin.delete_records({TopicPartition(topic.name, 0): 42})
    error = cli.fails(f"kafka {topic.words} {DRAIN}", 1)
    assert "12 records are gone" in error and "--new-source" in error
    assert cli(f"kafka {topic.words} {DRAIN} --new-source")["records"] == 48


def test_a_transactions_marker_that_left_retention_is_no_lost_record(cli, topic):
    producer = topic.create().producer(transactional_id=topic.name)
    topic.send(frame(30))
    cli(f"kafka {topic.words} {DRAIN}")
    producer.init_transactions()
    producer.begin_transaction()
    topic.send(frame(5), producer=producer)
    producer.abort_transaction()
    until(
        lambda: (
            cli(f"kafka {topic.words} {DRAIN}")
            and cli("inspect s")["position"]["offsets"] == {"0": 36}
        )
    )
    topic.admin.delete_records({TopicPartition(topic.name, 0): 36})
    assert cli(f"kafka {topic.words} {DRAIN}")["records"] == 30


@pytest.mark.parametrize("stalls", [False, True])
def test_a_recreated_topic_stops_a_running_learner_and_a_resumed_one(cli, spawn, topic, stalls):
    topic.create().send(frame(30))
    process = spawn(f"kafka {topic.words} --target y --state s --checkpoint-every 10")
    until(lambda: saved_records("s") == 30)
    process.send_signal(signal.SIGSTOP if stalls else signal.SIGCONT)
    topic.recreate().send(frame(50, seed=1))
    process.send_signal(signal.SIGCONT)
    assert "deleted" in process.communicate(timeout=60)[1] and process.returncode == 1
    assert saved_records("s") == 30
    assert "re-created" in cli.fails(f"kafka {topic.words} {DRAIN}")
    assert cli(f"kafka {topic.words} {DRAIN} --new-source")["records"] == 80


def test_a_mistyped_topic_is_not_created(cli, topic):
    topic.create()
    assert f"Did you mean {topic.name!r}" in cli.fails(
        f"kafka {topic.name}x --brokers {topic.address} {DRAIN}"
    )
    assert f"{topic.name}x" not in topic.admin.list_topics()
    assert "no partition 4" in cli.fails(f"kafka {topic.words} {DRAIN} --partitions 4")


@pytest.mark.parametrize(
    ("protocol", "options"),
    [
        ("SSL", "--tls-ca {}"),
        ("SASL_PLAINTEXT", "--sasl PLAIN"),
        ("SASL_PLAINTEXT", "--sasl SCRAM-SHA-256"),
        ("SASL_SSL", "--sasl SCRAM-SHA-512 --tls-ca {}"),
    ],
)
def test_tls_and_sasl_work_and_leak_no_secret(
    cli, broker, topic, protocol, options, monkeypatch, caplog
):
    caplog.set_level("DEBUG")
    monkeypatch.setenv("KAFKA_USERNAME", USERNAME)
    monkeypatch.setenv("KAFKA_PASSWORD", PASSWORD)
    topic.create().send(frame(30))
    address = broker.addresses[protocol]
    assert (
        cli(f"kafka {topic.name} --brokers {address} {options.format(broker.authority)} {DRAIN}")[
            "learned"
        ]
        == 30
    )
    written = [
        cli.messages.encode(),
        caplog.text.encode(),
        *(file.read_bytes() for file in Path("s").iterdir()),
    ]
    assert not any(PASSWORD.encode() in each for each in written)


def test_a_client_certificate_with_a_locked_key(cli, broker, topic, monkeypatch):
    key, _, _ = pkcs12.load_key_and_certificates(broker.store.read_bytes(), PASSWORD.encode())
    lock = BestAvailableEncryption(b"sesame")
    Path("key.pem").write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, lock))
    topic.create().send(frame(30))
    command = f"kafka {topic.name} --brokers {broker.addresses['MUTUAL']} {DRAIN} --tls-key key.pem"
    command += f" --tls-ca {broker.authority} --tls-cert {broker.authority}"
    assert "Cannot load" in cli.fails(command)
    monkeypatch.setenv("KAFKA_KEY_PASSWORD", "sesame")
    assert cli(command)["learned"] == 30


def test_a_mistyped_target_on_a_live_topic_is_an_error(spawn, topic):
    with topic.create().streaming(frame(400), rate=40):
        process = spawn(f"kafka {topic.words} --target yy --state s")
        assert process.wait(60) == 2 and "There is no column 'yy'" in process.stderr.read()


@pytest.mark.parametrize(
    ("protocol", "options", "message"),
    [
        (None, "", "nothing listens there"),
        ("SASL_PLAINTEXT", "--sasl PLAIN --username trader", "login was refused"),
        ("SASL_PLAINTEXT", "", "--sasl"),
        ("PLAINTEXT", "--sasl PLAIN --username trader", "does not take that SASL mechanism"),
        ("SSL", "--tls", "not trusted"),
        ("MUTUAL", "--tls-ca {}", "wants a client certificate"),
        ("PLAINTEXT", "--tls", "Is this a TLS port?"),
    ],
)
def test_a_connection_that_fails_says_why(cli, broker, protocol, options, message, monkeypatch):
    monkeypatch.setattr("consumers.kafka.cluster.CONNECT_SECONDS", 2)
    monkeypatch.setenv("KAFKA_PASSWORD", "not-this-one")
    address = broker.addresses.get(protocol) or f"127.0.0.1:{free_ports(1)[0]}"
    error = cli.fails(
        f"kafka ticks --brokers {address} {options.format(broker.authority)} {DRAIN}", 1
    )
    assert message in error and "not-this-one" not in cli.messages


@pytest.mark.parametrize("writer", ["write_csv", "write_ndjson", "write_parquet"])
def test_publish_and_the_offline_commands(cli, topic, writer):
    getattr(ticks(300), writer)("feed")
    assert (
        cli(f"publish feed {topic.words} --key symbol --partition-count 2 --rate 5000")["sent"]
        == 300
    )
    assert {message.key for message in topic.read()} == {b"AAA", b"BBB", b"CCC"}
    task = "--target price --key symbol"
    assert cli(f"kafka {topic.words} {task} --stop-at-end") == cli(f"replay feed {task}")
    for command in ("refit", "compare"):
        of_topic, of_file = (
            cli(f"{command} {name} {task}")["models"] for name in (topic.words, "feed")
        )
        assert list(map(theta, of_topic)) == list(map(theta, of_file))


def test_kills_and_a_broker_restart_under_a_running_producer_lose_nothing(
    cli, spawn, broker, topic
):
    table, chance = frame(30_000), random.Random(0)
    expected = replayed(cli, table, "--target y --output whole.csv")
    command = f"kafka {topic.create().words} --target y --state s --output out.csv"
    command += " --checkpoint-every 97 --json"
    with topic.streaming(table):
        for kills_left in reversed(range(5)):
            goal, process = max(saved_records("s"), 0) + chance.randrange(100, 500), spawn(command)
            until(lambda goal=goal: saved_records("s") >= goal)
            if kills_left:
                process.kill()
                process.wait()
        broker.stop(signal.SIGTERM)
        until(lambda: "does not answer" in process.stderr.readline())
        broker.start()
        until(lambda: "Kafka is back" in process.stderr.readline())
    until(lambda: saved_records("s") == len(table))
    assert stop(process)[0] == expected
    assert Path("out.csv").read_bytes() == Path("whole.csv").read_bytes()


@pytest.mark.parametrize("keyed", [True, False])
def test_bulk_sending_equals_the_stock_producer(topic, keyed):
    random = np.random.default_rng(0)
    sizes = [*random.integers(0, 200, 5000), 63, 64, 8191, 8192, 70_000, 5]
    values = [random.bytes(size) for size in sizes]
    keys = [b"k" * size if keyed else None for size in random.integers(0, 90, len(values))]
    topic.create(3 if keyed else 1)
    stock = topic.producer()
    for key, value in zip(keys, values, strict=True):
        stock.send(topic.name, value, key)
    stock.flush()
    expected = topic.read()

    starts = np.cumsum(sizes) - sizes
    messages = Messages.of(b"".join(values), starts, sizes, keys, np.arange(len(keys)))
    with closing(Cluster({"bootstrap_servers": [topic.address]})) as cluster:
        cluster.ensure(ours := f"{topic.name}-bulk", 3 if keyed else 1)
        with closing(Producer(cluster, threading.Event())) as sender:
            for start, end in pairwise([0, 3, 1000, 1005, len(values)]):
                sender.send_all(ours, messages.only(np.arange(start, end)))
            sender.flush()
    found = topic.read(ours)
    fields = attrgetter("partition", "offset", "key", "value", "headers")
    assert sorted(map(fields, found)) == sorted(map(fields, expected))
    assert all(0 <= each.timestamp - expected[0].timestamp < 600_000 for each in found)


def draining_to_a_limited_topic(topic, limit):
    topic.create().send(frame(3000))
    small = {"num_partitions": 1, "configs": {"max.message.bytes": str(limit)}}
    topic.admin.create_topics({f"{topic.name}-out": small}, wait_for_metadata=True)
    return f"kafka {topic.words} --target y --state s --stop-at-end --output-topic {topic.name}-out"


def test_batches_fit_the_topics_limit(cli, topic):
    cli(draining_to_a_limited_topic(topic, 20_000))
    offsets = [json.loads(each.value)["offset"] for each in topic.read(f"{topic.name}-out")]
    assert offsets == list(range(3000))


def test_a_refused_message_stops_the_run_before_its_checkpoint(cli, topic):
    assert "max.message.bytes" in cli.fails(draining_to_a_limited_topic(topic, 100), 1)
    assert saved_records("s") == 0


UNTIDY = {
    "table": 'Prices\n\nsym;p;note\n A ;1,5;"x;y"\nB;2,5\n\n;n/a;z\r\nA;1.234,5;\n',
    "json": '{"sym":" A ","p":1.5,"note":"x;y"}\n{"sym":"B",\n\n'
    '{"sym":null,"p":null,"note":"z"}\r\n{"sym":"A","p":1234.5,"note":null}',
}


@pytest.mark.parametrize("keyed", [True, False])
@pytest.mark.parametrize("form", UNTIDY)
def test_publish_sends_whole_records_and_counts_the_rest(cli, topic, form, keyed):
    Path("feed").write_bytes(UNTIDY[form].encode())
    result = cli(f"publish feed {topic.words} {'--key sym' * keyed}")
    assert (result["sent"], result["broken"]) == (3, 1)
    found = topic.read()
    assert [each.key for each in found] == ([b"A", None, b"A"] if keyed else [None] * 3)
    assert [json.loads(each.value) for each in found] == [
        {"sym": " A ", "p": 1.5, "note": "x;y"},
        {"sym": None, "p": None, "note": "z"},
        {"sym": "A", "p": 1234.5, "note": None},
    ]


def test_publish_sends_all_that_comes_before_the_damage(cli, topic, monkeypatch):
    monkeypatch.setattr("online_lr.inputs.files.archives.BLOCK_BYTES", 20_000)
    text = frame(5000).write_ndjson().encode().replace(b"{", b'{"note":"caf\xe9",')
    Path("feed").write_bytes(gzip.compress(text)[:-9])
    error = cli.fails(f"publish feed {topic.words}")
    notes = [json.loads(each.value)["note"] for each in topic.read()]
    assert "cut short" in error and f"before that: {len(notes):,}." in error
    assert len(notes) >= text[:-40_000].count(b"\n") and set(notes) == {"caf\ufffd"}


def test_publish_stops_cleanly_on_an_idle_pipe(spawn, topic):
    reader, writer = os.pipe()
    with open(reader), open(writer, "w", buffering=1) as pipe:
        process = spawn(f"publish - {topic.create().words} --json", stdin=reader)
        pipe.write(frame(5).write_csv())
        until(lambda: len(topic.read()) == 5)
        assert stop(process)[0]["sent"] == 5


def test_a_stop_while_the_broker_is_away_ends_without_a_traceback(spawn, broker, topic):
    frame(10_000).write_csv("feed")
    process = spawn(f"publish feed {topic.create().words} --rate 200")
    until(topic.read)
    broker.stop(signal.SIGTERM)
    try:
        sleep(0.2)  # For some messages to be left waiting.
        process.terminate()
        error = process.communicate(timeout=60)[1]
    finally:
        broker.start()
    assert process.returncode == 1 and "Cannot write to Kafka" in error and "Traceback" not in error


def test_a_user_name_without_a_login_is_refused(cli, topic):
    assert "needs --sasl" in cli.fails(f"kafka {topic.words} --username desk {DRAIN}")
