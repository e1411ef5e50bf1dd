"""Who gets a share of the account, when forecasts are missing or tied."""

from itertools import permutations

import numpy as np
import pytest

import walkfold

from helpers import TOLD, close_to, prices, weights_of

NONE = np.nan


def frames_viewing(*rows):
    """Symbols whose forecasts, in basis points, are these from the first decision on. The last row repeats."""
    views = np.array([[1.0] * len(rows[0])] * 6 + [*rows, rows[-1], rows[-1]]) / 1e4
    return {
        name: prices(len(views), seed=i).assign(view=views[:, i]) for i, name in enumerate("ABCDEFGH"[: len(rows[0])])
    }


def ranked(frames, **options):
    return walkfold.backtest(frames, **TOLD | {"allocation": "rank", "threshold_bps": 0} | options)


@pytest.mark.parametrize("engine", ["backtrader", "ledger"])
@pytest.mark.parametrize(
    ("views", "options", "weights"),
    [
        ([3, -2, NONE, NONE], {"top": 2}, [0.5, -0.5, 0, 0]),
        ([3, 1, -2, NONE, NONE, NONE, NONE, NONE], {}, [0.5, 0, -0.5, 0, 0, 0, 0, 0]),
        ([3, NONE, NONE], {}, [0, 0, 0]),
        ([3, NONE, NONE], {"long_only": True, "top": 2}, [1, 0, 0]),
        ([3, 3, 1, 0], {}, [0.25, 0.25, 0, -0.5]),
        ([3, 1, 1, 0], {"top": 2}, [0.25, 0, 0, -0.25]),
        ([5, 1, 1, 1], {"top": 2}, [1 / 4, -1 / 12, -1 / 12, -1 / 12]),
        ([2, 2, 2, 2], {}, [0, 0, 0, 0]),
        ([5, 2, 2, 1], {"long_only": True, "top": 2}, [0.5, 0.25, 0.25, 0]),
    ],
)
def test_only_symbols_with_a_forecast_are_ranked_and_ties_share_their_places(engine, views, options, weights):
    assert list(weights_of(ranked(frames_viewing(views), engine=engine, **options)).iloc[-1]) == close_to(weights)


def test_the_order_of_tied_symbols_changes_no_result():
    views = np.random.default_rng(0).integers(0, 3, (60, 4))
    frames = frames_viewing(*views)
    orders = list(permutations(frames))[::5]
    finals = [
        ranked({name: frames[name] for name in order}, threshold_bps=1).equity["equity"].iloc[-1] for order in orders
    ]
    assert finals == pytest.approx([finals[0]] * len(orders), abs=0.005)
    assert finals[0] != 100_000


def test_a_symbol_that_alone_has_a_bar_is_not_given_one_side_of_two_open_places():
    frames = frames_viewing([1, 1, 1], [1, 1, -9], [3, 2, -9])
    holiday = frames["A"].index[7]
    result = ranked(frames | {name: frames[name].drop(holiday) for name in "AB"})
    assert weights_of(result)["C"].tolist()[:3] == [0, 0, -0.5]


@pytest.mark.parametrize("engine", ["backtrader", "ledger"])
def test_a_symbol_takes_no_share_before_its_first_forecast_and_keeps_it_afterwards(engine):
    frames = frames_viewing([9, NONE], [9, 9], [9, NONE])
    weights = weights_of(walkfold.backtest(frames, engine=engine, **TOLD))
    assert weights[:3].to_numpy().tolist() == [[1, 0], [0.5, 0.5], [0.5, 0.5]]


@pytest.mark.parametrize("engine", ["backtrader", "ledger"])
def test_a_suspended_symbol_keeps_its_place_so_that_the_sides_stay_even(engine):
    frames = frames_viewing(*[[30, 20, -30, 10]] * 3, *[[30, 20, 50, -40]] * 8)
    suspended = frames["C"]
    suspended.loc[suspended.index[9:], ["open", "high", "low", "close"]] = suspended["close"].iloc[8]
    suspended.loc[suspended.index[9:], "volume"] = 0
    held = ranked(frames, engine=engine).positions.iloc[-1]
    assert held.tolist() == pytest.approx([0.5, 0, -0.5, 0], abs=0.06)
