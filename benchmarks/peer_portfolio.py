"""Two jobs on many symbols, in walkfold and in its peers, from files to the figures.

python benchmarks/peer_portfolio.py JOB TOOL FOLDER prints the final equity. The folder holds closes.parquet and, for
the job called weights, weights.parquet.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

WINDOW, LAGS, CASH = 1000, 5, 100_000
REFITS = {"ridge": 63, "lightgbm": 252}
FREE = {"commission_bps": 0, "slippage_bps": 0, "loan_bps": 0, "lot": 1e-9, "fill": "close"}


def estimator(name):
    if name == "ridge":
        from sklearn.linear_model import Ridge

        return Ridge()
    from lightgbm import LGBMRegressor

    return LGBMRegressor(verbose=-1)


def pooled_weights(closes, name):
    """Refit one model to all symbols' lagged returns, and hold the best quarter against the worst on every bar."""
    returns = np.diff(np.log(closes.to_numpy()), axis=0)
    X = sliding_window_view(returns, LAGS, axis=0)
    forecasts = np.full(closes.shape, np.nan)
    for end in range(WINDOW, len(X), REFITS[name]):
        labels = returns[end - WINDOW + LAGS : end + LAGS]
        model = estimator(name).fit(X[end - WINDOW : end].reshape(-1, LAGS), labels.ravel())
        ahead = X[end : end + REFITS[name]]
        forecasts[end + LAGS : end + LAGS + len(ahead)] = model.predict(ahead.reshape(-1, LAGS)).reshape(len(ahead), -1)
    ranks = pd.DataFrame(forecasts, closes.index, closes.columns).rank(axis=1, method="first")
    places = closes.shape[1] // 4
    return ((ranks > closes.shape[1] - places) * 1.0 - (ranks <= places)) / (2 * places)


def target_weights(job, folder, closes):
    return pd.read_parquet(folder / "weights.parquet") if job == "weights" else pooled_weights(closes, job)


def vectorbt(job, folder):
    import vectorbt as vbt

    closes = pd.read_parquet(folder / "closes.parquet")
    weights = target_weights(job, folder, closes).reindex(closes.index)
    portfolio = vbt.Portfolio.from_orders(
        closes, weights, "targetpercent", group_by=True, cash_sharing=True, call_seq="auto", init_cash=CASH, freq="1D"
    )
    portfolio.sharpe_ratio(), portfolio.max_drawdown()
    return portfolio.final_value()


def bt(job, folder):
    import bt

    closes = pd.read_parquet(folder / "closes.parquet")
    strategy = bt.Strategy(job, [bt.algos.WeighTarget(target_weights(job, folder, closes)), bt.algos.Rebalance()])
    test = bt.Backtest(strategy, closes, initial_capital=float(CASH), integer_positions=False)
    bt.run(test)
    return test.strategy.values.iloc[-1]


def walkfold(job, folder):
    from walkfold import backtest

    if job == "weights":
        options = {"weights": folder / "weights.parquet"}
    else:
        options = {"model": estimator(job), "pool": True, "lags": LAGS, "window": WINDOW, "refit": REFITS[job]}
        options |= {"allocation": "rank", "threshold_bps": 0, "no_trade_band": 0}
    return backtest(folder / "closes.parquet", **FREE, **options).summary.performance.final_equity


if __name__ == "__main__":
    job, tool, folder = sys.argv[1:]
    print(f"{ {'vectorbt': vectorbt, 'bt': bt, 'walkfold': walkfold}[tool](job, Path(folder)):.2f}")
