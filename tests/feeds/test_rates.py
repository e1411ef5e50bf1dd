"""The units of a series of interest rates are settled or asked for, and its last value does not stand for ever."""

from pathlib import Path

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import walkfold
from walkfold import DataError

from helpers import cerebro_with, prices, result_of

FRAME = prices(120, [0.3])
MONTHS = pd.date_range("2014-01-01", "2015-12-01", freq="MS")
DAYS = pd.bdate_range("2014-12-01", "2015-12-31")


def yearly_rates(source, frame=FRAME, **options):
    result = walkfold.backtest(frame, model="naive", window=2, risk_free=source, **options)
    return result.equity.set_index("time")["risk_free"]


def factors(times, risk_free):
    """A table under Kenneth French's headings, in percent."""
    returns = np.random.default_rng(0).normal(0, 2, (len(times), 3)).round(2)
    return pd.DataFrame(returns, times, ["Mkt-RF", "SMB", "HML"]).assign(RF=risk_free)


@pytest.mark.parametrize(
    ("times", "written", "units", "yearly"),
    [
        (MONTHS, 0.35, "percent-per-period", 0.0035 * 12),
        (MONTHS, 1.25, "percent-per-period", 0.0125 * 12),
        (MONTHS, 0.35, "yearly-percent", 0.0035),
        (MONTHS, 0.0035, "fraction-per-period", 0.0035 * 12),
        (MONTHS[::3], 1.1, "percent-per-period", 0.011 * 4),
        (DAYS[::5], 0.08, "percent-per-period", 0.0008 * 52),
        (DAYS, 0.016, "percent-per-period", 0.00016 * 252),
        (pd.date_range("2014-12-01", "2015-12-31"), 0.01, "percent-per-period", 0.0001 * 365),
        (DAYS, 0.0425, "yearly-fraction", 0.0425),
        (DAYS, 0.45, "yearly-fraction", 0.45),
        (DAYS, 45.0, "yearly-percent", 0.45),
        (DAYS, 133.0, "yearly-percent", 1.33),
    ],
)
def test_units_that_are_a_guess_are_asked_for_and_the_answer_works(cli, times, written, units, yearly):
    FRAME.to_csv("p.csv")
    pd.Series(written, times, name="rate").to_csv("rate.csv")
    for option in ("--risk-free", "--cash-rate"):
        cli("run", "p.csv", option, "rate.csv").refused(f"--rate-units {units}")
    assert yearly_rates("rate.csv", rate_units=units).to_numpy() == pytest.approx(yearly)


@pytest.mark.parametrize(("times", "written"), [(MONTHS, 4.25), (DAYS, 1.25), (DAYS, -1.25), (MONTHS, 0.0)])
def test_a_rate_that_can_only_be_yearly_percent_needs_no_units(times, written):
    assert yearly_rates(pd.Series(written, times, name="rate")).to_numpy() == pytest.approx(written / 100)


def test_a_fred_series_near_zero_is_yearly_percent_unless_it_was_rescaled():
    quoted = pd.Series(np.resize([0.02, 0.05, 0.11], len(MONTHS)), MONTHS, name="TB3MS")
    assert yearly_rates(quoted)["2015-03-10"] == pytest.approx(0.0011)
    with pytest.raises(DataError, match="yearly-fraction"):
        yearly_rates((quoted + 4.2) / 100)


def test_the_real_treasury_bill_of_the_years_near_zero_is_usable(shared):
    bill = pd.read_csv(shared / "inputs/DTB3.csv", index_col=0, na_values=".")["2009-01-01":"2015-12-31"]
    bill.to_csv("bill.csv")
    assert yearly_rates("bill.csv")["2015-03-10"] == pytest.approx(bill["DTB3"]["2015-03-10"] / 100)


@pytest.mark.parametrize("stamps", [MONTHS, MONTHS + pd.offsets.MonthEnd()])
def test_frenchs_rf_is_picked_by_its_heading_and_is_the_percent_of_its_month(stamps):
    factors(stamps, stamps.month / 100).to_csv("factors.csv")
    rates = yearly_rates("factors.csv")
    assert rates.to_numpy() == pytest.approx(12 * rates.index.month / 10_000)


def test_frenchs_factors_in_fractions_are_not_taken_for_percent():
    with pytest.raises(DataError, match="fraction-per-period"):
        yearly_rates(factors(MONTHS, 0.3) / 100)


@pytest.mark.parametrize(("year", "published"), [("1929", 4.75), ("1981", 14.71), ("2007", 4.66)])
def test_frenchs_real_daily_rate_compounds_to_his_table_of_years(shared, year, published):
    frame = prices(240, index=pd.bdate_range(f"{year}-01-02", periods=240))
    rates = yearly_rates(shared / "reference/french_factors_daily.csv", frame)
    assert 100 * np.expm1(rates.mean()) == pytest.approx(published, rel=0.05)


def test_each_rate_may_have_its_own_units():
    bill = pd.Series(0.3, MONTHS, name="bill")
    deposit = pd.Series(0.02, MONTHS, name="deposit")
    options = {"model": "naive", "window": 2, "risk_free": bill, "cash_rate": deposit}
    result = walkfold.backtest(FRAME, rate_units="bill=percent-per-period,deposit=yearly-fraction", **options)
    fixed = walkfold.backtest(FRAME, **options | {"risk_free": 0.036, "cash_rate": 0.02})
    assert result.summary.pnl.interest == pytest.approx(fixed.summary.pnl.interest)
    assert result.equity["risk_free"].to_numpy() == pytest.approx(0.036)


def test_rate_units_reach_both_engines_a_sweep_a_paper_account_and_the_plugin():
    pd.Series(0.3, MONTHS, name="bill").to_csv("bill.csv")
    stated = {"risk_free": "bill.csv", "rate_units": "percent-per-period"}
    options = {"window": 50, "start": "2015-05-01", "long_only": True}
    expected = walkfold.backtest(FRAME, risk_free=0.036, **options).summary.performance.final_equity
    sweep = walkfold.sweep(FRAME, grid={"cash": [1e5]}, **stated, **options)
    assert sweep.cells["final_equity"][0] == pytest.approx(expected)
    account = walkfold.PaperAccount("account")
    account.step(FRAME, **stated, **options)
    assert account.result().summary.performance.final_equity == pytest.approx(expected)
    cerebro = cerebro_with(FRAME, bt.Strategy)
    cerebro.broker = walkfold.Broker(**stated)
    assert result_of(cerebro).equity["risk_free"].to_numpy() == pytest.approx(0.036)
    cerebro = bt.Cerebro(stdstats=False)
    cerebro.adddata(bt.feeds.PandasData(dataname=FRAME))
    cerebro.addanalyzer(walkfold.PnLAnalyzer, **stated)
    assert result_of(cerebro).equity["risk_free"].to_numpy() == pytest.approx(0.036)


@pytest.mark.parametrize(
    ("series", "units", "words"),
    [
        (pd.Series(4.25, DAYS), "percent-per-period", "1,071% a year"),
        (pd.Series(0.3, DAYS[:40].append(MONTHS[14:])), "percent-per-period", "no regular frequency"),
        (factors(MONTHS, 0.3).drop(columns="RF"), None, "one series"),
    ],
)
def test_a_series_that_cannot_be_an_interest_rate_is_refused(series, units, words):
    with pytest.raises(DataError, match=words):
        yearly_rates(series, rate_units=units)


@pytest.mark.parametrize(("source", "units"), [(0.04, "yearly-percent"), (pd.Series(4.0, MONTHS), "x=yearly-fraction")])
def test_units_that_go_unused_are_pointed_out(source, units):
    findings = walkfold.backtest(FRAME, risk_free=source, rate_units=units).summary.findings
    assert "--rate-units has no effect" in " ".join(findings)


def test_a_series_that_ended_years_ago_is_refused_and_each_way_out_works(cli):
    frame = prices(900)
    frame.to_csv("p.csv")
    pd.Series(4.0, MONTHS, name="bill").to_csv("bill.csv")
    words = ["run", "p.csv", "--model", "naive", "--window", 2, "--risk-free", "bill.csv", "--no-report"]
    cli(*words).refused("bill ends on 2015-12-01", "--until", "add a row")
    assert cli(*words, "--until", "2015-12-01").status == 0
    with Path("bill.csv").open("a") as file:
        file.write(f"{frame.index[-1].date()},4.0\n")
    assert cli(*words).status == 0


def test_the_plugins_broker_does_not_carry_an_ended_series_either():
    cerebro = cerebro_with(prices(900), bt.Strategy)
    cerebro.broker = walkfold.Broker(risk_free=pd.Series(4.0, MONTHS, name="bill"))
    with pytest.raises(DataError, match="bill ends on 2015-12-01"):
        result_of(cerebro)


def test_a_rate_from_a_table_of_changes_holds_until_the_next_row():
    changes = pd.Series([5.0, 0.25, 0.5], pd.to_datetime(["2007-01-01", "2008-12-16", "2015-12-17"]), name="target")
    assert yearly_rates(changes).to_numpy() == pytest.approx(0.0025)


@pytest.mark.parametrize("engine", ["backtrader", "ledger"])
def test_the_date_format_that_a_rate_file_asks_for_reaches_either_engine(engine):
    pd.Series(2.0 + MONTHS.month, MONTHS.strftime("%d/%m/%Y").rename("date"), name="bill").to_csv("bill.csv")
    with pytest.raises(DataError, match="day-first"):
        yearly_rates("bill.csv", engine=engine)
    assert yearly_rates("bill.csv", engine=engine, date_format="day-first")["2015-03-10"] == pytest.approx(0.05)


def test_a_yearly_rate_that_was_put_beside_frenchs_factors_is_not_multiplied_by_twelve():
    assert yearly_rates(factors(MONTHS, 4.0)).iloc[-1] == pytest.approx(0.04)
