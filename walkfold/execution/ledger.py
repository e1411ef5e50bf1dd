"""Cash and positions without backtrader, equal to `walkfold.Broker` to the cent.

A paper account calls these functions on lists, and `replay` compiles them for arrays.
"""

from typing import Any, NamedTuple

from walkfold.portfolio.costs import CostModel, borrow_cost, commission_of, fill_price


class Ledger(NamedTuple):
    """An account.

    Attributes
    ----------
    cash : sequence of float
        One number, in a sequence so that it can change in place.
    positions, orders, closes : sequence of float
        For each symbol: its position, the order that waits for its next bar, and its latest close.
    """

    cash: Any
    positions: Any
    orders: Any
    closes: Any


def book_fill(ledger: Ledger, symbol: int, size: float, price: float, commission: float) -> None:
    """Move the cash and the position for one fill.

    Parameters
    ----------
    ledger : Ledger
        Changed in place.
    symbol : int
        Its position in the ledger's sequences.
    size : float
        Negative for a sale.
    price, commission : float
        The price after slippage, and the charge for the whole fill.
    """
    ledger.cash[0] -= size * price + commission
    ledger.positions[symbol] += size


def execute(
    ledger: Ledger, costs: CostModel, symbol: int, quote: float, close: float, days: float
) -> tuple[float, float, float]:
    """Take one symbol through a bar: charge for a short, fill the order that waits, and move to the close.

    Parameters
    ----------
    ledger : Ledger
        Changed in place.
    costs : CostModel
        The rates for both the fill and the short.
    symbol : int
        Its position in the ledger's sequences.
    quote : float
        The price at which the bar fills an order, before slippage.
    close : float
        The price at which the position is valued from now on.
    days : float
        Calendar days since the symbol's last bar.

    Returns
    -------
    price, commission, borrow : float
        The first two are 0 without an order.
    """
    price = commission = borrow = 0.0
    if costs.borrow:
        borrow = borrow_cost(costs, ledger.positions[symbol], ledger.closes[symbol], days)
        ledger.cash[0] -= borrow
    size = ledger.orders[symbol]
    if size:
        price = fill_price(costs, size, quote)
        commission = commission_of(costs, size, price)
        book_fill(ledger, symbol, size, price, commission)
        ledger.orders[symbol] = 0.0
    ledger.closes[symbol] = close
    return price, commission, borrow


def equity_of(ledger: Ledger) -> float:
    """Return the cash plus the positions at their latest closes.

    Parameters
    ----------
    ledger : Ledger
        Its waiting orders do not count.
    """
    value = 0.0
    for symbol in range(len(ledger.positions)):
        value += ledger.positions[symbol] * ledger.closes[symbol]
    equity: float = ledger.cash[0] + value
    return equity
