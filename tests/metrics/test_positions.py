"""`result.positions`: the weights that were really held."""

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import walkfold
from walkfold.metrics.positions import fill_effects

from helpers import FREE, close_to, path_of, ragged, scripted


@pytest.mark.parametrize("contract", [{}, {"multiplier": 10}], ids=["shares", "future"])
def test_positions_are_value_over_equity(contract):
    frame = path_of([10, 10, 10, 10, 10, 11, 10, 10], opens=[10, 10, 10, 10, 10, 10, 10, 10])
    result = walkfold.backtest({"A": frame}, fill="next-open", **scripted(0.5, 0.5, 0), **FREE | contract)
    assert list(result.positions.index) == list(frame.index[3:])
    assert list(result.positions["A"]) == close_to([0, 0.5, 55_000 / 105_000, 0, 0])


class Spread(bt.Strategy):
    def nextstart(self):
        for side, feed in zip((1, -1, 1, 0), self.datas, strict=True):
            self.order_target_percent(feed, 0.2 * side)


@pytest.mark.parametrize(
    "options", [{"window": 40, "lags": 1}, {"window": 40, "engine": "ledger"}, {"strategy": Spread}]
)
def test_positions_on_ragged_data_add_up_to_the_accounts_exposure_and_survive_saving(options):
    frames = ragged()
    result = walkfold.backtest(frames, **options)
    positions = result.positions
    assert list(positions) == list(frames)
    assert list(positions.sum(axis=1)) == close_to(result.equity["position"])
    assert list(positions.abs().sum(axis=1)) == close_to(result.equity["exposure"])
    assert not positions["ended"][frames["ended"].index[-1] :].any()
    np.testing.assert_allclose(walkfold.Result.load(result.save(report=False)).positions, positions, 1e-12)


def test_each_fill_is_named_by_what_it_does_to_its_own_symbols_position():
    rows = [
        ("A", 0.1, "opens", False),
        ("B", -5, "opens", False),
        ("A", 0.2, "adds", False),
        ("B", 2, "reduces", False),
        # 0.1 + 0.2 is not quite 0.3.
        ("A", -0.3, "closes", False),
        ("B", 7, "reverses", True),
        ("B", 1, "adds", False),
        ("C", -1, "opens", True),
    ]
    expected = pd.DataFrame(rows, columns=["symbol", "size", "effect", "is_open"])
    effects = fill_effects(expected[["symbol", "size"]])
    assert effects.to_numpy().tolist() == expected[["effect", "is_open"]].to_numpy().tolist()
