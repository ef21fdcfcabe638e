"""The rolling functions equal pandas, and do not drift."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from online_lr import Model
from online_lr.features.rolling import KINDS, Rolling
from online_lr.settings.values import Span
from tests.support import ticks


def rolled(kind, span, x):
    (window := Rolling(kind, span, False)).reserve(1)
    window(x, np.zeros(len(x), np.int32), np.arange(len(x)), found := np.empty(len(x)))
    return found


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("span", [2, 7, 50, "1s", "20s"])
def test_each_equals_pandas_for_each_key_in_any_pieces(kind, span):
    table = ticks(2000).with_columns(pl.from_epoch("time", "ms")).to_pandas().set_index("time")
    model = Model(target=f"{kind}(price, {span})", features="bid", key="symbol", guard=False)
    found = pd.concat(model.update(table[at : at + 333]) for at in range(0, 2000, 333))
    for symbol, own in table.groupby("symbol"):
        window = own["price"].rolling(span)
        expected = (
            (own["price"] - window.mean()) / window.std()
            if kind == "zscore"
            else getattr(window, kind)()
        )
        np.testing.assert_allclose(
            found["y"][found["key"] == symbol],
            expected,
            rtol=1e-4 if kind in ("std", "zscore") else 1e-12,
            atol=1e-9,
        )


@pytest.mark.parametrize("kind", ["mean", "std", "sum"])
def test_there_is_no_drift_at_a_high_price_nor_after_a_huge_value(kind):
    x = 60_000 + np.random.default_rng(0).normal(0, 0.01, 10_000_000).round(3)
    x[-21 - np.arange(0, 2000, 21)] = 1e25
    exact = {"mean": np.mean, "sum": np.sum, "std": lambda v: np.std(v - v[0], ddof=1)}[kind]
    found = rolled(kind, Span(20), x)
    for end in (-1, -22, -43, -64, -3000):
        assert found[end] == pytest.approx(exact(x[end - 19 : len(x) + end + 1]), rel=1e-14)


def test_a_flat_window_has_no_deviation():
    x = np.r_[np.random.default_rng(0).random(7), np.full(9, 0.1)]
    assert (
        rolled("std", Span(5), x)[-5:].tolist()
        == rolled("zscore", Span(5), x)[-5:].tolist()
        == [0] * 5
    )


def test_what_is_no_window_is_refused(cli):
    ticks(50).write_csv("feed.csv")
    for text in ("std(bid,1)", "mean(bid)", "lag(bid,5m)", "mean(bid,soon)"):
        assert "n is a whole number" in cli.fails(
            f"replay feed.csv --target price --features '{text}'"
        )
