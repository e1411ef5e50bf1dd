"""Published results that need features, classifiers or seasons, through the public interface."""

import numpy as np
import pandas as pd
import pytest
from arch.data import sp500

import walkfold

# Neely, Rapach, Tu and Zhou (2014), in percent, against a mean that leaves out December 1950.
PREDICTORS = {
    **{"dp": -0.0652, "dy": 0.0114, "ep": -0.6233, "de": -0.8238, "rvol": 0.1438, "bm": -1.2738, "ntis": -1.0152},
    **{"tbl": -1.1608, "lty": -0.9903, "ltr": 0.2476, "tms": -1.0308, "dfy": -0.6861, "dfr": -0.4980, "infl": -0.4965},
}
PREMIUM = {"since": "1950-12-01", "start": "1966-01-01", "expanding": True, "refit": 1, "lags": 0}


@pytest.mark.parametrize("name", PREDICTORS)
def test_each_predictor_of_the_equity_premium(shared, name):
    summary = walkfold.backtest(shared / "reference/equity_premium.csv", features=name, **PREMIUM).summary
    assert summary.forecast.n == 552
    assert 100 * summary.skill.r2_oos == pytest.approx(PREDICTORS[name], abs=5e-4)


@pytest.mark.slow
def test_the_combined_forecast_of_the_equity_premium_has_the_reference_r_squared(shared):
    members = "; ".join(f"ar features={name}" for name in PREDICTORS)
    result = walkfold.backtest(shared / "reference/equity_premium.csv", model="ensemble", members=members, **PREMIUM)
    known = result.forecasts.dropna(subset="actual")
    assert 100 * result.summary.skill.r2_oos == pytest.approx(1.1214, abs=5e-4)
    assert list(known["forecast"].iloc[[0, -1]]) == pytest.approx([0.00500828, 0.00423477], abs=1e-8)
    assert 1e4 * result.summary.forecast.rmse**2 == pytest.approx(19.9942, abs=1e-4)


@pytest.mark.parametrize(
    ("options", "right"),
    [
        ({"model": "logistic", "params": "C=1e12"}, 141),
        ({"model": "sklearn.discriminant_analysis:LinearDiscriminantAnalysis"}, 141),
        ({"model": "sklearn.discriminant_analysis:QuadraticDiscriminantAnalysis"}, 149),
    ],
)
def test_the_direction_of_the_s_and_p_500(options, right):
    """The Smarket lab of James, Witten, Hastie and Tibshirani."""
    dates = {"since": "2001-01-05", "until": "2005-12-30", "start": "2005-01-01"}
    result = walkfold.backtest(sp500.load(), expanding=True, refit="never", lags=2, **dates, **options)
    errors = result.summary.forecast
    assert (errors.n, round(252 * errors.hit_rate), round(252 * errors.up_rate)) == (252, right, 141)
    assert right > 141 or "no forecasting skill" in " ".join(result.verdict)
    assert 'Always saying "up"' in str(result)


def first_fit(frame, **options):
    """Fit to the whole of a frame, and forecast a bar that is added after it."""
    later = frame.index[-1] + (frame.index[-1] - frame.index[-2])
    padded = pd.concat([frame, frame[-1:].set_axis([later])])
    result = walkfold.backtest(
        padded, model="arima", start=later.date(), expanding=True, refit="never", select="aic", **options
    )
    terms = result.coefficients.set_index("term")["value"]
    return terms, len(terms) - result.refits["score"][0] / 2, result.forecasts.iloc[0]


def test_the_seasonal_airline_model_gives_the_reference_figures(shared):
    frame = pd.read_csv(shared / "reference/AirPassengers.csv", index_col=0, parse_dates=True)
    terms, likelihood, forecast = first_fit(frame, order="0,0,1", seasonal="0,1,1,12", adjusted=True)
    assert [terms["ma1"], terms["sma1"]] == pytest.approx([-0.4018, -0.5569], abs=5e-4)
    assert likelihood == pytest.approx(244.696, abs=1e-3)
    assert forecast["close"] * np.exp(forecast["forecast"]) == pytest.approx(450.42, abs=0.01)
    path = walkfold.forecast_ahead(frame, 12, model="arima", order="0,0,1", seasonal="0,1,1,12", adjusted=True)
    assert path["forecast"][0] == pytest.approx(450.42, abs=0.01)


def test_lake_huron_on_its_trend(shared):
    frame = pd.read_csv(shared / "reference/LakeHuron.csv", index_col=0, parse_dates=True)
    # A year is forecast from the year before, so 1875 needs a row for 1874. Its level is never used.
    frame = pd.concat([pd.DataFrame({"level": 580.0, "trend": -46}, [pd.Timestamp("1874")]), frame])
    terms, likelihood, forecast = first_fit(frame, columns="close=level", on="price", order="2,0,0", features="trend")
    assert list(terms[["ar1", "ar2", "trend"]]) == pytest.approx([1.0048, -0.2913, -0.0216], abs=5e-4)
    assert [likelihood, forecast["price_forecast"]] == pytest.approx([-101.198, 579.397], abs=5e-4)
