"""Each kind of page, in headless Chromium, at desktop and phone widths."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

import walkfold

from helpers import ROOT, ar_returns, path_of, prices, scripted
from pages import SYMBOL, opened


def paper(data):
    account = walkfold.PaperAccount("account")
    account.step(data, lags=1, start="2016-01-04")
    return account.result()


def returns_of(data):
    return data[SYMBOL]["close"].pct_change().dropna().rename(SYMBOL)


PAGES = {
    "run": lambda data: walkfold.backtest(data, refit="monthly", shifts=2, cash=1e10),
    "strategy": lambda data: walkfold.backtest(
        data, strategy=f"{ROOT}/strategies/crossover.py:Crossover", benchmark=data
    ),
    "diagnose": walkfold.diagnose,
    "portfolio": lambda data: walkfold.backtest(data | {"B": prices(300)}, lags=1),
    "weights": lambda data: walkfold.backtest(data | {"B": prices(300)}, weights={SYMBOL: 0.6, "B": -0.4}),
    "pairs": lambda data: walkfold.backtest(data | {"B": prices(400, seed=1)}, model="pairs"),
    "paper": paper,
    "evaluate": lambda data: walkfold.evaluate(returns_of(data), benchmark="cash"),
    "evaluate several": lambda data: walkfold.evaluate(returns_of(data).to_frame().assign(B=ar_returns(399))),
    "relation": lambda data: walkfold.diagnose(data | {"B": prices(400, seed=1)}),
    "cv": walkfold.cross_validate,
    "compare": lambda data: walkfold.compare(data, models="ar,mean", horizon=20),
    "sweep": lambda data: walkfold.sweep(data, grid={"lags": [1, 2], "threshold_bps": [0, 5]}),
    "audit": lambda data: walkfold.audit(data, cuts=1),
}
# What reaches past the edge of the screen, or of a box that scrolls or clips it.
CUT_OFF = """() => {
    const isCut = (element) => {
        const limit = element.closest(".table, .verdict, aside") ?? document.documentElement;
        return element.getBoundingClientRect().right > limit.getBoundingClientRect().right + 1;
    };
    const cut = [...document.querySelectorAll("td, th, dd, .unbroken")].filter(isCut).map((one) => one.textContent);
    return document.documentElement.scrollWidth > innerWidth ? [...cut, "the page"] : cut;
}"""
# The abbreviations that are no terms of the field.
PLAIN_WORDS = {"CSV", "P&L", "ARIMA"}
A4_TEXT_WIDTH = 703


def brightness(page, selector):
    """Return the median grey level of an element as it is drawn, from 0 to 1."""
    pixels = imread(io.BytesIO(page.locator(selector).first.screenshot()))
    return np.median(pixels[..., :3])


@pytest.mark.parametrize(
    "kind", [kind if kind == "run" else pytest.param(kind, marks=pytest.mark.slow) for kind in PAGES]
)
def test_a_page_stands_alone_opens_with_its_verdict_and_is_never_cut_off(browser, kind):
    report = PAGES[kind]({SYMBOL: prices(400, [0.2])})
    page, events = opened(browser, report)
    assert Path("out/report.html").stat().st_size < 2_500_000
    assert SYMBOL in page.locator("body").inner_text()
    assert page.locator(".conclusion, .verdict li").all_inner_texts() == report.verdict
    assert page.locator("img").count() == sum(chart.is_on_page for chart in report._charts().values())

    for width in (1280, 360, 320):
        page.set_viewport_size({"width": width, "height": 800})
        wait_until_nothing_is_cut(page)
        assert page.locator(".conclusion").bounding_box()["y"] < 300
        sizes = page.evaluate("[...document.images].map(image => [image.naturalWidth, image.width])")
        assert all(natural > shown > 280 for natural, shown in sizes)

    for control in page.locator("nav a, .sortable button:enabled").all():
        control.click()
    wait_until_nothing_is_cut(page)

    page.emulate_media(media="print")
    page.set_viewport_size({"width": A4_TEXT_WIDTH, "height": 1000})
    wait_until_nothing_is_cut(page)
    assert events == []

    defined = " ".join(page.locator(".prose").last.locator("td:first-child").all_inner_texts())
    said = " ".join(page.locator(".verdict, th, h2 + p, figure[id]:has(img)").all_inner_texts())
    abbreviations = set(re.findall(r"\b[A-Z][A-Z&]+\b", said)) - PLAIN_WORDS
    assert defined
    assert [word for word in abbreviations if word not in defined] == []
    page.close()


def wait_until_nothing_is_cut(page):
    """A resize takes a moment to reach the tables and the chart."""
    for _ in range(100):
        if not page.evaluate(CUT_OFF):
            return
        page.wait_for_timeout(100)
    assert page.evaluate(CUT_OFF) == []


def test_a_page_and_its_pictures_follow_a_dark_theme_but_print_light(browser):
    page, _ = opened(browser, walkfold.cross_validate(prices(200)))
    for media, scheme, is_dark in [("screen", "light", False), ("screen", "dark", True), ("print", "dark", False)]:
        page.emulate_media(media=media, color_scheme=scheme)
        for selector in ("img", ".table", ".verdict"):
            assert (brightness(page, selector) < 0.5) == is_dark, (media, scheme, selector)


def test_the_top_of_a_page_has_the_deciding_figures_the_findings_and_what_was_run(browser):
    closes = prices(400, [0.2])["close"]
    options = {"model": "ridge", "lags": 2, "params": {"alpha": 3}, "commission_bps": 4}
    result = walkfold.backtest(closes, slippage_bps=0.5, **options)
    page, _ = opened(browser, result)

    returns = result.equity["equity"].pct_change().dropna()
    market = result.equity["benchmark"].pct_change().dropna()
    alpha = 252 * np.polyfit(market, returns, 1)[1]
    labels, values = (page.locator(f".key-figures {tag}").all_inner_texts() for tag in ("dt", ".value"))
    figures = dict(zip(labels, values, strict=True))
    assert figures["Alpha a year"] == f"{alpha:.1%}"
    assert figures["Total return"] == f"{(1 + returns).prod() - 1:.1%}"
    assert figures["Sharpe ratio"] == f"{returns.mean() / returns.std() * 252**0.5:.2f}"

    setup = page.locator(".setup").inner_text()
    for words in ("ridge", "lags 2", "alpha=3", "commission 4 bps", "slippage 0.5 bps"):
        assert words in setup
    assert page.locator(".finding").all_inner_texts() == result.summary.findings != []
    assert page.locator(".findings").bounding_box()["y"] == page.locator(".verdict").bounding_box()["y"]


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
    assert (page.locator("img").count() >= 5, events) == (True, [])
    page.close()
