"""A run's round trips, as its page counts and lists them."""

import numpy as np
import pandas as pd

from walkfold.metrics import Record
from walkfold.metrics.spread import spread_trades
from walkfold.report.sortable import MOST_ROWS, Column, SortableTable

_SYMBOL = Column("symbol", "Symbol", "text")
_ENTRY = Column("entry_time", "Entry", "time")
_EXIT = Column("exit_time", "Exit", "time", blank="open")
# A round trip may have many fills.
_OF_ONE_SYMBOL = (
    Column("size", "Size", "price"),
    Column("entry_price", "Mean entry price", "price"),
    Column("exit_price", "Mean exit price", "price", blank=""),
)


def is_pair(record: Record) -> bool:
    return "hedge" in record.forecasts


def round_trips(record: Record) -> pd.DataFrame:
    """Return the rows of trades.csv or, for a pair, those of its spread."""
    if is_pair(record):
        return spread_trades(record.trades, record.summary.period.symbols)
    return record.trades


def trade_table(record: Record) -> SortableTable:
    """List the round trips. A click on one shows it in the chart, and a portfolio's follow the chart's symbol."""
    trades = round_trips(record)
    note = ""
    if len(trades) > MOST_ROWS:
        note = f"These are each symbol's largest gains and losses. trades.csv has all {len(trades):,}."
        trades = _largest(trades)
    is_portfolio = len(record.summary.symbols) > 1 and not is_pair(record)

    columns = [_SYMBOL] if is_portfolio else []
    columns += [Column("side", "Side", "text"), _ENTRY, _EXIT, Column("net", "Net", "money")]
    columns.append(Column("bars", "Bars", "count"))
    if not is_pair(record):
        columns += _OF_ONE_SYMBOL
    # A folder of the first release has no reasons.
    if "exit_reason" in trades:
        columns.append(Column("exit_reason", "Closed by", "text", blank=""))
    pick = {"symbol": _SYMBOL, "entry": _ENTRY, "exit": _EXIT}
    return SortableTable("trades-table", trades, columns, note, pick, follows_symbol=is_portfolio)


def _largest(trades: pd.DataFrame) -> pd.DataFrame:
    """Keep as many as a table holds, in their order: every symbol's largest gain or loss, then its second, and on."""
    ranks = trades["net"].abs().groupby(trades["symbol"]).rank(method="first", ascending=False)
    largest = ranks.to_numpy().argsort(kind="stable")[:MOST_ROWS]
    return trades.iloc[np.sort(largest)]
