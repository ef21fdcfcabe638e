"""Live feeds, on a real broker that shares the machine."""

import json
import os
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import confluent_kafka
from confluent_kafka.admin import AdminClient, NewTopic

from benchmarks.data import for_slow_peers, saved, table, with_symbols
from benchmarks.measure import (
    OURS,
    REPEATS,
    alone,
    fastest,
    once,
    ours,
    peer,
    per_second,
    rates,
    versus,
)
from tests.support import saved_records, until
from tools.broker import Broker


def create(broker, topic, partitions=1):
    admin = AdminClient({"bootstrap.servers": broker.address})
    admin.create_topics([NewTopic(topic, partitions)])[topic].result()


def producer(broker, **options):
    return confluent_kafka.Producer({"bootstrap.servers": broker.address} | options)


def fill(broker, topic, frame, batch, partitions=1):
    create(broker, topic, partitions)
    sender = producer(broker, **{"batch.num.messages": batch, "linger.ms": 50})
    for part in frame.iter_slices(min(550_000 // frame.width, 50_000)):
        symbols = part["symbol"] if partitions > 1 else [None] * len(part)
        for key, value in zip(symbols, part.write_ndjson().splitlines(), strict=True):
            sender.produce(topic, value, key)
        sender.flush()


def drain(broker, topic, folder, *words):
    options = ["--target", "y", "--stop-at-end", "--state", folder / "state", "--fresh"]
    return ours("kafka", topic, "--brokers", broker.address, *options, *words)


FAST, PLAIN = "confluent-kafka + orjson + river", "kafka-python + json + river"


def feeds(frame, folder):
    path, state, count = saved(frame, folder / "feed.csv"), folder / "tailed", len(frame)

    def catch_up():
        shutil.rmtree(state, ignore_errors=True)
        options = ["--target", "y", "--state", state, "--checkpoint-every", count]
        with running([*OURS, "tail", path, *options]):
            until(lambda: saved_records(state) == count)

    mine, theirs = fastest(catch_up), peer("polars_online", path)
    yield versus("`tail`, to its first checkpoint", mine, "polars-online sgd", theirs)

    path, count = saved(frame := for_slow_peers(frame), path), len(frame)
    with Broker(folder) as broker:
        fill(broker, "in", frame, 1000)
        create(broker, "out")
        mine, theirs = drain(broker, "in", folder), peer("confluent", broker.address, "in", count)
        yield rates(count, "`kafka`", mine, FAST, theirs)
        mine = drain(broker, "in", folder, "--output-topic", "out")
        theirs = peer("confluent", broker.address, "in", count, to="out")
        yield rates(count, "`kafka --output-topic`", mine, FAST, theirs)
        mine = ours("publish", path, "out", "--brokers", broker.address)
        theirs = peer("confluent_publish", broker.address, "out", path)
        yield rates(count, "`publish`", mine, "polars + confluent-kafka", theirs)


def backlog(folder):
    cases = [
        (1, 500_000, "kafka_python", PLAIN, "≥ 2x"),
        (100, 3_000_000, "confluent", FAST, "≥ 8x"),
    ]
    with Broker(folder) as broker:
        for batch, count, rival, name, target in cases:
            fill(broker, topic := f"batches-of-{batch}", table(count), batch)
            mine, theirs = drain(broker, topic, folder), peer(rival, broker.address, topic, count)
            yield rates(count, f"{count:,} in batches of {batch}", mine, name, theirs, target)


@contextmanager
def running(command, stderr=subprocess.DEVNULL):
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=stderr)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def cpu_seconds(process):
    ticks = Path(f"/proc/{process.pid}/stat").read_text().split()[13:15]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def megabytes(process):
    pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def group(folder):
    count = 8_000_000
    with Broker(folder) as broker:
        fill(broker, "ticks", with_symbols(table(count), 60), 1000, partitions=6)
        cluster = ["--brokers", broker.address]

        def worker(name, *words):
            task = ["--target", "y", "--key", "symbol", "--json"]
            return [*OURS, "kafka", "ticks", *cluster, *task, "--group", name, *words]

        lone = drain(broker, "ticks", folder, "--key", "symbol")
        runs = [once(worker(f"one{n}", "--stop-at-end")) for n in range(REPEATS)]
        one, what = min(runs, key=lambda run: run.seconds), "One worker, 6 partitions, 8 M records"
        yield rates(count, what, one, "a lone run", lone, "≥ 0.8x")
        loud = once(worker("loud", "--stop-at-end", "--output-topic", "predictions"))
        yield alone("The same with `--output-topic`", per_second(loud.seconds / count))

        def started():
            return (folder / "log").read_text().count("Learning partition")

        with (
            open(folder / "log", "w") as log,
            running(worker("two")) as first,
            running(worker("two"), stderr=log) as second,
        ):
            time.sleep(one.seconds + 7)
            both = cpu_seconds(first) + cpu_seconds(second)
            assert json.loads(ours("inspect", "--group", "two", *cluster).out)["records"] == count
            before, killed = started(), time.perf_counter()
            first.kill()
            until(lambda: started() >= before + 6)
            takeover = time.perf_counter() - killed
    two, single = (f"{1e6 * seconds / count:.2f} µs" for seconds in (both, one.cpu))
    yield "CPU for a record, two workers", two, f"one: {single}", f"{both / one.cpu:.2f}x", "flat"
    figures = f"{takeover:.1f} s", "the session timeout: 10 s", f"{takeover - 10:+.1f} s"
    yield "From a worker's death to learning again", *figures, "≤ +3 s"


def soak(folder):
    """Tail 50 M records through rotating files, with a checkpoint every 20,000."""
    text, feed, state = table(1_000_000).write_csv(), folder / "feed.csv", folder / "state"
    memory, disk, options = [], [], ["--state", state, "--checkpoint-every", 20_000]
    with running([*OURS, "tail", feed, "--target", "y", *options]) as process:
        for _ in range(50):
            if feed.exists():
                feed.rename(folder / "feed.csv.1")
            feed.write_text(text)
            until(lambda: saved_records(state) == (len(memory) + 1) * 10**6)
            memory.append(megabytes(process))
            disk.append(sum(file.stat().st_size for file in state.glob("*.olr")) / 1000)
    for what, sizes, unit in [("Memory", memory, "MB"), ("The state folder", disk, "kB")]:
        early, late = max(sizes[:5]), max(sizes[-5:])
        figures = f"{late:.0f} {unit}", f"by 5 M: {early:.0f} {unit}", f"{late / early:.2f}x"
        yield f"{what} by 50 M records", *figures, "flat"
