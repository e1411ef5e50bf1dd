"""Each kind of page, in headless Chromium, at desktop and phone widths."""

from pathlib import Path

import pandas as pd
import pytest

import walkfold

from helpers import ROOT, path_of, prices, scripted
from pages import SYMBOL, opened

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
