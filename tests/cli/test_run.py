import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from walkfold.config import Config, flag

from helpers import ROOT, prices


@pytest.fixture(autouse=True)
def price_file(in_scratch_folder):
    prices(300, [0.2]).rename_axis("Date").to_csv("prices.csv")


def test_a_run_prints_one_screen_and_writes_the_documented_files(cli):
    outcome = cli("run", "prices.csv")
    folder = Path("results/prices-ar")
    assert outcome.status == 0
    assert "Sharpe" in outcome.out
    assert outcome.err == f"Results are in {folder}\n"
    headers = {
        "forecasts": "time,symbol,forecast,actual,weight",
        "refits": "time,symbol,train_start,train_end,reason,rows,lags,degree,order,score",
        "fills": "time,symbol,size,price,commission",
        "equity": "time,cash,equity",
        "trades": "symbol,side,entry_time,exit_time",
    }
    for name, header in headers.items():
        assert (folder / f"{name}.csv").read_text().startswith(header)
    assert {"summary.json", "config.toml", "report.html", "equity.png"} <= {file.name for file in folder.iterdir()}
    assert pd.read_csv(folder / "equity.csv")["time"][0] == "2015-08-14"


def test_run_with_json_prints_the_summary_alone(cli):
    summary = cli("run", "prices.csv", "--model", "naive", "--json", "--no-report", "--out", "out").json
    assert summary == json.loads(Path("out/summary.json").read_text())
    assert summary["format"] == 1
    assert summary["performance"]["sharpe"] is None
    assert not Path("out/report.html").exists()


@pytest.mark.parametrize(
    "options",
    [
        "--lags 1,3 --cv purged --embargo 2 --signal vol-target --since 2015-02 --lot 5 --long-only",
        "--model sklearn.tree:DecisionTreeRegressor --params max_depth=2,None --params splitter=random --refit 90",
        f"--model {ROOT}/strategies/smoothing.py:Smoothing --params spans=5 --start 2015-11-02 --expanding",
    ],
)
def test_config_toml_repeats_the_run_from_anywhere(cli, options, monkeypatch):
    first = cli("run", "prices.csv", *options.split(" "), "--json", "--no-report", "--out", "one").json
    monkeypatch.chdir("one")
    assert cli("run", "--config", "config.toml", "--json", "--no-report", "--out", "../two").json == first
    assert Path("fills.csv").read_text() == Path("../two/fills.csv").read_text()


def test_the_command_line_overrides_the_config_file(cli):
    Path("a.toml").write_text('data = "prices.csv"\nwindow = 100\ncash = 5000\nno_report = true\njson = true')
    config = cli("run", "--config", "a.toml", "--window", 120).json["config"]
    assert (config["window"], config["cash"]) == (120, 5000)


@pytest.mark.parametrize(
    ("words", "fragments"),
    [
        ("--modle ar", ["no option --modle", "Did you mean --model"]),
        ("--model arma", ["--model cannot be 'arma'", "Did you mean arima"]),
        ("--lags 5-2", ["--lags", "range such as"]),
        ("--lags 1-99999999", ["from 0 to 500"]),
        ("--order 1,1,1", ["--order does not apply to --model ar"]),
        ("--model arima --order 1,1", ["three parts"]),
        ("--model arima --order 1,3,1", ["d must be"]),
        ("--window abc", ["--window cannot be 'abc'"]),
        ("--window 5000", ["300 bars", "smaller --window"]),
        ("--window", ["--window", "expected one argument"]),
        ("--refit 0", ["at least 1", "never"]),
        ("--refit montly", ["Did you mean monthly"]),
        ("--cash -5", ["--cash", "greater than 0"]),
        ("--cash nan", ["--cash", "finite"]),
        ("--folds 1", ["--folds"]),
        ("--select best", ["'cv', 'cv-1se', 'aic' or 'bic'"]),
        ("--start 01/02/2015", ["2020-09-30"]),
        ("--since 2016 --until 2015-06-01", ["is after --until"]),
        ("--since 2031", ["no prices between", "2016-02-26"]),
        ("--target-vol 0.2", ["does not apply to --signal sign"]),
        ("--config absent.toml", ["absent.toml", "No such file"]),
        ("--out prices.csv", ["is a file"]),
    ],
)
def test_bad_options_exit_2_with_the_cause_and_write_nothing(cli, words, fragments):
    cli("run", "prices.csv", *words.split()).refused(*fragments)
    assert [path.name for path in Path().iterdir()] == ["prices.csv"]


def test_a_mistyped_file_or_command_gets_a_suggestion(cli):
    cli("run", "price.csv").refused("no such file", "Did you mean prices.csv")
    cli("rnu").refused("Did you mean run")


def test_help_all_lists_every_option(cli, capsys):
    with pytest.raises(SystemExit, match="0"):
        cli("run", "--help-all")
    text = capsys.readouterr().out
    assert all(flag(name) in text for name in Config.declared() if name != "data")


@pytest.mark.parametrize(("command", "option"), [("run", "--model"), ("sweep", "--grid"), ("paper step", "--state")])
def test_plain_help_shows_about_a_dozen_and_says_how_to_see_the_rest(cli, capsys, command, option):
    with pytest.raises(SystemExit, match="0"):
        cli(*command.split(), "--help")
    text = capsys.readouterr().out
    shown = re.findall(r"(?m)^  (--[\w-]+)", text)
    assert option in shown
    assert 10 <= len(shown) <= 14
    assert f"walkfold {command} --help-all" in text


def test_the_command_the_module_and_the_script_print_the_same():
    options = ["prices.csv", "--json", "--no-report"]
    programs = [
        [Path(sys.executable).with_name("walkfold"), "run"],
        [sys.executable, "-m", "walkfold", "run"],
        [sys.executable, ROOT / "run_backtest.py"],
    ]
    outputs = {subprocess.run([*program, *options], capture_output=True, check=True).stdout for program in programs}
    assert len(outputs) == 1
    assert json.loads(outputs.pop())["orders"]["filled"] > 0


def test_a_terminal_gets_a_progress_bar(cli, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "0/600" in cli("run", "prices.csv", "--no-report").err


@pytest.mark.parametrize("place", ["walkfold.feeds.load.merge", "walkfold.validators.refit._fit"])
def test_running_out_of_memory_is_one_message_and_never_a_result(cli, monkeypatch, place):
    def allocate(*arguments):
        return np.empty(2**60, dtype=np.int8)

    monkeypatch.setattr(place, allocate)
    cli("run", "demo", "--since", 2018).refused("memory")
