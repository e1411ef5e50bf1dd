"""Files of returns, under --values."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import walkfold
from walkfold.feeds.inputs import load_inputs

from helpers import prices

RETURNS = prices(300).close.pct_change().dropna().round(6).rename_axis("date")
GROWTH = pytest.approx(100 * np.cumprod(1 + RETURNS.to_numpy()))


@pytest.mark.parametrize(
    ("heading", "symbol"), [("AAA", "AAA"), ("ret", "fund"), ("Daily Return", "fund"), ("AAA_return", "AAA")]
)
@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (RETURNS, "returns"),
        (RETURNS * 100, "percent"),
        (RETURNS.map("{:.4%}".format), "returns"),
        (RETURNS.map("{:.4%}".format), "percent"),
    ],
)
def test_returns_are_refused_as_prices_and_compounded_as_returns(heading, symbol, cells, values):
    cells[::-1].rename(heading).to_csv("fund.csv")
    with pytest.raises(walkfold.DataError, match='values="returns"'):
        walkfold.load_bars("fund.csv")
    bars = walkfold.load_bars("fund.csv", values=values)
    assert bars.symbol == symbol
    assert bars.close == GROWTH
    assert load_inputs(f"fund.csv --values {values}")[0].values == GROWTH


def test_returns_of_unequal_length_are_read_from_a_wide_or_long_table():
    wide = pd.DataFrame({"AAA": RETURNS, "BBB": -RETURNS[100:200]})
    long = wide.stack().dropna().rename_axis(["date", "ticker"]).rename("ret").reset_index().assign(cap=5.5)
    for table in (wide, long):
        bars = walkfold.inspect(table, values="returns").bars
        assert bars["AAA"].close == GROWTH
        assert bars["BBB"].close == pytest.approx(100 * np.cumprod(1 - RETURNS[100:200].to_numpy()))


def test_a_return_of_minus_a_half_is_no_split():
    halved = RETURNS.mask(RETURNS.index == RETURNS.index[99], -0.5)
    close = walkfold.load_bars(halved, values="returns").close
    assert close[99] / close[98] == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("numbers", "values", "way_out"),
    [
        (RETURNS * 100, "returns", "percent"),
        (RETURNS * 45, "returns", "percent"),
        (prices(300).close, "percent", "prices"),
    ],
)
def test_returns_in_the_wrong_unit_are_refused(numbers, values, way_out):
    with pytest.raises(walkfold.DataError, match=f'values="{way_out}"'):
        walkfold.load_bars(numbers, values=values)


def test_kenneth_frenchs_industry_returns_are_compounded():
    path = Path(os.environ.get("WALKFOLD_SHARED", "")) / "data/reference/french_49_industries.csv"
    if not path.exists():
        pytest.skip("The file is not ours to distribute.")
    table = pd.read_csv(path, index_col=0, na_values=[-99.99]).rename(columns=str.strip)
    bars = walkfold.inspect(path, values="percent").bars
    assert {name: each.close[-1] for name, each in bars.items()} == pytest.approx(dict(100 * (1 + table / 100).prod()))


def test_columns_of_returns_may_be_called_as_prices_are():
    table = pd.DataFrame(dict.fromkeys(["Value", "Size", "Low", "High"], RETURNS))
    assert list(walkfold.inspect(table, values="returns").bars) == list(table)
