"""From sending a record to reading its prediction, and from asking for one to its answer."""

import os
import select
import sys
import time
import uuid
from contextlib import ExitStack
from functools import partial
from itertools import islice
from typing import NamedTuple

import confluent_kafka
import numpy as np
import orjson
import polars as pl

from benchmarks.data import table, with_symbols
from benchmarks.live import cpu_seconds, create, producer, running
from benchmarks.measure import OURS, PEERS, alone
from tools.broker import Broker

SECONDS, WARM_UP = 12, 300
"""For each contender. Several checkpoints fall within the time."""
COPIES = 3
"""Of a Kafka contender, which share its seconds. One process can be 0.1 ms slower than its twin."""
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

    def __str__(self):
        return f"{self.median:.2f} ms (p99 {self.p99:.1f}), {self.cpu:.0%} of a core"


def messages(count, keyed=False):
    frame = table(count).with_columns(time=1_700_000_000_000 + pl.int_range(count))
    return (with_symbols(frame, 20) if keyed else frame).write_ndjson().encode().splitlines()


class Contender:
    def __init__(self, process, send, lines):
        self.process, self._send, self._lines = process, send, iter(lines)
        self.sent, self.seen, self.cpu = [], [], 0.0

    def listen(self, until):
        pipe = self.process.stdout.fileno()
        while (left := until - time.perf_counter()) > 0:
            if select.select([pipe], [], [], left)[0]:
                now = time.perf_counter()
                self.seen += [now] * os.read(pipe, 1 << 20).count(b"\n")

    def warm_up(self):
        self.feed(WARM_UP, 500)
        while not self.seen or self.seen[-1] > time.perf_counter() - 1:
            assert self.process.poll() is None
            self.listen(time.perf_counter() + 0.5)
        self.sent, self.seen, self.cpu = [], [], 0.0

    def catch_up(self):
        """One that has fallen behind must not work on into the next one's turn."""
        before = cpu_seconds(self.process)
        while len(self.seen) < len(self.sent):
            assert self.process.poll() is None
            self.listen(time.perf_counter() + 0.05)
        self.cpu += cpu_seconds(self.process) - before

    def feed(self, count, rate):
        """One thread sends each record on time, and reads the lines of output in between."""
        start, before = time.perf_counter(), cpu_seconds(self.process)
        for number, line in enumerate(islice(self._lines, count), start=1):
            self.sent.append(time.perf_counter())
            self._send(line)
            self.listen(start + number / rate)
        self.listen(time.perf_counter() + 0.05)
        self.cpu += cpu_seconds(self.process) - before


def measure(entries, rate, idles=False, copies=1):
    """Each entry is a command, a way to send to it, and whether its records have symbols. They
    take turns of a second, since the machine's speed drifts. The first's idle CPU comes last."""
    with ExitStack() as stack:
        contenders = [
            Contender(
                stack.enter_context(running(command)),
                send,
                messages(WARM_UP + rate * SECONDS, keyed),
            )
            for command, send, keyed in entries
        ]
        for each in contenders:
            each.warm_up()
        for each in contenders * (SECONDS // copies):
            each.feed(rate, rate)
            each.catch_up()
        found, kinds = [], len(entries) // copies
        for twins in (contenders[at::kinds] for at in range(kinds)):
            waits = 1000 * np.concatenate([np.array(each.seen) - each.sent for each in twins])
            busy = sum(each.cpu for each in twins) / SECONDS
            found.append(Delays(*np.percentile(waits, [50, 99]), busy))
        before = cpu_seconds(contenders[0].process)
        time.sleep(10 * idles)
        return *found, f"{(cpu_seconds(contenders[0].process) - before) / 10:.1%} of a core"


def learner(folder, name, *words):
    return [*OURS, *words, "--target", "y", "--output", "-", "--state", folder / f"{name}.state"]


def beside(what, mine, name, theirs, target=""):
    return what, str(mine), f"{name}: {theirs}", f"{mine.median - theirs.median:+.2f} ms", target


def tail(folder):
    for rate in (100, 1000):
        own, other = folder / f"own{rate}", folder / f"other{rate}"
        with open(own, "wb", 0) as one, open(other, "wb", 0) as two:
            entries = [
                (
                    learner(folder, own.name, "tail", own),
                    lambda line: one.write(line + b"\n"),
                    False,
                ),
                (
                    [sys.executable, PEERS, "bare_tail", other],
                    lambda line: two.write(line + b"\n"),
                    False,
                ),
            ]
            mine, bare, idle = measure(entries, rate, idles=rate == 1000)
        yield beside(f"`tail`, {rate:,} a second", mine, "a bare reader", bare, "≤ +0.3 ms")
    yield alone("`tail`, idle", idle, "< 2%")


def on_a_topic(broker, folder, *words, peer=None):
    """An entry for `measure`."""
    create(broker, topic := uuid.uuid4().hex)
    sender = producer(broker, **{"linger.ms": 0, "socket.nagle.disable": True, "log_level": 0})
    command = learner(folder, topic, "kafka", topic, "--brokers", broker.address, *words)
    command = [sys.executable, PEERS, peer, broker.address, topic] if peer else command
    return command, partial(sender.produce, topic), bool(words)


def kafka(folder):
    with Broker(folder) as broker:
        entry = partial(on_a_topic, broker, folder)
        measure([entry(peer="confluent_live")], 4000)  # For the broker's own compiler.
        for rate in (100, 1000):
            entries = []
            for _ in range(COPIES):
                entries += entry(), entry(*KEYED)
                entries += entry(peer="kafka_python_live"), entry(peer="confluent_live")
            mine, keyed, python, c, idle = measure(entries, rate, rate == 1000, COPIES)
            what = f"`kafka`, {rate:,} a second"
            yield beside(
                what, mine, "kafka-python + orjson + river", python, "≤ 0, and no more CPU"
            )
            yield beside(what, mine, "confluent-kafka + orjson + river", c)
            yield beside("With `--key`, lags and `--horizon`", keyed, "plain", mine, "≤ +0.2 ms")
        yield alone("`kafka`, idle", idle, "< 2%")


def group(folder):
    """Six partitions and 20 symbols, to a reader of committed data."""
    with Broker(folder) as broker:
        for turn, rate in enumerate((1000, 1000, 100, 1000)):
            create(broker, topic := f"ticks{turn}", 6), create(broker, out := f"out{turn}")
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
            if turn > 1:  # The first two are for the broker's own compiler.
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
    while sent.keys() - seen.keys():
        listen(time.perf_counter() + 0.1)
    return Delays(*np.percentile([1000 * (seen[at] - sent[at]) for at in sent], [50, 99]), busy)
