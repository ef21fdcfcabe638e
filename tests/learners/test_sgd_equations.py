"""The compiled `sgd` against the equations of docs/learners.md, written out the slow way."""

import numpy as np
import pytest

from online_lr import OnlineRegressor
from tests.support import pair, steady

G = np.array([0, 0.002, 0.02, 0.15, 0.3, 1, 1, 1])
H = np.array([0, 0.01, 0.15, 0.4, 0.015, 0, 0.02, 0.5])


def reference(x, y):
    table, d = np.c_[x, y], x.shape[1]
    centres, slopes, scales = np.tile(table[0], (8, 1)), np.zeros((8, d)), np.zeros((8, d))
    weights, moves, variance, until_solve = np.full(8, 1 / 8), np.zeros(d), 0.0, 0
    yield 0.0
    for t, row in enumerate(table[1:], start=2):
        u = row[:d] - centres[:, :d]
        experts = centres[:, d] + (slopes * u).sum(axis=1)
        yield (prediction := weights @ experts)

        error, pulls = row[d] - prediction, experts - prediction
        variance += max(0.02, 4 / (t + 3)) * (min(error**2, 100 * variance or np.inf) - variance)
        merit = 0.2 * pulls * (error - 0.15 * pulls) / variance
        weights = weights * np.where(merit > 0, 1 + merit, 1 / (1 + abs(merit)))
        weights = (1 - 1 / (t + 10)) * weights / weights.sum() + 1 / (t + 10) / 8

        moved = row[:d] != table[t - 2, :d]
        moves += moved
        h = np.maximum(H / np.sqrt(d), 1 / t)
        directions = u / np.where(moves >= 5, scales, np.inf)
        step = h * (row[d] - experts) / (1 + h * (u * directions).sum(axis=1))
        slopes += step[:, None] * directions
        scales += moved * np.maximum(0.002, 1 / np.maximum(moves, 1)) * (u**2 - scales)
        centres += np.maximum(G, 1 / t)[:, None] * (row - centres)

        until_solve -= 1
        if until_solve <= 0 and t >= d + 2:
            until_solve = min(1 + t // 8, max(64, 24 * d))
            levels = table[:t] - table[:t].mean(axis=0)
            changes = np.diff(table[:t], axis=0) * np.sqrt(0.998 ** np.arange(t - 1))[::-1, None]
            for expert, rows in {0: levels, 5: changes}.items():
                slopes[expert] = np.linalg.lstsq(rows[:, :d], rows[:, d])[0]
            unexplained = (levels[:, d] - levels[:, :d] @ slopes[0]).var() / levels[:, d].var()
            if t <= 2 * d + 12 and unexplained < 0.1 and unexplained ** ((t - d - 1) / 2) < 1e-3:
                slopes[:] = slopes[0]


def resting():
    x, y = steady(800, 2)
    return np.c_[x, x[:, 0].cumsum() // 2], y


@pytest.mark.parametrize("data", [pair(800), steady(800, 3), steady(800, 11), resting()])
def test_the_kernel_follows_the_documented_equations(data):
    predictions = OnlineRegressor(guard=False).learn_many(*data)
    assert predictions == pytest.approx(list(reference(*data)), rel=1e-7, abs=1e-7)
