"""Every example in the README and the docs runs, and the docs keep up with the options."""

import re
import shutil
from pathlib import Path

import polars as pl
import pytest

from online_lr.cli.demo import FILE as DEMO_FILE
from online_lr.schema.counts import Reason
from online_lr.settings.options import OPTIONS, spell
from tests.support import ROOT, saved_records, stop, theta, until
from tools import reference

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FEATURES = ROOT / "docs" / "features.md"
RESEARCH = ROOT / "docs" / "research.md"
ADDRESS = "127.0.0.1:9092"


@pytest.fixture
def samples(cli):
    """The files that the examples name."""
    shutil.copy(DEMO_FILE, "rates.csv")
    exec(re.findall(r"```python\n(.*?)```", FEATURES.read_text("utf-8"), re.DOTALL)[0], {})


def run_examples(page, cli, request):
    """Each command's result, in order."""
    text, results = page.read_text("utf-8"), []
    address = request.getfixturevalue("broker").address if ADDRESS in text else ADDRESS
    for language, code in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(code, {})
        elif language == "yaml":
            Path(code.splitlines()[0].lstrip("# ")).write_text(code)
        elif language == "sh":
            for command in re.findall(r"^online-lr (.*?)(?: +#.*)?$", code, re.MULTILINE):
                results.append(cli(command.replace(ADDRESS, address)))
    return results


@pytest.mark.parametrize(
    "page", [p for p in PAGES if p not in (FEATURES, RESEARCH)], ids=lambda p: p.name
)
def test_the_examples_run(page, cli, samples, request):
    # A block with no language needs a server of the reader's own.
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    commands = re.findall(r"^online-lr ", "".join(blocks), re.MULTILINE)
    assert len(run_examples(page, cli, request)) == len(commands)


def test_the_recipes_do_what_they_say(cli, samples, request):
    hedge, forecast, compared, _, joined = run_examples(FEATURES, cli, request)
    assert 0.3 < hedge["models"][0]["coefficients"]["SEK"] < 1.5
    assert pl.read_csv("spread.csv")["z"][500:].std() == pytest.approx(1, abs=0.3)
    assert [model["key"] for model in forecast["models"]] == ["BTC", "ETH"]
    assert 0 < forecast["waiting"] <= 310 and len(pl.read_csv("forecasts.csv")) == 20_000
    assert compared["verdicts"][0]["winner"] != "online"
    assert theta(joined)[1] == pytest.approx(1.5, rel=0.1)


def test_the_pair_goes_from_the_notebook_to_the_feed(cli, spawn, samples):
    text, notebook = RESEARCH.read_text("utf-8"), {}
    exec(re.findall(r"```python\n(.*?)```", text, re.DOTALL)[0], notebook)
    live, amended = re.findall(r"^online-lr (.*)", text, re.MULTILINE)
    assert Path("pair.png").stat().st_size > 10_000

    process = spawn(f"{live} --checkpoint-every 1 --json")
    until(lambda: saved_records("pair") == len(notebook["rates"]))
    stop(process)
    expected = notebook["model"].update(notebook["later"])
    for name in ("prediction", "z", "theta.SEK"):
        assert pl.read_csv("spread.csv")[name].to_list() == expected[name].to_list()

    process = spawn(f"{amended} --json")
    assert any("keeps its place" in line for line in process.stderr)
    assert any("Resuming" in line for line in process.stderr)
    assert stop(process)[0]["records"] == len(notebook["rates"])
    assert [*cli("inspect pair")["models"][0]["coefficients"]] == ["SEK", "USD"]


def test_every_option_and_reason_is_documented():
    options = reference.PAGE.read_text("utf-8")
    assert options == reference.page(), "run `make docs`"
    for option in OPTIONS.values():
        assert f"`{spell(('no_' if option.default is True else '') + option.name)}" in options
    reasons = (ROOT / "docs/input.md").read_text("utf-8")
    for reason in set(Reason) - {Reason.NONE, Reason.NOT_A_RECORD}:
        assert f"`{reason.text}`" in reasons


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([^)#:]*)#?([\w-]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings]
