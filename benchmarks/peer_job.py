"""One job in each of several tools: AR(5) on a window of 1,000, a refit every 21 bars, by the sign, free of costs.

python benchmarks/peer_job.py TOOL FILE prints the number of fills. The peers' forecasts come from a loop over lstsq.
"""

import sys

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

WINDOW, LAGS, REFIT, CASH = 1000, 5, 21, 100_000
JOB = {"lags": LAGS, "window": WINDOW, "refit": REFIT, "commission_bps": 0, "slippage_bps": 0, "loan_bps": 0}
# No peer trades a position back to its target.
JOB["no_trade_band"] = "none"


def with_sides(file):
    """Read the bars, and add the sign of the forecast at each close, or 0 in the warm-up."""
    frame = pd.read_csv(file, index_col=0, parse_dates=True)
    returns = np.diff(np.log(frame["close"].to_numpy()))
    X = np.column_stack([np.ones(len(returns) - LAGS + 1), sliding_window_view(returns, LAGS)])
    sides = np.zeros(len(frame))
    for end in range(WINDOW, len(X), REFIT):
        beta = np.linalg.lstsq(X[end - WINDOW : end], returns[end - WINDOW + LAGS : end + LAGS], rcond=None)[0]
        sides[end + LAGS : end + LAGS + REFIT] = np.sign(X[end : end + REFIT] @ beta)
    return frame.assign(side=sides)


def vectorbt(file):
    import vectorbt as vbt

    frame = with_sides(file)
    side = frame["side"].shift(fill_value=0)
    # from_orders is much quicker than from_signals.
    targets = side.where(side != side.shift(fill_value=0))
    portfolio = vbt.Portfolio.from_orders(
        frame["close"], targets, "targetpercent", price=frame["open"], init_cash=CASH, freq="1min"
    )
    portfolio.total_return(), portfolio.sharpe_ratio(), portfolio.max_drawdown()
    return len(portfolio.orders.records)


def backtesting(file):
    from backtesting import Backtest, Strategy

    class Follow(Strategy):
        def init(self):
            self.held = 0

        def next(self):
            if (side := self.data.Side[-1]) and side != self.held:
                self.held = side
                (self.buy if side > 0 else self.sell)(size=0.95)

    test = Backtest(
        with_sides(file).rename(columns=str.title), Follow, cash=CASH, exclusive_orders=True, finalize_trades=True
    )
    return test.run()["# Trades"]


def pybroker(file):
    import pybroker as pyb

    frame = with_sides(file).rename_axis("date").reset_index().assign(symbol="A")
    pyb.register_columns("side")
    pyb.disable_logging()
    pyb.disable_progress_bar()

    def follow(context):
        side = context.side[-1]
        if side and side != context.session.get("held"):
            context.session["held"] = side
            held = context.long_pos() or context.short_pos()
            size = context.calc_target_shares(0.95) + (held.shares if held else 0)
            verb = "buy" if side > 0 else "sell"
            setattr(context, f"{verb}_fill_price", pyb.PriceType.OPEN)
            setattr(context, f"{verb}_shares", size)

    strategy = pyb.Strategy(frame, frame["date"].min(), frame["date"].max(), pyb.StrategyConfig(initial_cash=CASH))
    strategy.add_execution(follow, "A")
    return len(strategy.backtest(calc_bootstrap=False).orders)


def backtrader(file, ours=False):
    import backtrader as bt

    frame = with_sides(file)

    class Follow(bt.Strategy):
        def start(self):
            self.sides, self.held, self.fills = frame["side"].tolist(), 0, 0

        def notify_order(self, order):
            self.fills += order.status == order.Completed

        def next(self):
            if (side := self.sides[len(self) - 1]) and side != self.held:
                self.held = side
                self.order_target_size(target=int(0.95 * side * self.broker.getvalue() / self.data.close[0]))

    cerebro = bt.Cerebro(stdstats=False)
    if ours:
        from walkfold import BarsFeed, Broker, load_bars

        cerebro.adddata(BarsFeed(dataname=load_bars(frame)))
        cerebro.broker = Broker(cash=CASH, commission_bps=0, slippage_bps=0, loan_bps=0)
    else:
        cerebro.adddata(bt.feeds.PandasData(dataname=frame, timeframe=bt.TimeFrame.Minutes))
        cerebro.broker.setcash(CASH)
    cerebro.addstrategy(Follow)
    return cerebro.run()[0].fills


def walkfold(file, **options):
    from walkfold import backtest

    return len(backtest(file, **JOB | options).fills)


TOOLS = {function.__name__: function for function in (vectorbt, backtesting, pybroker, backtrader, walkfold)}
TOOLS["walkfold-cv"] = lambda file: walkfold(file, lags="1-10")
TOOLS["walkfold-backtrader"] = lambda file: walkfold(file, engine="backtrader")
TOOLS["backtrader-ours"] = lambda file: backtrader(file, ours=True)

if __name__ == "__main__":
    print(TOOLS[sys.argv[1]](sys.argv[2]))
