"""Weights of your own: hold each symbol while it is above its moving average, and cash otherwise.

Run it with `walkfold run demo --weights strategies/trend_rule.py:above_average`.
"""


def above_average(bars, months=10):
    """Faber's rule, on month-end closes. The symbols that have an average share the account equally."""
    closes = bars["close"].resample("BME").last()
    average = closes.rolling(months).mean()
    shares = 1 / average.count(axis=1)
    weights = (closes > average).mul(shares, axis=0)
    return weights[average.notna().any(axis=1)]
