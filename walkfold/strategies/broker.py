"""The simulated broker of a walkfold backtest."""

from typing import Any

from walkfold.config import AccountOptions
from walkfold.portfolio import BPS
from walkfold.portfolio.rebalancer import borrow_cost
from walkfold.strategies.internals import bt

COST_OPTIONS = ("cash", "commission_bps", "slippage_bps", "borrow_bps")


class Broker(bt.brokers.BackBroker):
    """backtrader's broker, set up so that costs are exact and no gap can refuse an order.

    Cash goes negative when a fill needs more than there is, and no interest is charged on that.

    Parameters
    ----------
    cash : float
    commission_bps : float
        Charged on the value of each fill.
    slippage_bps : float
        Moves each fill's price against it, even past the bar's high or low.
    borrow_bps : float
        A yearly rate on shorts at the previous close, taken from cash on each bar for its calendar days.
    """

    params = (
        *((name, AccountOptions.model_fields[name].default) for name in COST_OPTIONS),
        ("checksubmit", False),
        ("int2pnl", False),
    )

    def __init__(self) -> None:
        super().__init__()
        costs = AccountOptions.parse({name: getattr(self.p, name) for name in COST_OPTIONS})
        self._borrow_rate = costs.borrow_bps * BPS
        self.set_cash(costs.cash)
        self.set_slippage_perc(costs.slippage_bps * BPS, slip_open=True, slip_out=True)
        self._scheme = bt.CommInfoBase(
            commission=costs.commission_bps * BPS, commtype=bt.CommInfoBase.COMM_PERC, stocklike=True, percabs=True
        )
        self.addcommissioninfo(self._scheme)

    def init(self) -> None:
        super().init()
        self._shorts: list[tuple[Any, float, float, float]] = []

    def next(self) -> None:
        for data, size, close, stamp in self._shorts:
            cost = borrow_cost(size, close, self._borrow_rate, data.datetime[0] - stamp)
            self.cash -= cost
            self.d_credit[data] += cost
        if self._is_idle():
            self._get_value()
        else:
            super().next()
        if self._borrow_rate:
            self._shorts = [
                (data, position.size, data.close[0], data.datetime[0])
                for data, position in self.positions.items()
                if position.size < 0
            ]

    def _is_idle(self) -> bool:
        """Tell whether the bar only revalues positions, as it does with no orders and no other scheme set."""
        has_orders = self.pending or self.submitted or self._toactivate or self._userhist
        return not has_orders and len(self.comminfo) == 1 and self.comminfo[None] is self._scheme

    def _execute(self, order: Any, ago: int | None = None, price: float | None = None, **rest: Any) -> Any:
        # backtrader refuses any fill that leaves cash below zero, so lend enough for the moment it looks.
        loan: float = max(-self.cash, 0.0) + 2 * abs(order.executed.remsize) * (price or 0.0)
        self.cash += loan
        try:
            return super()._execute(order, ago, price, **rest)
        finally:
            self.cash -= loan

    def _bracketize(self, order: Any, cancel: bool = False) -> None:
        super()._bracketize(order, cancel)
        # backtrader keeps these for every order for ever.
        if not self._pchildren.get(order.ref):
            self._pchildren.pop(order.ref, None)
