"""A run's health stays true while it is blocked, and it says why it learns nothing."""

import json
import re
import urllib.request
from contextlib import suppress
from pathlib import Path

from online_lr.pipeline import accounting
from online_lr.schema.counts import Counts
from tests.consumers.test_tail import append
from tests.support import frame, saved_records, until
from tools.java import free_ports


def metric(port, name):
    with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as answer:
        found = re.search(rf"^online_lr_{name} (\S+)", answer.read().decode(), re.M)
        return float(found[1]) if found else 0
    return 0


def test_lag_and_age_go_on_while_nothing_reads_the_output(spawn):
    frame(20_000).write_csv("feed.csv")
    (port,) = free_ports(1)
    process = spawn(f"tail feed.csv --target y --state s --output - --metrics-port {port}")
    process.stdout.readline()
    append("feed.csv", frame(20_000).write_csv(include_header=False))
    until(lambda: metric(port, "checkpoint_age_seconds") > 3)
    size = Path("feed.csv").stat().st_size
    assert metric(port, "lag_bytes") == size and metric(port, "unsaved_records") == 20_000
    until(lambda: f"lag {size:,} bytes" in process.stderr.readline())


def test_a_renamed_field_is_named_long_after_the_first_bad_records(spawn):
    def ticks(count, name="bid", null=False):
        return "".join(json.dumps({name: None if null else n, "y": n}) + "\n" for n in range(count))

    append("feed.jsonl", ticks(300) + ticks(9, null=True) + ticks(1))
    process = spawn("tail feed.jsonl --target y --state s --checkpoint-every 10ms")
    until(lambda: saved_records("s") == 310)
    append("feed.jsonl", ticks(30, name="best_bid"))
    warning = until(lambda: re.search("Nothing has been learned.*", process.stderr.readline()))[0]
    assert "last 30 records" in warning and "missing value in 'bid'" in warning


def test_it_goes_on_saying_so(monkeypatch, caplog):
    watcher = accounting.Accounting(judge_first=False)
    for second in range(200):
        monkeypatch.setattr(accounting.time, "monotonic", lambda second=second: second)
        watcher.watch(Counts(10 + second, 10, {"stuck": second}))
    assert caplog.text.count("skipped as 'stuck'") == 4
