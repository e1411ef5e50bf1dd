"""Figures published by Peyton Pope (2025) for Microsoft, each reproduced through `run`."""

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
def test_errors(msft, options, mae, rmse, tolerance):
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
def test_aic(msft, order, aic):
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
