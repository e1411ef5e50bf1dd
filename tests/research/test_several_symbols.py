"""`compare` and `forecast_ahead` on a portfolio."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import walkfold

from helpers import close_to, lag_matrix, ragged


@pytest.mark.parametrize("pool", [False, True])
def test_each_symbol_that_still_trades_is_forecast_ahead(pool):
    frames = {name: frame for name, frame in ragged().items() if name != "holed"}
    table = walkfold.forecast_ahead(frames, 3, lags=1, window=50, pool=pool)
    returns = {name: np.diff(np.log(frames[name]["close"]))[-51:] for name in ("whole", "late")}
    assert table["symbol"].tolist() == ["whole"] * 3 + ["late"] * 3
    for name, own in returns.items():
        rows = [lag_matrix(values, 1) for values in (returns.values() if pool else [own])]
        model = LinearRegression().fit(*map(np.concatenate, zip(*rows, strict=True)))
        path = [own[-1]]
        for _ in range(3):
            path.append(model.predict([path[-1:]])[0])
        expected = frames[name]["close"].iloc[-1] * np.exp(np.cumsum(path[1:]))
        assert table["forecast"][table["symbol"] == name].tolist() == close_to(expected)


@pytest.mark.parametrize("options", [{"horizon": 5}, {"pool": True}, {"on": "price"}], ids=str)
def test_models_are_compared_on_the_rows_that_all_of_them_forecast(options):
    comparison = walkfold.compare(ragged(), models="ar lags=1; ar lags=4", window=80, out="out", **options)
    runs = [result.forecasts.set_index(["time", "symbol"]) for result in comparison.results.values()]
    if options.get("on") == "price":
        errors = [(run["price_forecast"] / run["close"] - np.exp(run["actual"])) for run in runs]
    else:
        errors = [run["forecast"] - run["actual"] for run in runs]
    shared = pd.concat(errors, axis=1).dropna()
    assert shared.index.get_level_values("symbol").nunique() == 4
    assert comparison.models["rmse"].tolist() == close_to(np.sqrt((shared**2).mean()))


def test_a_parameter_reaches_an_estimator_that_takes_any_keyword():
    from lightgbm import LGBMRegressor

    options = {"model": LGBMRegressor(n_estimators=5, n_jobs=1), "lags": 1, "window": 150, "refit": "never"}
    free = walkfold.backtest(ragged()["whole"], params="verbose=-1", **options)
    stumps = walkfold.backtest(ragged()["whole"], params="verbose=-1,min_data_in_leaf=200", **options)
    assert free.forecasts["forecast"].nunique() > 1
    assert stumps.forecasts["forecast"].nunique() == 1
