"""Follow an account's stocks through changes of ticker, by the ids that Alpaca keeps for them."""

import logging
from dataclasses import asdict
from typing import Any

from walkfold.feeds.downloading.alpaca_client import PAPER, Client
from walkfold.paper.journal import Journal
from walkfold.paper.trader import PaperSymbol

logger = logging.getLogger("walkfold")


def follow_tickers(journal: Journal) -> None:
    """Commit any change in the ids and tickers of an Alpaca account's stocks. Other accounts are left alone.

    This comes before the data is read, since an old ticker may have no bars, or another company's. The journal must be
    locked for writing.
    """
    state = journal.state()
    if state is None or state["facts"]["options"].get("broker") != "alpaca":
        return
    members = [PaperSymbol(**stored) for stored in state["symbols"]]
    with Client(PAPER) as client:
        positions = client.request("GET", "/v2/positions")
        ticker_by_id = {position["asset_id"]: position["symbol"] for position in positions}
        for member in members:
            member.asset_id = member.asset_id or _id_in_orders(journal, client, member.symbol)
        for member in members:
            if member.asset_id in ticker_by_id:
                _note_ticker(journal, member, ticker_by_id[member.asset_id])
            elif asset := _active_asset(client, member, members):
                member.asset_id = asset["id"]
                _note_ticker(journal, member, asset["symbol"])
    followed = [asdict(member) for member in members]
    if followed != state["symbols"]:
        journal.commit(state | {"symbols": followed})


def _id_in_orders(journal: Journal, client: Client, symbol: str) -> str | None:
    """Look up a symbol's asset id in its latest order at Alpaca, for an account whose earlier format kept no ids."""
    query = "SELECT id FROM orders WHERE symbol = ? AND (filled != 0 OR status = 'open') ORDER BY rowid DESC LIMIT 1"
    rows = journal.rows(query, symbol)
    if not rows:
        return None
    [[order_id]] = rows
    order: dict[str, str] = client.find_order(order_id) or {}
    return order.get("asset_id")


def _active_asset(client: Client, member: PaperSymbol, members: list[PaperSymbol]) -> Any:
    """Find a stock by its id or, since a corporate action may replace that, by its ticker. None if it is delisted."""
    others = {other.asset_id for other in members if other is not member}
    for name in filter(None, [member.asset_id, member.alpaca_ticker]):
        asset = client.find_asset(name) or {}
        if asset.get("status") == "active" and asset["id"] not in others:
            return asset
    return None


def _note_ticker(journal: Journal, member: PaperSymbol, ticker: str) -> None:
    if ticker == member.alpaca_ticker:
        return
    member.new_ticker = ticker
    message = f"{member.symbol} now trades as {ticker}. The account follows it, and goes on calling it {member.symbol}."
    journal.note(message)
    logger.warning(message)
