"""The pages, in Chromium."""

import re
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

from online_lr import Model
from online_lr.cli.demo import FILE as DEMO_FILE
from online_lr.views.pages import parts
from tests.consumers.test_tail import append
from tests.support import frame, saved_records, stop, ticks, until, walk
from tools.java import free_ports

expect.set_options(timeout=60_000)
MARKUP = "</script><img src=x onerror=alert(1)>"


def drawn(page, title):
    """What plotly was given for a chart, by the name of each trace."""
    plot = page.locator("figure", has=page.get_by_text(title, exact=True)).locator(
        ".js-plotly-plot"
    )
    plot.scroll_into_view_if_needed()
    return {trace["name"]: trace for trace in plot.evaluate("plot => plot.data")}


def cells(page, table):
    return page.locator(f"{table} tr").evaluate_all(
        "rows => rows.map(r => [...r.cells].map(c => c.textContent))"
    )


def test_a_run_from_its_first_record_to_its_loss_and_return(serve, page):
    append("feed.csv", "")
    (port,), command = free_ports(1), "tail feed.csv --target y --state s --output out.csv --json"
    run, status = serve(command, port), page.locator("#status")
    page.goto(run.url)
    expect(status).to_contain_text("Waiting for records")
    expect(page.locator("#verdict")).to_contain_text("No model yet")

    table = frame(1000).with_columns(y=pl.when(pl.int_range(1000) == 900).then(1e9).otherwise("y"))
    append("feed.csv", table.write_csv() + f"1,2,{MARKUP},4\n")
    expect(page.locator("#figures")).to_contain_text("records1,001")
    expect(page.locator("#skips")).to_contain_text(f"line 1002: not a number in 'c': 1,2,{MARKUP}")
    expect(page.locator("#skips")).to_contain_text("line 902: outlier")
    expect(page.locator("#verdict")).to_contain_text("Beats the baseline")
    expect(page.locator("#scores")).to_contain_text("records learned999")
    rows, traces = pl.read_csv("out.csv")[-90:], drawn(page, "Prediction and truth")
    for name, column in {"truth": "y", "prediction": "prediction", "upper": "upper"}.items():
        assert traces[name]["y"][-90:] == rows[column].to_list()
    traces = drawn(page, "The spread's z-score, and the guard's flags")
    assert traces["z"]["y"][-90:] == rows["z"].to_list() and traces["outlier"]["x"] == [901]
    course = drawn(page, "b")["online"]["y"]
    assert len(course) > 20 and course[-1] == run.get("/model")["models"][0]["coefficients"]["b"]

    stop(run.process)
    expect(status).to_contain_text("Lost the run")
    serve(command, port)
    append("feed.csv", "1,2,3,18\n")
    expect(status).to_contain_text("Healthy")
    append("feed.csv", "1,2,,18\n" * 10)
    expect(status).to_contain_text("Learning nothing")


def test_ten_thousand_symbols_by_keyboard_on_a_phone(serve, page):
    names = np.array([MARKUP, "a&b=c #1", *(f"S{number}" for number in range(9998))])
    frame(100_000, 1).with_columns(symbol=names[np.arange(100_000) % 10_000]).write_csv("feed.csv")
    append("feed.csv", "0,4,S77\n")
    run = serve("tail feed.csv --target y --key symbol --state s").wait_for(100_001)
    page.set_viewport_size({"width": 375, "height": 700})
    page.emulate_media(color_scheme="dark")
    page.goto(run.url)
    page.locator("#models").scroll_into_view_if_needed()
    expect(page.locator("#shown")).to_have_text("1 to 20 of 10,000")
    expect(page.locator("#label")).to_have_text("S77")
    page.get_by_role("button", name="RMSE, lately").press("Enter")
    worst = max(run.get("/model")["models"], key=lambda model: model["recent_rmse"])
    assert cells(page, "#table")[1][0] == worst["key"]
    for key in names[:2]:
        page.keyboard.press("/")
        page.keyboard.press("Control+A")
        page.keyboard.type(key[-6:].upper())
        page.keyboard.press("Enter")
        expect(page.locator("#label")).to_have_text(key)
        page.reload()
        expect(page.locator("#label")).to_have_text(key)
        expect(page.locator("#scores")).to_contain_text("records learned10")
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert page.locator("img").count() == 0


@pytest.mark.parametrize("as_file", [False, True])
def test_checkpoints_beside_a_running_learner(cli, serve, page, as_file):
    ticks(1000, [MARKUP, "B"]).write_csv("feed.csv")
    task = "--target price --features bid --key symbol --checkpoint-every 200"
    learner = serve(f"tail feed.csv --state 'my state' {task} --json").wait_for(1000)
    until(lambda: saved_records("my state") == 1000)
    Path("my state/checkpoint-00000002.olr").write_bytes(b"torn")
    if as_file:
        cli("inspect 'my state' --report page.html")
    page.goto(Path("page.html").absolute().as_uri() if as_file else serve("inspect 'my state'").url)
    expect(page.locator("#status")).to_contain_text("Checkpoint 6 is sound")
    page.get_by_role("link", name="2", exact=True).click()
    expect(page.locator("#status")).to_contain_text("cannot be read")
    page.select_option("#at", "5")
    page.select_option("#from", "3")
    page.get_by_role("link", name="B", exact=True).click()
    expect(page.locator("#difference h2")).to_have_text(
        "From checkpoint 3 to 5, with the model of B"
    )
    changes = {row[0]: row[3] for row in cells(page, "#difference")}
    expected = cli("diff 'my state' 3 5")["changes"]["models"][1]
    assert changes["records"] == "+400"
    assert float(changes["θ: bid"]) == pytest.approx(expected["coefficients"]["bid"], rel=1e-3)
    assert drawn(page, "bid")["online"]["x"] == ["3", "4", "5", "6"]
    stop(learner.process)
    assert cli(shlex.join(shlex.split(page.inner_text("#command"))[1:]))["records"] == 800


def test_the_comparison_draws_its_charts_and_names_stay_text(cli, page):
    ticks(900, [MARKUP, "B"]).rename({"bid": "<b>$x$</b>"}).write_csv("feed.csv")
    cli("compare feed.csv --target price --key symbol --report page.html")
    page.goto(Path("page.html").absolute().as_uri())
    expect(page.locator(".js-plotly-plot")).to_have_count(12)
    expect(page.locator("h2.key").filter(has_text=MARKUP)).to_have_count(1)
    expect(page.get_by_text("<b>$x$</b>", exact=True)).to_have_count(4)


def test_the_demo_plays_live(serve, page):
    run = serve("demo --live --json")
    page.goto(run.url)
    expect(page.locator("#subtitle")).to_contain_text("European Central Bank")
    expect(page.locator("#figures")).to_contain_text(re.compile("records[6-9]\\d\\d|records1,"))
    assert stop(run.process)[0]["learned"] > 500 and not list(Path().iterdir())


def test_no_lead_is_claimed_on_random_walks():
    def tone(table, **options):
        (model := Model(**options)).update(table)
        (target,) = model._feed.model.targets
        return parts.verdict(parts.sheets([target.estimator.standings(target.columns, [])])).tone

    walks = [
        pl.DataFrame({"y": walk(40 * seed, seed), "x": walk(40 * seed, -seed % 99)})
        for seed in range(1, 40)
    ]
    assert "good" not in {tone(each, target="y", horizon=1) for each in walks}
    assert (
        tone(walks[-1], target="y", learner="rls") == "bad"
        and tone(frame(500), target="y") == "good"
    )


def test_a_symbol_that_has_stopped_counts_for_nothing(serve):
    symbols = np.where(np.arange(3000) < 1000, np.array(["A", "B"] * 1500), "A")
    frame(3000).with_columns(symbol=symbols).write_csv("feed.csv")
    run = serve("tail feed.csv --target y --key symbol --state s").wait_for(3000)
    until(lambda: run.get("/page/table")["columns"]["learned"] == [2500, 500])
    verdict = run.get("/page/overview")["moments"][0]["verdict"]
    assert (
        verdict["headline"].startswith("1 of 1 ")
        and "1 more have fallen silent" in verdict["detail"]
    )
    assert [z is None for z in run.get("/page/table")["columns"]["z"]] == [False, True]
    assert "last 2,000 records" in run.get("/page/model?key=B")["moments"][""]["verdict"]["detail"]


def test_a_forecast_says_so_and_its_terms_may_come_and_go(serve):
    run = serve(f"tail {DEMO_FILE} --target ret(NOK) --features ret(SEK) --horizon 1 --state s")
    model = run.wait_for(7142).get("/page/model")
    assert model["moments"][""]["equation"].startswith("ret(NOK), 1 record ahead = ")
    assert [chart["title"] for chart in model["thetas"]][:2] == [
        "(intercept)",
        "ret(SEK)",
    ]
