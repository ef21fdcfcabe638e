"""The untuned default against the best of 28 peer settings, picked in hindsight for each stream."""

from statistics import geometric_mean

import polars as pl

from benchmarks.measure import alone
from online_lr import OnlineRegressor
from tests.support import DATA, index, rmse


def prices(folder):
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
