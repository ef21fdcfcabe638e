import builtins
import errno
import itertools
import os
import random
import resource
import shutil
import signal
from pathlib import Path

import pytest

from online_lr.checkpoint.folder import Folder
from tests.support import frame, pair, saved_records, stop, ticks, until

RUN = "replay feed.csv --target y --state s --output out.csv --checkpoint-every 100"


@pytest.fixture
def unbroken(cli):
    frame(250).write_csv("feed.csv")
    return cli("replay feed.csv --target y --output whole.csv")


def same_output():
    return Path("out.csv").read_bytes() == Path("whole.csv").read_bytes()


def test_running_again_learns_nothing_twice_and_needs_no_options(cli, unbroken):
    assert cli(RUN) == cli(RUN) == cli("replay feed.csv --state s") == unbroken
    assert cli(RUN + " --features a,b,c") == unbroken
    assert Folder("s").numbers() == [1, 2, 3] and same_output()


def test_two_records_of_the_same_time_are_both_learned_across_a_restart(cli):
    for text in ("5,1,2\n", "5,1,2\n5,2,3\n"):
        Path("feed.csv").write_text("time,x,y\n" + text)
        result = cli("replay feed.csv --target y --half-life 1h --state s")
    assert result["learned"] == 2


@pytest.mark.parametrize(
    "change",
    ["--learner rls", "--features a,b", "--no-intercept", "--horizon 2", "--decimal comma"],
)
def test_changed_settings_are_refused_with_the_difference(cli, unbroken, change):
    cli(RUN)
    error = cli.fails(f"{RUN} {change}")
    assert f"{change} now" in error and "--fresh" in error
    assert same_output()


def test_another_file_is_refused_until_the_way_on_is_chosen(cli, unbroken):
    cli(RUN)
    frame(300, seed=1).write_csv("feed.csv")
    error = cli.fails(RUN)
    assert "--new-source" in error and "--fresh" in error and same_output()
    for _ in range(2):
        assert cli(RUN + " --new-source")["records"] == 550
    assert len(Path("out.csv").read_text().splitlines()) == 551
    assert cli(RUN + " --fresh")["records"] == 300


def test_a_change_deep_inside_the_file_is_noticed_and_a_move_is_not(cli, unbroken):
    cli(RUN)
    Path("feed.csv").rename("moved.csv")
    assert cli("replay moved.csv --state s") == unbroken
    lines = Path("moved.csv").read_text().splitlines(keepends=True)
    lines[120], lines[121] = lines[121], lines[120]
    Path("moved.csv").write_text("".join(lines))
    assert "does not begin with" in cli.fails("replay moved.csv --state s")


def test_a_last_line_that_turns_out_to_have_been_unfinished_is_not_passed_over(cli):
    Path("feed.csv").write_text("x,y\n1,3\n10,2")
    cli(RUN)
    Path("feed.csv").write_text("x,y\n1,3\n10,21\n")
    assert "line 3 was unfinished" in cli.fails(RUN)
    Path("feed.csv").write_text("x,y\n1,3\n10,2\n4,5\n")
    assert cli(RUN)["learned"] == 3


def test_a_damaged_newest_checkpoint_falls_back_loudly(cli, unbroken):
    cli(RUN)
    Folder("s").file(3).write_bytes(Folder("s").file(3).read_bytes()[:-16])
    assert cli("inspect s")["damaged"] == [3]
    assert cli(RUN) == unbroken and same_output()
    assert "is damaged" in cli.messages and "Falling back to checkpoint 2" in cli.messages


def test_with_no_good_checkpoint_it_does_not_start_from_nothing(cli, unbroken):
    cli(RUN)
    for number in Folder("s").numbers():
        Folder("s").file(number).write_bytes(b"")
    assert "No good checkpoint" in cli.fails(RUN) and "damaged" in cli.fails("inspect s")
    assert same_output()


def test_an_output_that_is_not_ours_is_left_alone(cli, unbroken):
    cli(RUN)
    Path("out.csv").write_text("precious")
    assert "cannot be continued" in cli.fails(RUN)
    assert "no column" in cli.fails("replay feed.csv --target typo --output out.csv")
    assert "overwrite" in cli.fails("replay feed.csv --target y --output ./feed.csv")
    assert Path("out.csv").read_text() == "precious"


def test_divergence_keeps_the_last_good_checkpoint(cli):
    calm, (x, y) = frame(150, 1), pair(300)
    Path("feed.csv").write_text(
        calm.write_csv() + "".join(f"{a},{b}\n" for a, b in zip(x[:, 0], y, strict=True))
    )
    assert "learning rate" in cli.fails(RUN + " --learner lms")
    assert cli("inspect s")["records"] == 300


def test_a_second_writer_is_locked_out_but_inspect_is_not(cli, spawn, unbroken):
    running = spawn("tail feed.csv --target y --state s --checkpoint-every 50ms --json")
    until(lambda: saved_records("s") == 250)
    assert "in use" in cli.fails(RUN) and "in use" in cli.fails("rollback s --to 1")
    assert cli("inspect s")["models"] == stop(running)[0]["models"] == unbroken["models"]


def test_any_one_file_operation_may_fail(cli, unbroken, monkeypatch):
    """Fail the Nth for every N. The run must say so, and the next must end as if unbroken."""
    for failing in itertools.count():
        calls = itertools.count()

        def faulty(real, calls=calls, failing=failing):
            def call(*arguments, **options):
                if next(calls) == failing:
                    raise OSError(errno.ENOSPC, "No space left on device")
                return real(*arguments, **options)

            return call

        shutil.rmtree("s", ignore_errors=True)
        with monkeypatch.context() as patch:
            for name in ("write", "fsync", "replace", "ftruncate"):
                patch.setattr(os, name, faulty(getattr(os, name)))
            patch.setattr("online_lr.checkpoint.folder.open", faulty(builtins.open), raising=False)
            outcome = cli.run(RUN)
        assert cli(RUN) == unbroken and same_output()
        if next(calls) <= failing:
            break
        assert outcome.status in (1, 2) and "No space left" in outcome.err
    assert failing > 15


def test_nothing_is_claimed_or_dropped_before_it_is_on_disk(cli, unbroken, monkeypatch):
    """A kill cannot show a missing fsync, so look at the order of the calls themselves."""
    events, names = [], {}

    def watch(name, describe):
        real = getattr(os, name)

        def call(*arguments):
            events.append(describe(*arguments))
            return real(*arguments)

        monkeypatch.setattr(os, name, call)

    def synced(descriptor):
        names.update(
            {os.stat(n).st_ino: n for n in ("out.csv", "s", "s/.writing") if os.path.exists(n)}
        )
        return "sync " + names.get(os.fstat(descriptor).st_ino, "other")

    watch("fsync", synced)
    watch("replace", lambda *_: "replace")
    watch("unlink", lambda path: "drop" if str(path).endswith(".olr") else "other")
    cli(RUN + " --checkpoint-every 10")
    last = [event for event in events if "other" not in event][-5:]
    assert last == ["sync out.csv", "sync s/.writing", "replace", "sync s", "drop"]


def test_a_disk_that_really_fills_leaves_the_last_checkpoint_good(cli, spawn, unbroken):
    cli("replay feed.csv --target y")  # The kernel is cached before the limit applies.
    process = spawn(
        RUN, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (15_000,) * 2)
    )
    error = process.communicate()[1]
    assert process.returncode == 1 and "Cannot write out.csv" in error and "Traceback" not in error
    assert saved_records("s") == 100
    assert cli(RUN) == unbroken and same_output()


@pytest.mark.parametrize(
    "task", ["--features bid", "--features bid,ret(bid) --key symbol --horizon 20s"]
)
def test_killed_at_random_moments_it_ends_with_the_same_bits(cli, spawn, task):
    ticks(150_000).write_csv("feed.csv")
    expected = cli(f"replay feed.csv --target price {task} --output whole.csv")
    command = (
        f"replay feed.csv --target price {task} --output out.csv --state s --checkpoint-every 101"
    )
    chance, ends = random.Random(0), []
    for how in [signal.SIGKILL] * 5 + [signal.SIGINT, signal.SIGTERM]:
        goal = max(saved_records("s"), 0) + chance.randrange(1, 5000)
        process = spawn(command)
        until(lambda goal=goal: saved_records("s") >= goal or saved_records("s") == 150_000)
        process.send_signal(how)
        ends.append(process.wait())
    assert ends[:3] == [-9] * 3 and ends[-2:] == [0, 0]
    assert cli(command) == expected and same_output()


def test_an_option_that_is_given_counts_even_at_its_default(cli):
    frame(200).write_csv("feed.csv")
    cli("refit feed.csv --target y --state s")
    assert cli("replay feed.csv --state s --learner sgd")["learner"] == "sgd"
    cli("replay feed.csv --target y --state r --learner rls")
    assert "other settings" in cli.fails("replay feed.csv --state r --learner sgd")


def test_a_fresh_refit_keeps_the_model_that_it_replaces(cli):
    frame(200).write_csv("feed.csv")
    cli("replay feed.csv --target y --state s --checkpoint-every 100")
    cli("refit feed.csv --target y --state s --fresh")
    frame(3000, seed=1).write_csv("more.csv")
    cli("replay more.csv --state s --checkpoint-every 100")
    assert cli("inspect s --at 2")["records"] == 200


@pytest.mark.parametrize("error", ["--target typo", "--target y --learning-rate 0.1"])
def test_a_mistaken_tail_leaves_an_old_output_alone(cli, error):
    frame(3000).write_csv("feed.csv")
    Path("old.csv").write_text("precious")
    cli.fails(f"tail feed.csv {error} --state s --output old.csv")
    assert Path("old.csv").read_text() == "precious"
