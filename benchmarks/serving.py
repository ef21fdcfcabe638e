"""What the server costs a run, and how quickly it answers."""

import asyncio
import shutil
import sys
import threading
import time
from contextlib import contextmanager, suppress
from statistics import median
from urllib.request import urlopen

import orjson
from playwright.sync_api import sync_playwright

from benchmarks.data import saved, table, with_symbols
from benchmarks.delay import messages
from benchmarks.live import running
from benchmarks.measure import OURS, PEERS
from tests.support import until
from tools.java import free_ports

SECONDS, ROUNDS = 2, 5


def records(port):
    with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/metrics") as answer:
        lines = (line.split() for line in answer.read().decode().splitlines())
        return next((float(w[1]) for w in lines if w[0] == "online_lr_records_total"), 0)
    return 0


async def ask(port, body, clients):
    """The seconds that each request took, over connections that are kept open."""
    head = f"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n"
    request, waits = f"{head}Content-Type: application/json\r\n\r\n".encode() + body, []

    async def client():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        end = time.perf_counter() + SECONDS
        while (start := time.perf_counter()) < end:
            writer.write(request)
            assert b'"prediction"' in await reader.readuntil(b"}")
            waits.append(time.perf_counter() - start)
        writer.close()

    await asyncio.gather(*(client() for _ in range(clients)))
    return waits


@contextmanager
def fed(path, lines):
    """At 1,000 records a second."""
    stop = threading.Event()

    def write():
        start = time.perf_counter()
        with open(path, "ab", 0) as file:
            for number, line in enumerate(lines):
                if stop.wait(start + number / 1000 - time.perf_counter()):
                    return
                file.write(line + b"\n")

    (writer := threading.Thread(target=write)).start()
    yield
    stop.set()
    writer.join()


def predict(folder):
    lines, ports, paths = messages(10_000), free_ports(2), [folder / "own", folder / "other"]
    body = orjson.dumps({f"x{j}": 100.0 + j for j in range(10)})
    for path in paths:
        path.write_bytes(b"\n".join([*lines[:1000], b""]))
    own = [*OURS, "tail", paths[0], "--target", "y", "--state", folder / "s", "--serve", ports[0]]
    with running(own), running([sys.executable, PEERS, "river_fastapi", paths[1], ports[1]]):
        until(lambda: records(ports[0]))
        time.sleep(4)
        for clients in (1, 8):
            waits = [[], []]
            for at in (0, 1) * ROUNDS:
                with fed(paths[at], lines):
                    waits[at] += asyncio.run(ask(ports[at], body, clients))
            mine, theirs = (
                f"{len(w) / SECONDS / ROUNDS:,.0f}/s, median {1000 * median(w):.2f} ms"
                for w in waits
            )
            what, ratio = (
                f"`/predict`, {clients} at a time",
                f"{len(waits[0]) / len(waits[1]):.2f}x",
            )
            yield what, mine, f"river behind FastAPI: {theirs}", ratio, "≥ 1x, and < 2 ms"


def page(folder):
    """A long replay, with Chromium on the same two cores. The page is open and shut by turns."""
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for symbols in (1, 10_000):
            path, (port,) = (
                saved(with_symbols(table(2_000_000), symbols), folder / "feed.csv"),
                free_ports(1),
            )
            with running(
                [
                    *OURS,
                    "replay",
                    *[path] * 500,
                    "--target",
                    "y",
                    "--key",
                    "symbol",
                    "--serve",
                    port,
                ]
            ):
                until(lambda port=port: records(port))
                rates = {f"http://127.0.0.1:{port}/": [], "about:blank": []}
                for address in [*rates] * ROUNDS:
                    tab.goto(address)
                    time.sleep(3)
                    rates[address].append(_rate(port))
            opened, shut = map(median, rates.values())
            figures = (
                f"{opened / 1e6:.2f} M/s",
                f"shut: {shut / 1e6:.2f} M/s",
                f"{1 - opened / shut:.1%} slower",
            )
            yield f"A backlog of {symbols:,} symbols with the page open", *figures, "< 5%"


def _rate(port):
    """With a key, `/model` is current and costs next to nothing."""
    marks = []
    for pause in (0, 5):
        time.sleep(pause)
        with urlopen(f"http://127.0.0.1:{port}/model?key=SSSS0") as answer:
            marks.append((orjson.loads(answer.read())["records"], time.perf_counter()))
    return (marks[1][0] - marks[0][0]) / (marks[1][1] - marks[0][1])
