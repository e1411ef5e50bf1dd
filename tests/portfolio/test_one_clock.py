"""The account opens on one date, whatever each symbol's calendar."""

import numpy as np
import pandas as pd
import pytest

import walkfold

from alpaca_server import FakeClock
from helpers import FREE, Steady, assert_tables_close, prices

FOUR = {name: prices(400, [0.3], seed) for seed, name in enumerate("ABCD")}
DAYS = FOUR["A"].index
HOLD = {"model": Steady, "window": 40, "folds": 2} | FREE


def without(days):
    return FOUR | {"A": FOUR["A"].drop(days)}


def test_a_holiday_just_before_the_start_does_not_put_the_whole_account_into_that_symbol():
    result = walkfold.backtest(without(DAYS[299]), start=DAYS[300].date(), **HOLD)
    assert result.fills["value"].max() == pytest.approx(25_000, rel=0.1)


def test_a_suspension_across_the_start_does_not_open_the_account_early():
    result = walkfold.backtest(without(DAYS[60:310]), start=DAYS[300].date(), **HOLD)
    assert result.equity["time"][0] == DAYS[299]


def test_a_symbol_that_has_just_ended_does_not_take_a_new_paper_account():
    clock = FakeClock()
    account = walkfold.PaperAccount("account", clock)
    for count in (300, 300, 305, 305):
        account.step({name: frame[:count] for name, frame in without(DAYS[297:]).items()}, **HOLD)
        clock.time += pd.Timedelta(hours=2)
    assert account.result().equity["time"][0] == DAYS[299]
    assert account.result().positions[["B", "C", "D"]].iloc[-1].sum() > 0.7


def test_a_sweeps_cell_equals_its_run_when_a_symbol_has_holidays():
    frames, options = without(DAYS[[10, 20, 30]]), {"lags": "1-5", "window": 100}
    cell = walkfold.sweep(frames, grid={"seed": [0]}, jobs=1, **options).cells["final_equity"][0]
    assert cell == pytest.approx(walkfold.backtest(frames, **options).equity["equity"].iloc[-1], abs=0.005)


def test_a_pooled_paper_account_works_when_no_symbol_has_every_date():
    frames = {name: frame.drop(DAYS[np.arange(10 + turn, 390, 8)]) for turn, (name, frame) in enumerate(FOUR.items())}
    options = {"pool": True, "lags": 1, "window": 100, "start": str(DAYS[392].date()), "refit": 1}
    status = walkfold.PaperAccount("account").step(frames, **options)
    assert status.equity == pytest.approx(walkfold.backtest(frames, **options).equity["equity"].iloc[-1], abs=0.005)


def test_a_paper_account_opens_on_its_date_though_a_symbol_lagged_as_it_was_made():
    account = walkfold.PaperAccount("account")
    account.step({name: frame[: 297 if name == "A" else 300] for name, frame in FOUR.items()}, **HOLD)
    with pytest.raises(walkfold.DataError, match="no decision yet"):
        account.result()
    account.step(FOUR, **HOLD)
    run = walkfold.backtest(FOUR, start=DAYS[300].date(), **HOLD)
    for name in ("equity", "refits"):
        assert_tables_close(getattr(account.result(), name), getattr(run, name))
