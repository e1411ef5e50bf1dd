"""Take a backtrader execution apart into the price before slippage, commission and borrow interest."""

from typing import Any


def quote_before_slippage(order: Any, price: float, broker: Any) -> float:
    """Return the price at which a simulated broker would have filled the order without slippage."""
    settings = broker.p
    if not (getattr(settings, "slip_perc", 0) or getattr(settings, "slip_fixed", 0)):
        return price
    data = order.data
    open_ = float(vars(data).get("tick_open") or data.lines.open[0])
    better, worse = (min, max) if order.isbuy() else (max, min)
    if order.exectype == order.Market:
        return float(order.created.pclose) if settings.coc and order.info.get("coc", True) else open_
    if order.exectype == order.Limit:
        return better(open_, price)
    if order.exectype in (order.Stop, order.StopTrail):
        return worse(open_, float(order.created.price))
    return price


def hidden_interest(order: Any, part: Any, broker: Any) -> float:
    """Return the borrow interest that the broker has added to a closing commission."""
    scheme = broker.getcommissioninfo(order.data)
    if not (part.closed and scheme.p.interest and getattr(broker.p, "int2pnl", False)):
        return 0.0
    return float(part.closedcomm - scheme.getcommission(part.closed, part.price))
