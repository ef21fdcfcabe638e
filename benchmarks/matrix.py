"""Other widths and sizes. A wide table has fewer records, so that each has at most 110 M values."""

import numpy as np

from benchmarks import api, peers
from benchmarks.measure import ours, peer, per_second, table, versus
from online_lr import OnlineRegressor


def widths(folder):
    for width, count in [(2, 10_000_000), (100, 1_000_000), (1000, 100_000)]:
        frame, of = table(count, width, seed=width), f"{width:,} features"
        frame.write_csv(path := folder / "feed.csv")
        what = f"{of}, {count:,} records"
        yield versus(
            f"`replay`, {what}",
            ours("replay", path, "--target", "y"),
            "polars-online sgd",
            peer("polars_online", path),
            "≥ 2x",
        )
        yield versus(
            f"`refit`, {what}",
            ours("refit", path, "--target", "y"),
            "pandas + scikit-learn",
            peer("pandas_sklearn", path),
            "≥ 2x",
        )
        frame[:100].write_csv(path)
        yield versus(
            f"`replay`, {of}, 100 records",
            ours("replay", path, "--target", "y"),
            "a river script",
            peer("river", path),
            "≥ 1x",
        )

        frame = frame[: count // 5]
        x, y = np.ascontiguousarray(frame.drop("y")), frame["y"].to_numpy()
        few, some = frame[: 200_000 // max(width, 10)], len(frame) // (10 if width == 1000 else 1)
        rows = [
            (
                f"`learn_many`, sgd, {of}",
                api.in_bulk(x, y),
                "polars-online sgd",
                api.polars_online(frame, "sgd", folder),
            ),
            (
                f"`learn_many`, rls, {of}",
                api.in_bulk(x[:some], y[:some], "rls"),
                "polars-online rls",
                api.polars_online(frame[:some], "rls", folder),
            ),
            (
                f"`learn_many`, lms, {of}",
                api.in_bulk(x, y, "lms"),
                "scikit-learn `partial_fit`",
                api.partial_fit(x, y),
            ),
            (
                f"One record at a time, {of}",
                api.one_by_one(OnlineRegressor, few),
                "river's loop",
                api.one_by_one(peers.pipeline, few),
            ),
        ]
        for row in rows:
            yield versus(*row, "≥ 2x", show=per_second)
