"""walkfold in an ordinary backtrader script, with the stock feed and broker."""

import backtrader as bt

import walkfold

prices = walkfold.load_bars("demo").to_frame()

cerebro = bt.Cerebro()
cerebro.adddata(bt.feeds.PandasData(dataname=prices), name="NASDAQ")
cerebro.broker.setcash(100_000)
cerebro.broker.setcommission(commission=0.0003)
cerebro.addstrategy(walkfold.ARStrategy, lags="1-5", refit="monthly")
cerebro.addanalyzer(walkfold.PnLAnalyzer, _name="pnl")

[strategy] = cerebro.run()
print(strategy.analyzers.pnl.result)
