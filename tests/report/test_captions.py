"""What a page says agrees with the charts and the figures beside it."""

import re

import numpy as np
import pandas as pd
import pytest
from statsmodels.tsa.stattools import acf, pacf

import walkfold
from walkfold.report import summary_tables
from walkfold.report.glossary import definitions_for

from helpers import prices


def test_diagnose_counts_the_later_lags_that_leave_the_band():
    study = walkfold.diagnose("demo")
    returns = np.diff(np.log(study.bars.close))
    band = 1.96 / np.sqrt(len(returns))
    in_acf = (abs(acf(returns, nlags=30, result_object=False)[3:]) > band).sum()
    in_pacf = (abs(pacf(returns, 30, "ywm", result_object=False)[3:]) > band).sum()
    text = " ".join(study.verdict)
    assert "the ACF at lags 1 to 2" in text
    assert f"{in_pacf} of 28 leave the band in the PACF and {in_acf} of 28 in the ACF" in text


@pytest.mark.parametrize(("on", "units"), [("returns", "log returns"), ("price", "price")])
def test_compare_names_the_units_that_its_chart_shows(on, units):
    comparison = walkfold.compare(prices(300), models="ar", on=on)
    *_, outcomes = comparison.plot("forecasts").axes[0].lines
    caption = comparison._charts()["forecasts"].caption
    assert f"in {units}." in caption
    assert ("price" in caption) == (outcomes.get_ydata().mean() > 1)


def test_a_sweep_names_the_period_of_the_returns_that_it_sets_side_by_side():
    sweep = walkfold.sweep(prices(500, [0.2]), grid={"lags": [1, 2, 3]})
    table = sweep.walk_forward
    [sentence] = [sentence for sentence in sweep.verdict if "hindsight" in sentence]
    growth = table[["equity", "hindsight"]].iloc[-1] / table[["equity", "hindsight"]].iloc[0] - 1
    assert re.findall(r"\d{4}-\d\d-\d\d", sentence) == [f"{time:%Y-%m-%d}" for time in table["time"].iloc[[0, -1]]]
    assert re.findall(r"-?[\d.]+%", sentence) == [f"{value:.1%}" for value in growth]


@pytest.mark.parametrize(("thresholds", "a_box"), [(4, 1), (63, 3)])
def test_every_box_of_a_heat_map_shows_the_median_of_its_cells(thresholds, a_box):
    sweep = walkfold.sweep(prices(300, [0.2]), grid={"lags": [1, 2], "threshold_bps": np.arange(thresholds) / 10})
    cells = sweep.cells
    rows = (10 * cells["threshold_bps"]).round() // a_box
    medians = cells["sharpe"].groupby([rows, cells["lags"]]).median()
    [axes] = sweep.plot().axes
    assert [text.get_text() for text in axes.texts] == [f"{median:z.2f}" for median in medians]


def test_a_page_defines_the_terms_that_it_uses_and_no_others():
    defined = definitions_for("The Sharpe ratio of two refits would break even in Spain.", {"Refit": "Its own."})
    assert list(defined) == ["Break-even", "Refit", "Sharpe"]
    assert defined["Refit"] == "Its own."


def test_of_many_symbols_the_page_lists_the_next_orders_first_and_counts_the_rest():
    frames = {f"S{number}": prices(30, seed=number) for number in range(40)}
    weights = pd.DataFrame(0.0, frames["S0"].index, list(frames))
    weights.iloc[-1, -1] = 0.5
    table = summary_tables.next_orders(walkfold.backtest(frames, weights=weights).next_orders)
    assert table.header == ("Next orders", "Target", "Held", "Order")
    assert table.rows[0][:3] == ("S39", "50.0%", "0.0%")
    assert (len(table.rows), table.rows[-1][0][:7]) == (31, "10 more")
