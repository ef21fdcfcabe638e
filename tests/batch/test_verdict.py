"""The size and the power of the test, on errors such as prices give."""

import numpy as np
import pytest
from scipy.signal import lfilter
from statsmodels.stats.multitest import multipletests

from online_lr.batch.compare import verdict
from online_lr.batch.compare.tally import Tally

RUNS = 1500


def tally_of(errors, periods):
    """`errors` has an axis each for the contender, the key, the record and the symbols to pool."""
    tally, count = Tally.empty(errors.shape[1], periods, 2, 0), errors.shape[2]
    starts = np.arange(periods) * count // periods
    squares = np.add.reduceat(np.square(errors).sum(axis=3), starts, axis=2)
    tally.squared[:] = squares.transpose(1, 2, 0)
    tally.counts[:] = np.diff([*starts, count]) * errors.shape[3]
    return tally


def simulated(count, horizon, symbols, edge=1.0, runs=RUNS):
    """Two forecasts' errors, with heavy tails, bursts of volatility and a part in common."""
    random, shape = np.random.default_rng([count, horizon, symbols]), (runs, count + horizon - 1)
    volatility = np.exp(lfilter([0.15], [1, -0.98], random.normal(size=shape)))[..., None]

    def shocks():
        return random.standard_t(3, (*shape, 1)) + 0.5 * random.normal(size=(*shape, symbols))

    shared = shocks()
    errors = np.array([scale * volatility * (shared + 0.5 * shocks()) for scale in (edge, 1)])
    errors = lfilter(np.ones(horizon), 1, errors, axis=2)[:, :, horizon - 1 :]
    return tally_of(errors, verdict.periods(count, horizon - 1))


def winners(tally, horizon):
    """Each run by itself."""
    runs = (Tally(*(each[at : at + 1] for each in tally)) for at in range(len(tally.counts)))
    return [verdict.judge(run, np.ones(1, int), ["", "b"], horizon - 1)[0].winner for run in runs]


@pytest.mark.parametrize(
    ("count", "horizon", "symbols"),
    [(200, 1, 1), (3000, 1, 1), (500, 10, 1), (3000, 24, 1), (600, 5, 4)],
)
def test_of_two_equally_good_forecasts_one_is_named_in_about_one_run_in_twenty(
    count, horizon, symbols
):
    named = np.mean([bool(each) for each in winners(simulated(count, horizon, symbols), horizon)])
    assert 0.03 < named < 0.07


def test_an_edge_of_a_tenth_is_found():
    assert winners(simulated(3000, 1, 1, edge=0.9, runs=100), 1).count("online") >= 90


def test_many_keys_give_no_more_chances():
    tests = verdict.judge(simulated(200, 1, 1), np.ones(RUNS, int), ["", "b"], 0)
    expected = multipletests([test.p_value for test in tests], method="holm")[1]
    assert [test.adjusted_p_value for test in tests] == pytest.approx(expected)
    assert sum(test.p_value < 0.05 for test in tests) > 30 and not any(t.winner for t in tests)


def test_winning_most_periods_does_not_make_up_for_a_blow_up():
    errors = np.random.default_rng(0).normal(size=(2, 1, 40_000, 1)) * [[[[0.5]]], [[[1]]]]
    errors[0, 0, 5] = 1000
    (test,) = verdict.judge(tally_of(errors, 40), np.ones(1, int), ["", "b"], 0)
    assert test.p_value < 0.001 and test.gain > 0 > test.overall_gain and test.winner is None
