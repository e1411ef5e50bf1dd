"""Why an account holds nothing of a symbol whose target is not zero."""

import math

from walkfold.paper.trader import Trader
from walkfold.portfolio.exits import MAX_HOLD, REASONS, STOP_LOSS, is_barred
from walkfold.portfolio.lots import in_lots, lot_at

_EXITS = REASONS[STOP_LOSS : MAX_HOLD + 1]


def why_flat(trader: Trader, i: int, weight: float) -> str:
    """Return the reason as a clause, given the symbol's latest target."""
    if trader.is_closed(i):
        return "it is closed until walkfold paper resume"
    if "stopped" in trader.facts:
        return "no orders are sent while Alpaca's positions differ"
    if trader.waiting_shares(i):
        return "an order waits for the next fill"
    reason = _cooldown(trader, i, weight) or _refusal(trader, i) or _too_small(trader, i, weight)
    if reason:
        return reason
    if math.isnan(trader.rebalancer.holdings.sized_for[i]):
        return "it is sized again at the next close"
    if trader.rebalancer.limits.linked:
        return "the pair's other leg cannot be held"
    return "the risk limits, or positions that cannot be sold, leave no room for one lot"


def _cooldown(trader: Trader, i: int, weight: float) -> str | None:
    holdings = trader.rebalancer.holdings
    if not is_barred(holdings, i, weight):
        return None
    member = trader.members[i]
    query = "SELECT time, reason FROM fills WHERE symbol = ? ORDER BY rowid DESC LIMIT 1"
    exited = "an exit closed it"
    for time, reason in trader.journal.rows(query, member.symbol):
        if reason in _EXITS and not member.unbooked:
            exited = f"its {reason} closed it on {member.show_time(time)}"
    cooldown = trader.rebalancer.limits.cooldown
    if cooldown == math.inf:
        return f"{exited}, and --cooldown signal keeps it out until the signal has left that side"
    return f"{exited}, and --cooldown {cooldown:g} has yet to pass"


def _refusal(trader: Trader, i: int) -> str | None:
    """Say what an outside broker made of the latest close's order, if it would not have it."""
    member = trader.members[i]
    if member.symbol in trader.facts.get("refused", {}):
        return str(trader.facts["refused"][member.symbol])
    query = "SELECT status, note FROM orders WHERE symbol = ? AND time >= ? ORDER BY rowid DESC LIMIT 1"
    for status, note in trader.journal.rows(query, member.symbol, member.last):
        if note:
            return f"its order was {status} ({note}), and is planned again at the next close"
    return None


def _too_small(trader: Trader, i: int, weight: float) -> str | None:
    positions = trader.ledger.positions
    instrument = trader.rebalancer.instruments[i]
    price = positions.closes[i] * instrument.multiplier
    if not price:
        return None
    lot = lot_at(instrument, trader.equity, positions.closes[i], positions.factors[i])
    wanted = abs(weight) * trader.equity
    if in_lots(wanted, price, lot):
        return None
    shortfall = f"one lot costs {lot * price:,.2f} and the target is worth {wanted:,.2f}"
    return f"{shortfall}, so it needs a smaller --lot or a deposit"
