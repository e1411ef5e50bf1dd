"""The interactive chart of a run, in headless Chromium, against the run's CSV files."""

import re
import shutil
import subprocess
from pathlib import Path

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from playwright.sync_api import expect

import walkfold
from walkfold.report import explorer

from helpers import FREE, ar_returns, path_of, prices
from pages import SYMBOL, opened

# Bokeh's view of each panel that is shown, from the top.
VIEWS = """[...document.querySelectorAll("#chart .panel:not([hidden]) .plot")]
    .map((holder) => Bokeh.index.roots.find((view) => holder.contains(view.el)))"""
# A resize reaches the chart in one frame, which redraws in the next, and Bokeh paints in a third.
SETTLE = f"""async () => {{
    for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame);
    await Promise.all({VIEWS}.map((view) => view.ready));
}}"""
FILL = re.compile(r"(Buy|Sell) ([\d,.]+) (.+) at ([\d,.]+)\n(.*)")


class Chart:
    """A run's page, read as a person would and through what Bokeh was given to draw."""

    def __init__(self, browser, result, width=1280, height=720):
        self.page, self.events = opened(browser, result, width)
        self.page.set_viewport_size({"width": width, "height": height})
        self.page.evaluate("document.getElementById('explorer').scrollIntoView()")

    def evaluate(self, panel, expression):
        self.page.evaluate(SETTLE)
        return self.page.evaluate(f"() => {{ const view = {VIEWS}.at({panel}); return {expression}; }}")

    def titles(self):
        return self.page.locator("#chart .panel:not([hidden]) .key b").all_inner_texts()

    def drawn(self, panel, source):
        rows = f"Object.entries(view.model.document.get_model_by_name('{source}').data)"
        plain = "(cell) => (ArrayBuffer.isView(cell) ? Array.from(cell) : cell)"
        return pd.DataFrame(dict(self.evaluate(panel, f"{rows}.map(([name, cells]) => [name, cells.map({plain})])")))

    def span(self):
        return tuple(pd.to_datetime(self.page.inner_text("#chart-span").split(",")[0].split(" to ")))

    def pixel(self, panel, time, value=None):
        """Return where Bokeh's own scales put a point. Without a value, it is in the panel's top border."""
        y = 1 if value is None else f"view.frame.y_scale.compute({value})"
        x = f"view.frame.x_scale.compute({milliseconds(time)})"
        return self.evaluate(panel, f"(({{left, top}}) => [left + {x}, top + {y}])(view.el.getBoundingClientRect())")

    def point_at(self, time, panel=-1, value=None):
        self.page.mouse.move(*self.pixel(panel, time, value))
        self.expect_time(time)

    def expect_time(self, time):
        text = str(pd.Timestamp(time).tz_localize(None)).removesuffix(" 00:00:00")
        expect(self.page.locator("#readout-time")).to_have_text(re.compile(f"^{text}"), timeout=60_000)

    def pick(self, symbol, entry, exit_=None):
        detail = {"symbol": symbol, "entry": milliseconds(entry), "exit": exit_ and milliseconds(exit_)}
        self.page.evaluate("(detail) => document.dispatchEvent(new CustomEvent('row-picked', {detail}))", detail)

    def values(self, list_="#readout-body > .values"):
        """Return the readout's numbers by their labels, with any heading before a label."""
        numbers = {}
        for text in self.page.locator(f"{list_} li").all_inner_texts():
            label, _, figure = text.rpartition("\n")
            if not label:
                heading = figure
                continue
            if label in ("Strategy", "Buy and hold"):
                label = f"{heading}: {label}"
            numbers[label] = number(figure)
        return numbers

    def held(self):
        return self.values("#readout .held")

    def fills(self):
        """Return the symbol, signed size, price and note of each fill in the readout."""
        matches = [FILL.match(text) for text in self.page.locator("#readout .fills li").all_inner_texts()]
        signs = {"Buy": 1, "Sell": -1}
        return [(fill[3], signs[fill[1]] * number(fill[2]), number(fill[4]), fill[5]) for fill in matches]

    def check_marks(self, symbol, most_hovers=3):
        """The first panel marks all of a symbol's fills, and pointing at one shows what fills.csv says."""
        fills = table("fills").query("symbol == @symbol")
        marks = self.drawn(0, "marks")
        assert len(fills) > 0
        assert marks["x"].tolist() == list(map(milliseconds, fills["time"]))
        assert marks["y"].tolist() == pytest.approx(fills["price"].tolist(), 1e-6)
        assert (marks["marker"] == "triangle").tolist() == (fills["size"] > 0).tolist()
        for time, price in fills[["time", "price"]].to_numpy()[:: -len(fills) // most_hovers]:
            self.point_at(time, 0, price)
            self.check_fills(fills[fills["time"] == time])

    def check_fills(self, fills):
        shown = sorted(self.fills(), key=lambda fill: fill[0])
        for (symbol, size, price, note), fill in zip(shown, fills.sort_values("symbol").itertuples(), strict=True):
            assert (symbol, note.split(",")[0]) == (fill.symbol, fill.reason)
            assert (size, price) == pytest.approx((fill.size, fill.price), 1e-6)

    def check_account(self, time):
        equity = table("equity").set_index("time")[:time]
        values = self.values()
        assert values["Equity: Strategy"] == pytest.approx(equity["equity"].iloc[-1], abs=0.0051)
        assert values["Equity: Buy and hold"] == pytest.approx(equity["benchmark"].iloc[-1], abs=0.0051)
        drawdown = equity["equity"].iloc[-1] / equity["equity"].max() - 1
        assert values["Drawdown: Strategy"] == pytest.approx(drawdown, abs=5.1e-5)

    def check_holdings(self, time):
        """The readout lists the sum of each symbol's fills, at its latest close, over equity."""
        fills = table("fills").query("time <= @time")
        shares = fills.groupby("symbol")["size"].sum().round(6)
        closes = table("forecasts").query("time <= @time").groupby("symbol")["close"].last()
        weights = (shares[shares != 0] * closes).dropna() / table("equity").set_index("time")["equity"][time]
        assert self.held() == pytest.approx(weights.to_dict(), abs=5.1e-5)
        self.check_fills(fills[fills["time"] == time])


@pytest.fixture
def open_chart(browser, no_pictures):
    """Opens a run's page, and afterwards checks that it has logged nothing and asked for nothing."""
    charts = []

    def open_(result, **size):
        charts.append(Chart(browser, result, **size))
        return charts[-1]

    yield open_
    for chart in charts:
        chart.page.close()
        assert chart.events == []


def table(name):
    frame = pd.read_csv(f"out/{name}.csv", dtype={"symbol": str})
    # Times are compared on the wall clock, so any offset goes.
    return frame.assign(time=pd.to_datetime(frame["time"].str[:19]))


def milliseconds(time):
    return pd.Timestamp(time).tz_localize(None).value // 10**6


def number(text):
    if text == "n/a":
        return np.nan
    return float(text.replace(",", "").rstrip("%")) / (100 if text.endswith("%") else 1)


def random_walks(symbols, bars, frequency="B"):
    volatility = 0.01 if frequency == "B" else 3e-4
    moves = np.random.default_rng(0).normal(0, volatility, (bars, symbols))
    times = pd.date_range("2000", periods=bars, freq=frequency)
    return pd.DataFrame(50 * np.exp(moves.cumsum(axis=0)), times).add_prefix("S")


def momentum(bars):
    ranks = bars["close"].pct_change(20).rank(axis=1, pct=True)
    sides = (ranks > 0.8).astype(float) - (ranks <= 0.2)
    return sides.div(sides.abs().sum(axis=1), axis=0).fillna(0)


@pytest.fixture(scope="module")
def model_run():
    return walkfold.backtest({"A": prices(800, [0.2])}, lags=1, window=200, stop_loss=0.01, threshold_bps=25)


@pytest.fixture(scope="module")
def ragged_run():
    whole = prices(260, [0.3])
    frames = {
        "A": whole,
        SYMBOL: prices(260, [0.3], seed=1, first=900)[70:],
        "C": prices(260, [0.3], seed=2)[:200].drop(whole.index[150:153]),
    }
    return walkfold.backtest(frames, lags=1, window=60)


def test_every_control_moves_all_panels_and_stays_within_the_data(open_chart, model_run):
    chart = open_chart(model_run)
    page = chart.page
    whole = chart.span()
    assert whole == tuple(table("equity")["time"].iloc[[0, -1]])
    expect(page.locator("#zoom-out")).to_be_disabled()

    page.click("#zoom-in")
    start, end = chart.span()
    assert (end - start) / (whole[1] - whole[0]) == pytest.approx(0.5, abs=0.01)
    assert page.input_value("#year") == "other"
    page.click("#move-earlier")
    assert chart.span()[0] == whole[0]
    page.click("#move-later")
    assert chart.span() == (start, end)
    page.click("#move-later")
    page.click("#zoom-out")
    assert (chart.span(), page.input_value("#year")) == (whole, "all")

    page.select_option("#year", "2016")
    assert chart.span() == (pd.Timestamp("2016-01-01"), pd.Timestamp("2016-12-30"))
    page.mouse.move(*chart.pixel(-2, "2016-03-01"))
    page.mouse.down()
    page.mouse.move(*chart.pixel(-1, "2016-06-01"), steps=3)
    page.mouse.up()
    assert abs(chart.span()[0] - pd.Timestamp("2016-03-01")).days <= 1
    assert abs(chart.span()[1] - pd.Timestamp("2016-06-01")).days <= 1
    assert page.input_value("#year") == "other"
    assert chart.pixel(0, "2016-04-01")[0] == chart.pixel(-1, "2016-04-01")[0]
    closes = table("forecasts").set_index("time")["close"]
    assert chart.evaluate(0, "view.model.y_range.end") == pytest.approx(closes["2016-03":"2016-05"].max(), 0.02)

    page.mouse.dblclick(*chart.pixel(1, "2016-04-01"))
    assert (chart.span(), page.input_value("#year")) == (whole, "all")
    assert chart.drawn(0, "lines")["ys"][0] == pytest.approx(closes.tolist(), 1e-6)
    assert chart.evaluate(0, "view.model.y_range.start") < closes.min()

    while page.is_enabled("#zoom-in"):
        page.click("#zoom-in")
    assert 5 <= len(closes[slice(*chart.span())]) <= 8
    page.click("#whole")
    assert chart.span() == whole

    page.check("#log-scale")
    for panel, low in ((0, 40), (-2, 80_000)):
        bottom, middle, top = (chart.pixel(panel, whole[0], low * 1.2**power)[1] for power in range(3))
        assert bottom - middle == pytest.approx(middle - top)
    assert chart.evaluate(-1, "view.model.y_scale.type") == "LinearScale"
    # Both rows of dates are on a laptop's screen, and a mark can still be pointed at.
    assert chart.evaluate(-1, "view.el.getBoundingClientRect().bottom") <= 720
    chart.check_marks("A", most_hovers=1)


def test_a_models_marks_and_readout_are_its_files(open_chart, model_run):
    chart = open_chart(model_run)
    assert "stop-loss" in set(table("fills")["reason"])
    chart.check_marks("A", most_hovers=4)

    chart.page.select_option("#year", "2017")
    day = pd.Timestamp("2017-05-10")
    chart.page.mouse.click(*chart.pixel(-1, day))
    chart.page.mouse.move(5, 5)
    chart.page.keyboard.press("ArrowRight")
    day += pd.Timedelta(days=1)
    chart.expect_time(day)
    chart.check_account(day)
    decision = table("forecasts").set_index("time").loc[day]
    values = chart.values()
    assert values["Close"] == pytest.approx(decision["close"], 1e-6)
    assert values["Forecast, bps"] == pytest.approx(1e4 * decision["forecast"], abs=0.0051)
    assert values["Position"] == pytest.approx(table("equity").set_index("time")["position"][day], abs=5.1e-5)
    chart.page.click("#unpin")
    chart.expect_time("2017-12-29")


def test_a_ragged_portfolio_shows_its_holdings_and_each_symbols_fills(open_chart, ragged_run):
    chart = open_chart(ragged_run)
    page = chart.page
    page.evaluate("window.chosen = []; document.addEventListener('symbol-chosen', ({detail}) => chosen.push(detail))")
    assert chart.titles() == ["Holdings, as shares of equity", "Equity", "Drawdown"]
    days = prices(260).index
    before_listing, holiday, delisting, after_delisting = days[[65, 151, 199, 230]]
    for day in (before_listing, holiday, delisting, after_delisting):
        chart.point_at(day)
        chart.check_holdings(day)
    chart.check_account(after_delisting)

    page.mouse.click(*chart.pixel(0, holiday))
    page.locator("#readout .held").get_by_role("button", name="C", exact=True).click()
    assert page.locator("#symbol option:checked").inner_text() == "C"
    assert f"Close\nas of {days[149].date()}" in chart.values()
    chart.check_marks("C", most_hovers=2)
    page.select_option("#symbol", label=SYMBOL)
    chart.check_marks(SYMBOL, most_hovers=1)

    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    chart.pick("A", days[100], days[104])
    start, end = chart.span()
    assert days[70] < start < days[100] < days[104] < end < days[130]
    assert chart.titles()[0] == "Price of A"
    expect(page.locator("#chart")).to_be_in_viewport(ratio=0.9)
    page.select_option("#symbol", label="Portfolio")
    assert page.evaluate("chosen") == ["C", SYMBOL, "A", None]


def test_given_weights_are_stacked_and_the_fill_of_an_open_trade_says_so(open_chart):
    frames = {"A": prices(70), "B": prices(70, seed=1), "C": prices(70, seed=2)}
    chart = open_chart(walkfold.backtest(frames, weights="A=0.5,B=0.3,C=-0.2", rebalance="monthly"))
    tops = [np.median(ys[: len(ys) // 2]) for ys in chart.drawn(0, "areas")["ys"]]
    assert tops == pytest.approx([0, 0, -0.2, 0.5, 0.8, 0.8], abs=0.02)
    fills = table("fills")
    chart.point_at(fills["time"].iloc[-1])
    chart.check_holdings(fills["time"].iloc[-1])

    chart.page.select_option("#symbol", label="C")
    assert "Forecast, bps" not in chart.titles()
    opening, rebalancing = fills.query("symbol == 'C'")[:2].itertuples()
    chart.point_at(opening.time, 0, opening.price)
    assert chart.fills()[0][3] == "signal, opens a trade, still open"
    assert chart.values()["Target"] == -0.2
    label = chart.page.locator("#chart .open-label").bounding_box()
    x, y = chart.pixel(0, opening.time, opening.price)
    assert abs(label["x"] + label["width"] / 2 - x) < 40
    assert label["y"] < y < label["y"] + label["height"]
    chart.point_at(rebalancing.time, 0, rebalancing.price)
    assert chart.fills()[0][3] == f"signal, {'reduces' if rebalancing.size > 0 else 'adds to'} the position"


def test_a_pair_opens_on_its_spread_with_bands_entries_and_exits(open_chart):
    common = ar_returns(300)
    frames = {"A": prices(returns=common), "B": prices(returns=common + np.diff(ar_returns(301, [0.8], 3, 0.004)))}
    chart = open_chart(walkfold.backtest(frames, model="pairs", hedge="static", entry=1.5, exit=0.25, window=100))
    assert [title.split()[0] for title in chart.titles()] == ["Spread,", "Hedge:", "Holdings,", "Equity", "Drawdown"]
    assert sorted(chart.drawn(0, "levels")["y"]) == [-4, -1.5, -0.25, 0.25, 1.5, 4]
    decisions = table("forecasts").query("symbol == 'A'").set_index("time")
    assert chart.drawn(1, "lines")["ys"][0] == pytest.approx(decisions["hedge"].tolist(), abs=1e-4)

    # The first symbol's position changes sides at each entry and exit.
    fills = table("fills").query("symbol == 'A'").set_index("time")
    sides = np.sign(fills["size"].cumsum())
    changes = sides[sides != sides.shift(fill_value=0)]
    marks = chart.drawn(0, "marks")
    assert len(changes) > 4
    assert marks["x"].tolist() == list(map(milliseconds, changes.index))
    assert (marks["fill"] == marks["colour"]).tolist() == (changes != 0).tolist()
    assert marks["y"].tolist() == pytest.approx(decisions["spread"][changes.index].tolist(), abs=1e-4)
    entry, exit_ = changes.index[:2]
    chart.point_at(entry, 0, decisions["spread"][entry])
    chart.check_holdings(entry)
    assert chart.values()["Spread"] == pytest.approx(decisions["spread"][entry], abs=1e-4)

    chart.page.select_option("#symbol", label="B")
    chart.check_marks("B", most_hovers=1)
    chart.pick("A against B", entry, exit_)
    assert chart.titles()[0].startswith("Spread")
    chart.expect_time(entry)


WILLIAMS = "Williams (10, -20.0, -80.0)"


class Crossing(bt.Strategy):
    def __init__(self):
        self.cross = bt.ind.CrossOver(self.data, bt.ind.SMA(period=20, plotname=SYMBOL), plot=False)
        bt.ind.WilliamsR(period=10, plotname="Williams", plothlines=[-20, -80])

    def next(self):
        if self.cross[0]:
            self.order_target_size(target=100 * self.cross[0])


def test_a_loaded_strategys_indicators_are_over_the_price_or_in_their_own_panel(open_chart):
    frame = prices(150)
    folder = walkfold.backtest({"A": frame}, strategy=Crossing).save("first", report=False)
    chart = open_chart(walkfold.Result.load(folder))
    assert chart.titles()[:3] == ["Price of A", WILLIAMS, "Position, as a share of equity"]
    average = frame["close"].rolling(20).mean()[chart.span()[0] :]
    highest = frame["high"].rolling(10).max()
    williams = -100 * (highest - frame["close"]) / (highest - frame["low"].rolling(10).min())
    assert chart.drawn(0, "lines")["ys"][0] == pytest.approx(average.tolist(), 1e-6)
    assert chart.drawn(1, "levels")["y"].tolist() == [-80, -20]
    day = frame.index[100]
    chart.point_at(day)
    assert chart.values()[f"{SYMBOL} (20)"] == pytest.approx(average[day], 1e-6)
    assert chart.values()[WILLIAMS] == pytest.approx(williams[day], abs=1e-3)
    chart.check_marks("A", most_hovers=2)


def test_on_a_phone_a_tap_shows_a_paper_accounts_values_and_a_finger_scrolls(open_chart):
    prices(150, [0.3], first=12_345).to_csv("A.csv")
    account = walkfold.PaperAccount("account")
    account.step("A.csv", lags=1, window=60, start="2015-06-01", cash=123_456_789)
    chart = open_chart(account.result(), width=360, height=640)
    page = chart.page
    fill = table("fills").iloc[[2]]
    time, price = fill[["time", "price"]].iloc[0]
    page.touchscreen.tap(*chart.pixel(0, time, price))
    chart.expect_time(time)
    chart.check_fills(fill)
    chart.check_account(time)
    expect(page.locator("#readout .fills")).to_be_in_viewport(ratio=1)
    for figure in page.locator("#readout .number").all():
        box = figure.bounding_box()
        assert box["height"] < 25
        assert box["x"] + box["width"] <= 360
    assert page.evaluate("document.getElementById('explorer').scrollWidth") <= 360
    # Bokeh widens the border of a panel whose labels do not fit.
    assert chart.pixel(-2, time)[0] == chart.pixel(0, time)[0]
    assert len(chart.evaluate(0, "view.model.above[0].ticker.ticks")) >= 2

    page.tap("#unpin")
    scrolled = page.evaluate("scrollY")
    session = page.context.new_cdp_session(page)
    x, y = chart.pixel(1, time)
    session.send("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [{"x": x, "y": y}]})
    for rise in range(20, 120, 20):
        session.send("Input.dispatchTouchEvent", {"type": "touchMove", "touchPoints": [{"x": x, "y": y - rise}]})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    # A function, since the page's security policy forbids evaluating an expression.
    page.wait_for_function("(before) => scrollY > before", arg=scrolled)
    expect(page.locator("#unpin")).to_be_hidden()


@pytest.mark.slow
def test_a_heat_map_has_a_row_for_each_symbol_in_the_colour_of_its_side(open_chart):
    chart = open_chart(walkfold.backtest(random_walks(15, 120), weights=momentum, rebalance="monthly"))
    assert chart.titles()[:2] == ["Holdings by symbol", "Exposure"]
    day = pd.Timestamp("2000-04-19")
    chart.point_at(day)
    chart.check_holdings(day)
    held = chart.held()
    assert chart.values()["Short"] == pytest.approx(sum(weight for weight in held.values() if weight < 0), abs=3e-4)
    x, _ = chart.pixel(0, day)
    chart.page.mouse.move(5, 5)
    chart.page.screenshot(path="chart.png")
    picture = imread("chart.png")
    labels = chart.page.locator("#chart .row-label").all()
    assert len(labels) == 15
    for label in labels:
        box = label.bounding_box()
        y = box["y"] + box["height"] / 2
        red, green = picture[round(y), round(x), :2]
        weight = held.get(label.inner_text(), 0)
        assert np.sign(round(green - red, 1)) == np.sign(weight)
        chart.page.mouse.move(x, y)
        expect(chart.page.locator("#readout .pointed-at button")).to_have_text(label.inner_text())
    # The keyboard can choose a symbol while the pointer is still on a row.
    chart.page.select_option("#symbol", "S3")
    assert chart.titles()[0] == "Price of S3"


@pytest.mark.slow
def test_a_position_too_small_to_round_is_still_listed(open_chart):
    chart = open_chart(walkfold.backtest(random_walks(2, 30), weights="S0=0.5,S1=-0.00002", cash=10**8))
    assert chart.page.inner_text("#readout .held h3") == "Held: 1 long, 1 short"
    assert chart.page.locator("#readout .held li").last.inner_text() == "S1\n≈0%"


@pytest.mark.slow
def test_a_dark_page_has_light_lines_and_prints_them_dark_and_whole(open_chart, model_run):
    if not shutil.which("pdftoppm"):
        pytest.skip("install poppler to test printing")
    chart = open_chart(model_run)

    def brightness_of_price():
        return np.mean(list(map(int, re.findall(r"\d+", chart.drawn(0, "lines")["colour"][0]))))

    assert brightness_of_price() < 60
    chart.page.emulate_media(color_scheme="dark")
    assert brightness_of_price() > 200

    chart.page.add_style_tag(content="body * { visibility: hidden } #explorer .frame canvas { visibility: visible }")
    chart.page.pdf(path="report.pdf", format="A4", page_ranges="1-3")
    subprocess.run(["pdftoppm", "-r", "96", "-png", "report.pdf", "page"], check=True)
    dark_pixels = [imread(file)[..., :3].max(axis=2) < 0.6 for file in Path().glob("page*.png")]
    [price_line] = [pixels for pixels in dark_pixels if pixels.any()]
    columns = np.flatnonzero(price_line.any(axis=0))
    assert len(columns) > 550
    assert columns[-1] < price_line.shape[1] - 20
    assert price_line.mean() < 0.02
    assert brightness_of_price() > 200


@pytest.mark.slow
def test_both_passes_of_the_hour_when_the_clocks_go_back_can_be_read(open_chart):
    times = pd.date_range("2021-11-04", periods=100, freq="h", tz="America/New_York")
    frame = prices(100, [0.3], index=times)
    chart = open_chart(walkfold.backtest({"A": frame}, lags=1, window=40))
    assert chart.page.inner_text("#chart-span").endswith("America/New_York")
    chart.page.mouse.click(*chart.pixel(-1, "2021-11-07 00:00"))
    for time, close in frame["close"][73:76].items():
        chart.page.keyboard.press("ArrowRight")
        chart.expect_time(time)
        assert chart.values()["Close"] == pytest.approx(close, 1e-6)
    assert [time.hour for time in times[73:76]] == [1, 1, 2]


@pytest.mark.slow
def test_a_ruined_run_is_drawn_on_a_log_scale_too(open_chart):
    frame = path_of([100, 100, 100, 110, 150, 260, 300, 280, 290, 300])
    result = walkfold.backtest({"A": frame}, weights="A=-1", rebalance="monthly")
    assert result.summary.ruin
    chart = open_chart(result)
    chart.page.check("#log-scale")
    chart.check_marks("A", most_hovers=2)
    assert 0 < chart.evaluate(-2, "view.model.y_range.start") < 100_000 < chart.evaluate(-2, "view.model.y_range.end")
    chart.point_at(frame.index[-1])
    assert chart.values()["Equity: Strategy"] == pytest.approx(table("equity")["equity"].iloc[-1], abs=0.0051)
    assert chart.values()["Equity: Strategy"] < 0


@pytest.mark.slow
def test_a_run_of_one_bar_is_a_dot(open_chart):
    frame = prices(100)
    frame.to_csv("A.csv")
    account = walkfold.PaperAccount("account")
    account.step("A.csv", lags=1, window=60)
    chart = open_chart(account.result())
    assert chart.span() == (frame.index[-1],) * 2
    assert chart.drawn(0, "dots")["y"].tolist() == pytest.approx([frame["close"].iloc[-1]], 1e-6)
    chart.page.mouse.dblclick(*chart.pixel(0, frame.index[-1]))
    chart.check_account(frame.index[-1])


@pytest.mark.slow
def test_a_page_without_room_for_every_fill_keeps_the_latest_and_says_so(open_chart, model_run, monkeypatch):
    monkeypatch.setattr(explorer, "_MOST_FILLS", 10)
    chart = open_chart(model_run)
    fills = table("fills")
    since = fills["time"].iloc[-10]
    assert chart.drawn(0, "marks")["x"].tolist() == list(map(milliseconds, fills["time"][fills["time"] >= since]))
    assert f"fills from {since.date()} on. fills.csv has all {len(fills)}." in chart.page.inner_text("#chart-notes")
    chart.point_at(fills["time"][0])
    assert "fills.csv" in chart.page.inner_text("#readout .fills")


@pytest.mark.slow
@pytest.mark.parametrize(("symbols", "bars", "frequency"), [(1, 1_000_000, "min"), (500, 5000, "B")])
def test_a_big_runs_page_stays_small(browser, symbols, bars, frequency):
    result = walkfold.backtest(random_walks(symbols, bars, frequency), threshold_bps=0, **FREE)
    # The pictures count towards the size.
    chart = Chart(browser, result)
    assert chart.events == []
    assert Path("out/report.html").stat().st_size < 5_000_000
    assert chart.page.locator("#symbol option").count() == symbols + (symbols > 1)
    assert f"fills.csv has all {len(result.fills):,}" in chart.page.inner_text("#chart-notes")
    assert chart.values()["Equity: Strategy"] == pytest.approx(result.equity["equity"].iloc[-1], abs=0.0051)
