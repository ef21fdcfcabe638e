import json
import signal
from pathlib import Path

import polars as pl
import pytest

from tests.support import frame, stop, theta, ticks, until

SYMBOLS = [f"S{number}" for number in range(18)]
TASK = "--key symbol --target price --features bid,diff(bid) --horizon 2"


def group_of(topic):
    return f"--group {topic.name}-group --brokers {topic.address}"


def records(cli, topic):
    outcome = cli.run(f"inspect {group_of(topic)} --json")
    return json.loads(outcome.out)["records"] if outcome.status == 0 else 0


def test_workers_that_join_die_and_stall_learn_and_publish_each_record_once(cli, spawn, topic):
    feed, logs = ticks(24_000, SYMBOLS), []
    feed.write_csv("feed.csv")
    expected = cli(f"replay feed.csv {TASK} --output whole.csv")
    command = (
        f"kafka {topic.create(6).name} {group_of(topic)} {TASK} --output-topic {topic.name}-out"
    )

    def join():
        logs.append(Path(f"worker{len(logs)}.log"))
        with logs[-1].open("w") as log:
            worker = spawn(
                f"{command} --session-timeout 4s --checkpoint-every 700ms --json", stderr=log
            )
        until(lambda: "Learning partition" in logs[-1].read_text())
        return worker

    def holds(worker, count):
        lines = [line for line in logs[worker].read_text().splitlines() if "holds" in line]
        return lines[-1].count(",") + 1 == count

    def progress():
        goal = min(records(cli, topic) + 300, len(feed))
        until(lambda: records(cli, topic) >= goal)

    with topic.streaming(feed, "symbol", rate=300):
        workers = [join() for _ in range(3)]
        progress()
        workers[0].kill()
        until(lambda: holds(1, 3) and holds(2, 3))
        workers.append(join())
        progress()
        workers[1].send_signal(signal.SIGSTOP)
        until(lambda: holds(2, 3) and holds(3, 3))
        progress()
        workers[1].send_signal(signal.SIGCONT)
        until(lambda: holds(2, 2) and holds(3, 2))
        progress()
    until(lambda: records(cli, topic) == len(feed))
    for worker in workers[1:]:
        stop(worker)

    merged = cli(f"inspect {group_of(topic)}")
    assert {name: merged[name] for name in expected} == expected
    published = pl.read_ndjson(
        b"\n".join(m.value for m in topic.read(f"{topic.name}-out")), infer_schema_length=None
    )
    assert published.select("partition", "offset").is_unique().all()
    by_key = [
        rows.sort("key", maintain_order=True)["prediction"]
        for rows in (published, pl.read_csv("whole.csv"))
    ]
    assert by_key[0].to_list() == by_key[1].to_list()


def test_predictions_come_out_ahead_of_the_state_and_are_not_repeated(cli, spawn, topic):
    feed, out = ticks(900, SYMBOLS), f"{topic.name}-out"
    feed.write_csv("feed.csv")
    expected = cli(f"replay feed.csv {TASK} --output whole.csv")
    whole = pl.read_csv("whole.csv")
    command = f"kafka {topic.create(1).name} {group_of(topic)} {TASK} --output-topic {out}"
    worker = spawn(f"{command} --session-timeout 4s --checkpoint-every 1h")
    topic.send(feed[:100], "symbol")
    until(lambda: records(cli, topic))
    topic.send(feed[100:600], "symbol")
    until(lambda: len(topic.read(out)) == len(whole) - 300)
    worker.kill()
    assert records(cli, topic) <= 100
    # This note is part of format 2.
    note = topic.read(f"{topic.name}-group.online-lr.state")[-1]
    assert (note.key, note.value) == (b"sent", b"[599,0,0]")

    topic.send(feed[600:], "symbol")
    result = cli(f"{command} --stop-at-end --checkpoint-every 150")
    assert result["models"] == expected["models"]
    published = [json.loads(message.value)["prediction"] for message in topic.read(out)]
    assert published == whole["prediction"].to_list()


def test_a_groups_state_can_be_predicted_from_saved_and_carried_on_alone(cli, topic, monkeypatch):
    monkeypatch.setattr("online_lr.group.changelog.PIECE_BYTES", 1500)
    feed, work = ticks(1500, SYMBOLS), f"kafka {topic.name} {group_of(topic)} --stop-at-end"
    feed.write_csv("feed.csv")
    topic.create(3).send(feed[:500], "symbol")
    assert cli(f"{work} {TASK} --checkpoint-every 50")["partitions"] == [0, 1, 2]
    topic.send(feed[500:1000], "symbol")
    assert cli(work)["records"] == 1000
    offsets = topic.admin.list_group_offsets(f"{topic.name}-group")[f"{topic.name}-group"]
    assert sum(each.offset for each in offsets.values()) == 1000

    Path("s").mkdir()
    cli(f"inspect {group_of(topic)} --save s/checkpoint-00000001.olr")
    assert cli(f"predict feed.csv {group_of(topic)}") == cli("predict s feed.csv")
    topic.send(feed[1000:], "symbol")
    assert cli(f"kafka {topic.words} --state s --stop-at-end") == cli(f"replay feed.csv {TASK}")
    assert "--learner sgd then, --learner rls now" in cli.fails(f"{work} {TASK} --learner rls")


@pytest.mark.parametrize("options", ["", "--no-intercept"])
def test_shares_of_one_rls_merge_into_the_exact_fit(cli, topic, options):
    table = frame(900).with_columns(pl.col("a") + 60_000).sort("b")
    table.write_csv("feed.csv")
    topic.create(4)
    for partition, rows in enumerate([table[:2], table[2:300], table[300:]]):
        topic.send(rows, partition=partition)
    cli(f"kafka {topic.name} {group_of(topic)} --target y --learner rls --stop-at-end {options}")
    (merged,), (exact,) = (
        cli(each)["models"]
        for each in (f"inspect {group_of(topic)}", f"refit feed.csv --target y {options}")
    )
    assert theta(merged) == pytest.approx(theta(exact), rel=1e-9)
    assert merged["standard_errors"] == pytest.approx(exact["standard_errors"], rel=1e-9)


def test_a_worker_learns_on_after_the_broker_dies_in_mid_transaction(cli, spawn, broker, topic):
    feed = ticks(900, SYMBOLS)
    feed.write_csv("feed.csv")
    worker = spawn(
        f"kafka {topic.create(2).name} {group_of(topic)} {TASK} --checkpoint-every 3s --json"
    )
    topic.send(feed[:300], "symbol")
    until(lambda: records(cli, topic) == 300)
    topic.send(feed[300:600], "symbol")
    broker.stop()
    until(
        lambda: "not taking messages" in (line := worker.stderr.readline()) or "goes back" in line
    )
    broker.start()
    topic.send(feed[600:], "symbol")
    until(lambda: records(cli, topic) == 900, 180)
    assert stop(worker)[0]["models"] == cli(f"replay feed.csv {TASK}")["models"]


def test_every_partition_is_read_as_the_first_was(cli, topic):
    topic.create(3).send(ticks(50, ["A"]).with_columns(ask=pl.col("bid") ** 2), partition=0)
    topic.send(
        ticks(50, ["B"]).select("symbol", "price", "time", ask=pl.col("bid") ** 2, bid="bid"),
        partition=1,
    )
    topic.send([b'{"heartbeat":1}'] * 3, partition=2)
    result = cli(f"kafka {topic.name} {group_of(topic)} --key symbol --target price --stop-at-end")
    assert (result["records"], result["learned"]) == (103, 100)
    a, b = (model["coefficients"] for model in result["models"])
    assert a == b


def test_a_symbol_in_two_partitions_is_reported(cli, topic):
    topic.create(2).send(ticks(50, ["A", "B"]), partition=0)
    topic.send(ticks(50, ["B", "C"]), partition=1)
    result = cli(f"kafka {topic.name} {group_of(topic)} --key symbol --target price --stop-at-end")
    assert result["split_keys"] == {"B": [0, 1]} and "partitioned by the key" in cli.messages
    assert [m["key"] for m in result["models"]] == ["A", "B (partition 0)", "B (partition 1)", "C"]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("--target y", "One sgd model"),
        ("--target ETH --features BTC --join symbol", "--join"),
        ("--target y --learner rls --features lag(x,1)", "a lag"),
        ("--target y --learner rls --features a/ema(a,5)", "a lag"),
        ("--target y --key symbol --state s", "--state cannot"),
    ],
)
def test_what_cannot_be_split_is_refused(cli, topic, options, reason):
    assert reason in cli.fails(f"kafka {topic.name} {group_of(topic)} {options}")


@pytest.mark.parametrize("typo", ["--target prize --key symbol", "--target price --key ticker"])
def test_a_mistyped_column_does_not_bind_the_group(cli, topic, typo):
    topic.create(2).send(ticks(300, SYMBOLS), "symbol")
    command = f"kafka {topic.name} {group_of(topic)} --stop-at-end"
    assert "no column" in cli.fails(f"{command} {typo}")
    assert cli(f"{command} --target price --key symbol")["records"] == 300
    assert "other settings" in cli.fails(f"{command} --target bid --key symbol")


def test_partitions_whose_messages_differ_end_with_the_same_columns(cli, topic):
    feed = ticks(400, SYMBOLS).with_columns(ask=pl.col("price") + 0.01)
    low = pl.col("symbol") < "S2"
    topic.create(2).send(feed.filter(low), "symbol", partition=0)
    topic.send(feed.filter(~low).select(feed.columns[::-1]), "symbol", partition=1)
    result = cli(f"kafka {topic.name} {group_of(topic)} --stop-at-end --target price --key symbol")
    feed.write_csv("feed.csv")
    features = ",".join(result["models"][0]["coefficients"])
    expected = cli(f"replay feed.csv --target price --key symbol --features {features}")
    assert result["models"] == expected["models"]


def test_arithmetic_without_spaces_is_read_as_in_a_replay(cli, topic):
    feed, task = ticks(300, SYMBOLS[:3]), "--key symbol --target price --features bid/ema(bid,5)"
    feed.write_csv("feed.csv")
    topic.create(2).send(feed, "symbol")
    result = cli(f"kafka {topic.name} {group_of(topic)} {task} --stop-at-end")
    assert result["models"] == cli(f"replay feed.csv {task}")["models"]


def test_predictions_name_their_topic_where_there_are_several(cli, topic):
    topic.create().send(frame(30))
    words = f"'{topic.name}*' --brokers {topic.address} --group g-{topic.name} --stop-at-end"
    cli(f"kafka {words} --target y --key @topic --output-topic out-{topic.name}")
    rows = [json.loads(each.value) for each in topic.read(f"out-{topic.name}")]
    assert [(row["topic"], row["offset"]) for row in rows] == [(topic.name, n) for n in range(30)]
