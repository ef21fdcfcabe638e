"""python -m tests.checkpoint.write_golden HOST:PORT writes the current format's golden files.

It needs a broker with no topics. Run it only while the format is not released.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import polars as pl

from online_lr import Model, OnlineRegressor
from online_lr.checkpoint.folder import Folder
from online_lr.checkpoint.format import VERSION
from tests.topics import Topic

GOLDEN = Path(__file__).with_name("golden")
FOLDER = GOLDEN / f"format-{VERSION}"
PLAIN, KEYED = "--target price --features bid", "--target price --key symbol --features bid"
CASES = {
    "sgd-replay": f"replay feed.csv {KEYED},zscore(bid,5),std(bid,30s) --horizon 3 --expire 1h",
    "lms-replay": f"replay feed.csv {PLAIN} --learner lms --learning-rate 1e-5",
    "rls-replay": f"replay feed.csv {KEYED},ema(price,5) --horizon 10s --half-life 2m "
    "--learner rls",
    "rls-window-replay": "replay feed.csv --target price,bid --features lag(price),lag(bid,2) "
    "--learner rls --window 50 --ridge 0.1 --weight bid",
    "sgd-join-replay": "replay feed.csv --join symbol --target AAA --features BBB --bar 5s",
    "rls-refit": f"refit feed.csv {PLAIN}",
    "sgd-tail": f"tail feed.csv {KEYED} --checkpoint-every 200",
    "rls-kafka": f"kafka golden.* --brokers HOST:PORT {KEYED} --learner rls --stop-at-end",
}
GROUP = "kafka golden-in --brokers HOST:PORT --group golden --stop-at-end "
GROUP += f"{KEYED},ret(bid),ema(price,5) --learner rls"


def start(command: str) -> subprocess.Popen[bytes]:
    words = command.replace("HOST:PORT", sys.argv[1]).split()
    return subprocess.Popen(
        [sys.executable, "-m", "online_lr", *words, "--json"], stdout=subprocess.PIPE
    )


def run(command: str) -> dict[str, Any]:
    result = json.loads(start(command).communicate()[0])
    return {name: result[name] for name in ("records", "learned", "skipped", "waiting", "models")}


def topic_of(name: str, feed: pl.DataFrame, partitions: int, topic: Any = None) -> Any:
    topic = topic or Topic(sys.argv[1], name).create(partitions)
    for partition, rows in enumerate(feed.sort("symbol", "time").partition_by("symbol")):
        topic.send(rows, "symbol", partition)
    return topic


def write_group(feed: pl.DataFrame) -> None:
    (folder := FOLDER / "group-topics").mkdir()
    topic, first = topic_of("golden-in", feed[:200], 4), run(GROUP)
    for message in topic.read("golden.online-lr.state"):
        (folder / f"state-{message.partition}.olr").write_bytes(message.value)
    lines = (message.value + b"\n" for message in topic.read("golden.online-lr.registry"))
    (folder / "registry.jsonl").write_bytes(b"".join(lines))
    topic_of("golden-in", feed[200:], 4, topic).close()
    (folder / "results.json").write_text(json.dumps([first, run(GROUP)]) + "\n")


def write_states(feed: pl.DataFrame) -> None:
    """From the first half of the feed, each in a folder of its name."""
    feed[:200].write_csv("feed.csv")
    for name, rows in feed[:200].partition_by("symbol", as_dict=True).items():
        topic_of(f"golden.{name[0]}", rows, 1).close()
    for name, command in CASES.items():
        process = start(f"{command} --state {name}")
        while command.startswith("tail") and process.poll() is None:
            time.sleep(0.1)
            if (newest := Folder(Path(name)).newest()) and newest[1].counts.records == 200:
                process.terminate()
        process.communicate()
    model, regressor = Model(target="price", features="lag(bid)", key="symbol"), OnlineRegressor()
    model.update(feed[:200])
    model.save("sgd-frame")
    regressor.learn_many(feed[:200].select("bid"), feed[:200]["price"])
    os.mkdir("sgd-python")
    regressor.save(Folder(Path("sgd-python")).file(1))


def main() -> None:
    feed, cases = pl.read_csv(GOLDEN / "feed.csv"), {}
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    write_group(feed)
    write_states(feed)
    feed.write_csv("feed.csv")
    feed[200:].with_columns(y="price").write_csv("rest.csv")
    for name in (*CASES, "sgd-frame", "sgd-python"):
        is_of_file = "feed.csv" in CASES.get(name, "")
        resume = "replay feed.csv" if is_of_file else "replay rest.csv --new-source"
        saved = run(f"inspect {name} --save {FOLDER / name}.olr")
        cases[name] = {"command": CASES.get(name), "saved": saved, "resume": resume}
        cases[name]["resumed"] = run(f"{resume} --state {name}")
    (FOLDER / "cases.json").write_text(json.dumps(cases) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main()
