import gzip
import io
import json
import os
import pty
import signal
import subprocess
import time
from pathlib import Path

import polars as pl
import pytest

from online_lr import OnlineRegressor
from tests.support import ROOT, frame, python, theta, until


def test_the_demo_beats_no_change_and_credits_its_data(cli):
    (model,) = cli("demo")["models"]
    assert model["rmse"] < model["baseline_rmse"] and "European Central Bank" in cli.messages
    assert 'RMSE of "no change"' in cli.run("demo").out


def test_the_shipped_config_runs_and_resumes(cli):
    result = cli(f"run {ROOT}/config.yaml --state s --output out.csv")
    assert result == cli(f"run {ROOT}/config.yaml --state s --output out.csv")
    assert result["learned"] == len(pl.read_csv("out.csv")) > 7000


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_output_floats_round_trip_and_equal_the_python_api(cli, name):
    table, model = frame(500), OnlineRegressor()
    table.write_csv("feed.csv")
    result = cli(f"replay feed.csv --target y --features c,a,b --output {name}")
    rows = (pl.read_csv if name.endswith("csv") else pl.read_ndjson)(name)
    assert rows["prediction"].to_list() == [
        None,
        *model.learn_many(table[["c", "a", "b"]], table["y"])[1:],
    ]
    assert rows["y"].equals(table["y"]) and theta(result) == theta(model)
    assert list(result["models"][0]["coefficients"]) == ["c", "a", "b"]
    assert rows["z"][100:].std() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_standard_input_to_standard_output(cli, spawn, pack):
    frame(30_000).write_csv("feed.csv")
    cli("replay feed.csv --target y --output whole.csv")
    process = spawn("replay - --target y --output -", stdin=subprocess.PIPE, text=False)
    out, err = process.communicate(pack(Path("feed.csv").read_bytes()))
    assert out == Path("whole.csv").read_bytes() and b"30,000 records" in err


def test_a_pipe_that_stays_open_is_predicted_at_once_and_stops_cleanly(spawn):
    process = spawn("replay - --target y --output -", stdin=subprocess.PIPE)
    process.stdin.write("x,y\n1,2\n")
    process.stdin.flush()
    assert [process.stdout.readline()[:7] for _ in range(2)] == ["y,predi", "2.0,,,,"]
    process.terminate()
    assert process.wait(30) == 0


def test_an_interrupt_while_polars_is_at_work_is_a_clean_stop(spawn):
    frame(1_500_000, 1).write_csv("feed.csv")
    for delay in range(6):
        Path("out.csv").write_text("")
        process = spawn("replay feed.csv --target y --output out.csv --json")
        until(lambda: Path("out.csv").stat().st_size)
        time.sleep(0.007 * delay)
        process.send_signal(signal.SIGINT)
        out, err = process.communicate()
        assert process.returncode == 0, err
        assert json.loads(out)["records"] == len(pl.read_csv("out.csv", infer_schema=False))


def test_a_reader_that_leaves_causes_no_traceback(spawn):
    frame(100_000).write_csv("feed.csv")
    process = spawn("replay feed.csv --target y --output -")
    process.stdout.readline()
    process.stdout.close()
    assert "Error" not in process.stderr.read() and process.wait() == 1


def test_users_text_stays_text(cli):
    keys = ["=1+1", "@cmd", "-5", "[red]x", "\x1b[2Jwipe"]
    frame(50, 1).with_columns(k=pl.Series(keys * 10)).rename({"a": "[bold]"}).write_csv("feed.csv")
    shown = cli.run("replay feed.csv --target y --key k --output out.csv").out
    assert "[red]x" in shown and "[bold]" in shown and "\x1b" not in shown
    assert pl.read_csv("out.csv")["key"][:3].to_list() == ["'=1+1", "'@cmd", "-5"]


@pytest.mark.parametrize(
    ("command", "expected"), [("tail feed.csv", "records/s"), ("replay -", "50 records, ")]
)
def test_a_terminal_gets_a_live_view(spawn, command, expected):
    frame(50).write_csv("feed.csv")
    ours, theirs = pty.openpty()
    process = spawn(
        f"{command} --target y", stderr=theirs, stdin=subprocess.PIPE, env={"TERM": "xterm"}
    )
    os.close(theirs)
    process.stdin.write(Path("feed.csv").read_text())
    process.stdin.flush()
    screen = b""
    with io.FileIO(ours) as terminal:
        while expected.encode() not in screen:
            screen += terminal.read(65536)
        process.terminate()
        assert process.wait(30) == 0


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("replya feed.csv", "Did you mean 'replay'?"),
        ("replay feed.csv --traget y", "Did you mean '--target'"),
        ("replay feed.csv", "The numeric ones are: a, b, c, y"),
        ("replay nothing.csv --target y", "no such file"),
        ("replay . --target y", "Is a directory"),
        ("replay feed.csv --target y --horizon 0", "above 0"),
        ("replay feed.csv --target y --horizon 1.5", "whole number"),
        ("replay feed.csv --target y --learner adam", "sgd, lms, rls"),
        ("replay feed.csv --target y --learning-rate 0.1", "is for lms"),
        ("replay feed.csv --target y --bar 1m", "needs --join"),
        ("replay feed.csv --target y --output - --json", "share standard output"),
        ("replay feed.csv --target y --state feed.csv", "as a state folder"),
        ("replay feed.csv --target y --encoding hex", "expected an encoding"),
        ("kafka ticks --target y", "--brokers"),
        ("replay feed.csv --target y --key a --key b", "it takes one value"),
        ("replay feed.csv --target y --horizon 1 --horizon 5", "it takes one value"),
        ("replay feed.csv --target y --output a.csv --output b.csv", "it takes one value"),
        ("replay feed.csv --target y --price a", "needs --join"),
        ("replay feed.csv --target y --checkpoint-every 5", "needs --state"),
        ("refit feed.csv --target y --max-iterations 5", "batch-gd"),
        ("refit feed.csv --target y --tls", "needs --brokers"),
        ("tail feed.csv --target y --brokers 127.0.0.1:1", "needs --output-topic"),
        ("kafka t --target y --brokers 127.0.0.1:1 --session-timeout 9s", "needs --group"),
        ("run", "Cannot read config.yaml"),
    ],
)
def test_a_mistake_gets_its_cause_and_status_2(cli, command, message):
    frame(20).write_csv("feed.csv")
    assert message in cli.fails(command)


def test_help_and_inspect_load_no_compiler(cli):
    cli("demo --state s")
    code = """if True:
        import sys
        from online_lr.cli.main import main
        try:
            main(["replay", "--help"])
        except SystemExit:
            assert "numpy" not in sys.modules
        assert main(["inspect", "s", "--history"]) == main(["diff", "s", "s"]) == 0
        print("loaded:", {"numba", "polars", "river", "kafka"} & set(sys.modules))
    """
    assert python(code).endswith("loaded: set()\n")


CONFIG = "replay: feed.csv\ntarget: y\nfeatures: [a, lag(NO,1)]\nlearner: rls\nhalf_life: 1e2\n"


@pytest.fixture
def config(cli):
    Path("job").mkdir()
    frame(50).rename({"b": "NO"}).write_csv("job/feed.csv")
    return Path("job/config.yaml")


@pytest.mark.parametrize(
    "text",
    [
        CONFIG,
        "\ufeff---\n" + CONFIG.replace("\n", "  # note\r\n"),
        CONFIG.replace("half_life", "Half-Life") + "key:\nguard: yes\nno_intercept: false\n",
        CONFIG.replace("[a, lag(NO,1)]", "\n  - a\n  - lag(NO,1)"),
        CONFIG.replace("[a, lag(NO,1)]", '"a, lag(NO,1)"'),
        json.dumps(
            {
                "replay": ["feed.csv"],
                "target": "y",
                "features": ["a", "lag(NO,1)"],
                "learner": "RLS",
                "half_life": 100,
            }
        ),
    ],
)
def test_a_config_equals_the_options(cli, config, text):
    config.write_bytes(text.encode())
    options = "replay job/feed.csv --target y --features a,lag(NO,1) --half-life 100"
    assert cli(f"run {config}") == cli(f"{options} --learner rls")
    assert cli(f"run {config} --learner sgd") == cli(options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CONFIG + "horizn: 5\n", "line 6: horizn: there is no such key. Did you mean 'horizon'"),
        (CONFIG + "target: a\n", "on line 2 too"),
        (CONFIG + "horizon: soon\n", "line 6: horizon: expected"),
        (CONFIG + "key: [a, b]\n", "one value"),
        (CONFIG + "tail: feed.csv\n", "one source"),
        (CONFIG + "key: [a\n", "not valid YAML"),
        (CONFIG + "password: hunter2\n", "no such key"),
        ("", "key: value"),
        ("a: " + "[" * 5000, "nested too deeply"),
    ],
    ids=lambda text: text[-20:],
)
def test_a_mistake_in_a_config_names_its_line(cli, config, text, message):
    config.write_text(text)
    error = cli.fails(f"run {config}")
    assert message in error and "hunter2" not in error


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("method: exact", "line 6: method: it is an option of refit"),
        ("method: sgd", "line 6: method: it is an option of refit"),
        ("partitions: [0, 1]", "--partitions is for kafka, not replay"),
        ("start: latest", "--start is for tail and kafka, not replay"),
        ("group: g\nbrokers: 127.0.0.1:1", "--group is for kafka"),
    ],
)
def test_a_key_that_the_source_would_ignore_is_refused(cli, config, line, message):
    config.write_text(CONFIG + line)
    assert message in cli.fails(f"run {config}")


def test_an_item_of_a_list_is_one_name(cli, config):
    frame(50).rename({"a": "Price, USD"}).write_csv("job/feed.csv")
    config.write_text('replay: feed.csv\ntarget: y\nfeatures: ["Price, USD", lag(b,2)]')
    assert list(cli(f"run {config}")["models"][0]["coefficients"]) == ["Price, USD", "lag(b,2)"]


@pytest.mark.parametrize("command", ["refit - --state s --fresh", "compare -", "predict s -"])
def test_a_command_that_needs_all_its_input_gives_no_result_when_stopped(cli, spawn, command):
    frame(3000).write_csv("feed.csv")
    before = cli("replay feed.csv --target y --state s")
    target = "" if command.startswith("predict") else "--target y"
    process = spawn(f"{command} {target} --json", stdin=subprocess.PIPE)
    process.stdin.write(Path("feed.csv").read_text())
    process.stdin.flush()
    assert "Reading" in process.stderr.readline()
    process.terminate()
    assert process.wait(30) == 1 and process.stdout.read() == ""
    assert "there is no result" in process.stderr.read()
    assert cli("inspect s")["models"] == before["models"]
