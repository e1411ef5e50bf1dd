"""Result folders that any release wrote open whole, and their options repeat the run."""

import json
import shutil
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

import walkfold

from helpers import prices

SCRIPT = """
import backtrader as bt

walkfold.backtest("a.csv", shifts=2, out="single", no_report=True)
walkfold.backtest(["a.csv", "b.csv"], allocation="rank", on="price", window=80, out="portfolio", no_report=True)
walkfold.backtest("hours.csv", window=80, out="hourly", no_report=True)

class Hold(bt.Strategy):
    def nextstart(self):
        self.buy(size=10)

cerebro = bt.Cerebro()
cerebro.adddata(walkfold.BarsFeed(dataname=walkfold.load_bars("a.csv")))
cerebro.addstrategy(Hold)
cerebro.addanalyzer(walkfold.PnLAnalyzer)
cerebro.run()[0].analyzers[0].result.save("analyzer", report=False)

cerebro.runstrats[0][0].analyzers[0].result.save("page")
prices = {"data": "a.csv", "until": "2016", "no_report": True}
walkfold.compare(**prices, models="ar,mean", horizon=2, out="compare")
walkfold.cross_validate(**prices, out="cv")
walkfold.diagnose(**prices, out="diagnose")
walkfold.diagnose(**prices | {"data": ["a.csv", "b.csv"]}, out="relation")
"""


@pytest.fixture
def folders(release, made_once):
    return made_once(f"folders-{release.version}", lambda folder: write_folders(release, folder))


def write_folders(release, folder):
    prices(1100, [0.3]).to_csv(folder / "a.csv")
    prices(1100, seed=1).to_csv(folder / "b.csv")
    hours = pd.date_range("2021-03-08", periods=300, freq="h", tz="America/New_York")
    prices(300, [0.3], index=hours).to_csv(folder / "hours.csv")
    release.run(SCRIPT, folder)


def holds(whole, part):
    """Tell whether every value in some JSON is in the same place in other JSON, which may have more."""
    if isinstance(part, dict):
        return all(name in whole and holds(whole[name], value) for name, value in part.items())
    return whole == part


@pytest.mark.parametrize("name", ["single", "portfolio", "hourly", "analyzer"])
def test_every_figure_and_table_is_as_it_was_stored(folders, name, no_pictures):
    result = walkfold.Result.load(folders / name)
    assert holds(json.loads(result.to_json()), json.loads((folders / name / "summary.json").read_text()))
    again = result.save("again")
    for table in (folders / name).glob("*.csv"):
        assert (again / table.name).read_text() == table.read_text()
    assert f"{result.summary.performance.final_equity:,.2f}" in str(result)
    assert result.verdict[-1] in (again / "report.html").read_text().replace("&#39;", "'")


@pytest.mark.parametrize("name", ["single", "portfolio", "hourly"])
def test_the_config_of_a_released_result_repeats_the_run_into_a_new_folder(release, folders, name):
    shutil.copytree(folders / name, "out")
    old = walkfold.Result.load("out")
    walkfold.backtest(config="out/config.toml", out="new", no_report=True, **release.rules)
    new = walkfold.Result.load("new")
    assert holds(new.summary.config, old.summary.config)
    pd.testing.assert_frame_equal(new.fills[old.fills.columns], old.fills)
    pd.testing.assert_frame_equal(new.forecasts[old.forecasts.columns], old.forecasts)


@pytest.mark.parametrize("name", ["equity.csv", "trades.csv", "report.html", "equity.png", "config.toml"])
def test_a_users_file_in_a_released_result_folder_is_not_written_over(folders, name):
    shutil.copytree(folders / "single", "out")
    file = Path("out", name)
    if name == "config.toml":
        file.write_text(file.read_text() + "# tuned by hand")
    else:
        file.write_text("time,equity\n2020-01-02,5\n")
    with pytest.raises(walkfold.ConfigError, match=f"overwritten: .*{name}"):
        walkfold.backtest(prices(60), out="out")


@pytest.mark.parametrize(
    ("name", "job"),
    [
        ("page", "backtest"),
        ("compare", "compare"),
        ("cv", "cross_validate"),
        ("diagnose", "diagnose"),
        ("relation", "diagnose"),
    ],
)
def test_each_command_writes_over_its_own_folder_only_if_that_has_checksums(release, folders, name, job):
    shutil.copytree(folders / name, "out")
    before = Path("out/summary.json").read_text()
    write = partial(getattr(walkfold, job), prices(200), out="out", no_report=True)
    if release.version == "0.1.0":
        with pytest.raises(walkfold.ConfigError, match="no record of writing.*\nChoose another folder"):
            write()
        assert Path("out/summary.json").read_text() == before
    else:
        write()
        assert json.loads(Path("out/summary.json").read_text())["config"]["data"].startswith("<Python object>")
