"""A backlog in each format, on a real broker and a real registry."""

from itertools import islice

from benchmarks.data import table
from benchmarks.live import create, drain, fill, producer
from benchmarks.measure import OURS, cost, once, peer, rates
from benchmarks.peers import kafka_values
from tools.broker import Broker
from tools.registry import Registry

COUNT = 2_000_000


def fill_with(broker, topic, messages):
    create(broker, topic)
    sender = producer(broker, **{"batch.num.messages": 1000, "linger.ms": 50})
    for number, message in enumerate(messages):
        sender.produce(topic, message)
        if number % 20_000 == 0:
            sender.flush()
    sender.flush()


def formats(folder):
    frame = table(COUNT)
    frame[:100_000].write_csv(folder / "some.csv")
    with Broker(folder) as broker, Registry(folder / "registry") as registry:
        cluster = ["--brokers", broker.address, "--schema-registry", registry.url]
        for form, target in {"avro": "≥ 15x", "protobuf": "≥ 10x"}.items():
            once(
                [*OURS, "publish", folder / "some.csv", f"some-{form}", *cluster, "--format", form]
            )
            messages = list(islice(kafka_values(broker.address, f"some-{form}"), 100_000))
            fill_with(broker, form, messages * (COUNT // len(messages)))
            mine = drain(broker, form, folder, *cluster[2:])
            theirs = peer(
                "confluent", broker.address, form, COUNT, registry=registry.url, runner=once
            )
            yield rates(COUNT, form, mine, "confluent-kafka's deserializer + river", theirs, target)
        fill(broker, "single", frame, 1000)
        single, lines = drain(broker, "single", folder), frame.write_ndjson().splitlines()
        for size in (3, 20):
            parts = (",".join(lines[at : at + size]) for at in range(0, COUNT, size))
            fill_with(broker, f"by-{size}", (f'{{"topic":"t","data":[{part}]}}' for part in parts))
            mine = drain(broker, f"by-{size}", folder)
            yield cost(f"JSON arrays of {size}", mine, "one in each message", single, "≤ 1x")
