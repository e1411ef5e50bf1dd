"""Sequence and trim a bar's orders, so that a backtrader broker that lends nothing refuses none of them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from walkfold.portfolio import Rebalancer
from walkfold.portfolio.checks import require_margin
from walkfold.portfolio.lots import in_lots, lot_at, lot_of
from walkfold.strategies.broker import Broker
from walkfold.strategies.funds import released, tied_up
from walkfold.strategies.internals import symbol_of

# The sequence in which orders are sent.
_BRINGS_CASH, _COVERS_SHORT, _OPENS_WITH_CASH = range(3)
# The floating-point error allowed when a cost is compared with the cash.
_TOLERANCE = 1e-9
# Cash that is still to come is worth a further order if it is more than this share of a purchase's cost.
_WORTH_REPLANNING = 1e-3
# A cut is reported if the purchase would have cost more than this multiple of the cash.
_LARGE_CUT = 1.25


class _Leg(NamedTuple):
    """An order, as the signed sizes by which it closes a position and opens one."""

    symbol: int
    closing: float
    opening: float


class CashPlanner:
    """Puts orders in the sequence in which their cash arrives, and cuts them to the cash that there will be.

    Attributes
    ----------
    lots : list of float
        Each symbol's lot size. A future's defaults to one contract.
    counts_traded_shares : list of bool
        Whether a symbol's lots count unadjusted shares. Contracts and a sizer's stakes are in the feed's own units.
    factors : list of float
        The latest split adjustment factor of each symbol that does, and 1 for the others.
    """

    def __init__(self, broker: Any, feeds: Sequence[Any], rebalancer: Rebalancer) -> None:
        self._account = broker
        self._feeds = feeds
        self._rebalancer = rebalancer
        self._lends = isinstance(broker, Broker)
        schemes = [broker.getcommissioninfo(feed) for feed in feeds]
        for symbol, scheme in enumerate(schemes):
            self._align_instrument(symbol, scheme)
        self.lots = [lot_of(instrument) for instrument in rebalancer.instruments]
        self.counts_traded_shares = [bool(scheme.stocklike) for scheme in schemes]
        self.factors = [1.0] * len(feeds)

    def _align_instrument(self, symbol: int, scheme: Any) -> None:
        """Give the rebalancer the broker's contract terms for a symbol, and give `walkfold.Broker` its lot size."""
        broker = self._account
        rebalancer = self._rebalancer
        feed = self._feeds[symbol]
        instrument = rebalancer.instruments[symbol]
        terms = broker.terms_of(feed) if self._lends else None
        if terms and terms.scheme is scheme:
            instrument = instrument._replace(margin=terms.instrument.margin, is_future=terms.instrument.is_future)
        elif not scheme.stocklike or scheme.p.mult != 1:
            # The user's own scheme describes a contract, which trades in whole lots.
            instrument = instrument._replace(lot=instrument.lot or 1.0)
            if not (scheme.stocklike or scheme.p.automargin):
                with_margin = instrument._replace(margin=scheme.margin / scheme.get_leverage())
                require_margin(with_margin, symbol_of(feed, symbol), broker.getvalue())
        rebalancer.instruments[symbol] = instrument._replace(multiplier=scheme.p.mult)
        if terms:
            # A pair's threshold chooses its hedge, which must not depend on the account.
            terms.instrument = terms.instrument._replace(lot=instrument.lot, adds_fees=not rebalancer.limits.linked)

    def arrange(self, sizes: Mapping[int, float], positions: Sequence[float]) -> list[tuple[int, float]]:
        """Return the orders to send, as pairs of a symbol and a signed size, in the sequence to send them.

        `sizes` holds the change wanted in each symbol's position. Unless the broker lends, the cash is followed from
        order to order as the broker will check it, and each opening is cut to what is left.
        """
        if self._lends and len(sizes) == 1:
            return list(sizes.items())
        legs = []
        for symbol, size in sizes.items():
            legs += self._legs(symbol, size, positions[symbol])
        orders = []
        cash = self._account.getcash()
        uncounted_profit = 0.0
        for symbol, closing, opening in sorted(legs, key=self._priority):
            if not self._lends:
                # What a closing brings differs between the broker's check of the order and its fill.
                checked_proceeds = self._cost(symbol, -closing)
                real_proceeds = released(self._account, self._feeds[symbol], -closing)
                cash += min(checked_proceeds, real_proceeds)
                uncounted_profit += max(real_proceeds - checked_proceeds, 0.0)
                opening = self._affordable(symbol, opening, cash, uncounted_profit)
                cash -= self._cost(symbol, opening)
            size = closing + opening
            if size:
                orders.append((symbol, size))
        return orders

    def _cost(self, symbol: int, opening: float) -> float:
        """Return the cash that opening a position takes at the latest close."""
        feed = self._feeds[symbol]
        return tied_up(self._account, feed, opening, feed.close[0])

    def _legs(self, symbol: int, size: float, held: float) -> list[_Leg]:
        """Split a change of position into its closing and opening parts, as one order or two."""
        if size * held >= 0:
            return [_Leg(symbol, 0.0, size)]
        if abs(size) <= abs(held):
            return [_Leg(symbol, size, 0.0)]
        if self._lends or self._cost(symbol, size + held) <= 0:
            return [_Leg(symbol, -held, size + held)]
        # Were the two halves of this reversal one order, a refusal would keep the old position.
        return [_Leg(symbol, -held, 0.0), _Leg(symbol, 0.0, size + held)]

    def _priority(self, leg: _Leg) -> int:
        if self._cost(leg.symbol, leg.opening) > 0:
            return _OPENS_WITH_CASH
        if self._cost(leg.symbol, -leg.closing) < 0:
            return _COVERS_SHORT
        return _BRINGS_CASH

    def _affordable(self, symbol: int, size: float, cash: float, uncounted_profit: float) -> float:
        """Return as much of an opening, in whole lots, as the cash above the buffer pays for."""
        rebalancer = self._rebalancer
        equity = self._account.getvalue()
        cost = self._cost(symbol, size)
        spare = max(cash - rebalancer.limits.buffer * equity, 0.0)
        if cost <= spare * (1 + _TOLERANCE):
            return size
        if uncounted_profit > _WORTH_REPLANNING * cost:
            # The broker's check overlooks the profit of a position that is being closed. It is there on the next bar.
            rebalancer.replan(symbol)
        elif cost > _LARGE_CUT * spare:
            rebalancer.cut += 1
        lot = lot_at(rebalancer.instruments[symbol], equity, self._feeds[symbol].close[0], self.factors[symbol])
        affordable = in_lots(spare, cost / abs(size), lot)
        return affordable if size > 0 else -affordable
