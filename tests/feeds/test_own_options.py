"""Each source may have options for reading of its own, written after its name."""

import re
from pathlib import Path

import pytest

import walkfold
from walkfold.feeds.inputs import load_inputs

from helpers import prices

BARS = prices(400).round(2).rename_axis("date")
OTHER = prices(400, seed=1).round(2).rename_axis("date")
QUICK = {"window": 100, "lags": 1, "refit": "never"}


@pytest.fixture(autouse=True)
def files():
    BARS.to_csv("prices.csv")
    OTHER.assign(Schluss=OTHER.close * 2).to_csv("two closes.csv")


def advice_in(error):
    return re.search(r'within quotes: "(.*)"', str(error.value))[1]


@pytest.mark.parametrize("option", ["inputs", "benchmark"])
def test_the_source_option_that_an_error_suggests_works(option):
    with pytest.raises(walkfold.DataError, match="could each be the close") as error:
        walkfold.backtest("prices.csv", **QUICK, **{option: "two closes.csv"})
    source = advice_in(error).replace("NUMBER", "7")
    assert source == "two closes.csv --columns close=7"
    result = walkfold.backtest("prices.csv", **QUICK, **{option: source})
    assert result.summary.config[option].endswith(source)
    assert load_inputs(source)[0].values.tolist() == (OTHER.close * 2).tolist()


def test_traded_sources_keep_their_options_apart():
    with pytest.raises(walkfold.DataError) as error:
        walkfold.inspect(["prices.csv", "two closes.csv"])
    source = advice_in(error).replace("NUMBER", "Schluss") + " --since=2016 --splits 2016-06-01=2:1"
    bars = walkfold.inspect(["prices.csv", source], until="2016-06-30").bars
    assert bars["prices"].close.tolist() == BARS.close[:"2016-06-30"].tolist()
    assert bars["two closes"].close[0] == OTHER.close["2016":].iloc[0]
    assert bars["two closes"].close[-1] == 2 * OTHER.close["2016-06-30"]


def test_an_input_takes_symbols_dates_and_resampling():
    BARS[["open", "close"]].set_axis(["AAA", "BBB"], axis=1).assign(CCC=OTHER.close).to_csv("wide.csv")
    [series] = load_inputs("wide.csv --symbols ccc --until 2015-06")
    assert series.name == "CCC"
    assert series.values.tolist() == OTHER.close[:"2015-06"].tolist()
    [series] = load_inputs("prices.csv --resample 1w")
    assert series.values.tolist() == BARS.close.resample("W").last().tolist()


def test_the_command_line_and_a_config_file_take_a_sources_options(cli):
    Path("settings").mkdir()
    Path("settings/run.toml").write_text('inputs = "../two closes.csv --date-format %Y-%m-%d --columns close=7"')
    quick = ("--window", 100, "--lags", 1, "--no-report", "--json")
    from_file = cli("run", "prices.csv", "--config", "settings/run.toml", *quick).json
    typed = cli("run", "prices.csv", "--inputs", "two closes.csv --columns close=7", *quick).json
    assert from_file["pnl"] == typed["pnl"]


def test_an_unknown_source_option_is_refused_and_a_file_may_have_dashes_in_its_name():
    with pytest.raises(walkfold.ConfigError, match="colums is no option for reading.*columns"):
        walkfold.load_bars("prices.csv --colums close=2")
    BARS.to_csv("old --copy.csv")
    assert len(walkfold.load_bars("old --copy.csv")) == len(BARS)
