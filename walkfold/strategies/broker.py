"""The simulated broker of a walkfold backtest."""

from functools import partial
from typing import Any

from walkfold.config import AccountOptions
from walkfold.portfolio import TradingParams
from walkfold.portfolio.costs import borrow_cost, commission_of
from walkfold.portfolio.params import costs_of
from walkfold.strategies.internals import FunctionCommission, LendingBroker

COST_OPTIONS = ("cash", "commission_bps", "slippage_bps", "borrow_bps")


class Broker(LendingBroker):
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
        options = AccountOptions.parse({name: getattr(self.p, name) for name in COST_OPTIONS})
        self._costs = costs_of(TradingParams.of(options))
        self.set_cash(options.cash)
        self.set_slippage_perc(self._costs.slippage, slip_open=True, slip_out=True)
        self._scheme = FunctionCommission(
            commission=self._costs.commission, function=partial(commission_of, self._costs)
        )
        self.addcommissioninfo(self._scheme)

    def init(self) -> None:
        super().init()
        self._shorts: list[tuple[Any, float, float, float]] = []

    def next(self) -> None:
        for data, size, close, stamp in self._shorts:
            cost = borrow_cost(self._costs, size, close, data.datetime[0] - stamp)
            self.cash -= cost
            self.d_credit[data] += cost
        # Another scheme may charge interest, or settle a future, on any bar.
        is_plain = len(self.comminfo) == 1 and self.comminfo[None] is self._scheme
        if not (is_plain and self.revalue_if_idle()):
            super().next()
        if self._costs.borrow:
            self._shorts = [
                (data, position.size, data.close[0], data.datetime[0])
                for data, position in self.positions.items()
                if position.size < 0
            ]


class GatedBroker(Broker):
    """The broker for a strategy that sends orders of its own, and might do so before the run's start.

    Attributes
    ----------
    first_close : int
        Orders are rejected until their strategy has seen this many closes.
    """

    first_close = 0

    def submit(self, order: Any, check: bool = True) -> Any:
        """Take an order, unless it comes before the first close.

        Parameters
        ----------
        order, check
            As for backtrader's broker.
        """
        if len(order.owner) >= self.first_close:
            return super().submit(order, check)
        order.status = order.Rejected
        self.notify(order)
        return order


class MarginBroker(GatedBroker):
    """The broker for a strategy that does not limit its own exposure.

    Like backtrader's, it refuses an order for which there is no cash, when it is sent and again when a stop or a limit
    is reached. It does lend for the commission, and for the gap before a market order's fill.

    Parameters
    ----------
    max_exposure : float
        What the cash and a loan may buy together, over equity.
    """

    params = (("max_exposure", 1.0), ("checksubmit", True))

    def _credit(self) -> float:
        cash, equity, limit = self.getcash(), self.getvalue(), self.p.max_exposure
        # A debt must not stand in the way of a sale, nor ruin in the way of a cover.
        loan = max((limit - 1) * equity, -cash) + max(-equity, 0.0)
        return float(loan + 2 * limit * abs(equity) * self._costs.commission)

    def _loan_for(self, order: Any, price: float) -> float:
        # An order that has waited may find that its cash has gone to another.
        is_prompt = order.exectype in (order.Market, order.Close)
        return super()._loan_for(order, price) if is_prompt else self._credit()

    def check_submitted(self) -> None:
        cash = self.getcash()
        self.cash = cash + self._credit()
        super().check_submitted()
        self.cash = cash
        self.orders.clear()
