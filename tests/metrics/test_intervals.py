import numpy as np
import pytest

import walkfold

from helpers import Steady, ar_returns, garch_returns, pair, prices

LEVELS = {"50%": 0.5, "80%": 0.8, "95%": 0.95}


def test_the_demos_intervals_hold_their_level_and_are_in_its_table(demo):
    table = demo.forecasts[:-1]
    assert demo.summary.skill.coverage == pytest.approx(LEVELS, abs=0.03)
    for level in (50, 80, 95):
        within = table["actual"].between(table[f"low_{level}"], table[f"high_{level}"])
        assert demo.summary.skill.coverage[f"{level}%"] == pytest.approx(within.mean())


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (prices(returns=garch_returns(2000)), {}),
        (prices(returns=garch_returns(2000, 1)), {"model": Steady}),
        ("demo", {"model": "trend", "on": "price"}),
        (prices(2000), {"model": "trend", "on": "price"}),
        (pair(2000), {"model": "pairs"}),
        ({"calm": prices(1500), "wild": prices(returns=3 * garch_returns(1500))}, {}),
    ],
    ids=["garch", "no std", "demo trend", "trend", "pair", "portfolio"],
)
def test_forecast_intervals_cover_their_share_of_outcomes(data, options):
    skill = walkfold.backtest(data, window=500, refit=63, **options).summary.skill
    assert skill.coverage == pytest.approx(LEVELS, abs=0.03)


def test_a_forecast_interval_matches_one_worked_out_from_the_earlier_errors():
    table = walkfold.backtest(prices(200), lags=1, window=80).forecasts
    errors = (table["actual"] - table["forecast"]).abs().to_numpy()

    def scale(bar):
        if bar < 10:
            return table["std"][bar]
        weights = 0.94 ** np.arange(bar)[::-1]
        return np.sqrt(np.average(errors[:bar] ** 2, weights=weights))

    # The normal distribution's quantile for an 80% interval.
    multiple = 1.2815516
    margins = []
    for bar in range(100):
        margins.append(multiple * scale(bar))
        change = 0.8 if errors[bar] > margins[-1] else -0.2
        multiple *= np.exp(0.5 / np.sqrt(bar + 1) * change)

    assert list((table["high_80"] - table["forecast"])[:100]) == pytest.approx(margins)


def test_forecast_intervals_widen_when_volatility_rises():
    returns = ar_returns(900) * np.where(np.arange(900) < 600, 1, 4)
    table = walkfold.backtest(prices(returns=returns), lags=1, window=300, refit="never").forecasts
    assert (table["high_95"] - table["forecast"])[-200:].median() == pytest.approx(1.96 * 0.04, rel=0.15)
