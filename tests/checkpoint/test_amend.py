"""Change a model without starting over."""

import itertools

import polars as pl
import pytest

from online_lr import Model
from tests.group.test_group import group_of, records
from tests.support import frame, output, rmse, stop, theta, ticks, until

EXACT = "--target y --learner rls --no-guard"


def grow(table, end):
    table[:end].write_ndjson("feed")


@pytest.mark.parametrize("more", ["", "--window 150", "--ridge 9", "--half-life 50"])
def test_dropping_a_feature_is_as_if_it_had_never_been_there(cli, more):
    grow(table := frame(400), 300)
    cli(f"replay feed {EXACT} {more} --state s")
    grow(table, 400)
    result = cli("replay feed --state s --features c,a --amend")
    assert "least squares on the records so far" in cli.messages and result["learned"] == 400
    assert theta(result) == pytest.approx(theta(cli(f"replay feed {EXACT} {more} --features c,a")))
    assert (
        cli("replay feed --state s --features c,a --amend") == result
        and "Amending" not in cli.messages
    )


@pytest.mark.parametrize("start", ["--learner sgd", "--learner rls --ridge 5"])
def test_another_learner_starts_from_least_squares(cli, start):
    grow(table := frame(400), 300)
    cli(f"replay feed --target y --no-guard {start} --state s")
    grow(table, 400)
    assert theta(cli(f"replay feed {EXACT} --state s --amend")) == pytest.approx(
        theta(cli("refit feed --target y"))
    )


def test_a_shorter_window_is_exact_at_once(cli):
    grow(table := frame(301), 300)
    cli(f"replay feed {EXACT} --window 200 --state s")
    grow(table, 301)
    assert theta(cli("replay feed --state s --window 20 --amend")) == pytest.approx(
        theta(cli("refit feed --target y --window 20"))
    )


def test_a_refit_over_a_window_carries_on_exactly(cli):
    (table := ticks(900))[:700].write_csv("feed")
    task = "--target price --key symbol --window 100 --ridge 0.5 --weight bid --features bid"
    cli(f"refit feed {task} --state s")
    table.write_csv("feed")
    found, exact = (
        cli(each)["models"] for each in ("replay feed --state s --no-guard", f"refit feed {task}")
    )
    assert [theta(m) for m in found] == [pytest.approx(theta(m)) for m in exact]


@pytest.mark.parametrize("learner", ["sgd", "rls", "lms"])
def test_a_new_feature_is_learned_and_the_change_can_be_undone(cli, learner):
    grow(table := frame(3000), 1000)
    before = cli(f"replay feed --target y --features a,lag(b,2),b --learner {learner} --state s")
    grow(table, 3000)
    assert "no column 'cc'" in cli.fails("replay feed --state s --features a,b,cc --amend")
    command = "replay feed --state s --features c,a,lag(b,2),b --output out.csv"
    assert "--amend" in cli.fails(command)
    result = cli(f"{command} --amend")
    assert "first guess" in cli.messages and "rollback s --to 1" in cli.messages
    assert (
        theta(result) == pytest.approx([4, 3, 1, 0, 2], abs=0.25)
        and result["skipped"]["warming up"] == 2
    )
    first = table.row(1000, named=True) | {"lag(b,2)": table["b"][998]}
    old = before["models"][0]
    assert output()["prediction"][0] == pytest.approx(
        old["intercept"] + sum(v * first[n] for n, v in old["coefficients"].items())
    )
    assert cli("rollback s --to 1")["models"] == before["models"]


CHANGES = [
    {"features": "bid,mean(bid,5),lag(bid)"},
    {"features": "lag(bid)"},
    {"horizon": "3s"},
    {"horizon": None},
    {"learner": "rls", "window": 100},
    {"learner": "rls", "half_life": "1m"},
    {"where": "symbol!=BBB"},
]


@pytest.mark.parametrize("changes", list(itertools.permutations(CHANGES, 2))[::2])
def test_any_changes_in_a_row_account_for_every_record_and_stay_sane(changes):
    table = ticks(3000)
    model = Model(target="price", key="symbol", features="bid,lag(bid)", horizon=2)
    model.update(table[:1000])
    for at, change in zip((1000, 2000), changes, strict=True):
        model.amend(**change)
        rows = model.update(table[at : at + 1000])
    assert model.result["records"] == 3000 and 0 <= model.result["waiting"] < 20
    assert rmse((rows["prediction"] - table["price"][2000:])[100:].drop_nulls().to_numpy()) < 0.4


def test_what_makes_it_another_model_is_refused_and_so_is_an_output_of_other_columns(cli):
    grow(table := frame(60), 30)
    cli("replay feed --target y --state s --output out.csv")
    grow(table, 60)
    assert "another model" in cli.fails("replay feed --target a --state s --amend")
    assert "other columns" in cli.fails(
        "replay feed --state s --horizon 1 --amend --output out.csv"
    )
    assert cli("inspect s")["records"] == 30


def test_a_forgotten_key_starts_afresh(cli):
    task = (
        "--key symbol --target price --features bid,lag(bid) --horizon 2 --learner rls --window 50"
    )
    grow(table := ticks(600), 300)
    cli(f"replay feed {task} --state s")
    assert "Did you mean 'BBB'" in cli.fails("forget s BB")
    assert cli("forget s BBB")["skipped"]["forgotten"] == 2
    grow(table, 600)
    table.filter((pl.col("symbol") != "BBB") | (pl.int_range(600) >= 300)).write_csv("left.csv")
    assert cli("replay feed --state s")["models"] == cli(f"replay left.csv {task}")["models"]


def test_a_running_group_is_amended_and_forgets(cli, spawn, topic):
    task, change = (
        "--key symbol --target price --features lag(bid) --horizon 2",
        "--features lag(bid),bid,time --amend",
    )
    command = f"kafka {topic.create(2).name} {group_of(topic)} --checkpoint-every 100ms --json"

    def send(start, end, options):
        topic.send(table[start:end], "symbol")
        until(lambda: records(cli, topic) == end)
        grow(table, end)
        return cli(f"replay feed --state s {options}")

    table, first = ticks(900), spawn(f"{command} {task}")
    send(0, 300, task)
    second = spawn(f"{command} {change}")
    until(lambda: "time" in cli(f"inspect {group_of(topic)}")["columns"]["features"])
    until(lambda: "Amending" in first.stderr.readline())
    stop(second)
    until(lambda: "holds partitions: 0, 1" in first.stderr.readline())
    send(300, 600, change)
    assert cli(f"forget AAA {group_of(topic)}")["models"] == cli("forget s AAA")["models"]
    for _ in range(4):  # Both partitions start once more after the rebalance, and then again.
        until(lambda: "Learning partition" in first.stderr.readline())
    expected = send(600, 900, "")
    assert (
        stop(first)[0]["models"]
        == cli(f"inspect {group_of(topic)}")["models"]
        == expected["models"]
    )
    assert "--amend" in cli.fails(f"{command} {task}")
