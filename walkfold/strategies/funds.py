"""Cash in a backtrader broker: what is paid in, and what a position ties up."""

from typing import Any


class Deposits:
    """Tells cash that was added to a broker from profit, by the fund shares that it bought.

    backtrader takes added cash in when it next values anything. That is usually before a bar's valuation. But
    ``order_target_percent`` values one position, which takes the cash in and leaves the broker's equity stale.
    """

    def __init__(self, broker: Any) -> None:
        self._account = broker
        self._shares = broker.fundshares
        self._share_value = broker.fundvalue

    def update(self) -> tuple[float, float]:
        """Return the equity at this close, and the cash added since the last call, which is part of it."""
        equity = self._account.getvalue()
        shares = self._account.fundshares
        share_value = self._account.fundvalue
        deposit = 0.0
        if shares != self._shares:
            # Shares that the equity already covers were bought at the previous share value, and the rest at this one.
            valued_shares = equity / share_value if share_value else shares
            before_valuation = (valued_shares - self._shares) * self._share_value
            since_valuation = (shares - valued_shares) * share_value
            deposit = before_valuation + since_valuation
            equity += since_valuation
        self._shares = shares
        self._share_value = share_value
        return equity, deposit


def tied_up(broker: Any, feed: Any, size: float, price: float) -> float:
    """Return the cash that opening a position takes. It is negative for a short sale whose proceeds are credited."""
    scheme = broker.getcommissioninfo(feed)
    if getattr(broker.p, "shortcash", True):
        value = float(scheme.getvaluesize(size, price))
    else:
        value = float(scheme.getoperationcost(size, price))
    return value / scheme.get_leverage() if value > 0 else value


def released(broker: Any, feed: Any, size: float) -> float:
    """Return the cash that closing `size` of a position brings at the latest close, before costs.

    The size has the position's sign.
    """
    scheme = broker.getcommissioninfo(feed)
    if not (size and scheme.stocklike):
        # A future's profit has been paid already.
        return tied_up(broker, feed, size, feed.close[0])
    entry = broker.getposition(feed).price
    return float(tied_up(broker, feed, size, entry) + scheme.profitandloss(size, entry, feed.close[0]))
