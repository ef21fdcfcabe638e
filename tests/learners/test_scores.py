"""Every error can be recomputed from the output, and none flatters."""

import numpy as np
import polars as pl
import pytest

from online_lr.cli.demo import FILE as DEMO_FILE
from tests.support import DATA, hedged, needs_data, output, rmse, walk

NAMES = ("rmse", "baseline_rmse", "mean_rmse")


def bad_ticks(rows):
    """As docs/learners.md says: outliers with no z, unless their run ends in a jump."""
    bad, is_real = np.zeros(len(rows), bool), False
    for at, (flag, z) in reversed(list(enumerate(rows.select("flag", "z").rows()))):
        is_real = flag == "jump" or (flag == "outlier" and is_real)
        bad[at] = flag == "outlier" and z is None and not is_real
    return bad


def recomputed(rows, horizon=0):
    """The errors of the prediction, of "no change" and of the mean, for each scored record."""
    y, predictions = (rows[n].to_numpy() for n in ("current" if horizon else "y", "prediction"))
    bad, ahead, flags = bad_ticks(rows), horizon or 1, rows["flag"].to_list()
    means, in_mean, held = [], [], []
    for value, flag in zip(y, flags, strict=True):
        if flag == "outlier":
            held.append(value)
        else:
            in_mean, held = [*in_mean, *held * (flag == "jump"), value], []
        means.append(np.mean(in_mean))
    errors = []
    for at in range(ahead, len(y)):
        last = y[at - ahead] if horizon else y[:at][~bad[:at]][-1]
        mean = means[at - ahead]
        if not horizon and flags[at] == "jump":  # It has just confirmed the records before it.
            mean = np.mean(y[:at][~bad[:at]])
        made = predictions[at - horizon], last, mean
        errors += [] if bad[at] or np.isnan(made[0]) else [y[at] - np.array(made)]
    return np.array(errors)


def best_ratio(model):
    return model["rmse"] / min(model["baseline_rmse"], model["mean_rmse"])


FAULTS = {
    "none": lambda p: None,
    "drop": lambda p: p[200:].__imul__(0.9),
    "split": lambda p: p[200:].__imul__(0.25),
    "flash crash": lambda p: p[200:202].__imul__(0.9),
    "split and back": lambda p: p[200:260].__imul__(0.25),
    "bad tick": lambda p: p[200:201].fill(999_999),
    "zeros": lambda p: p[200:240].fill(0),
    "stuck": lambda p: p[200:300].fill(p[200]),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("horizon", [0, 1, 7])
@pytest.mark.parametrize("learner", ["sgd", "rls", "lms --learning-rate 1e-5"])
def test_the_scores_are_those_of_the_output(cli, small_blocks, learner, horizon, fault):
    x, y = hedged(400)
    FAULTS[fault](y)
    pl.DataFrame({"x": x, "y": y}).write_csv("feed.csv")
    task = f"--target y --learner {learner}" + (f" --horizon {horizon}" if horizon else "")
    (model,) = cli(f"replay feed.csv {task} --output out.csv --state s")["models"]
    errors = recomputed(output(), horizon)
    assert model["scored"] == len(errors)
    assert [model[name] for name in NAMES] == pytest.approx([rmse(each) for each in errors.T])
    assert model["mae"] == pytest.approx(np.abs(errors[:, 0]).mean())
    assert bad_ticks(output()).any() == (fault in ("bad tick", "zeros"))
    assert cli("inspect s")["models"] == [model]

    small_blocks(60)  # A run of outliers and its jump fall in different blocks.
    compared = cli(f"compare feed.csv {task}")
    found = [compared["contenders"][name]["rmse"] for name in ("online", "no change", "mean")]
    assert found == pytest.approx([rmse(each) for each in errors[-compared["scored"] :].T])
    assert len(errors) - compared["scored"] == 3 + horizon
    assert [compared["models"][0][name] for name in NAMES] == [model[name] for name in NAMES]


def test_a_drop_that_the_forecast_missed_counts_against_it(cli):
    pl.DataFrame({"p": walk(300) * np.where(np.arange(300) < 200, 1, 0.9)}).write_csv("feed.csv")
    (model,) = cli("replay feed.csv --target p --features p --horizon 1")["models"]
    assert best_ratio(model) == pytest.approx(1, abs=0.001) and model["rmse"] > 0.5


def test_the_francs_jump_counts(cli):
    result = cli(f"replay {DEMO_FILE} --target CHF --features CHF --horizon 1 --output out.csv")
    now, forecast = (output()[name].to_numpy() for name in ("current", "prediction"))
    assert result["models"][0]["rmse"] == pytest.approx(rmse(now[1:] - forecast[:-1]))
    assert result["models"][0]["baseline_rmse"] == pytest.approx(rmse(np.diff(now)))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "target",
    [
        "noise",
        "noise --horizon 5",
        "ret(a)",
        "ret(a) --horizon 1",
        "ret(a)-ret(b) --horizon 1",
        "ret(a,5) --horizon 5",
    ],
)
def test_noise_and_returns_show_no_skill(cli, seed, target):
    noise, x = np.random.default_rng(seed + 100).normal(size=(2, 3000))
    table = {"a": walk(3000, seed), "b": walk(3000, seed + 50), "noise": noise, "x": x}
    pl.DataFrame(table).write_csv("feed.csv")
    task = f"feed.csv --target {target} --features x"
    (model,), compared = cli(f"replay {task}")["models"], cli(f"compare {task}")
    assert 0.995 < best_ratio(model) < 1.03
    assert compared["verdicts"][0]["against"] == "mean"
    assert compared["verdicts"][0]["winner"] != "online"
    assert f"{best_ratio(model):.2f}× mean" in cli.run(f"replay {task}").out


@needs_data
def test_replay_and_compare_give_one_figure_for_returns(cli):
    task = f"{DATA}/prices/btc_perp_1m.csv --target ret(close,5) --features ret(close) --horizon 5"
    (model,), contenders = cli(f"replay {task}")["models"], cli(f"compare {task}")["contenders"]
    assert best_ratio(model) == pytest.approx(1, abs=0.005)
    found = [contenders[name]["rmse"] for name in ("online", "no change", "mean")]
    assert found == pytest.approx([model[name] for name in NAMES], rel=1e-3)


def test_each_view_says_over_what_it_measures(cli):
    pl.DataFrame({"x": walk(300), "y": walk(300, 1), "k": ["A", "B"] * 150}).write_csv("feed.csv")
    cli("replay feed.csv --target y --state s")
    shown = cli.run("inspect s --history").out
    assert "all records" in shown and shown.count("last ~200 records") == 2
    assert "Errors are over all records" in cli.run("replay feed.csv --target y --key k").out
    assert "RMSE over 299 of them" in cli.run("predict s feed.csv").err


@pytest.mark.parametrize(
    "fault", [(1000, 1001, 100), (1000, 1001, 0), (1000, None, 0.25), (1000, None, 0.95)]
)
@pytest.mark.parametrize("options", ["x", "x --horizon 1", "ret(p) --horizon 1"])
def test_a_bad_tick_or_a_split_gives_returns_no_skill(cli, fault, options):
    p = walk(3000)
    p[slice(*fault[:2])] *= fault[2]
    pl.DataFrame({"p": p, "x": np.random.default_rng(1).normal(size=3000)}).write_csv("feed.csv")
    compared = cli(f"compare feed.csv --target ret(p) --features {options}")
    (model,) = compared["models"]
    assert best_ratio(model) > 0.995 and model["recent_rmse"] > 0.99 * model["recent_mean_rmse"]
    assert compared["verdicts"][0]["winner"] != "online"


def test_recent_errors_are_those_of_recent_records_alone(cli):
    x, y = hedged(1000)
    y[600:602] *= 1.1
    pl.DataFrame({"x": x, "y": y}).write_csv("feed.csv")
    (model,) = cli("replay feed.csv --target y --output out.csv")["models"]
    errors = recomputed(output())[-(133 + model["scored"] % 133) :]
    found = [model[f"recent_{name}"] for name in NAMES]
    assert found == pytest.approx([rmse(each) for each in errors.T])
