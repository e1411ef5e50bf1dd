"""New bars get the checks that a file gets, and a doubtful newest bar waits."""

import threading
from pathlib import Path

import pandas as pd
import pytest

import walkfold
from walkfold import PaperAccount

from alpaca_server import FakeClock
from helpers import prices

FRAME = prices(200, [0.3]).astype(float)
PRICES = ["open", "high", "low", "close"]
# In fractions, since whole shares are of another size after a split.
OPTIONS = {"window": 60, "lags": 1, "start": "2015-06-01", "threshold_bps": 0, "lot": 1e-9}


def date(row):
    return str(FRAME.index[row].date())


def scaled(factor, rows, frame=FRAME, columns=PRICES):
    frame = frame.copy()
    frame.loc[frame.index[rows], columns] *= factor
    return frame


def step(frame, adjusted_close=False, **options):
    if adjusted_close:
        frame = frame.assign(adj_close=frame["close"])
    frame.to_csv("A.csv")
    return PaperAccount("account").step("A.csv", **OPTIONS | options)


def equity_of(frame, **options):
    return pytest.approx(walkfold.backtest(frame, **OPTIONS | options).summary.performance.final_equity, abs=0.005)


@pytest.mark.parametrize("adjusted_close", [False, True])
@pytest.mark.parametrize("first", [0, 148, 149, 150])
@pytest.mark.parametrize("end", [151, 160])
def test_a_split_stops_the_step_until_it_is_declared(first, end, adjusted_close):
    before = step(FRAME[:150], adjusted_close)
    export = scaled(0.5, slice(150, None))[first:end]
    with pytest.raises(walkfold.DataError, match=f"splits=.{date(150)}=2:1"):
        step(export, adjusted_close)
    assert PaperAccount("account").status().equity == before.equity
    assert step(export, adjusted_close, splits=f"{date(150)}=2:1").equity == equity_of(FRAME[:end])
    assert step(scaled(0.5, slice(150, None))[end:], adjusted_close).equity == equity_of(FRAME)
    assert "matches its backtest" in repr(PaperAccount("account").diff())


@pytest.mark.parametrize("adjusted_close", [False, True])
@pytest.mark.parametrize("first", [148, 149])
def test_one_shared_bar_shows_that_an_export_was_adjusted_for_a_split(first, adjusted_close):
    step(FRAME[:150], adjusted_close)
    assert step(scaled(0.5, slice(None))[first:], adjusted_close).equity == equity_of(FRAME)


def test_an_adjustment_that_reached_only_the_last_journalled_bar_is_caught():
    step(FRAME[:150], adjusted_close=True)
    with pytest.raises(walkfold.DataError, match="2:1"):
        step(scaled(0.5, slice(149, None)), adjusted_close=True)


@pytest.mark.parametrize("adjusted_close", [False, True])
def test_a_declared_split_is_not_applied_again_once_the_export_has_caught_up(adjusted_close):
    step(FRAME[:150], adjusted_close)
    step(scaled(0.5, slice(150, None))[:151], adjusted_close, splits=f"{date(150)}=2")
    assert step(scaled(0.5, slice(None)), adjusted_close).equity == equity_of(FRAME)


@pytest.mark.parametrize("move", [0.94, 1.06])
def test_a_split_missing_from_the_adjusted_close_stops_the_step_though_the_price_moved(move):
    step(FRAME[:150], adjusted_close=True)
    with pytest.raises(walkfold.DataError, match="2:1"):
        step(scaled(0.5 * move, slice(150, None)), adjusted_close=True)


def test_apples_fall_of_2000_is_borne_out_by_the_next_day(shared):
    account = PaperAccount("account")
    file = shared / "long/aapl_daily_1980_2014.csv"
    account.step(file, since="2000", until="2000-09-28", lags=1)
    assert account.step(until="2000-09-29").waiting
    assert account.step(until="2000-10-02").positions[0].last_bar == "2000-10-02"


def test_a_confirmation_does_not_cover_the_rest_of_the_day():
    hours = prices(200, index=pd.date_range("2015-05-26", periods=200, freq="h", tz="UTC"))
    gapped = scaled(1.35, slice(170, None), hours)
    step(gapped[:170])
    assert step(gapped[:171]).waiting
    assert not step(gapped[:171], splits=f"{hours.index[170].date()}=1").waiting
    assert step(scaled(100, slice(173, 174), gapped)[:174]).waiting
    assert PaperAccount("account").result().summary.config["splits"] == {str(hours.index[170].date()): 1}


@pytest.mark.parametrize("way", [{"adjusted": True}, {"splits": f"{date(153)}=1"}])
def test_a_confirmation_lasts_until_the_merged_bar_has_closed(way):
    options = {"resample": "1w", "window": 15, "folds": 2}
    crashed = scaled(0.5, slice(153, None))
    step(FRAME[:152], **options)
    assert step(crashed[:154], **options, **way).positions[0].last_bar < date(153)
    assert step(crashed, **options).equity == equity_of(crashed, adjusted=True, **options)


def test_exports_of_one_row_bear_each_other_out():
    risen = scaled(1.36, slice(150, None))
    step(FRAME[:150])
    for _ in range(2):
        assert step(risen[150:151]).waiting
    assert step(risen[151:152]).positions[0].last_bar == date(151)


def test_an_account_keeps_the_dated_files_of_its_symbol_joined():
    Path("d").mkdir()
    FRAME[:"2015-06"].to_csv("d/A-2015.csv")
    FRAME["2015-07":"2015-07"].to_csv("d/A-2015-07.csv")
    PaperAccount("account").step("d", **OPTIONS)
    FRAME.to_csv("d/A-2015-10-09.csv")
    assert PaperAccount("account").step().equity == equity_of(FRAME)


def test_a_second_split_needs_only_its_own_declaration():
    twice = scaled(1 / 3, slice(155, None), scaled(0.5, slice(150, None)))
    step(FRAME[:150])
    step(twice[:153], splits=f"{date(150)}=2")
    assert step(twice, splits=f"{date(155)}=3").equity == equity_of(FRAME)
    assert "matches its backtest" in repr(PaperAccount("account").diff())


def test_a_split_within_a_merged_bar_stops_the_step():
    options = {"resample": "1w", "window": 15, "folds": 2}
    step(FRAME[:150], **options)
    with pytest.raises(walkfold.DataError, match=f"splits=.{date(152)}=2:1"):
        step(scaled(0.5, slice(152, None)), **options)


@pytest.mark.parametrize("way", ["option", "file"])
def test_adjusted_covers_only_the_bars_seen_so_far(way):
    crashed = scaled(0.5, slice(130, None))
    Path("options.toml").write_text("adjusted = true")
    again = {"config": "options.toml"} if way == "file" else {}
    step(crashed[:150], **(again or {"adjusted": True}))
    assert step(crashed[:160], **again).equity == equity_of(crashed[:160], adjusted=True)
    assert PaperAccount("account").result().summary.config["adjusted"]
    with pytest.raises(walkfold.DataError, match=f"^A: On {date(170)}"):
        step(scaled(0.5, slice(170, None), crashed), **again)


def test_adjusted_covers_only_the_first_step_of_a_run(caplog):
    crashed = scaled(0.5, slice(130, None))
    stop = threading.Event()
    clock = FakeClock()

    def export_a_split_and_then_stop():
        scaled(0.5, slice(170, None), crashed).to_csv("A.csv")
        clock.on_sleep = stop.set

    clock.on_sleep = export_a_split_and_then_stop
    crashed[:150].to_csv("A.csv")
    PaperAccount("account", clock).run("A.csv", adjusted=True, stop=stop, **OPTIONS)
    assert f"--splits {date(170)}=2:1" in caplog.text
    assert PaperAccount("account").status().positions[0].last_bar == date(149)


@pytest.mark.parametrize("adjusted_close", [False, True])
@pytest.mark.parametrize("first", [0, 150])
@pytest.mark.parametrize(("factor", "columns"), [(100, PRICES), (0.01, ["close"]), (1.35, PRICES), (1.35, ["close"])])
def test_an_implausible_newest_bar_waits_until_it_is_corrected(factor, columns, first, adjusted_close, cli):
    before = step(FRAME[:150], adjusted_close)
    status = step(scaled(factor, slice(150, 151), columns=columns)[first:151], adjusted_close)
    assert (status.equity, status.positions[0].last_bar) == (before.equity, date(149))
    assert f"--splits {date(150)}=1" in status.waiting[0]
    assert f"the bar of {date(150)} waits" in " ".join(cli("paper", "status", "--state", "account").out.split())
    status = step(FRAME[first:151], adjusted_close)
    assert (status.equity, status.waiting) == (equity_of(FRAME[:151]), [])


@pytest.mark.parametrize("end", [151, 152])
def test_a_real_crash_is_taken_once_it_is_confirmed_or_borne_out(end):
    crashed = scaled(0.42, slice(150, None))
    step(FRAME[:150], adjusted_close=True)
    assert step(crashed[:151], adjusted_close=True).waiting
    confirmation = f"{date(150)}=1" if end == 151 else None
    status = step(crashed[:end], adjusted_close=True, splits=confirmation)
    assert status.equity == equity_of(crashed[:end], adjusted=True)


def test_a_bad_tick_that_is_never_corrected_is_skipped_and_a_smaller_one_is_asked_about():
    step(FRAME[:150])
    with pytest.raises(walkfold.DataError, match="bad price"):
        step(scaled(1.35, slice(150, 151)))
    status = step(scaled(100, slice(150, 151)))
    assert status.equity == equity_of(FRAME.drop(FRAME.index[150]))
    assert "bad close" in status.events[-1]


def test_an_ordinary_bad_day_does_not_wait():
    step(FRAME[:150])
    assert step(scaled(0.8, slice(150, None))[:151]).positions[0].last_bar == date(150)


@pytest.mark.parametrize("opened", [False, True])
def test_the_other_symbols_keep_pace_with_a_bar_that_waits(opened):
    frames = {"A": FRAME[:151], "B": prices(151, seed=3)}
    clock = FakeClock("2016-01-04 12:00")
    options = OPTIONS if opened else OPTIONS | {"start": None}
    account = PaperAccount("account", clock)
    if opened:
        account.step({name: frame[:150] for name, frame in frames.items()}, **options)
    for _ in range(2):
        status = account.step(frames | {"A": scaled(100, slice(150, 151))[:151]}, **options)
        assert [position.last_bar for position in status.positions] == [date(149)] * 2
        clock.sleep(7200)
    assert [position.last_bar for position in account.step(frames, **options).positions] == [date(150)] * 2
    assert account.result().forecasts["time"].iloc[-1] == FRAME.index[150]


@pytest.mark.parametrize("first", [0, 150])
def test_a_date_mistyped_a_year_ahead_holds_up_no_other_bar(first):
    step(FRAME[:150])
    mistyped = FRAME.rename(index={FRAME.index[150]: FRAME.index[150] + pd.DateOffset(years=1)})
    status = step(mistyped[first:160])
    assert (status.equity, len(status.waiting)) == (equity_of(FRAME[:160].drop(FRAME.index[150])), 1)
    assert "days after the one before" in status.waiting[0]


def test_a_bar_after_a_long_suspension_waits_for_the_next_or_a_confirmation():
    step(FRAME[:150])
    resumed = FRAME.drop(FRAME.index[150:190])
    assert step(resumed[:151]).waiting
    with pytest.raises(walkfold.DataError, match="days after the one before"):
        step(resumed[150:151])
    assert step(resumed[:151], splits=f"{date(190)}=1").positions[0].last_bar == date(190)
    assert step(resumed).equity == equity_of(resumed)


def test_a_spike_that_is_dropped_stays_dropped():
    step(FRAME[:150])
    export = scaled(5, slice(152, 154))
    with pytest.raises(walkfold.DataError, match="drop="):
        step(export[:160])
    step(export[:160], drop=[date(152), date(153)])
    assert step(export).equity == equity_of(FRAME.drop(FRAME.index[152:154]))
