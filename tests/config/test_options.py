from datetime import date
from pathlib import Path

import pytest

import walkfold
from walkfold.config import Config, Order, gather, read_toml
from walkfold.config.references import load
from walkfold.config.usercode import Code


@pytest.mark.parametrize(
    ("name", "values", "parsed"),
    [
        ("lags", ["1-3", "1,2,3", " 3, 1-2", [1, 2, 3], range(1, 4)], (1, 2, 3)),
        ("lags", [5, "5"], (5,)),
        ("refit", [21, "21"], 21),
        ("start", ["2020-09-30", "20200930", date(2020, 9, 30)], "2020-09-30"),
    ],
)
def test_text_and_python_values_mean_the_same(name, values, parsed):
    assert {getattr(Config.parse({name: value}), name) for value in values} == {parsed}


@pytest.mark.parametrize("order", ["0-1,1,2", "(0-1, 1, 2)", (range(2), 1, 2), ["0-1", "1", 2]])
def test_an_arima_order_may_be_text_or_a_sequence(order):
    assert Config.parse({"model": "arima", "order": order}).order == Order((0, 1), 1, (2,))


def test_arima_differencing_is_automatic_by_default_only_on_prices():
    orders = [str(Config.parse({"model": "arima", "on": on}).order) for on in ("returns", "price")]
    assert orders == ["0-2,0,0-2", "0-2,auto,0-2"]


def test_params_keep_their_types():
    params = ["alpha=0.1,1", "kernel=rbf,linear", "depth=None", "sizes=(8,8),(4,)"]
    assert Config.parse({"model": "a:B", "params": params}).params == {
        "alpha": [0.1, 1],
        "kernel": ["rbf", "linear"],
        "depth": None,
        "sizes": [(8, 8), (4,)],
    }


def test_toml_paths_count_from_the_file_and_keys_may_have_dashes():
    Path("bench").mkdir()
    text = 'data = "p.csv"\r\nmodel = "m.py:M"\r\ncv = "a.b:C"\r\nlong-only = true\r\nstart = 2020-01-02\r\n'
    Path("bench/a.toml").write_text(text, encoding="utf-8-sig")
    assert read_toml(Path("bench/a.toml")) == {
        "data": str(Path("bench/p.csv")),
        "model": str(Path("bench/m.py:M")),
        "cv": "a.b:C",
        "long_only": True,
        "start": date(2020, 1, 2),
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("windw = 5", "a.toml: there is no option 'windw'. Did you mean window"),
        ("lags = 1-10", "not valid TOML.*line 1"),
        ("long_only = true\nlong-only = false", "set twice"),
        ("window = 2.5", "`window` cannot be 2.5"),
        ("refit = true", "`refit` cannot be True"),
    ],
)
def test_bad_toml_is_explained(text, message):
    Path("a.toml").write_text(text)
    with pytest.raises(walkfold.ConfigError, match=message):
        walkfold.backtest(config="a.toml")


UNUSABLE = {
    "arrays": ("lags = " + "[" * 2000 + "]" * 2000, "nested more than 20 deep"),
    "arrays that parse": ("lags = " + "[" * 100 + "]" * 100, "nested more than 20 deep"),
    "inline tables": ("params = " + "{a = " * 2000 + "1" + "}" * 2000, "nested more than 20 deep"),
    "dotted keys": ("params" + ".a" * 2000 + " = 1", "nested more than 20 deep"),
    "headings": ("[params" + ".a" * 2000 + "]", "nested more than 20 deep"),
    "long number": ("window = " + "9" * 5000, "not valid TOML"),
    "unknown user": ('data = "~no_such_user/p.csv"', "~no_such_user"),
    "null in a path": ('out = "a\\u0000b"', "control character"),
    "windows path": ('data = "data\\new.csv"', "single quotes"),
}


@pytest.mark.parametrize("name", UNUSABLE)
def test_toml_that_python_chokes_on_is_refused_without_a_traceback(cli, name):
    text, message = UNUSABLE[name]
    Path("a.toml").write_text(text)
    cli("run", "--config", "a.toml").refused("a.toml", message)


def test_a_grid_that_is_a_number_is_refused(cli):
    Path("a.toml").write_text("grid = 1.5")
    cli("sweep", "--config", "a.toml").refused("--grid")


def test_an_unknown_argument_gets_a_suggestion():
    with pytest.raises(walkfold.ConfigError, match="Did you mean commission_bps"):
        walkfold.backtest(commission=1)


def test_a_recorded_python_object_must_be_given_again():
    frame = walkfold.load_bars().to_frame()[:60]
    first = walkfold.backtest(frame, out="out", no_report=True)
    with pytest.raises(walkfold.ConfigError, match="data was a Python object"):
        walkfold.backtest(config="out/config.toml")
    assert walkfold.backtest(frame, config="out/config.toml").summary == first.summary


def test_a_split_may_name_a_ticker_that_holds_an_equals_sign():
    splits = Config.parse({"splits": "CL=F@2020-04-21=1,A@2021-01-04=3:2"}).splits
    assert splits == {"CL=F@2020-04-21": 1, "A@2021-01-04": 1.5}


def test_a_file_of_options_may_be_named_from_the_home_folder(monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(Path.cwd()))
    Path("run.toml").write_text("window = 77")
    assert gather(Config, "~/run.toml", {}).window == 77


@pytest.mark.parametrize(("folder", "is_own"), [(".local/lib/python3/site-packages", False), ("project", True)])
def test_a_library_outside_the_environment_is_not_taken_for_the_users_code(folder, is_own):
    file = Path(folder, "tools.py")
    file.parent.mkdir(parents=True)
    digests = set()
    for factor in (1, 2):
        file.write_text(f"def scale(x):\n    return {factor} * x\n")
        digests.add(Code().sources([load(f"{file}:scale")]))
    assert len(digests) == (2 if is_own else 1)
