from fractions import Fraction

import numpy as np
import pytest

from online_lr.batch.refit.moments import Moments
from online_lr.schema.steps import STEP
from online_lr.settings.options import from_python


def solved(table, keys, cuts=(), half_life=0):
    moments = Moments(from_python({"half_life": half_life or None}), table.shape[1] - 1)
    moments.reserve(keys.max() + 1)
    steps = np.zeros(len(table), STEP)
    steps["key"], steps["y"] = keys, table[:, -1]
    for part, rows in zip(np.split(steps, cuts), np.split(table, cuts), strict=True):
        moments.add(part, rows[:, :-1].T)
    return moments.solve(0)


@pytest.mark.parametrize("count", [5, 16, 33, 400])
def test_centred_sums_survive_an_offset_that_takes_18_digits(count):
    table = np.random.default_rng(count).normal(size=(count, 3)) * [1, 1e-3, 50] + [1e9, -1e6, 1e10]
    exact = np.vectorize(Fraction)(table)
    exact -= exact.sum(axis=0) / count
    found = solved(table, np.zeros(count, int))
    assert found.centred[0] == pytest.approx((exact.T @ exact).astype(float), rel=1e-9)


@pytest.mark.parametrize("half_life", [0, 7])
def test_neither_blocks_nor_other_keys_change_a_bit(half_life):
    random = np.random.default_rng(0)
    table, keys = random.normal(size=(500, 10)), random.integers(3, size=500)
    together = solved(table, keys, np.sort(random.integers(500, size=40)), half_life)
    alone = solved(table[keys == 2], np.zeros((keys == 2).sum(), int), (), half_life)
    assert [each[2].tolist() for each in together] == [each[0].tolist() for each in alone]
