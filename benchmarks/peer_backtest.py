"""The demo job without walkfold: backtrader, with GridSearchCV choosing the lags at every refit."""

import backtrader as bt
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

WINDOW, LAGS, REFIT, THRESHOLD = 1000, 10, 21, 3e-4


def first_columns(X, count):
    return X[:, :count]


def search(pipeline, grid, returns, lags):
    rows = sliding_window_view(returns, lags + 1)[:, ::-1]
    found = GridSearchCV(pipeline, grid, cv=TimeSeriesSplit(5), scoring="neg_mean_squared_error")
    return found.fit(rows[:, 1:], rows[:, 0])


def select_ar(returns):
    pipeline = Pipeline([("lags", FunctionTransformer(first_columns)), ("ols", LinearRegression())])
    return search(pipeline, {"lags__kw_args": [{"count": p} for p in range(1, LAGS + 1)]}, returns, LAGS)


class WalkForwardAR(bt.Strategy):
    def __init__(self):
        self.weight = 0

    def next(self):
        decisions = len(self) - 1 - WINDOW - LAGS
        if decisions < 0:
            return
        if decisions % REFIT == 0:
            self.model = select_ar(np.diff(np.log(self.data.close.get(size=WINDOW + LAGS + 1)))).best_estimator_
        forecast = self.model.predict(np.diff(np.log(self.data.close.get(size=LAGS + 1)))[None, ::-1])[0]
        if abs(forecast) > THRESHOLD and np.sign(forecast) != self.weight:
            self.weight = np.sign(forecast)
            self.order_target_size(target=self.weight * self.broker.getvalue() / self.data.close[0])


if __name__ == "__main__":
    from arch.data import nasdaq

    cerebro = bt.Cerebro(stdstats=False)
    cerebro.adddata(bt.feeds.PandasData(dataname=nasdaq.load()))
    cerebro.broker.setcash(100_000)
    cerebro.broker.setcommission(commission=1e-4, leverage=3)
    cerebro.broker.set_slippage_perc(2e-4, slip_out=True)
    cerebro.addstrategy(WalkForwardAR)
    cerebro.run()
    print(f"{cerebro.broker.getvalue():,.2f}")
