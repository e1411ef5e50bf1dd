"""Each kind of page, in headless Chromium, at desktop and phone widths."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import walkfold

from helpers import ROOT, path_of, prices, scripted

SYMBOL = "</script><b>"
PAGES = {
    "run": lambda data: walkfold.backtest(data, refit="monthly", shifts=2),
    "strategy": lambda data: walkfold.backtest(
        data, strategy=f"{ROOT}/strategies/crossover.py:Crossover", benchmark=data
    ),
    "diagnose": walkfold.diagnose,
    "portfolio": lambda data: walkfold.backtest(data | {"B": prices(300)}, lags=1),
    "pairs": lambda data: walkfold.backtest(data | {"B": prices(400, seed=1)}, model="pairs"),
    "relation": lambda data: walkfold.diagnose(data | {"B": prices(400, seed=1)}),
    "cv": walkfold.cross_validate,
    "compare": lambda data: walkfold.compare(data, models="ar,mean", horizon=20),
    "sweep": lambda data: walkfold.sweep(data, grid={"lags": [1, 2], "threshold_bps": [0, 5]}),
    "audit": lambda data: walkfold.audit(data, cuts=1),
}
LAYOUT = """() => ({
    overflow: document.documentElement.scrollWidth - window.innerWidth,
    pictures: [...document.images].map(image => [image.naturalWidth, image.width]),
    verdictTop: document.querySelector('.verdict').getBoundingClientRect().top,
})"""


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        pytest.skip("install Chromium to test the pages")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


def opened(browser, report, width=1280):
    """Return the page once it is drawn, and a list that gains each request, console message and error."""
    file = report.save("out").resolve() / "report.html"
    events = []

    def note_outside_request(request):
        if request.url != file.as_uri() and not request.url.startswith("blob:"):
            events.append(request.url)

    page = browser.new_page(viewport={"width": width, "height": 1400}, has_touch=width < 500)
    page.on("request", note_outside_request)
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(str(error)))
    page.goto(file.as_uri())
    if report.kind == "run":
        page.wait_for_selector("body[data-ready]")
    return page, events


def model(page, name, expression):
    return page.evaluate(f"name => Bokeh.documents[0].get_model_by_name(name).{expression}", name)


@pytest.mark.parametrize(
    "kind", [kind if kind == "run" else pytest.param(kind, marks=pytest.mark.slow) for kind in PAGES]
)
def test_a_page_stands_alone_fits_the_screen_and_keeps_text_as_text(browser, kind):
    report = PAGES[kind]({SYMBOL: prices(400, [0.2])})
    page, events = opened(browser, report)
    assert Path("out/report.html").stat().st_size < 2_500_000
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 800})
        page.wait_for_timeout(300)
        layout = page.evaluate(LAYOUT)
        assert layout["overflow"] <= 0
        assert layout["verdictTop"] < 400
        assert len(layout["pictures"]) == sum(chart.is_on_page for chart in report._charts().values())
        assert all(natural > shown > 300 for natural, shown in layout["pictures"])
    scripts = 3 if report.kind == "run" else 0
    assert page.locator("script").count() == scripts
    assert page.locator("h1").inner_text().startswith(SYMBOL)
    assert page.locator(".verdict li").all_inner_texts() == report.verdict
    assert events == []
    page.close()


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


def test_symbols_can_be_chosen_and_trades_sorted_on_a_phone(browser):
    frames = {"A": prices(300), SYMBOL: prices(300, seed=1, first=900)}
    result = walkfold.backtest(frames, lags=1)
    page, events = opened(browser, result, 360)
    page.select_option("#symbol", label=SYMBOL)
    assert model(page, "symbol", "data.price.at(-1)") == pytest.approx(frames[SYMBOL]["close"].iloc[-1])
    for ascending in (True, False):
        page.get_by_role("button", name="Net").click()
        first = result.trades.sort_values("net", ascending=ascending).iloc[0]
        cells = page.locator("#trades-table tbody tr").first.locator("td").all_inner_texts()
        assert cells[:4] == [first["symbol"], first["side"], str(first["entry_time"].date()), f"{first['net']:,.2f}"]
    page.locator("#trades-table tbody tr").first.click()
    assert model(page, "time", "start") < first["entry_time"].timestamp() * 1000 < model(page, "time", "end")
    assert page.locator("#symbol option:checked").inner_text() == first["symbol"]
    assert (page.locator("#trades-table b").count(), events) == (0, [])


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


def test_a_formula_stays_text_in_every_csv():
    walkfold.backtest({"=1+1": prices(100)}, out="run", no_report=True)
    for file in Path("run").glob("*.csv"):
        assert set(pd.read_csv(file).get("symbol", ["'=1+1"])) == {"'=1+1"}


@pytest.mark.parametrize(
    "run",
    [
        lambda: walkfold.backtest(path_of([50] * 30)),
        lambda: walkfold.backtest(path_of([50] * 5), **scripted(1)),
        lambda: walkfold.backtest(path_of([40] * 6 + [100] * 30), **scripted(-1)),
        lambda: walkfold.backtest(
            prices(200), model="sklearn.linear_model:Ridge", params={"alpha": [1, 2]}, lags="1-2"
        ),
        lambda: walkfold.backtest({"$x^$ 贵州": prices(200)}, model="arima", on="price", select="aic", refit="auto"),
        lambda: walkfold.backtest(prices(300, index=pd.date_range("2021-01-04", periods=300, freq="min", tz="UTC"))),
    ],
    ids=["flat", "one bar", "ruin", "grid", "odd symbol", "minutes"],
)
@pytest.mark.slow
@pytest.mark.filterwarnings("error")
def test_unusual_runs_still_get_a_whole_report(browser, run):
    page, events = opened(browser, run())
    assert (page.locator("img").count() >= 7, events) == (True, [])
    page.close()
