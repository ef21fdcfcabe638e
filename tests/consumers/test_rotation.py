"""Real loggers' rotations: each record comes once and in order, whatever its file is called."""

import gzip
import itertools
import os
import random
import shutil
import subprocess
import threading
import time
import uuid
from datetime import date, timedelta
from pathlib import Path

import pytest

from consumers import rotation
from tests.consumers.test_tail import Follower, append, numbered
from tests.support import frame, saved_records, stop, until

TITLE = "Prices, as of the close\n" + ",".join(f"column_{n}" for n in range(150)) + "\n"
NAMES = {
    "counted": lambda n: f"feed.csv.{n}",
    "month": lambda n: f"feed-{date(2027, 1, 29) + timedelta(n):%d%b%Y}.csv",
    "weekday": lambda n: f"feed.csv.{date(2027, 1, 4) + timedelta(n):%a}{'x' * (n // 7)}",
    "no stem": lambda n: f"{date(2027, 1, 29) + timedelta(n)}.csv",
    "random": lambda n: f"feed_{uuid.UUID(int=random.Random(n).getrandbits(128)).hex}.csv",
    "subfolder": lambda n: f"old/feed.csv.{n}",
}
STYLES = [*NAMES, "cascade", "compressed", "link", "link to a folder", "copy and truncate"]


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Logger:
    """Writes numbered records to `feed.csv`, and rotates it in one of the `STYLES`."""

    def __init__(self, style, header="n,x\n"):
        self.style, self._header, self.count, self._files = style, header, 0, 0
        Path("old").mkdir()
        self._begin()

    def _begin(self):
        self._files += 1
        if self.style.startswith("link"):
            name = f"{self._files}/feed.csv" if "folder" in self.style else f"day{self._files}.csv"
            Path(name).parent.mkdir(exist_ok=True)
            append(name, self._header)
            os.symlink(name, "next")
            os.replace("next", "feed.csv")
        else:
            append("feed.csv", self._header)

    def write(self, count):
        append("feed.csv", numbered(self.count, self.count + count))
        self.count += count

    def rotate(self):
        if self.style in NAMES:
            os.rename("feed.csv", NAMES[self.style](self._files))
        elif not self.style.startswith("link"):
            suffix = ".gz" * (self.style == "compressed")
            for age in range(self._files - 1, 0, -1):
                os.rename(f"feed.csv.{age}{suffix}", f"feed.csv.{age + 1}{suffix}")
            if self.style == "copy and truncate":
                shutil.copy("feed.csv", "feed.csv.1")
                os.truncate("feed.csv", 0)
            else:
                os.rename("feed.csv", "feed.csv.1")
            if suffix:
                Path("feed.csv.1.gz").write_bytes(gzip.compress(Path("feed.csv.1").read_bytes()))
                shutil.copystat("feed.csv.1", "feed.csv.1.gz")
                os.unlink("feed.csv.1")
        self._begin()


def records(follower):
    return [int(line[:-2]) for line in follower.poll() if line[0].isdigit()]


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("seed", range(6))
def test_any_rotation_running_or_stopped_gives_each_record_once_and_in_order(style, seed):
    chance, logger = random.Random(seed), Logger(style, ["n,x\n", TITLE, ""][seed % 3])
    for name in ("feed2.csv", "feed-other.csv", "other_feed.csv"):
        append(name, "n,x\n-1,x\n")
    logger.write(1)
    follower = Follower("feed.csv")
    follower.poll()
    for action in chance.choices(["write", "rotate", "poll", "restart"], [4, 3, 1, 1], k=50):
        append(chance.choice(["feed2.csv", "feed-other.csv"]), "7,x\n")
        if action == "write":
            logger.write(chance.choice([1, 2, 400]))
        elif action == "rotate":
            time.sleep(0.005)  # A file's time is only as fine as the kernel's tick.
            logger.rotate()
        else:
            follower.poll() if action == "poll" else follower.restart()
    assert records(follower) == list(range(logger.count))


@pytest.mark.parametrize("style", ["counted", "cascade", "month", "link"])
def test_rotations_that_race_the_reader_and_its_restarts(style):
    chance, logger = random.Random(0), Logger(style)
    follower = Follower("feed.csv")

    def log():
        for _ in range(60):
            logger.write(5)
            time.sleep(chance.uniform(0.002, 0.005))
            logger.rotate()

    (thread := threading.Thread(target=log)).start()
    for turn in itertools.takewhile(lambda _: thread.is_alive(), itertools.count()):
        follower.poll() if turn % 20 else follower.restart()
    assert records(follower) == list(range(300))


def test_a_file_that_is_ready_before_the_link_moves_to_it_does_not_jump_the_queue(monkeypatch):
    logger, successors = Logger("link"), rotation.successors
    logger.write(5)
    (follower := Follower("feed.csv")).poll()
    logger.rotate(), logger.write(5)
    append("day3.csv", "n,x\n")

    def then_the_logger_moves_on(*arguments):
        found = successors(*arguments)
        monkeypatch.setattr(rotation, "successors", successors)
        append("day4.csv", "n,x\n")
        for name in ("day3.csv", "day4.csv"):
            os.symlink(name, "next"), os.replace("next", "feed.csv"), logger.write(5)
        return found

    monkeypatch.setattr(rotation, "successors", then_the_logger_moves_on)
    assert records(follower) == list(range(20))


def test_older_files_are_not_read_and_a_file_that_is_gone_is_reported(caplog):
    append("feed.csv.1", numbered(900, 905))
    append("feed.csv", numbered(0, 700_000))
    follower = Follower("feed.csv")
    block = follower.source.poll(0)
    follower.position = block.position(block.count)
    unread = os.path.getsize("feed.csv") - len(block.content)
    os.unlink("feed.csv")
    append("feed.csv", numbered(5, 7))
    assert records(follower.restart()) == [5, 6] and f"at least {unread:,} bytes" in caplog.text


@pytest.mark.skipif(not shutil.which("logrotate"), reason="logrotate is not installed")
@pytest.mark.parametrize(
    "rules", ["create\ncompress", "create\ncompress\ndelaycompress", "copytruncate"]
)
def test_logrotate_takes_the_feed_and_the_output_while_the_run_is_killed(cli, spawn, rules):
    table, folder = frame(1200), Path.cwd()
    table.write_csv("all.csv")
    expected = cli("replay all.csv --target y --output whole.csv")
    Path("rules").write_text(f"{folder}/feed.csv {{\nrotate 20\n{rules}\n}}\n")
    command = "tail feed.csv --target y --state s --output out.csv --checkpoint-every 70 --json"
    process = spawn(command)
    until(lambda: saved_records("s") == 0)
    for number, part in enumerate(table.iter_slices(100)):
        append("feed.csv", part.write_csv())
        if number % 4 == 0:
            until(lambda number=number: saved_records("s") > 100 * number)
            process.kill()
            process.wait()
        subprocess.run(["logrotate", "--force", "--state", "status", "rules"], check=True)
        if number % 4 == 2:
            process = spawn(command)
    until(lambda: saved_records("s") == 1200)
    assert stop(process)[0] == expected
    assert Path("out.csv").read_bytes() == Path("whole.csv").read_bytes()
