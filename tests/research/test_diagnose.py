@pytest.mark.parametrize("size", [25, 300, 3000])
def test_unit_roots_are_tested_at_the_lags_that_statsmodels_would_choose(size):
    from statsmodels.tsa.stattools import adfuller

    from walkfold.predictors.arima import adf_lags

    for seed in range(8):
        noise = np.random.default_rng(seed).normal(size=size + 3)
        series = np.convolve(noise, [1, 0.7, -0.4, 0.3], "valid").cumsum()
        for regression in "cn":
            assert adf_lags(series, regression == "c") == adfuller(series, None, regression, result_object=True).lags
