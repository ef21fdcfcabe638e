import gzip
import json
import threading
from contextlib import contextmanager
from pathlib import Path

from websockets.sync.server import serve

from online_lr.record.command import _as_line
from tests.support import saved_records, stop, ticks, until
from tools.java import free_ports


@contextmanager
def exchange(handle, **options):
    with serve(handle, "127.0.0.1", 0, **options) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}/stream?key=hush"


def test_two_commands_give_a_live_model_through_rotations_and_a_gap(cli, spawn, monkeypatch):
    (table := ticks(600)).write_csv("same.csv")
    halves, heard = list(table.iter_slices(300)), []

    def handle(socket):
        heard.append((socket.recv(), socket.request.headers["X-Key"]))
        socket.send('{"success":true}')
        for number, part in enumerate(halves.pop(0).iter_slices(3)):
            text = json.dumps({"data": part.to_dicts()}, indent=number % 2 or None)
            socket.send(gzip.compress(text.encode()) if number % 5 == 0 else text)
        if not halves:
            list(socket)

    monkeypatch.setenv("KEY", "hush")
    task = "--target price --key symbol"
    learner = spawn(f"tail feed.jsonl {task} --state s --checkpoint-every 50ms --json")
    until(lambda: saved_records("s") == 0)
    with exchange(handle) as url:
        recorder = spawn(
            f"record {url} feed.jsonl --send hello --header X-Key:${{KEY}} --rotate-at 0.01 --json"
        )
        until(lambda: saved_records("s") == 603)
        assert "Another recorder" in cli.fails(f"record {url} feed.jsonl")
        recorded, said = stop(recorder)
    assert heard == [("hello", "hush")] * 2 and (recorded["messages"], recorded["gaps"]) == (202, 1)
    assert "may be missing" in said and "hush" not in said and len(list(Path().glob("feed*"))) > 4
    assert stop(learner)[0]["models"] == cli(f"replay same.csv {task}")["models"]


def test_a_restart_marks_its_gap_and_only_so_many_files_are_kept(spawn):
    Path("feed").write_text('{"half a li')

    def handle(socket):
        for number in range(50):
            socket.send(json.dumps({"n": number}))
        list(socket)

    with exchange(handle) as url:
        recorder = spawn(f"record {url} feed --rotate-at 0.0002 --keep 1 --json")
        assert "was not running" in recorder.stderr.readline()
        until(lambda: any("49}" in each.read_text() for each in Path().glob("feed")))
        assert stop(recorder)[0]["gaps"] == 1
    assert len(list(Path().glob("feed*"))) == 2


def test_a_wrong_address_says_why(cli):
    assert "Connection refused" in cli.fails(f"record ws://127.0.0.1:{free_ports(1)[0]} feed", 1)
    assert "such as wss://" in cli.fails("record example feed")
    with exchange(list, process_request=lambda socket, _: socket.respond(403, "hush")) as url:
        assert "status 403" in cli.fails(f"record {url} feed", 1) and "hush" not in cli.messages


def test_a_frame_is_one_line_only_if_it_is_one_document():
    assert _as_line(b'{\n"p": 1\n}\n') == b'{ "p": 1 }'
    assert _as_line(b'{"p": 1}\n{"p": 2}\n') == b'{"p": 1}\n{"p": 2}'
