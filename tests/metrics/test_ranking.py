import numpy as np
import pytest
from scipy import stats
from scipy.fft import dct
from scipy.signal import lfilter

from walkfold.metrics.ranking import Ranking
from walkfold.metrics.significance import cosine_t_value


@pytest.mark.parametrize(("memory", "waves"), [(1, 25), (20, 8), (400, 4)])
def test_the_cosine_t_value_has_the_tail_of_students_t(memory, waves):
    values = np.random.default_rng(0).normal(0.12, 1, 500)
    error = np.sqrt(np.mean(dct(values, norm="ortho")[1 : waves + 1] ** 2) / len(values))
    expected = stats.norm.isf(stats.t.sf(values.mean() / error, waves))
    assert cosine_t_value(values, memory) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(("ahead", "moving_means"), [(63, 0), (1, 0.15)], ids=["overlap", "slow outcomes"])
def test_a_slow_signal_that_knows_nothing_is_rarely_significant(ahead, moving_means):
    dates = 500
    symbols = 12

    def slow(random, length):
        return lfilter([0.2], [1, -0.98], random.normal(size=(length + 200, symbols)), axis=0)[200:]

    def t_value(seed):
        random = np.random.default_rng(seed)
        returns = random.normal(size=(dates + ahead, symbols)) + moving_means * slow(random, dates + ahead)
        logs = returns.cumsum(axis=0) / 100
        outcomes = logs[ahead:] - logs[:-ahead]
        ranking = Ranking.of(slow(random, dates).ravel(), outcomes.ravel(), np.arange(dates).repeat(symbols))
        symbol_rows = np.arange(dates * symbols).reshape(dates, symbols).T
        return ranking.t_value(symbol_rows, ahead)

    # Newey-West errors give 18% and 14%.
    assert np.mean([abs(t_value(seed)) > 1.96 for seed in range(300)]) < 0.1
