"""Splits and dividends in columns of their own."""

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import walkfold

from helpers import FREE, prices

WEALTH = prices(120).close.rename_axis("date")
DAY = np.arange(120)


def stock(ratio=1.25, paid=0.4):
    """It splits on its 51st day and pays on its 81st. With the dividend reinvested, it grows as WEALTH does."""
    close = WEALTH / np.where(DAY < 50, 1, ratio)
    close = close * np.where(DAY < 80, 1, 1 - paid / close.iloc[80])
    events = {"dividend": np.where(DAY == 80, paid, 0.0), "split": np.where(DAY == 50, ratio, 1.0)}
    return pd.DataFrame({"close": close, **events})


def growth(source, **options):
    close = walkfold.load_bars(source, **options).close
    return close / close[0]


EXPECTED = pytest.approx((WEALTH / WEALTH.iloc[0]).to_numpy())


@pytest.mark.parametrize("ratio", [1.02, 1.25, 2, 0.1])
@pytest.mark.parametrize("names", [("dividend", "split"), ("divCash", "splitFactor"), ("Ex-Dividend", "Split Ratio")])
def test_raw_prices_are_adjusted_for_splits_and_dividends(ratio, names):
    table = stock(ratio).set_axis(["close", *names], axis=1)
    assert growth(table[::-1]) == EXPECTED
    assert walkfold.load_bars(table).raw_close.tolist() == table.close.tolist()


@pytest.mark.parametrize("written", ["5:4", "5/4", "5-for-4", "0.8"])
def test_a_split_may_be_written_in_other_ways(written):
    stock().assign(split=np.where(DAY == 50, written, "")).to_csv("stock.csv")
    assert growth("stock.csv") == EXPECTED


def test_an_event_on_a_row_without_a_price_belongs_to_the_next_bar():
    table = stock(2)
    table.loc[table.index[50], "close"] = np.nan
    assert growth(table) == pytest.approx(np.delete(EXPECTED.expected, 50))


def test_prices_that_allow_for_the_splits_get_only_the_dividends():
    assert growth(stock(1).assign(split=stock(2).split)) == EXPECTED


def test_yfinances_prices_are_not_adjusted_again():
    table = stock().assign(close=WEALTH).set_axis(["Close", "Dividends", "Stock Splits"], axis=1)
    assert growth(table) == EXPECTED
    assert not walkfold.load_bars(table).has_raw_prices


def test_each_of_several_symbols_has_its_own_splits_and_dividends():
    table = pd.concat({"AAA": stock(2), "BBB": stock(1.25, 1.0)}, axis=1)
    for source in (table, table.set_axis(table.columns.map("_".join), axis=1), table.stack(0).reset_index()):
        reading = walkfold.inspect(source)
        assert [bars.close / bars.close[0] for bars in reading.bars.values()] == [EXPECTED, EXPECTED]


def test_a_short_pays_the_dividend():
    class Short(bt.Strategy):
        def nextstart(self):
            self.order_target_percent(target=-0.5)

    table = pd.DataFrame(
        {"close": np.where(DAY < 80, 50.0, 48.0), "dividend": np.where(DAY == 80, 2.0, 0)}, WEALTH.index
    )
    assert walkfold.backtest(table, strategy=Short, **FREE).summary.pnl.net == pytest.approx(0, abs=0.005)


def test_a_split_that_the_columns_leave_out_stops_a_run():
    table = stock(2).assign(split=1.0)
    with pytest.raises(walkfold.DataError, match="2:1"):
        walkfold.load_bars(table)
    assert growth(table, splits=f"{table.index[50]:%F}=2:1") == EXPECTED
    assert growth(stock().assign(split=1.0), splits=f"{table.index[50]:%F}=5:4") == EXPECTED


def test_a_dividend_on_every_row_is_a_rate_unless_it_is_named():
    table = pd.DataFrame({"close": WEALTH, "dividend": 0.01})
    assert growth(table) == EXPECTED
    assert "yearly rate" in walkfold.load_bars(table).findings[0]
    assert growth(table, columns="dividend=dividend")[1] == pytest.approx((WEALTH.iloc[1] + 0.01) / WEALTH.iloc[0])


def test_dividends_that_the_prices_do_not_show_are_asked_about():
    paid = np.where(DAY % 20 == 5, 4.0, 0.0)
    table = pd.DataFrame({"close": WEALTH, "dividend": paid})
    with pytest.raises(walkfold.DataError, match="do not fall"):
        walkfold.load_bars(table)
    assert growth(table, columns="close=close") == EXPECTED
    reinvested = np.prod(1 + paid[1:] / WEALTH.iloc[1:])
    assert growth(table, columns="dividend=dividend")[-1] == pytest.approx(EXPECTED.expected[-1] * reinvested)


def test_a_column_that_splits_the_rows_for_training_is_no_split():
    assert growth(pd.DataFrame({"close": WEALTH, "split": np.where(DAY < 80, "train", "test")})) == EXPECTED


@pytest.mark.parametrize(
    ("heading", "options"), [("AdjustmentFactor", {}), ("Distribution", {}), ("dividend", {"columns": "close=close"})]
)
def test_inspect_says_what_became_of_every_column(heading, options):
    table = stock().drop(columns="split").rename(columns={"dividend": heading}).assign(trades=DAY, venue="NYSE")
    reading = walkfold.inspect(table, **options)
    [facts] = reading.tables
    assert facts["columns"] == "date=date, close=close"
    assert facts["features"] == f"{heading}, trades"
    assert facts["not used"] == "venue"
    assert f"not adjusted for {heading}" in reading.market().notes[0]
    assert "Nothing odd" not in str(reading)


@pytest.mark.parametrize("is_total_return", [True, False])
def test_an_unadjusted_close_shows_whether_the_close_allows_for_dividends(is_total_return):
    raw = stock(2, paid=0.1)
    close = WEALTH if is_total_return else stock(1, paid=0.2).close
    table = pd.DataFrame({"Close": close / 2, "Unadjusted Close": raw.close, "Dividend": raw.dividend})
    assert growth(table) == EXPECTED


@pytest.mark.parametrize("seed", range(5))
def test_years_of_small_dividends_are_not_paid_twice_in_silence(seed):
    close = prices(5000, seed=seed).close
    is_ex_date = np.arange(5000) % 63 == 9
    table = pd.DataFrame({"close": close, "dividend": np.where(is_ex_date, 0.006 * close, 0.0)})
    with pytest.raises(walkfold.DataError, match="do not fall"):
        walkfold.load_bars(table)


def test_a_cumulative_multiplier_adjusts_for_splits_and_dividends():
    multiplier = WEALTH / stock().close
    assert growth(pd.DataFrame({"close": stock().close, "adj_factor": multiplier})) == EXPECTED
    assert growth(pd.DataFrame({"close": WEALTH, "adj_factor": multiplier})) == EXPECTED
