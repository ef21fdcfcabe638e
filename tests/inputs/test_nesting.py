"""Several records in a message."""

import json
import random
from pathlib import Path

import polars as pl
import pytest

from tests.support import DATA, needs_data, output, ticks

TASK = "--key symbol --target price --features bid,diff(price) --horizon 3"
SHAPES = {
    "array": lambda items: items,
    "data": lambda items: {"topic": "t", "ts": 1_700_000_000_000, "seq": 5, "data": items},
    "nested": lambda items: {"events": [{"trades": items[:1]}, {"trades": items[1:], "n": 1}]},
    "one or many": lambda items: {"data": items if items[1:] else items[0]},
}
NOISE = ['{"op":"subscribe","success":true}', '"pong"', "[]", '{"data":[],"events":[]}']


def messages(shape, count=600):
    items, chance, found = ticks(count).to_dicts(), random.Random(0), []
    while items:
        size = chance.randrange(1, 6)
        found.append(json.dumps(shape(items[:size])))
        items = items[size:]
    return found


def replayed(cli, task=TASK):
    ticks(600).write_csv("same.csv")
    return cli(f"replay same.csv {task} --output whole.csv")


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("task", [TASK, "--key symbol --target price"])
def test_each_item_is_a_record_and_control_messages_are_counted(cli, shape, task):
    lines = messages(SHAPES[shape])
    Path("feed").write_text("\n".join([*NOISE, *lines[:9], *NOISE, '{"data":[{', *lines[9:]]))
    expected, result = replayed(cli, task), cli(f"replay feed {task} --output out.csv")
    assert result["models"] == expected["models"] and output().equals(output("whole.csv"))
    assert result["skipped"] == expected["skipped"] | {"control message": 8, "broken line": 1}
    assert cli.messages.count("Warning") == 1 and "line 18: broken line" in cli.messages


@pytest.mark.parametrize("name", ["price", "data.price", "data.0.price"])
def test_a_field_goes_by_its_own_name_or_its_path(cli, name):
    Path("feed").write_text("\n".join(messages(SHAPES["data"])))
    assert cli(f"replay feed --target {name} --features data.bid")["learned"] > 500
    assert (
        cli("replay feed --target data.0.price --features data.0.bid --records none")["records"]
        < 250
    )


def test_the_envelope_is_there_for_each_record(cli):
    def wrap(items):
        return {"arg": {"venue": "XY"[len(items) % 2]}, "bid": len(items), "data": items}

    Path("feed").write_text("\n".join(lines := messages(wrap)))
    result = cli("replay feed --target price --features bid,message.bid --key arg.venue --no-guard")
    odd = sum(size for line in lines if (size := json.loads(line)["bid"]) % 2)
    assert [model["learned"] for model in result["models"]] == [600 - odd, odd]


def test_an_order_book_stays_one_record_and_doubt_names_the_option(cli):
    def book(items):
        return {
            side: [{"price": each[name]} for each in items]
            for side, name in [("bids", "bid"), ("asks", "price")]
        }

    Path("feed").write_text("\n".join(lines := messages(book)))
    assert cli("replay feed --target asks.0.price --features bids.0.price")["records"] == len(lines)
    assert "--records" in cli.fails("replay feed --target price --horizon 1")
    assert cli("replay feed --target price --horizon 1 --records asks")["records"] == 600
    assert "are: bids, asks" in cli.fails("replay feed --target price --records trades")


@pytest.mark.parametrize(
    "wrap", [lambda change: change, lambda change: {"schema": {}, "payload": change}]
)
def test_debeziums_envelope_gives_the_rows_own_fields(cli, wrap):
    changes = [
        {"before": None, "after": row, "source": {"lsn": n, "txId": n * n}, "op": "c", "ts_ms": 1}
        for n, row in enumerate([*ticks(600).to_dicts(), None])
    ]
    Path("feed").write_text("\n".join(json.dumps(wrap(change)) for change in changes))
    task = "--key symbol --target price"
    assert cli(f"replay feed {task}")["models"] == replayed(cli, task)["models"]


def test_a_checkpoint_may_fall_inside_a_message(cli, topic):
    lines, expected = messages(SHAPES["nested"]), replayed(cli)
    Path("feed").write_text("\n".join(lines))
    topic.create(3)
    for partition, symbol in enumerate(["AAA", "BBB", "CCC"]):
        its = ticks(600).filter(symbol=symbol).iter_slices(9)
        topic.send([json.dumps(part.to_dicts()).encode() for part in its], partition=partition)
    for state, source in {"s": "replay feed", "t": f"kafka {topic.words} --stop-at-end"}.items():
        command = f"{source} {TASK} --state {state} --checkpoint-every 2"
        assert cli(command) == expected
        for _ in range(4):
            kept = cli(f"inspect {state} --history")["history"]
            cli(f"rollback {state} --to {random.Random(len(kept)).choice(kept[-9:-1])['number']}")
            assert cli(command.replace("every 2", "every 1")) == expected


def test_a_heartbeat_is_no_error_but_a_null_price_is(cli):
    lines = [json.dumps(row) for row in ticks(50).to_dicts()]
    Path("feed").write_text("\n".join([*['{"type":"heartbeat"}'] * 150, *lines, '{"bid":null}']))
    result = cli("replay feed --target price --features bid --no-guard")
    assert result["skipped"] == {"control message": 150, "missing value": 1}


def test_where_can_leave_records_out(cli):
    ticks(300).write_csv("feed.csv")
    result = cli(
        "replay feed.csv --target price --key symbol --where symbol!=AAA --where 'symbol != CCC'"
    )
    assert [model["key"] for model in result["models"]] == ["BBB"]


@needs_data
def test_three_exchanges_shapes_give_one_model(cli):
    names = {"alpaca": "p s S", "bybit": "p v s", "coinbase": "price size product_id"}
    found = []
    for exchange, columns in names.items():
        options = "--target {} --features {} --key {} --half-life 1s".format(*columns.split())
        result = cli(f"replay {DATA}/messages/{exchange}_style.jsonl {options}")
        found.append([(m["learned"], m["intercept"], m["rmse"]) for m in result["models"]])
    assert found[0] == found[1] == found[2] and result["records"] > 40


@pytest.mark.parametrize("shape", [None, *SHAPES])
def test_every_way_of_reading_a_message_agrees(cli, monkeypatch, shape):
    """By polars, by types, and one at a time."""
    chance = random.Random(0)
    odd = [
        None,
        "1.5",
        " 2",
        "1e3",
        "1,5",
        "nan",
        "",
        True,
        [1],
        {"a": 1},
        10**25,
        1e40,
        -0.0,
        7,
        "0x1",
    ]
    items = [
        {n: chance.choice(odd) if chance.random() < 0.04 else v for n, v in row.items()}
        for row in ticks(1500).to_dicts()
    ]
    parts = [SHAPES[shape](items[at : at + 3]) for at in range(0, 1500, 3)] if shape else items
    Path("feed").write_text("\n".join(map(json.dumps, parts)))
    found = []
    for few, typed in [(0, True), (10**6, True), (0, False)]:
        monkeypatch.setattr("online_lr.inputs.formats.cells.FEW", few)
        monkeypatch.setattr("online_lr.inputs.formats.arrays.FEW_BYTES", 1000 * few + 20)
        if not typed:
            for module in ("cells", "arrays"):
                monkeypatch.setattr(
                    f"online_lr.inputs.formats.{module}.Typed", lambda *_, **__: None
                )
            monkeypatch.setattr(
                "online_lr.inputs.formats.json_lines._read", lambda *_: pl.DataFrame()["x"]
            )
        found.append(
            (cli(f"replay feed {TASK} --time time --output out.csv"), Path("out.csv").read_text())
        )
    assert found[0] == found[1] == found[2]


@pytest.mark.parametrize("more", ["", "--records trades"])
def test_records_in_another_layout_are_bad_ones_and_no_heartbeats(cli, more):
    flat = [{"x": n, "y": 2 * n} for n in range(30)]
    messages = [*flat, {"subscribed": ["x", "y"]}, *({"trades": [each]} for each in flat)]
    Path("feed").write_text("".join(json.dumps(each) + "\n" for each in messages))
    result = cli(f"replay feed --target y --features x --rejects bad.csv {more}")
    assert result["skipped"] == {"control message": 1, "other layout": 30}
    assert Path("bad.csv").read_text().count("other layout") == 30


def test_a_feed_that_stops_having_the_columns_gets_a_warning(cli):
    messages = [{"x": n, "y": 2 * n} if n < 300 else {"a": n, "b": n} for n in range(600)]
    Path("feed").write_text("".join(json.dumps(each) + "\n" for each in messages))
    assert "300 messages have none" in cli.run("replay feed --target y --features x").err
