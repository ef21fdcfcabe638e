"""The same records give the same model in any format. confluent-kafka writes the messages."""

import base64
import io
import json
import random
import subprocess
import sys
import urllib.request
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import fastavro
import numpy as np
import polars as pl
import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from online_lr.inputs.schemas import codec
from online_lr.inputs.schemas.decoder import Decoded
from tests.http_server import serving
from tests.support import frame, saved_records, stop, ticks, until

TASK = "--key symbol --target price --features quote.bid,diff(price) --horizon 5s"
QUOTE = {"type": "record", "name": "Quote", "fields": [{"name": "bid", "type": ["null", "double"]}]}
PROTO = {
    "quote.proto": 'syntax = "proto3"; package m; message Quote { optional double bid = 1; }',
    "tick.proto": """syntax = "proto3"; package m;
        import "quote.proto"; import "google/protobuf/timestamp.proto";
        enum Symbol { AAA = 0; BBB = 1; CCC = 2; }
        message Tick {
            google.protobuf.Timestamp time = 1; Symbol symbol = 2;
            double price = 3; Quote quote = 4;
        }
        message Ticks { string venue = 1; repeated Tick ticks = 2; }""",
}


def record(**fields):
    return {
        "type": "record",
        "name": "Tick",
        "fields": [{"name": n, "type": t} for n, t in fields.items()],
    }


def tick_schema(quote=QUOTE, **more):
    return record(
        time={"type": "long", "logicalType": "timestamp-millis"},
        symbol=["null", {"type": "enum", "name": "Symbol", "symbols": ["AAA", "BBB", "CCC"]}],
        price={"type": "bytes", "logicalType": "decimal", "precision": 18, "scale": 6},
        quote=quote,
        **more,
    )


def rows(count):
    start = datetime(1970, 1, 1, tzinfo=UTC)
    return [
        {
            "time": start + timedelta(milliseconds=t),
            "symbol": s,
            "price": round(p, 6),
            "quote": {"bid": None if n % 97 == 5 else b},
        }
        for n, (t, s, p, b) in enumerate(ticks(count).iter_rows())
    ]


def plain(row):
    return row | {"time": row["time"].isoformat().replace("+00:00", "Z")}


def exact(row):
    return row | {"price": Decimal(f"{row['price']:.6f}")}


def replayed(cli, table, more=""):
    flat = [plain(row) | {"quote.bid": row["quote"]["bid"]} for row in table]
    pl.DataFrame(flat).drop("quote").write_csv("same.csv")
    return cli(f"replay same.csv {TASK} {more}")


def message_class(name):
    for file, text in PROTO.items():
        Path(file).write_text(text)
    compiler = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "--include_imports"]
    subprocess.run([*compiler, "--descriptor_set_out=set", "tick.proto"], check=True)
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString(Path("set").read_bytes()).file:
        pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def serialized(form, table, registry, topic):
    client = SchemaRegistryClient({"url": registry.url})
    context = SerializationContext(topic.name, MessageField.VALUE)
    several = [table[at : at + 7] for at in range(0, len(table), 7)]
    if form == "arrays":
        return [json.dumps({"data": [*map(plain, part)]}).encode() for part in several]
    if form == "json-schema":
        write = JSONSerializer(
            json.dumps(
                {
                    "$schema": "http://json-schema.org/draft-07/schema#",
                    "title": "Tick",
                    "type": "object",
                }
            ),
            client,
        )
        return [write(plain(row), context) for row in table]
    if form.startswith("protobuf"):
        kind = message_class("m.Ticks" if "arrays" in form else "m.Tick")
        items = [{"ticks": part} for part in several] if "arrays" in form else table
        write = ProtobufSerializer(kind, client)
        return [write(kind(**each), context) for each in items]
    # The schema refers to another, and gains fields twice. polars cannot read the last.
    client.register_schema("quote", Schema(json.dumps(QUOTE), "AVRO"))
    references = [SchemaReference("Quote", "quote", 1)]
    additions = [{}, {"note": "string"}, {"tags": {"type": "map", "values": "int"}}]
    schemas = [Schema(json.dumps(tick_schema("Quote", **a)), "AVRO", references) for a in additions]
    writers = [AvroSerializer(client, schema) for schema in schemas]
    return [
        writers[3 * n // len(table)](exact(row) | {"note": "é", "tags": {"a": 1}}, context)
        for n, row in enumerate(table)
    ]


@pytest.mark.parametrize("form", ["arrays", "json-schema", "avro", "protobuf", "protobuf arrays"])
def test_each_format_gives_the_bits_of_csv_through_a_kill(cli, spawn, topic, registry, form):
    expected = replayed(cli, table := rows(1400), "--output whole.csv")
    messages = serialized(form, table, registry, topic)
    command = f"kafka {topic.create().words} --schema-registry {registry.url} {TASK} --state s"
    command += " --checkpoint-every 101 --output out.csv"
    topic.send(messages[: len(messages) // 2])
    process = spawn(command)
    until(lambda: saved_records("s") >= 303)
    process.kill()
    process.wait()
    topic.send(messages[len(messages) // 2 :])
    assert cli(f"{command} --stop-at-end") == expected
    assert Path("out.csv").read_text() == Path("whole.csv").read_text()


@pytest.mark.parametrize("form", ["avro", "protobuf"])
def test_one_bad_message_costs_only_itself(cli, topic, registry, form):
    good = serialized(form, table := rows(300), registry, topic)
    bad = [good[0][:-3], good[1] + b"\xff", b"\0\xff\0\0\0abc", b"junk", good[2][:6] + b"\xff" * 12]
    topic.create().send([*bad[:2], *good[:50], *bad[2:], None, *good[50:]], key=b"k")
    result = cli(f"kafka {topic.words} --schema-registry {registry.url} {TASK} --stop-at-end")
    assert (result["skipped"]["broken line"], result["skipped"]["empty message"]) == (5, 1)
    assert "offset 0: broken line: does not fit its schema" in cli.messages
    assert "panicked" not in cli.messages and result["models"] == replayed(cli, table)["models"]
    assert "Give --schema-registry" in cli.fails(f"refit {topic.words} {TASK}")


def test_the_bulk_reading_of_mangled_avro_is_that_of_fastavro(capfd):
    schema = tick_schema(
        ["null", QUOTE], on="boolean", day={"type": "int", "logicalType": "date"}, note="string"
    )
    avro, chance, bodies = codec.Schema(json.dumps(schema)).codec(), random.Random(0), []
    for row in rows(3000):
        body = bytearray(avro.encode(exact(row) | {"on": True, "day": 19000, "note": ""}))
        at = chance.randrange(len(body))
        body[at : at + chance.randrange(2)] = chance.randbytes(chance.randrange(2))
        bodies.append(bytes(body))
    sizes = np.array([len(body) for body in bodies])
    spans = np.frombuffer(bytearray().join(bodies), np.uint8), sizes.cumsum() - sizes, sizes
    decoded = Decoded(spans, [(avro, np.arange(len(bodies)), 0)])
    values, texts, doubtful = decoded.columns([("price",)], [("time",), ("symbol",), ("day",)])
    assert 500 < doubtful.sum() < 2500 and "panicked" not in capfd.readouterr().err
    for at in np.flatnonzero(~doubtful).tolist():
        alone = json.loads(decoded.line(at))
        assert float(alone["price"]) == values[at, 0]
        assert [alone[name] for name in ("time", "symbol", "day")] == [each[at] for each in texts]


def test_plain_messages_by_a_schema_file(cli, topic):
    expected, kind = replayed(cli, table := rows(200)), message_class("m.Tick")
    command = f"kafka {topic.create(2).words} {TASK} --stop-at-end --fresh --partitions"
    Path("tick.avsc").write_text(json.dumps(tick_schema("Quote")))
    Path("Quote.avsc").write_text(json.dumps(QUOTE))
    for row in table:
        fastavro.schemaless_writer(body := io.BytesIO(), tick_schema(), exact(row))
        row["avro"] = body.getvalue()
    topic.send([row.pop("avro") for row in table], partition=0)
    topic.send([kind(**row).SerializeToString() for row in table], partition=1)
    assert (
        cli(f"{command} 0 --schema tick.avsc")
        == cli(f"{command} 1 --schema tick.proto#Tick")
        == expected
    )
    assert "Give their --schema" in cli.fails(f"{command} 0")
    assert "does not fit its schema" in cli.fails(f"{command} 1 --schema tick.avsc")
    Path("bad.proto").write_text("message {")
    assert "Cannot use the schema bad.proto" in cli.fails(f"{command} 1 --schema bad.proto")


def test_confluents_decimal_needs_no_reference():
    text = (
        'syntax = "proto3"; import "confluent/type/decimal.proto"; import "confluent/meta.proto";'
    )
    text += 'message A { confluent.type.Decimal p = 1 [(confluent.field_meta) = {doc: "x"}]; }'
    body = b"\n\x06" + b"\n\x02" + (-1234).to_bytes(2, signed=True) + b"\x18\x02"
    assert float(json.loads(codec.Schema(text).codec().document(body))["p"]) == -12.34


@pytest.mark.parametrize("form", ["avro", "protobuf", "json-schema"])
def test_publish_writes_each_format(cli, topic, registry, form):
    ticks(200).write_csv("feed.csv")
    connection, task = (
        f"{topic.words} --schema-registry {registry.url}",
        "--key symbol --target price",
    )
    cli(f"publish feed.csv {connection} --format {form}")
    assert topic.read()[0].value[0] == 0
    assert cli(f"kafka {connection} {task} --stop-at-end") == cli(f"replay feed.csv {task}")


def test_a_registry_with_tls_a_password_and_an_outage(
    cli, spawn, broker, topic, registry, monkeypatch
):
    secret, is_up = "pa55:word/7", [True]

    def answer(path, headers, _):
        if (
            headers["Authorization"]
            != "Basic " + base64.b64encode(f"desk:{secret}".encode()).decode()
        ):
            return 401, b"{}"
        return (200, urllib.request.urlopen(registry.url + path).read()) if is_up[0] else (503, b"")

    messages = serialized("avro", table := rows(300), registry, topic)
    topic.create().send(messages[:100])
    monkeypatch.setenv("SCHEMA_REGISTRY_USERNAME", "desk")
    monkeypatch.setenv("SCHEMA_REGISTRY_PASSWORD", secret)
    with serving(answer, broker) as url:
        command = f"kafka {topic.words} {TASK} --state s --checkpoint-every 50ms --schema-registry"
        assert "not trusted" in cli.fails(f"{command} {url}")
        trusting = f"--registry-ca {broker.authority}"
        assert "was refused" in cli.fails(
            f"{command} {url.replace('//', '//desk:wrong1@')} {trusting}"
        )
        assert "wrong1" not in cli.messages
        process = spawn(f"{command} {url} {trusting} --json")
        until(lambda: saved_records("s") == 100)
        is_up[0] = False
        topic.send(messages[100:])
        until(lambda: "nothing is lost" in process.stderr.readline())
        is_up[0] = True
        until(lambda: saved_records("s") == 300)
    result, said = stop(process)
    assert result == replayed(cli, table)
    assert not any(
        b"pa55" in each for each in [said.encode(), *map(Path.read_bytes, Path("s").iterdir())]
    )


def test_another_registrys_ids_stop_the_run(cli, topic, registry):
    topic.create().send([b"\0\0\x0f\0\0abc"] * 9)
    assert "lacks" in cli.fails(
        f"refit {topic.words} --target y --schema-registry {registry.url}", 1
    )


def test_a_missing_extra_is_named(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "online_lr.inputs.schemas.avro", None)
    Path("a.avsc").write_text('"string"')
    assert "online-lr[avro]" in cli.fails(
        "kafka t --brokers 127.0.0.1:1 --schema a.avsc --target y"
    )


def test_an_avro_file(cli):
    (table := frame(50)).write_csv("feed.csv")
    with open("feed", "wb") as file:
        fastavro.writer(
            file, record(**dict.fromkeys("abcy", "double")), table.to_dicts(), "deflate"
        )
    assert cli("replay feed --target y") == cli("replay feed.csv --target y")


@pytest.mark.parametrize("size", [5, 8])
def test_keys_with_a_changing_schema_and_short_decimals(cli, topic, registry, size):
    client, sender = SchemaRegistryClient({"url": registry.url}), topic.create().producer()
    fixed = {"type": "fixed", "name": "F", "size": size, "logicalType": "decimal"}
    values = record(x="double", y=fixed | {"precision": 9, "scale": 2})
    keys = [record(symbol="string"), record(symbol="string", venue=["null", "string"])]
    keys[1]["fields"][1]["default"] = None
    value, *key = (AvroSerializer(client, json.dumps(each)) for each in (values, *keys))
    of_key, of_value = (
        SerializationContext(topic.name, f) for f in (MessageField.KEY, MessageField.VALUE)
    )
    for n in range(100):
        name = key[n // 50]({"symbol": ["BTC", "ETH"][n % 2]}, of_key)
        sender.send(topic.name, value({"x": n, "y": Decimal(n) * Decimal("-0.25")}, of_value), name)
    sender.flush()
    task = f"--schema-registry {registry.url} --target y --features x --key @key --learner rls"
    models = cli(f"kafka {topic.words} {task} --stop-at-end")["models"]
    assert [(each["key"], each["learned"]) for each in models] == [("BTC", 50), ("ETH", 50)]
    assert models[0]["coefficients"]["x"] == pytest.approx(-0.25)
