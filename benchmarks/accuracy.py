"""The untuned default against the best of 28 peer settings, picked in hindsight for each stream."""

import numpy as np
import polars as pl

from online_lr import OnlineRegressor
from tests.support import DATA, index, rmse


def prices(folder):
    ratios, costs = [], []
    for name, task in index("prices/tasks.json").items():
        if not task["key"]:
            table = pl.read_csv(DATA / "prices" / name, infer_schema_length=None)
            x, y = table[task["features"]], table[task["target"]].to_numpy()
            mine, bare = (
                rmse((y - OnlineRegressor(guard=on).learn_many(x, y))[100:]) for on in (True, False)
            )
            ratios.append(mine / task["best_peer_rmse"])
            costs.append(mine / bare)
            best = f"{task['best_peer']}: {task['best_peer_rmse']:.4g}"
            yield (
                f"RMSE, {name.removesuffix('.csv')}",
                f"{mine:.4g}",
                best,
                f"{ratios[-1]:.3f}",
                "≤ 1.08",
            )
    if not ratios:
        yield "No reference data at $ONLINE_LR_DATA", "", "", "", ""
        return
    yield "Geometric mean", "", "", f"{np.exp(np.log(ratios).mean()):.3f}", "≤ 1.00"
    yield (
        "The guard's cost in RMSE, geometric mean",
        "",
        "no guard",
        f"{np.exp(np.log(costs).mean()):.3f}",
        "< 1.02",
    )
