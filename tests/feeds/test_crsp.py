"""Invented rows in the layouts of CRSP and Compustat."""

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import walkfold

from helpers import FREE, prices

CLOSE = prices(30).close.round(2)


def stock(permno=10001, ticker="AAA"):
    """It pays 0.5 on its 11th day, splits in two on its 21st, and does not trade on its 6th."""
    day = np.arange(30)
    shares = np.where(day < 20, 1, 2)
    paid = np.where(day == 10, 0.5, 0.0)
    price = CLOSE / shares
    returns = ((CLOSE + paid) / CLOSE.shift() - 1).round(6)
    return pd.DataFrame(
        {
            "PERMNO": permno,
            "date": CLOSE.index.strftime("%Y%m%d"),
            "TICKER": ticker,
            "SHROUT": 900 * shares,
            "PRC": price * np.where(day == 5, -1, 1),
            "OPENPRC": price * 1.002,
            "VOL": 5000,
            "RET": returns.astype(object).where(day > 0, "C"),
            "CFACPR": 2 / shares,
        }
    )


def read(table, **options):
    table.to_csv("crsp.csv", index=False)
    return walkfold.inspect("crsp.csv", **options)


def test_returns_adjust_for_dividends_and_splits():
    bars = read(stock()).bars["AAA"]
    wealth = CLOSE * np.where(np.arange(30) < 10, 1, 1 + 0.5 / CLOSE.iloc[10])
    assert bars.close == pytest.approx(wealth / wealth.iloc[-1] * CLOSE.iloc[-1] / 2, rel=1e-6)
    assert bars.raw_close.tolist() == stock().PRC.abs().tolist()
    assert bars.open == pytest.approx(bars.close * 1.002)


@pytest.mark.parametrize("code", ["B", -66, -99.0, None])
def test_factors_serve_where_a_return_is_missing(code):
    table = stock()
    table.loc[table.index[[10, 20]], "RET"] = code
    for rows in (table, table.drop(columns="RET")):
        assert read(rows).bars["AAA"].close == pytest.approx(CLOSE / 2)


def test_a_split_without_returns_or_factors_stops_a_run():
    read(stock().drop(columns=["RET", "CFACPR"]))
    with pytest.raises(walkfold.DataError, match="2:1"):
        walkfold.load_bars("crsp.csv")


def test_returns_that_belong_to_other_prices_are_not_used():
    reading = read(stock().assign(RET=np.random.default_rng(0).normal(0, 0.01, 30)))
    assert reading.bars["AAA"].close == pytest.approx(CLOSE / 2)
    assert "do not agree" in reading.bars["AAA"].findings[0]


def test_returns_that_are_not_crsps_do_not_explain_a_split():
    close = stock().PRC.abs()
    with pytest.raises(walkfold.DataError, match="2:1"):
        walkfold.load_bars(pd.DataFrame({"close": close, "ret": close.pct_change()}))


def test_a_security_is_its_permno_and_goes_by_its_latest_ticker():
    renamed = stock(10001, ["OLD"] * 10 + ["NEW"] * 19 + [""])
    table = pd.concat([renamed, stock(10002, "OLD"), stock(10003, "B"), stock(10004, "B"), stock(10005, "")])
    by_symbol = read(table).bars
    lengths = {name: len(bars) for name, bars in by_symbol.items()}
    assert lengths == dict.fromkeys(["NEW", "OLD", "B-10003", "B-10004", "10005"], 30)
    assert list(read(table.drop(columns="TICKER")).bars) == [str(number) for number in range(10001, 10006)]
    assert list(walkfold.inspect(table.reset_index(drop=True).astype({"PERMNO": float})).bars) == list(by_symbol)


def test_zero_is_no_price_and_rows_repeat_for_each_distribution():
    table = stock()
    table.loc[table.index[-1], ["PRC", "RET"]] = [0, -99]
    assert len(read(pd.concat([table, table[10:11]])).bars["AAA"]) == 29


def test_identifiers_and_shares_are_not_traded(cli):
    stock().drop(columns=["PRC", "OPENPRC", "TICKER"]).to_csv("crsp.csv", index=False)
    cli("inspect", "crsp.csv").refused("no column is named as a close")


@pytest.mark.parametrize(
    "names",
    [
        {"date": "DlyCalDt", "PRC": "DlyPrc", "OPENPRC": "DlyOpen", "VOL": "DlyVol", "CFACPR": "DlyCumFacPr"},
        {
            "PERMNO": "gvkey",
            "date": "datadate",
            "TICKER": "tic",
            "PRC": "prccd",
            "OPENPRC": "prcod",
            "CFACPR": "ajexdi",
        },
    ],
)
def test_the_newer_crsp_and_the_compustat_headings_are_read(names):
    table = stock().drop(columns="RET").assign(PRC=lambda rows: rows.PRC.abs())
    assert read(table.rename(columns=names)).bars["AAA"].open == pytest.approx(CLOSE / 2 * 1.002)


def test_returns_may_keep_their_point_where_prices_have_a_comma():
    stock().to_csv("x.csv", sep=";", decimal=",", index=False)
    assert walkfold.load_bars("x.csv").close.tolist() == read(stock()).bars["AAA"].close.tolist()


def test_a_return_after_missing_rows_does_not_erase_their_moves():
    kept = [*range(11, 18), *range(21, 30)]
    assert read(stock().iloc[kept]).bars["AAA"].close == pytest.approx((CLOSE / 2).iloc[kept])


def test_altprc_and_retx_are_read_as_prc_and_ret_are():
    table = stock().drop(columns="CFACPR")
    renamed = table.rename(columns={"PRC": "ALTPRC", "RET": "RETX"})
    assert read(renamed).bars["AAA"].close.tolist() == read(table).bars["AAA"].close.tolist()


@pytest.mark.parametrize("missing", [2, 4, 10])
def test_a_return_spans_a_gap_and_the_split_in_it(missing):
    table = stock().drop(columns="CFACPR").drop(CLOSE.index[20 - missing : 20])
    table.loc[CLOSE.index[20], "RET"] = round(CLOSE.iloc[20] / CLOSE.iloc[19 - missing] - 1, 6)
    returns = read(table).bars["AAA"].to_frame().close.pct_change()
    assert returns[CLOSE.index[20]] == pytest.approx(table.RET[CLOSE.index[20]], abs=1e-6)


def test_a_split_beside_a_missing_return_stops_a_run():
    table = stock().drop(columns="CFACPR")
    table.loc[CLOSE.index[20], "RET"] = "C"
    read(table)
    with pytest.raises(walkfold.DataError, match="2:1"):
        walkfold.load_bars("crsp.csv")
    close = walkfold.load_bars("crsp.csv", splits=f"{CLOSE.index[20]:%F}=2:1").close
    assert close[20] / close[19] == pytest.approx(CLOSE.iloc[20] / CLOSE.iloc[19])


def delisted(form, paid):
    table = stock()[:18].assign(DLRET="")
    if form == "on the last price":
        table.loc[table.index[-1], "DLRET"] = str(paid)
        return table
    last = stock()[18:19].assign(PRC=0, OPENPRC=0, VOL=0, RET="", DLRET=str(paid))
    if form == "on a row of its own":
        return pd.concat([table, last])
    return pd.concat([table, last.assign(RET=paid)]).drop(columns="DLRET").rename(columns={"PRC": "DlyPrc"})


@pytest.mark.parametrize("form", ["on the last price", "on a row of its own", "newer"])
@pytest.mark.parametrize("paid", [-1, -0.5, 0.2])
def test_a_delisting_return_is_paid(form, paid):
    class Hold(bt.Strategy):
        def nextstart(self):
            self.buy(size=100)

    delisted(form, paid).to_csv("crsp.csv", index=False)
    bars = walkfold.load_bars("crsp.csv")
    assert bars.times[-1] == CLOSE.index[18]
    assert bars.close[-1] / bars.close[-2] - 1 == pytest.approx(paid, abs=2e-6)
    result = walkfold.backtest(["crsp.csv", prices(30)], strategy=Hold, **FREE)
    assert result.summary.pnl.net == pytest.approx(100 * (CLOSE.iloc[17] * (1 + paid) - bars.open[1]), abs=0.01)


@pytest.mark.parametrize("code", ["S", -55, -66])
def test_a_missing_delisting_return_adds_no_bar(code):
    assert len(read(delisted("on the last price", code)).bars["AAA"]) == 18


def test_monthly_volume_is_in_hundreds():
    months = pd.date_range("2015", periods=30, freq="BME").strftime("%Y%m%d")
    assert set(read(stock().assign(date=months)).bars["AAA"].volume) == {500_000}
    assert set(read(stock()).bars["AAA"].volume) == {5000}


def test_returns_alone_are_compounded_up_to_the_payout():
    table = delisted("on the last price", -0.5)[["PERMNO", "date", "TICKER", "DLRET", "RET"]]
    close = read(table, values="returns").bars["AAA"].close
    assert close[-1] == pytest.approx(100 * (1 + table.RET[1:].astype(float)).prod() * 0.5)


def test_a_collapse_that_its_return_bears_out_is_not_asked_about():
    table = stock()[:18].drop(columns=["CFACPR", "OPENPRC"])
    table.loc[table.index[-1], ["PRC", "RET"]] = [CLOSE.iloc[16] / 10, -0.9]
    read(table)
    close = walkfold.load_bars("crsp.csv").close
    assert close[-1] / close[-2] == pytest.approx(0.1)
