"""Live feeds, on a real broker that shares the machine."""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import confluent_kafka
import numpy as np
import polars as pl
from confluent_kafka.admin import AdminClient, NewTopic

from benchmarks.measure import OURS, PEERS, REPEATS, once, ours, peer, per_second, table, versus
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
    for part in frame.iter_slices(50_000):
        symbols = part["symbol"] if partitions > 1 else [None] * len(part)
        for key, value in zip(symbols, part.write_ndjson().splitlines(), strict=True):
            sender.produce(topic, value, key)
        sender.flush()


def drain(broker, topic, folder, *words):
    return ours(
        "kafka",
        topic,
        "--brokers",
        broker.address,
        "--target",
        "y",
        "--stop-at-end",
        "--state",
        folder / "state",
        "--fresh",
        *words,
    )


def backlog(folder):
    cases = [
        (1000, 3_000_000, "confluent", "≥ 8x"),
        (100, 3_000_000, "confluent", "≥ 8x"),
        (1, 500_000, "kafka_python", "≥ 2x"),
    ]
    names = {
        "confluent": "confluent-kafka + orjson + river",
        "kafka_python": "kafka-python + json + river",
    }
    with Broker(folder) as broker:
        for batch, count, rival, target in cases:
            fill(broker, topic := f"batches-of-{batch}", table(count), batch)
            mine, theirs = drain(broker, topic, folder), peer(rival, broker.address, topic, count)
            what = f"A backlog of {count:,} in batches of {batch:,}"
            yield versus(
                what, mine.seconds / count, names[rival], theirs.seconds / count, target, per_second
            )


@contextmanager
def running(command, **options):
    process = subprocess.Popen(
        list(map(str, command)),
        **{"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL} | options,
    )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def cpu_seconds(process):
    ticks = Path(f"/proc/{process.pid}/stat").read_text().split()[13:15]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def megabytes(process):
    return (
        int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
        * os.sysconf("SC_PAGE_SIZE")
        / 2**20
    )


def delays(command, send, header_lines):
    """Milliseconds from sending a record to reading its line of output, and then the idle CPU."""
    lines, sent, seen = table(12_000).write_ndjson().splitlines(), [], []
    with running(command) as process:
        threading.Thread(
            target=lambda: seen.extend(time.perf_counter() for _ in process.stdout), daemon=True
        ).start()
        time.sleep(3)
        start = time.perf_counter()
        for number, line in enumerate(lines):
            time.sleep(max(start + number / 1000 - time.perf_counter(), 0))
            sent.append(time.perf_counter())
            send(line)
        time.sleep(8)
        before = cpu_seconds(process)
        time.sleep(20)
        idle = (cpu_seconds(process) - before) / 20
    waits = 1000 * (np.array(seen[header_lines:]) - sent)[2000:]
    return *np.percentile(waits, [50, 99]), idle


def latency(folder):
    def of_file(name, command, header_lines):
        with open(folder / name, "w", buffering=1) as file:
            return delays(command, lambda line: file.write(line + "\n"), header_lines)

    def of_topic(name, command, header_lines):
        create(broker, name)
        sender = producer(broker, **{"linger.ms": 0, "socket.nagle.disable": True})
        found = delays(command, lambda line: sender.produce(name, line), header_lines)
        sender.flush()
        return found

    def learner(*words):
        return [*OURS, *words, "--target", "y", "--output", "-", "--state", folder / words[0]]

    bare = [sys.executable, PEERS]
    results = {
        "tail": (
            of_file("a", learner("tail", folder / "a"), 1),
            of_file("b", [*bare, "bare_tail", folder / "b"], 0),
        )
    }
    with Broker(folder) as broker:
        of_topic("warm-up", [*bare, "bare_kafka", broker.address, "warm-up"], 0)
        results["kafka"] = (
            of_topic("a", learner("kafka", "a", "--brokers", broker.address), 1),
            of_topic("b", [*bare, "bare_kafka", broker.address, "b"], 0),
        )
    for name, (mine, theirs) in results.items():
        for at, (what, target) in enumerate(
            {"median": "≤ +2 ms", "99th percentile": "≤ +10 ms"}.items()
        ):
            figures = (
                f"{mine[at]:.1f} ms",
                f"a bare reader: {theirs[at]:.1f} ms",
                f"{mine[at] - theirs[at]:+.1f} ms",
            )
            yield f"`{name}` at 1,000 a second, {what}", *figures, target
        yield f"`{name}`, idle", f"{mine[2]:.1%} of a core", "", "", "< 2%"


def group(folder):
    count, frame = 8_000_000, table(8_000_000)
    symbols = pl.Series(np.random.default_rng(0).integers(60, size=count)).cast(pl.String)
    with Broker(folder) as broker:
        fill(broker, "ticks", frame.with_columns(symbol="S" + symbols), 1000, partitions=6)

        def worker(name, *words):
            options = ["--brokers", broker.address, "--target", "y", "--key", "symbol", "--json"]
            return [*OURS, "kafka", "ticks", *options, "--group", name, *words]

        lone = drain(broker, "ticks", folder, "--key", "symbol")
        one = min(
            (once(worker(f"one{n}", "--stop-at-end")) for n in range(REPEATS)),
            key=lambda run: run.seconds,
        )
        yield versus(
            "One worker, 6 partitions, 8 M records",
            one.seconds / count,
            "a lone run",
            lone.seconds / count,
            "≥ 0.8x",
            per_second,
        )

        fill(
            broker,
            "few",
            frame[:300_000].with_columns(symbol="S" + symbols[:300_000]),
            1000,
            partitions=6,
        )
        words = ["few" if word == "ticks" else word for word in worker("loud", "--stop-at-end")]
        loud = once([*words, "--output-topic", "predictions"])
        figures = (
            f"{per_second(loud.seconds / 300_000)}, {1e6 * loud.cpu / 300_000:.0f} µs of CPU each"
        )
        yield "One worker with `--output-topic`, 300,000 records", figures, "", "", ""

        def learned(name):
            return json.loads(
                once([*OURS, "inspect", "--group", name, "--brokers", broker.address, "--json"]).out
            )["records"]

        with (
            open(folder / "log", "w") as log,
            running(worker("two")) as first,
            running(worker("two"), stderr=log) as second,
        ):
            time.sleep(one.seconds + 7)
            both = cpu_seconds(first) + cpu_seconds(second)
            assert learned("two") == count
            started = (folder / "log").read_text().count("Learning partition")
            first.kill()
            killed = time.perf_counter()
            while (folder / "log").read_text().count("Learning partition") < started + 6:
                time.sleep(0.02)
            takeover = time.perf_counter() - killed
        each = [f"{1e6 * seconds / count:.2f} µs" for seconds in (both, one.cpu)]
        yield (
            "CPU for a record, two workers",
            each[0],
            f"one: {each[1]}",
            f"{both / one.cpu:.2f}x",
            "flat",
        )
        yield (
            "From a worker's death to learning again",
            f"{takeover:.1f} s",
            "the session timeout: 10 s",
            f"{takeover - 10:+.1f} s",
            "≤ +3 s",
        )


def soak(folder):
    """Tail 50 M records through rotating files, with a checkpoint every 20,000."""
    text, feed, state, marks = (
        table(1_000_000).write_csv(),
        folder / "feed.csv",
        folder / "state",
        {},
    )
    with running(
        [*OURS, "tail", feed, "--target", "y", "--state", state, "--checkpoint-every", 20_000]
    ) as process:
        for millions in range(1, 51):
            if feed.exists():
                feed.rename(folder / "feed.csv.1")
            feed.write_text(text)
            until(lambda millions=millions: saved_records(state) == millions * 10**6)
            marks[millions] = (
                megabytes(process),
                sum(f.stat().st_size for f in state.glob("*.olr")) / 1000,
            )
    for at, (what, unit) in enumerate({"Memory": "MB", "The state folder": "kB"}.items()):
        early, late = (max(marks[n][at] for n in range(end - 4, end + 1)) for end in (5, 50))
        yield (
            f"{what} by 50 M records",
            f"{late:.0f} {unit}",
            f"by 5 M: {early:.0f} {unit}",
            f"{late / early:.2f}x",
            "flat",
        )
