"""An output that is rotated or deleted is opened anew, and every row is on disk once."""

import gzip
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from tests.consumers.test_tail import append
from tests.support import frame, saved_records, stop, until

TAIL = "tail feed.csv --target y --state s --json"


def rows(name):
    """Of all the files, oldest first. Each has its own header."""
    found = []
    for path in sorted(Path().glob(f"{name}*"), key=lambda path: path.name + "~", reverse=True)[1:]:
        text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        found.append(text)
    found.append(Path(name).read_bytes() if Path(name).exists() else b"")
    assert all(text.startswith((b"y,prediction", b"{")) for text in found if text)
    return [line for text in found for line in text.splitlines() if not line.startswith(b"y,")]


@pytest.mark.skipif(not shutil.which("logrotate"), reason="logrotate is not installed")
@pytest.mark.parametrize(
    ("rules", "name"),
    [("create\ncompress", "out.csv"), ("nocreate", "out.jsonl"), ("copytruncate", "out.csv")],
)
def test_logrotate_takes_it_while_it_runs_and_after_a_kill(cli, spawn, rules, name):
    (table := frame(600)).write_csv("all.csv")
    cli(f"replay all.csv --target y --output whole{Path(name).suffix}")
    Path("rules").write_text(f"{Path.cwd()}/{name} {{\nrotate 9\nmissingok\n{rules}\n}}\n")
    process = spawn(command := f"{TAIL} --output {name} --checkpoint-every 1h")
    for number, part in enumerate(table.iter_slices(100)):
        append("feed.csv", part.write_csv(include_header=not number))
        until(lambda number=number: len(rows(name)) == 100 * (number + 1))
        if number in (1, 2, 4):
            process.kill()
            process.wait()
        subprocess.run(["logrotate", "--force", "--state", "status", "rules"], check=True)
        if number in (1, 2, 4):
            process = spawn(command)
        else:
            process.send_signal(signal.SIGHUP)
    assert stop(process)[0]["learned"] == 600
    assert rows(name) == rows(f"whole{Path(name).suffix}")


def test_it_is_claimed_by_the_first_checkpoint(cli, spawn):
    process = spawn(f"{TAIL} --output out.csv --checkpoint-every 1h")
    until(lambda: saved_records("s") == 0)
    append("feed.csv", frame(50).write_csv())
    until(lambda: len(rows("out.csv")) == 50)
    process.kill()
    process.wait()
    os.rename("out.csv", "out.csv.1")
    append("feed.csv", frame(20).write_csv(include_header=False))
    cli("replay feed.csv --state s --output out.csv --target y")
    assert len(rows("out.csv")) == 70


def test_a_deleted_one_is_made_again(spawn):
    frame(50).write_csv("feed.csv")
    process = spawn(f"{TAIL} --output out.csv")
    until(lambda: len(rows("out.csv")) == 50)
    os.unlink("out.csv")
    until(lambda: saved_records("s") == 50)
    append("feed.csv", frame(20).write_csv(include_header=False))
    until(lambda: len(rows("out.csv")) == 20)
    assert stop(process)[0]["learned"] == 70


def test_after_a_rollback_the_rows_come_again_and_a_saved_copy_is_left_alone(cli):
    frame(200).write_csv("feed.csv")
    cli(command := "replay feed.csv --target y --state s --checkpoint-every 100 --output out.csv")
    os.rename("out.csv", "out.csv.1")
    cli("rollback s --to 1")
    cli(command)
    assert len(rows("out.csv")) == 300


@pytest.mark.parametrize("is_ours", [True, False])
def test_a_file_in_the_place_of_a_rotated_one_is_cut_back_only_if_it_is_ours(cli, is_ours):
    command = "replay feed.csv --target y --output out.csv --state"
    (table := frame(200))[:100].write_csv("feed.csv")
    cli(f"{command} s")
    os.rename("out.csv", "out.csv.1")
    table.write_csv("feed.csv")
    if is_ours:  # As if a run had written it, and crashed before its checkpoint.
        shutil.copytree("s", "crashed")
    cli(f"{command} crashed" + " --learner rls" * (not is_ours))
    before = Path("out.csv").read_bytes()
    assert cli.run(f"{command} s").status == (0 if is_ours else 2)
    assert Path("out.csv").read_bytes() == before


def test_rows_in_two_files_rotated_since_the_checkpoint_do_not_come_again(cli):
    command = "replay feed.csv --target y --output out.csv --state"
    (table := frame(400)).write_csv("all.csv")
    cli("replay all.csv --target y --output whole.csv")
    table[:100].write_csv("feed.csv")
    cli(f"{command} s")
    shutil.copytree("s", "lost")  # Its checkpoints stand for those that two crashes prevented.
    for end, name in [(200, "out.csv.2"), (300, "out.csv.1")]:
        table[:end].write_csv("feed.csv")
        cli(f"{command} lost")
        os.rename("out.csv", name)
    table.write_csv("feed.csv")
    cli(f"{command} s")
    assert rows("out.csv") == rows("whole.csv")
