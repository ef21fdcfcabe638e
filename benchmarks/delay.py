"""From sending a record to reading its prediction, and from asking for one to its answer."""

import os
import select
import sys
import time
from typing import NamedTuple

import confluent_kafka
import numpy as np
import orjson
import polars as pl

from benchmarks.data import table, with_symbols
from benchmarks.live import cpu_seconds, create, producer, running
from benchmarks.measure import OURS, PEERS, alone
from tools.broker import Broker

SECONDS, WARM_UP = 12, 400
"""Two checkpoints fall within the time."""
KEYED = [
    "--key",
    "symbol",
    "--features",
    "x0,x1,x2,x3,x4,x5,x6,x7,lag(x8,1),lag(x9,2)",
    "--horizon",
    5,
]


class Delays(NamedTuple):
    median: float
    p99: float
    cpu: float
    idle: float = 0.0

    def __str__(self):
        return f"{self.median:.2f} ms (p99 {self.p99:.1f}), {self.cpu:.0%} of a core"


def messages(count, keyed=False):
    frame = table(count).with_columns(time=1_700_000_000_000 + pl.int_range(count))
    return (with_symbols(frame, 20) if keyed else frame).write_ndjson().encode().splitlines()


def measure(command, send, rate, keyed=False, idles=False):
    """One thread sends each record on time, and reads the lines of output in between."""
    lines, sent, seen = messages(WARM_UP + rate * SECONDS, keyed), [], []
    with running(command) as process:
        pipe = process.stdout.fileno()

        def listen(until):
            while (left := until - time.perf_counter()) > 0:
                if select.select([pipe], [], [], left)[0]:
                    now = time.perf_counter()
                    seen.extend([now] * os.read(pipe, 1 << 20).count(b"\n"))

        for line in lines[:WARM_UP]:
            send(line)
            listen(time.perf_counter() + 0.005)
        while not seen or seen[-1] > time.perf_counter() - 1.5:
            assert process.poll() is None
            listen(time.perf_counter() + 0.5)
        seen.clear()
        start, before = time.perf_counter(), cpu_seconds(process)
        for number, line in enumerate(lines[WARM_UP:], start=1):
            sent.append(time.perf_counter())
            send(line)
            listen(start + number / rate)
        busy, idle = (cpu_seconds(process) - before) / SECONDS, 0.0
        listen(time.perf_counter() + 1)
        if idles:
            time.sleep(6)
            before = cpu_seconds(process)
            time.sleep(10)
            idle = (cpu_seconds(process) - before) / 10
    return Delays(*np.percentile(1000 * (np.array(seen) - sent), [50, 99]), busy, idle)


def learner(folder, name, *words):
    return [*OURS, *words, "--target", "y", "--output", "-", "--state", folder / f"{name}.state"]


def beside(what, mine, name, theirs, target=""):
    return what, str(mine), f"{name}: {theirs}", f"{mine.median - theirs.median:+.2f} ms", target


def tail(folder):
    def run(name, rate, *words, command=None, **options):
        path = folder / f"{name}{rate}"
        with open(path, "wb", 0) as file:
            command = (
                [*command, path] if command else learner(folder, path.name, "tail", path, *words)
            )
            return measure(command, lambda line: file.write(line + b"\n"), rate, **options)

    for rate in (100, 1000):
        mine = run("plain", rate, idles=rate == 100)
        bare = run("bare", rate, command=[sys.executable, PEERS, "bare_tail"])
        yield beside(f"`tail`, {rate:,} a second", mine, "a bare reader", bare, "≤ +0.3 ms")
        if mine.idle:
            yield alone("`tail`, idle", f"{mine.idle:.1%} of a core", "< 2%")


def kafka(folder):
    def run(name, rate, *words, peer=None, **options):
        create(broker, topic := f"{name}{rate}")
        sender = producer(broker, **{"linger.ms": 0, "socket.nagle.disable": True})
        command = learner(folder, topic, "kafka", topic, "--brokers", broker.address, *words)
        command = [sys.executable, PEERS, peer, broker.address, topic] if peer else command
        return measure(command, lambda line: sender.produce(topic, line), rate, **options)

    with Broker(folder) as broker:
        for name in ("warming", "warmer"):  # The broker's own compiler.
            run(name, 1000, peer="confluent_live")
        for rate in (100, 1000):
            mine, what = run("plain", rate, idles=rate == 100), f"`kafka`, {rate:,} a second"
            theirs = run("python", rate, peer="kafka_python_live")
            yield beside(
                what, mine, "kafka-python + orjson + river", theirs, "≤ 0, and no more CPU"
            )
            yield beside(
                what,
                mine,
                "confluent-kafka + orjson + river",
                run("c", rate, peer="confluent_live"),
            )
            keyed = run("keyed", rate, *KEYED, keyed=True)
            yield beside("With `--key`, lags and `--horizon`", keyed, "plain", mine, "≤ +0.2 ms")
            if mine.idle:
                yield alone("`kafka`, idle", f"{mine.idle:.1%} of a core", "< 2%")


def group(folder):
    """Six partitions and 20 symbols, to a reader of committed data."""
    with Broker(folder) as broker:
        for rate in (100, 1000):
            create(broker, topic := f"ticks{rate}", 6), create(broker, out := f"out{rate}")
            options = {
                "bootstrap.servers": broker.address,
                "group.id": "reader",
                "fetch.wait.max.ms": 10,
            }
            reader = confluent_kafka.Consumer(options | {"isolation.level": "read_committed"})
            reader.assign([confluent_kafka.TopicPartition(out, 0, 0)])
            task = ["--target", "y", "--key", "symbol", "--group", topic, "--output-topic", out]
            with running([*OURS, "kafka", topic, "--brokers", broker.address, *task]) as process:
                delays = _committed(
                    process, producer(broker, **{"linger.ms": 0}), topic, reader, rate
                )
            reader.close()
            yield alone(f"A group, {rate:,} a second", str(delays), "< 250 ms")


def _committed(process, sender, topic, reader, rate):
    lines, sent, seen = messages(WARM_UP + rate * SECONDS, keyed=True), {}, {}

    def send(line):
        record = orjson.loads(line)
        sent[str(record["time"])] = time.perf_counter()
        sender.produce(topic, line, record["symbol"])

    def listen(until):
        while (left := until - time.perf_counter()) > 0:
            if (message := reader.poll(left)) is not None:
                seen[orjson.loads(message.value())["time"]] = time.perf_counter()

    for line in lines[:WARM_UP]:
        send(line)
    while len(seen) < WARM_UP:
        listen(time.perf_counter() + 0.5)
    sent.clear()
    start, before = time.perf_counter(), cpu_seconds(process)
    for number, line in enumerate(lines[WARM_UP:], start=1):
        send(line)
        listen(start + number / rate)
    busy = (cpu_seconds(process) - before) / SECONDS
    listen(time.perf_counter() + 2)
    return Delays(*np.percentile([1000 * (seen[at] - sent[at]) for at in sent], [50, 99]), busy)
