"""A real signal is found and traded at a profit; noise shows no skill."""

import numpy as np
import pytest

import walkfold

from helpers import FREE, prices


@pytest.mark.parametrize("phi", [(0.3, 0.2), (-0.4, -0.3), (-0.5, 0.2)])
@pytest.mark.parametrize("closes_only", [False, True])
def test_a_planted_ar2_is_found_and_earns(phi, closes_only):
    frame = prices(2500, phi, seed=5)
    result = walkfold.backtest(frame[["close"]] if closes_only else frame, lags="1-5")
    fitted = result.coefficients.groupby("term")["value"].mean()
    errors = result.summary.forecast
    assert result.refits["lags"].mode()[0] == 2
    # Three standard errors of a coefficient fitted on 1,000 rows.
    assert (fitted["lag1"], fitted["lag2"]) == pytest.approx(phi, abs=0.09)
    assert errors.rmse < 0.95 * errors.naive_rmse
    assert result.summary.pnl.net > 0
    assert result.summary.performance.sharpe > 1


def test_without_opens_the_signal_uses_the_forecast_of_the_return_it_will_hold():
    result = walkfold.backtest(prices(700, [-0.5])[["close"]], lags=1, window=500, refit="never", **FREE)
    intercept, slope = result.coefficients["value"]
    table = result.forecasts
    assert table["traded_forecast"].to_numpy() == pytest.approx(intercept + slope * table["forecast"], abs=1e-15)
    assert (table["weight"] == np.sign(table["traded_forecast"])).all()
    # With a negative coefficient, trading the one-step forecast a bar late would lose steadily.
    assert (table["weight"] != np.sign(table["forecast"])).mean() > 0.8
    assert result.summary.pnl.net > 0


@pytest.mark.slow
def test_noise_shows_no_skill():
    summaries = [walkfold.backtest(prices(1000, seed=seed), window=400, **FREE).summary for seed in range(20)]
    ratios = [s.forecast.rmse / s.forecast.naive_rmse for s in summaries]
    hits = np.mean([s.forecast.hit_rate for s in summaries])
    sharpes = [s.performance.sharpe for s in summaries]
    bars = sum(s.forecast.n for s in summaries)
    assert np.mean(ratios) > 1
    assert abs(hits - 0.5) < 3 * 0.5 / np.sqrt(bars)
    assert abs(np.mean(sharpes)) < 3 * np.sqrt(252 / bars)
