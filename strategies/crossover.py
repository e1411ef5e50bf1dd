"""A plain backtrader strategy: long while a fast moving average is above a slow one, and otherwise flat.

Run it with `walkfold run --strategy strategies/crossover.py:Crossover --params fast=20`, and see whether its best
setting is luck with
`walkfold sweep --strategy strategies/crossover.py:Crossover --grid params.fast=10,30 --grid params.slow=50:150:50`.
"""

import backtrader as bt


class Crossover(bt.Strategy):
    params = (("fast", 10), ("slow", 50))

    def __init__(self):
        if self.p.fast >= self.p.slow:
            raise bt.errors.StrategySkipError
        self.fast = bt.ind.SMA(period=self.p.fast)
        self.slow = bt.ind.SMA(period=self.p.slow)

    def next(self):
        if self.fast[0] > self.slow[0] and not self.position:
            self.order_target_percent(target=0.95)
        elif self.fast[0] < self.slow[0] and self.position:
            self.close()
