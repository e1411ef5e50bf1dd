"""How far behind the clock an account's data is, and how long it can sleep."""

from walkfold.paper.closing import ends_of, now, overdue
from walkfold.paper.trader import Instrument, Trader
from walkfold.sessions import Sessions
from walkfold.timing import HOUR

# Vendors publish a bar up to this long after its close.
_PATIENCE = HOUR // 3


def last_end(trader: Trader, one: Instrument) -> int:
    return int(ends_of(one.times([one.last or 0]), trader.facts["step"], trader.config.exchange, one.utc_offset)[0])


def overdue_bars(trader: Trader, symbol: str, most: int) -> int | None:
    """Count a symbol's bars that should have come by now, or return None if there is no calendar to say."""
    exchange, end = trader.config.exchange, last_end(trader, trader.instruments[trader.symbols.index(symbol)])
    return overdue(end, trader.facts["step"], exchange, _PATIENCE, most) if exchange else None


def seconds_to_sleep(trader: Trader, poll: float) -> float:
    """Sleep until the next bar closes, or the market opens for orders that wait. Poll once either is due."""
    exchange = trader.config.exchange
    if not exchange or trader.facts["waiting"] or trader.facts["doubts"] or trader.config.resample:
        return poll
    sessions, present = Sessions.around(exchange, now()), now()
    wake = sessions.next_end(max(last_end(trader, one) for one in trader.instruments), trader.facts["step"])
    if trader.config.broker == "alpaca" and trader.journal.rows(
        "SELECT 1 FROM orders WHERE status IN ('intended', 'open')"
    ):
        wake = min(wake, sessions.next_open(present))
    return (wake - present) / 1e9 + 1 if wake > present else poll
