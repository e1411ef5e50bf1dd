import backtrader as bt
import empyrical
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import walkfold
from walkfold.metrics import Concentration

from helpers import ar_returns, cerebro_with, prices, result_of, scripted


def test_alpha_and_beta_match_statsmodels_and_the_information_ratio_empyrical():
    result = walkfold.backtest(prices(returns=ar_returns(1400, [0.1], drift=0.002)), window=300, risk_free=0.03)
    strategy = result.equity["equity"].pct_change().dropna() - 0.03 / 252
    market = result.equity["benchmark"].pct_change().dropna() - 0.03 / 252
    fit = sm.OLS(strategy.to_numpy(), sm.add_constant(market.to_numpy())).fit(cov_type="HAC", cov_kwds={"maxlags": 11})
    relative = result.summary.relative
    assert (relative.alpha / 252, relative.beta) == pytest.approx(fit.params)
    assert relative.alpha_pvalue == pytest.approx(fit.pvalues[0])
    assert relative.information_ratio == pytest.approx(empyrical.excess_sharpe(strategy, market) * 252**0.5)
    assert relative.cash_return == pytest.approx((1 + 0.03 / 252) ** len(strategy) - 1)


def test_undefined_figures_against_the_benchmark_are_none():
    idle = result_of(cerebro_with(prices(), bt.Strategy)).summary
    assert (idle.relative.alpha, idle.relative.beta, idle.relative.alpha_pvalue) == (0, 0, None)
    assert not idle.relative.market_neutral
    assert idle.concentration is None
    short = walkfold.backtest(prices(6), **scripted(1)).summary.relative
    assert (short.alpha, short.beta, short.information_ratio) == (None, None, None)


def test_concentration_finds_the_best_year_and_the_bars_that_made_half_of_the_profit():
    gains = np.array([0.1, -0.2, 0.15, 0.2, 0.1, 0.15])
    times = pd.to_datetime(
        ["2018-12-31", "2019-03-01", "2019-09-02", "2020-03-02", "2020-09-01", "2021-03-01", "2021-09-01"]
    )
    measured = Concentration.of(100 * np.exp(np.r_[0, gains.cumsum()]), times)
    assert (measured.best_year, measured.best_year_share, measured.bars_for_half) == pytest.approx(
        (2020, 0.35 / 0.5, 2)
    )
