"""The interactive chart of a run, in headless Chromium."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import walkfold

from helpers import prices
from pages import SYMBOL, opened


def model(page, name, expression):
    return page.evaluate(f"name => Bokeh.documents[0].get_model_by_name(name).{expression}", name)


def test_zooming_one_panel_moves_and_rescales_the_others(browser, demo):
    page, events = opened(browser, demo)
    closes = demo.forecasts.set_index("time")["close"]
    equity = demo.equity.set_index("time")["equity"]
    assert model(page, "symbol", "data.price") == pytest.approx(closes.to_numpy())
    assert model(page, "symbol", "data.position") == pytest.approx(demo.equity["position"].to_numpy(), abs=0.006)
    long_entries = demo.trades.query("side == 'long'")["entry_price"]
    assert model(page, "long", "data.price") == pytest.approx(long_entries.to_numpy(), 1e-5)
    page.select_option("#year", "2008")
    box = page.locator("#chart").bounding_box()
    page.mouse.move(box["x"] + 700, box["y"] + 560)
    page.mouse.down()
    page.mouse.move(box["x"] + 1000, box["y"] + 570, steps=8)
    page.mouse.up()
    page.wait_for_timeout(300)
    panels = ("price", "forecast", "position", "equity", "drawdown")
    ranges = set()
    for name in panels:
        ranges.add((model(page, f"{name} panel", "x_range.start"), model(page, f"{name} panel", "x_range.end")))
    # All panels must show the same range.
    [(start, end)] = ranges
    start, end = pd.to_datetime([start, end], unit="ms")
    assert pd.Timestamp("2008-07-01") < start < end < pd.Timestamp("2008-12-31")
    assert model(page, "price panel", "y_range.end") == pytest.approx(closes[start:end].max(), 0.04)
    page.mouse.move(box["x"] + 500, box["y"] + 560, steps=2)
    tooltip = page.locator(".bk-tooltip-content").first.inner_text()
    day, value = re.search(r"([\d-]{10})\s+Equity:\s*([\d,.]+)", tooltip).groups()
    assert value == f"{equity[day]:,.2f}"
    assert events == []


def test_symbols_can_be_chosen_on_a_phone(browser):
    frames = {"A": prices(300), SYMBOL: prices(300, seed=1, first=900)}
    result = walkfold.backtest(frames, lags=1)
    page, events = opened(browser, result, 360)
    page.select_option("#symbol", label=SYMBOL)
    assert model(page, "symbol", "data.price.at(-1)") == pytest.approx(frames[SYMBOL]["close"].iloc[-1])
    assert events == []


@pytest.mark.slow
@pytest.mark.parametrize(("symbols", "bars", "frequency"), [(1, 1_000_000, "min"), (500, 5000, "B")])
def test_a_big_runs_page_stays_small(browser, symbols, bars, frequency):
    volatility = 0.01 if frequency == "B" else 3e-4
    moves = np.random.default_rng(0).normal(0, volatility, (bars, symbols))
    closes = pd.DataFrame(50 * np.exp(moves.cumsum(axis=0)), pd.date_range("2000", periods=bars, freq=frequency))
    result = walkfold.backtest(closes.add_prefix("S"), threshold_bps=0, slippage_bps=0, commission_bps=0)
    page, events = opened(browser, result)

    assert Path("out/report.html").stat().st_size < 5_000_000
    assert (page.locator("#symbol option").count(), events) == (symbols, [])
