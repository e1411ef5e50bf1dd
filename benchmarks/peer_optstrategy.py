"""The example crossover through backtrader's own optimiser, as its documentation teaches.

python benchmarks/peer_optstrategy.py prices.csv FAST_VALUES SLOW_VALUES
"""

import sys
from pathlib import Path

import backtrader as bt
import pandas as pd

sys.path.append(str(Path(__file__).parent.parent / "strategies"))
from crossover import Crossover

if __name__ == "__main__":
    fast, slow = ([int(word) for word in values.split(",")] for values in sys.argv[2:])
    cerebro = bt.Cerebro(stdstats=False)
    cerebro.adddata(bt.feeds.PandasData(dataname=pd.read_csv(sys.argv[1], index_col=0, parse_dates=True)))
    cerebro.broker.setcash(100_000)
    cerebro.broker.setcommission(commission=1e-4)
    cerebro.broker.set_slippage_perc(2e-4, slip_open=True, slip_out=True)
    cerebro.optstrategy(Crossover, fast=fast, slow=slow)
    cerebro.addanalyzer(bt.analyzers.SharpeRatio, timeframe=bt.TimeFrame.Days, riskfreerate=0, annualize=True)
    print(max(run.analyzers[0].get_analysis()["sharperatio"] for [run] in cerebro.run()))
