"""The errors of the untuned default on real price streams."""

from statistics import geometric_mean

import polars as pl

from benchmarks.measure import OURS, alone, once
from online_lr import OnlineRegressor
from tests.support import DATA, index, rmse

HORIZONS = (1, 5, 20, 100)


def prices(folder):
    """Against the best of 28 peer settings, picked in hindsight for each stream."""
    ratios, costs = [], []
    for name, task in index("prices/tasks.json").items():
        if not task["key"]:
            table = pl.read_csv(DATA / "prices" / name, infer_schema_length=None)
            x, y = table[task["features"]], table[task["target"]].to_numpy()
            ratios.append((mine := error(x, y)) / task["best_peer_rmse"])
            costs.append(mine / error(x, y, guard=False))
            best = f"{task['best_peer']}: {task['best_peer_rmse']:.4g}"
            yield name.removesuffix(".csv"), f"{mine:.4g}", best, f"{ratios[-1]:.3f}", "≤ 1.08"
    if not ratios:
        yield alone("No reference data at $ONLINE_LR_DATA", "")
        return
    yield "Geometric mean", "", "", f"{geometric_mean(ratios):.3f}", "≤ 1.00"
    yield "The guard's cost, the same way", "", "no guard", f"{geometric_mean(costs):.3f}", "< 1.02"


def error(x, y, **options):
    return rmse((y - OnlineRegressor(**options).learn_many(x, y))[100:])


def forecasts(folder):
    """Every published forecast against "no change", worked out from `--output`."""
    ratios, out = [], folder / "forecasts.csv"
    for name, task in index("prices/forecasts.json").items():
        words = ["--target", task["target"], "--features", ",".join(task["features"])]
        for horizon in HORIZONS:
            more = ["--horizon", horizon, "--output", out, "--json"]
            once([*OURS, "replay", DATA / "prices" / name, *words, *more])
            rows = pl.read_csv(out, infer_schema_length=None)
            forecast, current = rows["prediction"].to_numpy(), rows["current"].to_numpy()
            label = current[horizon:]
            ratios.append(rmse(label - forecast[:-horizon]) / rmse(label - current[:-horizon]))
            out.unlink()
        own = ", ".join(f"{ratio:.3f}" for ratio in ratios[-len(HORIZONS) :])
        yield name.removesuffix(".csv"), "", "no change", own, "≤ 1.02"
    if ratios:
        yield "Geometric mean", "", "", f"{geometric_mean(ratios):.3f}", "≤ 0.965"
