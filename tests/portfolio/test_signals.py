import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import walkfold
from walkfold.config import Config
from walkfold.portfolio import Instrument
from walkfold.portfolio.lots import in_lots, lot_at, order_size

from helpers import ar_returns, prices

FRAME = prices(500, [0.2])


def table(frame=FRAME, **options):
    return walkfold.backtest(frame, lags=1, window=200, **options).forecasts


@pytest.mark.parametrize(
    ("options", "threshold"),
    [({}, 3e-4), ({"commission_bps": 4, "slippage_bps": 6}, 10e-4), ({"threshold_bps": 15}, 15e-4)],
)
def test_the_weight_stands_unless_the_forecast_clears_the_threshold(options, threshold):
    rows = table(**options)
    acted = np.sign(rows["forecast"]).where(rows["forecast"].abs() > threshold)
    assert acted.isna().any()
    assert list(rows["weight"]) == list(acted.ffill().fillna(0))


def test_long_only_and_the_cap_clip_the_weight():
    assert list(table(long_only=True, max_exposure=0.4)["weight"]) == list(table()["weight"].clip(0, 0.4))


def test_proportional_weights_are_the_forecast_over_that_of_a_full_weight():
    rows = table(signal="proportional", full_weight_bps=25, threshold_bps=0, max_exposure=1.5)
    assert rows["weight"].to_numpy() == pytest.approx((rows["forecast"] / 25e-4).clip(-1.5, 1.5))


def test_proportional_weights_ignore_changes_smaller_than_the_threshold():
    rows = table(signal="proportional", full_weight_bps=100, threshold_bps=10)
    moves = rows["weight"].diff().abs()
    assert (moves == 0).any()
    assert moves[moves > 0].min() > 0.1
    assert (rows["weight"] - rows["forecast"] / 100e-4).abs().max() <= 0.1


def test_vol_target_sizes_by_recent_volatility():
    returns = ar_returns(1500, [0.2]) * np.repeat([1, 0.5, 3], 500)
    frame = prices(returns=returns)
    result = walkfold.backtest(frame, lags=1, window=200, signal="vol-target", target_vol=0.08, max_exposure=3)
    volatility = np.sqrt(252 * pd.Series(returns[1:] ** 2).ewm(span=60).mean()).to_numpy()[200:]
    held = result.forecasts["weight"].abs().to_numpy()
    assert np.abs(held * volatility / 0.08 - 1)[held > 0].max() <= 0.1 + 1e-9
    assert result.summary.performance.volatility == pytest.approx(0.08, rel=0.2)


@pytest.mark.parametrize(
    ("weight", "equity", "price", "lot", "size"),
    [
        (1, 100_000, 333, 0, 300),
        (-1, 100_000, 333, 0, -300),
        (1, 100_000, 1000, 0, 100),
        (1, 100_000, 3000, 0, 33.33333333),
        (1, 1000, 60_000, 0.001, 0.016),
        (0.3, 1000, 100_000, 0.001, 0.003),
        (-0.5, 100_000, 333, 100, -100),
        (1, 1000, 60_000, 1, 0),
    ],
)
def test_sizes_round_toward_zero(weight, equity, price, lot, size):
    instrument = Instrument.of(Config.parse({"lot": lot or None}), "A")
    assert in_lots(weight * equity, price, lot_at(instrument, equity, price, 1.0)) == size


@given(position=st.floats(1e-8, 1e9), target=st.floats(1e-8, 1e9))
def test_a_reversal_leaves_no_remainder(position, target):
    size = order_size(-target, position)
    assert (position + size) - position == size
    assert position + order_size(0.0, position) == 0
