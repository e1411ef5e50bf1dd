"""ARIMA fits and order searches on one core, and how high a peak each fit reaches."""

from functools import partial
from itertools import product

import numpy as np
import pmdarima
from arch.data import sp500
from statsforecast import models as statsforecast
from statsmodels.tsa.arima.model import ARIMA

from walkfold import Sample
from walkfold.config import ForecastOptions
from walkfold.predictors import make_predictor
from walkfold.validators.refit import Refitter

from harness import HEADER, demo_closes, row, seconds_each, windows

ORDERS = [(p, 1, q) for p, q in product(range(4), range(3)) if p + q]


def sample(prices, d=1):
    return Sample(prices, np.zeros(len(prices)), range(d, len(prices)))


def our_fit(order):
    predictor = make_predictor(ForecastOptions.parse({"model": "arima", "order": order, "jobs": 1}))
    return lambda values: predictor.fit(sample(values, order[1]), predictor.candidates()[0])


def statsforecast_fit(order, prices):
    return statsforecast.ARIMA(order=order, include_drift=True).fit(prices)


def statsmodels_fit(order, prices):
    return ARIMA(prices, order=order, trend="t").fit(cov_type="none")


def single_fits(inputs):
    ours = {order: seconds_each(our_fit(order), inputs, 10) for order in ORDERS}
    for peer, fit in (("statsforecast", statsforecast_fit), ("statsmodels", statsmodels_fit)):
        theirs = {order: seconds_each(partial(fit, order), inputs, 1) for order in ORDERS}
        means = (np.mean(list(times.values())) for times in (theirs, ours))
        yield row(f"One ARIMA fit, mean of {len(ORDERS)} orders up to (3,1,2)", peer, *means)
        worst = min(ORDERS, key=lambda order: theirs[order] / ours[order])
        yield row(f"The order with the lowest ratio, {worst}".replace(", 1, ", ",1,"), peer, theirs[worst], ours[worst])


def searches(inputs):
    options = {"model": "arima", "order": "0-5,1,0-5", "search": "stepwise", "select": "aic", "jobs": 1}
    refitter = Refitter(ForecastOptions.parse(options))
    ours = seconds_each(lambda prices: refitter.refit(sample(prices), "start"), inputs)
    peers = {
        "statsforecast AutoARIMA": lambda prices: statsforecast.AutoARIMA(d=1, seasonal=False, ic="aic").fit(prices),
        "pmdarima": lambda prices: pmdarima.auto_arima(prices, d=1, seasonal=False, suppress_warnings=True),
    }
    for peer, search in peers.items():
        yield row("Stepwise search by AIC, p and q up to 5", peer, seconds_each(search, inputs, 1), ours)


def peaks():
    """Compare likelihoods on real windows. Both sides get standardised values, which helps statsmodels."""
    gaps = []
    series = [np.log(demo_closes()), demo_closes(), np.log(sp500.load()["Adj Close"].to_numpy())]
    orders = [(p, 0, q) for p, _, q in ORDERS if q]
    for prices, size in product(series, (250, 1000)):
        for number, values in enumerate(windows(np.diff(prices), size, 64)):
            values, order = values / values.std(), orders[number % len(orders)]
            gaps.append(our_fit(order)(values).log_likelihood() - ARIMA(values, order=order).fit(cov_type="none").llf)
    gaps = np.array(gaps)
    lower = ", ".join(f"{-gap:.2f}" for gap in np.sort(gaps[gaps < -0.01])) or "none"
    return (
        f"\nOn {len(gaps)} windows, with orders that have an MA part, the log-likelihood is no more than 0.01 below "
        f"statsmodels' in {np.mean(gaps >= -0.01):.1%} and more than 0.01 above it in {np.mean(gaps > 0.01):.1%}. "
        f"Shortfalls: {lower}."
    )


def measure():
    yield HEADER
    inputs = windows(demo_closes(), 1001, 12)
    yield from single_fits(inputs)
    yield from searches(inputs)
    yield peaks()
