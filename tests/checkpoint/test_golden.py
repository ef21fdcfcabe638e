"""Checkpoints in each format. They must open, and resume, in every later release."""

import json
import shutil
from operator import itemgetter
from pathlib import Path

import polars as pl
import pytest

from online_lr import OnlineRegressor
from online_lr.checkpoint.folder import Folder
from online_lr.checkpoint.format import VERSION
from online_lr.inputs.sources import SOURCES
from online_lr.settings.options import LEARNERS
from tests.support import saved_records, stop, theta, until

GOLDEN = Path(__file__).with_name("golden")
CASES = json.loads((GOLDEN / "cases.json").read_text())
"""For each: the command that wrote it from the first half of feed.csv, its result then, and the
result of carrying on through the second half."""
LATER = {
    file.parent / name: case
    for file in sorted(GOLDEN.glob("format-*/cases.json"))
    for name, case in json.loads(file.read_text()).items()
}
"""The same for the formats after the first, from `tests.checkpoint.write_golden`."""


def assert_same(result, expected, part=lambda model: model):
    counts = itemgetter("records", "learned", "skipped", "waiting")
    assert counts(result) == counts(expected)
    for model, known in zip(result["models"], expected["models"], strict=True):
        assert (model["key"], *part(model)["coefficients"]) == (
            known["key"],
            *known["coefficients"],
        )
        assert theta(part(model)) == pytest.approx(theta(known), rel=1e-9)
        if part(model) is model:
            assert model["rmse"] == pytest.approx(known["rmse"], rel=1e-9)


@pytest.mark.parametrize("name", CASES)
def test_it_opens_whole(cli, name):
    assert_same(cli(f"inspect {GOLDEN}/{name}.olr"), CASES[name]["saved"])


@pytest.mark.parametrize("name", CASES)
def test_it_resumes(cli, spawn, name):
    Path("s").mkdir()
    shutil.copy(GOLDEN / f"{name}.olr", Folder("s").file(1))
    shutil.copy(GOLDEN / "feed.csv", "feed.csv")
    if name.endswith("tail"):
        process = spawn("tail feed.csv --state s --checkpoint-every 10ms --json")
        until(lambda: saved_records("s") == 400)
        result = stop(process)[0]
    elif name.endswith(("kafka", "group", "python")):  # Their own sources are long gone.
        lines = Path("feed.csv").read_text().splitlines(keepends=True)
        header = lines[0].replace("price", "y") if name.endswith("python") else lines[0]
        Path("rest.csv").write_text("".join([header, *lines[201:]]))
        result = cli("replay rest.csv --state s --new-source")
    else:
        result = cli("replay feed.csv --state s")
    # Format 1 did not shrink its forecasts, so there it is the learner's own θ that carries on.
    expected = CASES[name]["resumed"]
    if name == "sgd-tail":  # It now forecasts a price by one expert, as in a run from the start.
        expected = cli(CASES[name]["command"].replace("tail", "replay"))
        expected["models"] = [model["unshrunk"] for model in expected["models"]]
        for model, known in zip(expected["models"], CASES[name]["resumed"]["models"], strict=True):
            model["key"] = known["key"]
    assert_same(result, expected, lambda model: model.get("unshrunk", model))


@pytest.mark.parametrize("path", LATER, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_later_format_opens_whole_and_resumes(cli, path):
    Path("s").mkdir()
    shutil.copy(f"{path}.olr", Folder("s").file(1))
    (feed := pl.read_csv(GOLDEN / "feed.csv")).write_csv("feed.csv")
    feed[200:].with_columns(y="price").write_csv("rest.csv")
    assert_same(cli("inspect s"), LATER[path]["saved"])
    assert_same(cli(f"{LATER[path]['resume']} --state s"), LATER[path]["resumed"])


def test_the_current_format_has_golden_files_for_each_learner_and_source():
    names = {
        word
        for path in LATER
        if path.parent.name == f"format-{VERSION}"
        for word in path.name.split("-")
    }
    assert names >= {*LEARNERS, *SOURCES}


def test_a_topics_position_is_still_understood(cli, topic):
    Path("s").mkdir()
    shutil.copy(GOLDEN / "rls-kafka.olr", Folder("s").file(1))
    assert cli("inspect s")["position"]["offsets"] == {"0": 200}
    assert "reading the topic 'golden'" in cli.fails(f"kafka {topic.create().words} --state s")


def test_python_loads_its_own():
    assert theta(OnlineRegressor.load(GOLDEN / "sgd-python.olr")) == pytest.approx(
        theta(CASES["sgd-python"]["saved"])
    )
