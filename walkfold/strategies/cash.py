"""What orders take from the cash of a backtrader broker, so that one which lends nothing refuses none of them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from walkfold.portfolio import Rebalancer
from walkfold.portfolio.checks import require_margin
from walkfold.portfolio.lots import in_lots, lot_at, lot_of
from walkfold.strategies.broker import Broker
from walkfold.strategies.funds import released, tied_up
from walkfold.strategies.internals import symbol_of


class _Leg(NamedTuple):
    """An order, as the signed sizes by which it closes a position and opens one."""

    symbol: int
    closing: float
    opening: float


class CashPlanner:
    """Puts orders in the sequence in which their cash arrives, and cuts them to what there will be.

    Attributes
    ----------
    lots : list of float
        Each symbol's lot size. Without one of the user's, a future's is one contract.
    counts_traded_shares : list of bool
        Whether its lots are of shares as they were traded. Contracts and a sizer's stakes are in the feed's own units.
    factors : list of float
        Its latest adjustment factor where they are, and else 1.
    """

    def __init__(self, broker: Any, feeds: Sequence[Any], rebalancer: Rebalancer) -> None:
        self._account, self._feeds, self._rebalancer = broker, feeds, rebalancer
        self._schemes = [broker.getcommissioninfo(feed) for feed in feeds]
        self._lends = isinstance(broker, Broker)
        for i, (feed, scheme) in enumerate(zip(feeds, self._schemes, strict=True)):
            own, terms = rebalancer.instruments[i], broker.terms_of(feed) if self._lends else None
            if terms and terms.scheme is scheme:
                own = own._replace(margin=terms.instrument.margin, is_future=terms.instrument.is_future)
            elif not scheme.stocklike or scheme.p.mult != 1:
                own = own._replace(lot=own.lot or 1.0)
                if not (scheme.stocklike or scheme.p.automargin):
                    margin = own._replace(margin=scheme.margin / scheme.get_leverage())
                    require_margin(margin, symbol_of(feed, i), broker.getvalue())
            rebalancer.instruments[i] = own._replace(multiplier=scheme.p.mult)
            if terms:
                # A pair's threshold chooses its hedge, which must not depend on the account.
                terms.instrument = terms.instrument._replace(lot=own.lot, adds_fees=not rebalancer.limits.linked)
        self.lots = [lot_of(instrument) for instrument in rebalancer.instruments]
        self.counts_traded_shares = [bool(scheme.stocklike) for scheme in self._schemes]
        self.factors = [1.0] * len(feeds)

    def arrange(self, sizes: Mapping[int, float], positions: Sequence[float]) -> list[tuple[int, float]]:
        """Return the orders to send, as pairs of a symbol and a signed size, in the sequence to send them.

        Parameters
        ----------
        sizes : mapping
            The change wanted in each symbol's position.
        """
        if self._lends and len(sizes) == 1:
            return list(sizes.items())
        legs = [leg for symbol, size in sizes.items() for leg in self._legs(symbol, size, positions[symbol])]
        orders, cash, uncounted = [], self._account.getcash(), 0.0
        for symbol, closing, opening in sorted(legs, key=self._turn):
            if not self._lends:
                # The broker's check of an order reckons otherwise than its fill.
                reckoned = self._cost(symbol, -closing)
                real = released(self._account, self._feeds[symbol], -closing)
                cash += min(reckoned, real)
                uncounted += max(real - reckoned, 0.0)
                opening = self._affordable(symbol, opening, cash, uncounted)
                cash -= self._cost(symbol, opening)
            if closing + opening:
                orders.append((symbol, closing + opening))
        return orders

    def _cost(self, symbol: int, opening: float) -> float:
        feed = self._feeds[symbol]
        return tied_up(self._account, feed, opening, feed.close[0])

    def _legs(self, symbol: int, size: float, held: float) -> list[_Leg]:
        if size * held >= 0:
            return [_Leg(symbol, 0.0, size)]
        if abs(size) <= abs(held):
            return [_Leg(symbol, size, 0.0)]
        if self._lends or self._cost(symbol, size + held) <= 0:
            return [_Leg(symbol, -held, size + held)]
        # Were the two halves of this reversal one order, a refusal would keep the old position.
        return [_Leg(symbol, -held, 0.0), _Leg(symbol, 0.0, size + held)]

    def _turn(self, leg: _Leg) -> int:
        """Orders that bring cash go first, then covers, and last those that open a position with it."""
        if self._cost(leg.symbol, leg.opening) > 0:
            return 2
        return int(self._cost(leg.symbol, -leg.closing) < 0)

    def _affordable(self, symbol: int, size: float, cash: float, uncounted: float) -> float:
        rebalancer, equity, cost = self._rebalancer, self._account.getvalue(), self._cost(symbol, size)
        spare = max(cash - rebalancer.limits.buffer * equity, 0.0)
        if cost <= spare * (1 + 1e-9):
            return size
        if uncounted > 1e-3 * cost:
            # The broker's check overlooks the profit of a position that is being closed. It is there on the next bar.
            rebalancer.replan(symbol)
        else:
            rebalancer.cut += cost > 1.25 * spare
        lot = lot_at(rebalancer.instruments[symbol], equity, self._feeds[symbol].close[0], self.factors[symbol])
        affordable = in_lots(spare, cost / abs(size), lot)
        return affordable if size > 0 else -affordable
