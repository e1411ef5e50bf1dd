"""What an operator does to an account between steps. Each command is committed whole, before any order is sent."""

import math

from walkfold.errors import ConfigError, Option, some_of, suggestion
from walkfold.paper.alpaca import AlpacaBroker
from walkfold.paper.step import broker_of
from walkfold.paper.trader import CommandKind, Trader
from walkfold.paper.trouble import note_trouble


def close(trader: Trader, symbol: str | None) -> None:
    """Close one symbol's position, or with None all, at the next fill, and stay out until `resume`.

    Repeating it changes nothing, except that an order which a kill kept from an outside broker is sent.
    """
    if symbol is not None:
        symbol = _own_name(trader, symbol)
    if trader.rebalancer.limits.linked:
        # One leg of a pair is never held alone.
        symbol = None
    named = [i for i, name in enumerate(trader.symbols) if symbol in (None, name)]
    newly_closed = [i for i in named if not trader.is_closed(i)]
    is_news = bool(newly_closed) or (symbol is None and not trader.facts.get("is_all_closed"))
    if is_news:
        trader.add_command(CommandKind.CLOSE, symbol)
        if symbol is None:
            trader.facts["is_all_closed"] = True
        else:
            trader.facts.setdefault("closed", []).append(symbol)
        _note(trader, f"Closed {symbol or 'every position'} after {trader.show_frontier()}, until it is resumed.")
    if all(map(trader.is_closed, range(len(trader.members)))):
        trader.end_stint()
    with broker_of(trader) as broker:
        for i in newly_closed:
            broker.close_position(i)
        trader.commit()
        broker.prepare(withdraw_waiting=False)
        broker.send()


def _own_name(trader: Trader, symbol: str) -> str:
    """Find a symbol by its exact name or, failing that, in any letter case."""
    symbols = [member.symbol for member in trader.members if not member.is_dropped]
    by_lower_case = {name.lower(): name for name in symbols}
    if symbol in symbols:
        return symbol
    if symbol.lower() in by_lower_case:
        return by_lower_case[symbol.lower()]
    raise ConfigError(
        f"The account has no symbol {symbol}.{suggestion(symbol, symbols)} It trades {some_of(symbols)}. "
        "Name one of those, or none to close all."
    )


def deposit(trader: Trader, amount: float) -> None:
    """Have cash added at the next close, or withdrawn if the amount is negative."""
    if not math.isfinite(amount) or not amount:
        raise ConfigError(f"A deposit cannot be {amount:g}. Give an amount such as 5000, or -5000 to withdraw.")
    _require_equity(trader)
    if amount < 0:
        _check_withdrawal(trader, -amount)
    trader.add_command(CommandKind.DEPOSIT, amount=amount)
    trader.facts["pending_deposit"] = trader.pending_deposit + amount
    action = "Deposited" if amount > 0 else "Withdrew"
    _note(trader, f"{action} {abs(amount):,.2f} after {trader.show_frontier()}.")
    trader.commit()


def _check_withdrawal(trader: Trader, amount: float) -> None:
    """Refuse to take out so much that the positions are over twice as leveraged until they have been cut back."""
    equity = trader.equity + trader.pending_deposit
    if amount >= equity:
        raise ConfigError(f"The account has {equity:,.2f}, so it cannot pay out {amount:,.2f}. Withdraw less.")
    positions = trader.ledger.positions
    gross = 0.0
    for i, (member, instrument) in enumerate(zip(trader.members, trader.rebalancer.instruments, strict=True)):
        size = positions.sizes[i] + member.unbooked_shares / member.split
        unfilled = sum(trader.waiting_shares(i)) / trader.shares_per_unit(i)
        gross += abs(size + unfilled) * positions.closes[i] * instrument.multiplier
    most = equity - min(gross, trader.equity) / 2
    if amount > most:
        raise ConfigError(
            f"Withdrawing {amount:,.2f} would leave {equity - amount:,.2f} to carry positions of {gross:,.2f} until "
            f"they are cut back.\nWithdraw up to {max(math.floor(most), 0):,} now and more after they have been, or "
            "close them first with walkfold paper close."
        )


def resume(trader: Trader) -> None:
    """End a halt and every close, and take on an outside broker's positions where they differ."""
    _require_equity(trader)
    closed = [i for i in range(len(trader.members)) if trader.is_closed(i)]
    if not (trader.rebalancer.halted or closed or "stopped" in trader.facts):
        raise ConfigError("The account is not halted, closed or stopped, so there is nothing to resume.")
    if closed:
        trader.add_command(CommandKind.REOPEN)
        trader.facts |= {"closed": [], "is_all_closed": False}
        for i in closed:
            trader.rebalancer.replan(i)
        _note(trader, f"Resumed after {trader.show_frontier()}, from a close.")
    if trader.rebalancer.halted:
        trader.add_command(CommandKind.RESUME)
        trader.rebalancer.resume(trader.equity)
        trader.end_stint()
        trader.facts.pop("halted_at", None)
        _note(trader, f"Resumed after {trader.show_frontier()}, from a halt by the drawdown stop.")
    with broker_of(trader) as broker:
        if isinstance(broker, AlpacaBroker) and "stopped" in trader.facts:
            broker.adopt()
    note_trouble(trader)
    trader.commit()


def _require_equity(trader: Trader) -> None:
    if trader.equity <= 0:
        raise ConfigError(f"The account has no equity left to trade. Name a new {Option('state')}.")


def _note(trader: Trader, message: str) -> None:
    """Journal a command's event. The journal keeps each text once, so a repeat within one bar is numbered."""
    text = message
    count = 1
    while not trader.journal.note(text, "command"):
        count += 1
        text = f"{message} ({count} times)"
