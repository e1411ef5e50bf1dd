"""The tables that a reader sorts, in headless Chromium, against the CSV files beside them."""

import pandas as pd
import pytest

import walkfold

from helpers import pair, prices
from pages import SYMBOL, opened


def shown(page, table):
    """Return the rows on view, as text under their headings."""
    headings = page.locator(f"#{table} th").all_text_contents()
    rows = page.eval_on_selector_all(
        f"#{table} tbody tr", "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    )
    return pd.DataFrame(rows, columns=headings)


def all_rows(page, table):
    screens = [shown(page, table)]
    while page.locator(".later").is_enabled():
        page.locator(".later").click()
        screens.append(shown(page, table))
    return pd.concat(screens, ignore_index=True)


def numbers(column):
    return column.str.replace(",", "").str.removesuffix("%").astype(float).to_numpy()


@pytest.fixture
def portfolio():
    return walkfold.backtest({"A": prices(300), SYMBOL: prices(300, seed=1, first=900)[40:]}, lags=1, window=100)


def test_the_round_trips_on_a_page_are_those_of_the_file_and_open_ones_say_so(browser, portfolio):
    page, events = opened(browser, portfolio)
    trades = pd.read_csv("out/trades.csv")
    rows = all_rows(page, "trades-table")
    assert len(trades) > 20
    assert trades["exit_time"].isna().any()
    assert rows["Symbol"].tolist() == trades["symbol"].tolist()
    assert rows["Entry"].tolist() == trades["entry_time"].tolist()
    assert rows["Exit"].tolist() == trades["exit_time"].fillna("open").tolist()
    assert numbers(rows["Net"]) == pytest.approx(trades["net"].to_numpy(), abs=0.005)
    assert numbers(rows["Mean entry price"]) == pytest.approx(trades["entry_price"].to_numpy(), rel=1e-6)
    page.locator(".earlier").click()
    assert len(shown(page, "trades-table")) == 20
    assert events == []


def test_round_trips_sort_follow_the_chosen_symbol_and_show_on_the_chart_on_a_phone(browser, portfolio):
    page, events = opened(browser, portfolio, 360)
    trades = pd.read_csv("out/trades.csv")
    for extreme in (trades["net"].min(), trades["net"].max()):
        page.locator("#trades-table").get_by_role("button", name="Net").tap()
        assert shown(page, "trades-table")["Net"][0] == f"{extreme:,.2f}"

    page.locator("#trades-table tbody tr").first.tap()
    assert page.locator("#symbol option:checked").inner_text() == trades["symbol"][trades["net"].idxmax()]
    for symbol, its_trades in trades.groupby("symbol"):
        page.select_option("#symbol", label=symbol)
        rows = all_rows(page, "trades-table")
        assert sorted(rows["Entry"]) == its_trades["entry_time"].tolist()
        assert set(rows["Symbol"]) == {symbol}
    assert events == []


def test_a_pairs_page_lists_each_trade_of_the_spread_once(browser):
    result = walkfold.backtest(pair(700), model="pairs", hedge="static", window=200)
    page, events = opened(browser, result)
    by_entry = pd.read_csv("out/trades.csv").groupby("entry_time")["net"]
    rows = all_rows(page, "trades-table")
    assert set(by_entry.size()) == {2}
    assert numbers(rows["Net"]) == pytest.approx(by_entry.sum().to_numpy(), abs=0.005)
    assert events == []


def test_a_sweeps_page_sorts_its_cells_and_links_to_the_best_run(browser):
    sweep = walkfold.sweep(prices(400, [0.2]), grid={"lags": [1, 2], "threshold_bps": [*range(11), 1000]})
    page, events = opened(browser, sweep)
    cells = pd.read_csv("out/cells.csv")
    ranked = cells.sort_values("sharpe", ascending=False, kind="stable")
    rows = all_rows(page, "cells-table")
    assert numbers(rows["threshold_bps"]).tolist() == ranked["threshold_bps"].tolist()
    assert numbers(rows["Total return"]) == pytest.approx(100 * ranked["total_return"].to_numpy(), abs=0.0501)

    # The cells that never traded have no Sharpe ratio, and stay last.
    for extreme in (cells["sharpe"].min(), cells["sharpe"].max()):
        page.get_by_role("button", name="Sharpe").click()
        sharpes = all_rows(page, "cells-table")["Sharpe"]
        assert (sharpes.iloc[0], sharpes.iloc[-1]) == (f"{extreme:.2f}", "n/a")
    assert events == []

    page.get_by_role("link", name="best cell").click()
    page.wait_for_url("**/best/report.html")
    assert page.locator(".conclusion").inner_text() == sweep.best.verdict[0]
