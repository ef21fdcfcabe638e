"""The API of a real run, through its socket."""

import base64
import json
import socket
import threading
from pathlib import Path

import polars as pl
import pytest
from openapi_schema_validator import validate as validate_answer
from openapi_spec_validator import validate

from tests.consumers.test_tail import append
from tests.group.test_group import SYMBOLS, TASK, group_of
from tests.support import frame, stop, theta, ticks, until
from tests.web.conftest import Served
from tools.broker import Broker

TAIL = "tail feed.csv --state s --json"


def test_a_run_that_is_asked_throughout_ends_with_the_same_bits(cli, serve):
    task = "--target price --features 'bid,std(bid,5),ema(price,9),lag(price,2)' --key symbol"
    task += " --horizon 3"
    ticks(60_000).write_csv("all.csv")
    lines = Path("all.csv").read_text().splitlines(keepends=True)
    append("feed.csv", "".join(lines[:1000]))
    run, done, answers = (
        serve(f"{TAIL} {task} --output out.csv").wait_for(999),
        threading.Event(),
        [],
    )

    def pester():
        while not done.is_set():
            answers.append(run.get("/predict", [{"symbol": "AAA", "bid": 1e4, "price": 3}] * 2))
            for path in (
                "model",
                "model?key=BBB",
                "metrics",
                "page/overview",
                "page/model?key=AAA",
            ):
                run.get(f"/{path}")

    (client := threading.Thread(target=pester)).start()
    for start in range(1000, len(lines), 1500):
        append("feed.csv", "".join(lines[start : start + 1500]))
        asked = len(answers)
        until(lambda asked=asked: len(answers) > asked, 30)
    served = run.wait_for(60_000).get("/model")
    done.set(), client.join()
    assert served == stop(run.process)[0] == cli(f"replay all.csv {task} --output plain.csv")
    assert Path("out.csv").read_text() == Path("plain.csv").read_text()


def test_the_answers_are_those_of_theta_and_of_the_description(serve):
    ticks(900).write_csv("feed.csv")
    run = serve(f"{TAIL} --target price --features bid --key symbol").wait_for(900)
    validate(described := run.get("/openapi.json"))
    one = run.get("/model?key=BBB")
    assert one["models"] == [run.get("/model")["models"][1]]
    answer, (intercept, slope) = run.get("/predict", {"Symbol": "BBB", "BID": "101.5"}), theta(one)
    assert answer["prediction"] == pytest.approx(intercept + slope * 101.5, rel=1e-12)
    assert answer["lower"] < answer["prediction"] < answer["upper"]
    many = run.get("/predict", [{"symbol": name, "bid": 101.5} for name in ("BBB", "ZZZ")] * 1200)
    assert many == [answer, dict.fromkeys(answer) | {"reason": "unknown key"}] * 1200
    assert run.get("/predict", []) == [] and run.ask("/model?key=ZZZ")[0] == 404
    for path, method, value in [("/model", "get", one), ("/predict", "post", many[:2])]:
        content = described["paths"][path][method]["responses"]["200"]["content"]
        schema = content["application/json"]["schema"] | {"components": described["components"]}
        validate_answer(value, schema)


def test_bad_requests_get_their_cause(serve):
    append("feed.csv", "")
    run = serve(f"{TAIL} --target y")
    until(lambda: run.ask("/readyz")[0] == 200)
    assert run.ask("/predict", {"a": 1})[0] == 503 and run.get("/model")["models"] == []
    append("feed.csv", frame(300, 2).write_csv())
    run.wait_for(300)
    good = {"a": 1, "b": 2}
    for body, status, cause in [
        (b"", 400, "must be a JSON object"),
        (b'{"a": 1,', 400, "must be a JSON object"),
        (b"\xff", 400, "must be a JSON object"),
        (b"[" * 100_000, 400, "nested too deeply"),
        (b'{"a": NaN, "b": 1}', 422, "missing value in 'a'"),
        (7, 422, "not a JSON object"),
        ({"a": 1}, 422, "missing value in 'b'"),
        ([good, {"a": "1,5", "b": 2}], 422, "Record 2: not a number in 'a': 1,5"),
        ({"a": 1e300, "b": 2}, 422, "infinite value in 'a'"),
        ({"a": 10**400, "b": 2}, 422, "infinite value in 'a'"),
        ({"a": True, "b": 2}, 422, "not a number in 'a': true"),
        ({"a": [1], "b": 2}, 422, "not a number in 'a'"),
        ([good] * 10_001, 413, "10,000 records"),
    ]:
        found, answer = run.ask("/predict", body)
        assert (found, cause in answer["error"]) == (status, True), answer
    assert run.get("/predict", good | {"a": 1e6})["flag"] == "outlier"
    assert run.ask("/predict", b"", **{"Content-Length": "5000000"})[0] == 413
    assert run.ask("/model", Cookie="x" * 70_000) == (400, "The headers are over 64 kB.")
    assert [run.ask(path)[0] for path in ("/predict", "/none", "/model?symbol=A")] == [
        405,
        404,
        400,
    ]
    for host, status in {
        "rebound.example": 400,
        "127.0.0.1.example": 400,
        "[": 400,
        "localhost:1": 200,
    }.items():
        assert run.ask("/model", Host=host)[0] == status
    assert "Traceback" not in stop(run.process)[1]


def test_stalled_clients_hold_up_nothing(serve):
    append("feed.csv", frame(300).write_csv())
    run = serve(f"{TAIL} --target y --checkpoint-every 100").wait_for(300)
    starts = [b"", b"GET /mod", b"GET /page/plotly.js HTTP/1.1\r\nHost: localhost\r\n\r\n"]
    starts += [b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{"]
    clients = [socket.create_connection(("127.0.0.1", run.port)) for _ in range(300)]
    for number, client in enumerate(clients[-40:]):
        client.sendall(starts[number % 4])
    append("feed.csv", frame(300).write_csv(include_header=False))
    run.wait_for(600)
    assert len(list(Path(f"/proc/{run.process.pid}/fd").iterdir())) < 170
    assert stop(run.process)[0]["learned"] == 600


def test_beyond_loopback_it_needs_a_token(cli, serve):
    append("feed.csv", frame(300).write_csv())
    assert "$ONLINE_LR_TOKEN" in cli.fails(f"{TAIL} --target y --serve 0 --serve-host 0.0.0.0")
    run = serve(f"{TAIL} --target y", env={"ONLINE_LR_TOKEN": "sesame"})
    until(lambda: run.ask("/readyz")[0] == 200)
    basic = "Basic " + base64.b64encode(b"anyone:sesame").decode()
    for path in ("/", "/model", "/metrics", "/page/table"):
        given = ["", "Bearer sesam", "Basic !", "Bearer sesame", basic]
        assert [run.ask(path, Authorization=each)[0] for each in given] == [401] * 3 + [200] * 2
    assert "sesame" not in stop(run.process)[1]


def test_the_metrics_port_serves_no_more_than_metrics_and_probes(cli, spawn):
    append("feed.csv", frame(300).write_csv())
    run = Served(spawn(f"{TAIL} --target y --metrics-port 0"))
    until(lambda: "online_lr_records_total 300" in run.get("/metrics"))
    assert [run.ask(path)[0] for path in ("/healthz", "/readyz", "/", "/model")] == [
        200,
        200,
        404,
        404,
    ]
    assert "already in use" in cli.fails(f"replay feed.csv --target y --serve {run.port}")


def test_the_probes_tell_a_stuck_loop_and_a_missing_file(serve):
    run = serve("tail feed.csv --state s --target y --output -")
    until(lambda: run.ask("/readyz") == (503, {"status": "source down"}))
    assert run.ask("/healthz")[0] == 200
    append("feed.csv", frame(20_000).write_csv())
    until(lambda: run.ask("/healthz") == (503, {"status": "stuck"}))
    assert (
        run.ask("/readyz")[0] == 503 and run.get("/predict", dict.fromkeys("abc", 0))["prediction"]
    )
    for _ in range(20_001):
        run.process.stdout.readline()
    until(lambda: run.ask("/readyz") == (200, {"status": "ok"}))


def test_the_probes_tell_when_the_broker_has_gone(has_java, cli, serve, tmp_path):
    frame(100).write_csv("feed.csv")
    with Broker(tmp_path) as broker:
        cli(f"publish feed.csv ticks --brokers {broker.address}")
        run = serve(f"kafka ticks --brokers {broker.address} --target y").wait_for(100)
        assert run.ask("/readyz")[0] == 200
    until(lambda: run.ask("/readyz") == (503, {"status": "source down"}))
    assert run.ask("/healthz")[0] == 200


@pytest.mark.parametrize("task", [TASK, "--target price --features bid --learner rls"])
def test_a_worker_answers_for_all_its_partitions(cli, serve, topic, task):
    ticks(3000, SYMBOLS).write_csv("feed.csv")
    cli(f"publish feed.csv {topic.name} --brokers {topic.address} --key symbol --partition-count 3")
    command = f"kafka {topic.name} {group_of(topic)} {task} --json"
    assert cli(f"{command} --check")["state"].endswith("a new model")
    run = serve(command).wait_for(3000)
    served, record = run.get("/model"), pl.read_csv("feed.csv").row(-1, named=True)
    assert run.get("/predict", record)["prediction"] == pytest.approx(record["price"], rel=0.01)
    until(lambda: run.get("/page/table")["total"] == (len(SYMBOLS) if task == TASK else 3))
    key, _ = run.get("/page/overview")["busiest"]
    assert run.get(f"/page/model?key={key.replace(' ', '+')}")["charts"]
    assert served == stop(run.process)[0]
    assert cli(f"{command} --check")["state"].endswith("carries on")
    assert "other settings" in cli.fails(f"{command} --check --no-intercept")
    kept = serve(f"inspect {group_of(topic)}").get("/page/overview")
    assert [each["counts"]["records"] for each in kept["moments"]] == [3000]


def test_a_check_finds_what_a_run_would_and_writes_nothing(cli):
    frame(300).write_csv("feed.csv")
    Path("config.yaml").write_text("replay: feed.csv\ntarget: y\nstate: s\noutput: out/rows.csv\n")
    assert cli("run --check")["usable"] == 300
    assert "Did you mean 'y'" in cli.fails("run --check --target Y1")
    assert "Cannot write feed.csv/s" in cli.fails("run --check --state feed.csv/s")
    assert "would overwrite" in cli.fails("run --check --output feed.csv")
    assert "not there" in cli.fails("tail none.csv --target y --check", 1)
    assert "no column 'z'" in cli.fails("tail feed.csv --target z --check")
    assert {path.name for path in Path().iterdir()} == {"feed.csv", "config.yaml"}
    cli("run")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    assert "resumes from checkpoint 1" in cli.run("run --check").out
    assert "other settings" in cli.fails("run --check --learner rls")
    assert before == {path: path.read_bytes() for path in Path().rglob("*.*")}


@pytest.mark.parametrize("wrong", ["", "--target none", "--no-such-option"])
def test_logs_can_be_json(cli, wrong):
    Path("feed.csv").write_text(frame(30).write_csv() + '1,2,"\x1b[2J",4\n')
    outcome = cli.run(f"replay feed.csv --target y --log-format json {wrong}")
    lines = [json.loads(line) for line in outcome.err.splitlines()]
    assert [line["level"] for line in lines] == (["error"] if wrong else ["info", "warning"])
    assert all(line["time"] and line["message"] for line in lines) and "\x1b" not in outcome.err
