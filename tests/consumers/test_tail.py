import itertools
import json
import os
import random
import shutil
import time
import urllib.request
from pathlib import Path

import polars as pl
import pytest

from consumers.source import OtherSource
from consumers.tail import Tail
from online_lr.inputs.sources import describe
from tests.support import frame, saved_records, stop, theta, until
from tools.java import free_ports


class Follower:
    """A tail that can be stopped and started, and all the lines that it has given."""

    def __init__(self, path, from_end=False):
        self.path, self.lines, self._from_end = path, [], from_end
        self.source = Tail(str(path), None, from_end)
        self.position = self.source.start()

    def poll(self):
        while block := self.source.poll(0):
            if not block.sample:
                self.lines += block.content.decode().splitlines()
                self.position = json.loads(json.dumps(block.position(block.count)))
        return self.lines

    def restart(self):
        self.source.close()
        self.source = Tail(str(self.path), self.position, self._from_end)
        return self


def append(path, text):
    with open(path, "a") as file:
        file.write(text)


def numbered(start, end):
    return "".join(f"{number},x\n" for number in range(start, end))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "feed.csv"


def test_a_file_that_does_not_exist_yet_and_a_half_written_line(path):
    follower = Follower(path)
    assert follower.poll() == []
    assert describe(follower.position) == "waiting for the file"
    append(path, "1,2.")
    assert follower.poll() == follower.restart().poll() == []
    append(path, "5\n")
    assert follower.poll() == ["1,2.5"]


def test_a_longer_replacement_with_the_same_header_is_read_whole(path):
    path.write_text("n,x\n" + numbered(0, 5))
    follower = Follower(path)
    follower.poll().clear()
    path.unlink()
    path.write_text("n,x\n" + numbered(10, 30))
    assert follower.restart().poll() == path.read_text().splitlines()


def test_a_file_rewritten_with_more_lines_gives_only_those(path):
    path.write_text(numbered(0, 5))
    follower = Follower(path)
    follower.poll()
    path.with_name("new").write_text(numbered(0, 8))
    path.with_name("new").rename(path)
    assert follower.poll() == numbered(0, 8).splitlines()


def test_truncation_while_stopped_is_reported_and_nothing_is_read_twice(path, caplog):
    path.write_text(numbered(0, 10))
    follower = Follower(path)
    follower.poll()
    path.write_text(numbered(10, 15))
    follower.restart().poll()
    assert follower.restart().poll() == numbered(0, 15).splitlines()
    assert "are lost" in caplog.text


def test_after_copy_and_truncate_the_copy_is_finished_first(path, caplog):
    path.write_text(numbered(0, 3))
    follower = Follower(path)
    follower.poll()
    append(path, numbered(3, 5))
    shutil.copy(path, f"{path}.1")
    path.write_text(numbered(5, 6))
    assert follower.poll() == numbered(0, 6).splitlines()
    assert "are lost" in caplog.text


@pytest.mark.parametrize("size", [3, 700_000])
def test_the_hole_left_by_a_writer_that_was_truncated_under_is_skipped(path, size):
    with open(path, "wb", buffering=0) as writer:
        writer.write(numbered(0, size).encode())
        follower = Follower(path)
        follower.poll().clear()
        os.truncate(path, 0)
        writer.write(b"new\n")
    follower.poll()
    assert follower.poll() == follower.restart().poll() == ["new"]


def test_from_the_end_loses_nothing_that_comes_after_the_start(path):
    path.write_text(numbered(0, 3) + "3,")
    follower = Follower(path, from_end=True)
    append(path, "x\n" + numbered(4, 5))
    assert follower.restart().poll() == ["3,x", "4,x"]


def test_another_feed_beside_it_is_not_taken_for_a_rotation(path):
    path.write_text(numbered(0, 3))
    follower = Follower(path)
    follower.poll()
    path.rename(f"{path}.1")
    path.with_name("feed2.csv").write_text("other\n")
    path.write_text(numbered(3, 4))
    assert follower.restart().poll() == numbered(0, 4).splitlines()
    with pytest.raises(OtherSource):
        Tail(str(path.with_name("feed2.csv")), follower.position)


def test_a_retired_file_or_a_backup_is_not_taken_for_a_new_one(path):
    follower = Follower(path)
    for day in range(1, 5):
        append(path, numbered(10 * day, 10 * day + 5))
        time.sleep(0.011)
        if day == 4:
            append(f"{path}-1", "very late\n")
            shutil.copy(path, f"{path}-99")
        append(path, numbered(10 * day + 5, 10 * day + 10))
        follower.poll()
        path.rename(f"{path}-{day}")
    append(path, numbered(50, 51))
    assert sorted(follower.restart().poll()) == [*numbered(10, 51).splitlines(), "very late"]


@pytest.mark.parametrize("seed", range(80))
def test_random_writes_rotations_and_restarts_give_each_line_once(path, seed):
    chance, serial, written, pending = random.Random(seed), itertools.count(), [], ""
    follower, generation, has_late_writer = Follower(path), 0, False

    def lines(count):
        new = [f"{next(serial)},{'x' * chance.randrange(300)}" for _ in range(count)]
        written.extend(new)
        return "".join(f"{line}\n" for line in new)

    def rotate():
        if seed % 2:  # Older files move up one number, or each has a number for good.
            for age in range(generation, 0, -1):
                os.rename(f"{path}.{age}", f"{path}.{age + 1}")
        os.rename(path, f"{path}.{1 if seed % 2 else generation + 1}")

    append(path, lines(2))
    follower.poll()
    for _ in range(40):
        action = chance.choice(["write"] * 3 + ["poll"] * 2 + ["restart", "rotate", "late"])
        if action == "write":
            text = pending + lines(chance.randrange(1, 4))
            cut = chance.choice([len(text), chance.randrange(len(text))])
            append(path, text[:cut])
            pending = text[cut:]
        elif action == "rotate":
            time.sleep(0.011)  # A file's times are only as fine as the kernel's tick.
            append(path, pending + lines(2))
            rotate()
            pending, generation, has_late_writer = "", generation + 1, True
            if chance.random() < 0.5:
                path.touch()
        elif action == "late" and has_late_writer:
            append(f"{path}.{1 if seed % 2 else generation}", lines(1))
        else:
            follower.poll() if action == "poll" else follower.restart()
    append(path, pending)
    assert sorted(follower.poll()) == sorted(written)


def test_a_killed_tail_of_a_rotating_file_ends_as_a_replay_would(cli, spawn):
    table = frame(1200)
    table.write_csv("all.csv")
    expected = cli("replay all.csv --target y --output whole.csv")
    command = "tail feed.csv --target y --state s --output out.csv --checkpoint-every 70 --json"
    process = spawn(command)
    until(lambda: saved_records("s") == 0)
    for number, part in enumerate(table.iter_slices(300)):
        if number:
            os.rename("feed.csv", f"feed.csv.{number}")
        # Each file has its own header, or none; and its own order of columns.
        append(
            "feed.csv",
            part.select(sorted(part.columns, reverse=number == 1)).write_csv(
                include_header=number < 3
            ),
        )
        until(lambda number=number: saved_records("s") >= 300 * number + 200)
        process.kill()
        process.wait()
        process = spawn(command)
    until(
        lambda: (
            Path("out.csv").read_bytes() == Path("whole.csv").read_bytes()
            and "Resuming" in process.stderr.readline()
        )
    )
    until(lambda: saved_records("s") == 1200)  # An idle feed is checkpointed too.
    assert stop(process)[0] == expected


def test_predictions_and_metrics_come_as_records_do(spawn):
    Path("feed.csv").write_text("symbol,x,y\nOLD,1,1\n")
    (port,) = free_ports(1)
    process = spawn(
        f"tail feed.csv --target y --key symbol --start latest --output out.jsonl "
        f"--metrics-port {port} --json"
    )
    until(lambda: saved_records("online-lr-state/feed.csv") == 0)
    for count, line in enumerate(['"a""b\\",1,2\n', '"a""b\\",2,\n'], start=1):
        append("feed.csv", line)
        until(lambda count=count: Path("out.jsonl").read_text().count("\n") == count)
    assert pl.read_ndjson("out.jsonl").select("y", "prediction").rows() == [(2, None), (None, 2)]

    def scrape():
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as answer:
            text = answer.read().decode()
        return text if "online_lr_records_total 2.0" in text else None

    text = until(scrape)
    assert 'online_lr_intercept{key="a\\"b\\\\"} 2.0' in text and "online_lr_lag_bytes 0.0" in text
    result, _ = stop(process)
    assert (result["learned"], result["skipped"]) == (1, {"missing value": 1})


def test_a_replayed_file_can_then_be_tailed(cli, spawn):
    table = frame(200)
    table[:120].write_csv("feed.csv")
    cli("replay feed.csv --target y --state s")
    process = spawn("tail feed.csv --state s --checkpoint-every 10ms --json")
    append("feed.csv", table[120:].write_csv(include_header=False))
    until(lambda: saved_records("s") == 200)
    assert stop(process)[0] == cli("replay feed.csv --target y") == cli("replay feed.csv --state s")


def follow(spawn, steps, options=""):
    """Tail while each step is taken: a file to append to, its text, and the records by then."""
    process = spawn(
        f"tail feed --target y --learner rls --state s --checkpoint-every 10ms {options} --json"
    )
    for name, text, records in steps:
        os.rename("feed", text) if name == "rotate" else append(name, text)
        until(lambda records=records: saved_records("s") == records)
        time.sleep(0.1)
    return stop(process)[0]


def test_a_late_write_does_not_cost_the_new_file_its_header(spawn):
    steps = [("feed", "x,y\n1,2\n2,4\n", 2), ("rotate", "feed.1", 2), ("feed", "y,x\n", 2)]
    result = follow(spawn, [*steps, ("feed.1", "3,6\n", 3), ("feed", "10,5\n14,7\n", 5)])
    assert theta(result) == pytest.approx([0, 2])


def test_no_line_or_file_stops_a_tail_for_good(spawn):
    def tick(x, key="A"):
        return json.dumps({"k": key, "x": x, "y": 2 * x}) + "\n"

    steps = [("feed", '{"result":"ok","id":1}\n', 0), ("feed", tick(1) + tick(2, "K" * 2000), 3)]
    steps += [("feed", "x" * (40 << 20) + "\n" + tick(3), 5), ("rotate", "feed.1", 5)]
    steps += [
        ("feed", '0.5, "y": 2}\n{"heartbeat":1}\n', 7),
        ("rotate", "feed.2", 7),
        ("feed", tick(4), 8),
    ]
    result = follow(spawn, steps, "--key k")
    assert result["skipped"] == {"broken line": 3, "control message": 2}
    assert theta(result) == pytest.approx([0, 2])


def test_an_output_that_is_truncated_meanwhile_is_carried_on(cli, spawn):
    frame(100).write_csv("feed")
    process = spawn("tail feed --target y --state s --output out.csv --checkpoint-every 50 --json")
    until(lambda: saved_records("s") == 100)
    os.truncate("out.csv", 0)
    append("feed", frame(50).write_csv(include_header=False))
    until(lambda: saved_records("s") == 150)
    stop(process)
    cli("replay feed --state s --output out.csv")
    assert len(pl.read_csv("out.csv")) == 50 and b"\0" not in Path("out.csv").read_bytes()


def test_it_stops_even_if_nothing_reads_its_output(spawn):
    frame(50_000).write_csv("feed")
    process = spawn("tail feed --target y --state s --output -")
    process.stdout.readline()
    process.terminate()
    assert process.wait(60) == 1 and "Nothing reads" in process.stderr.read()
