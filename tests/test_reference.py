"""Published figures, each reproduced through the command line. Those for Microsoft are Peyton Pope's (2025)."""

import warnings

import numpy as np
import pandas as pd
import pytest
from statsmodels.tsa.arima.model import ARIMA

SETUP = ["--since", "2016-01-01", "--start", "2020-09-30", "--on", "price", "--expanding", "--refit", "never"]


@pytest.fixture
def msft(cli, shared):
    def run(options):
        outcome = cli(
            "run",
            shared / "reference/msft.csv",
            *SETUP,
            *options.split(),
            "--json",
            "--out",
            "out",
            "--no-report",
        )
        coefficients = pd.read_csv("out/coefficients.csv").set_index("term")["value"]
        return outcome.json["forecast"], pd.read_csv("out/refits.csv").squeeze(), coefficients

    return run


@pytest.mark.parametrize(
    ("options", "mae", "rmse", "tolerance"),
    [
        ("--model trend --degree 1", 35.412981, 36.321492, 0.01),
        ("--model ar --lags 1-4 --select bic", 2.766754, 3.608069, 1e-5),
        ("--model arima --order 3,1,1", 2.893799, 3.732627, 5e-3),
        ("--model naive", 2.725952, 3.564797, 1e-5),
    ],
)
def test_forecast_errors_on_microsoft_are_the_published_ones(msft, options, mae, rmse, tolerance):
    errors, refit, _ = msft(options)
    assert (errors["n"], refit["rows"]) == (126, 1194)
    assert (errors["mae"], errors["rmse"]) == pytest.approx((mae, rmse), abs=tolerance)
    assert (errors["naive_mae"], errors["naive_rmse"]) == pytest.approx((2.725952, 3.564797), abs=1e-5)


def test_bic_picks_two_lags(msft):
    _, refit, coefficients = msft("--model ar --lags 1-4 --select bic")
    assert refit["lags"] == 2
    assert list(coefficients) == pytest.approx([0.035687, 0.680445, 0.320831], abs=1e-5)


@pytest.mark.parametrize(
    ("order", "aic"),
    [("3,1,1", 5283.658), ("0,1,0", 5440.174), ("1,1,0", 5314.038), ("0,1,1", 5326.230), ("2,1,0", 5315.703)],
)
def test_arima_has_the_published_aic_on_microsoft(msft, order, aic):
    assert msft(f"--model arima --order {order} --select aic")[1]["score"] == pytest.approx(aic, abs=2e-3)


def test_stepwise_search_ends_at_the_published_order_or_a_better_one(msft, shared):
    _, refit, coefficients = msft("--model arima --order 0-3,auto,0-3 --search stepwise --select aic")
    order = tuple(map(int, refit["order"].split(",")))
    closes = pd.read_csv(shared / "reference/msft.csv", index_col=0, parse_dates=True)["Close"]["2016":"2020-09-29"]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        likelihood = ARIMA(np.diff(closes), order=(order[0], 0, order[2])).loglike(coefficients.to_numpy())
    assert order[1] == 1
    assert refit["score"] == pytest.approx(2 * len(coefficients) - 2 * likelihood, abs=1e-4)
    assert order == (3, 1, 1) or refit["score"] < 5283.658
    assert (pd.read_csv("out/curves.csv")["status"] == "not tried").any()


def test_one_command_reproduces_the_table(cli, shared):
    options = ["--models", "trend,ar,arima", "--degree", 1, "--lags", "1-4", "--select", "bic", "--order", "3,1,1"]
    report = cli("compare", shared / "reference/msft.csv", *SETUP, *options, "--json", "--no-report").json
    table = pd.DataFrame(report["models"]).set_index("model")
    assert list(table["mae"]) == pytest.approx([35.412981, 2.766754, 2.893799, 2.725952], rel=5e-4)
    assert list(table["rmse"]) == pytest.approx([36.321492, 3.608069, 3.732627, 3.564797], rel=5e-4)
    assert list(table["dm_pvalue"][["ar", "arima"]]) == pytest.approx([0.70, 0.17], abs=0.04)
    assert list(table["in_confidence_set"]) == [False, True, True, True]


def test_unit_root_tests_on_microsoft_give_the_published_p_values(cli, shared):
    report = cli("diagnose", shared / "reference/msft.csv", "--since", 2016, "--json", "--no-report").json
    price, differences = (report["stationarity"][name] for name in ("price", "differences"))
    assert (price["adf_pvalue"], price["kpss_pvalue"]) == pytest.approx((0.9949, 0.01), abs=1e-4)
    assert (differences["adf_pvalue"], differences["kpss_pvalue"]) == pytest.approx((0, 0.1), abs=1e-4)
    assert report["d"] == 1


@pytest.mark.parametrize(
    ("file", "cv", "rows", "errors"),
    [
        ("ftse_2015_vintage.csv", "random", 262, [0.4214, 0.5771, 1.8859]),
        ("ftse_2015_vintage.csv", "kfold", 262, [0.4078, 0.4754, 0.8137]),
        ("ftse.csv", "random", 254, [1.615]),
        ("ftse.csv", "kfold", 254, [0.692]),
    ],
)
def test_quantstarts_polynomial_degrees_on_the_ftse(cli, shared, file, cv, rows, errors):
    options = f"--model poly --returns percent --start 2004-01-01 --until 2004-12-31 --cv {cv} --folds 10"
    report = cli("cv", shared / "reference" / file, *options.split(), "--json", "--no-report").json
    assert [one["mse"] for one in report["candidates"]][-len(errors) :] == pytest.approx(errors, abs=1e-3)
    assert report["rows"] == rows
    assert rows == 254 or report["zero_mse"] == pytest.approx(0.4099, abs=1e-4)
