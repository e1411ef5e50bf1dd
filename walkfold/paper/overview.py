"""Several accounts, one to a row."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from walkfold.errors import WalkfoldError, describe
from walkfold.paper.status import AccountStatus
from walkfold.report import Opening, Row, Section, show
from walkfold.report.sections import render_text

_COLUMNS = ("title", "broker", "last_bar", "equity", "pnl", "drawdown", "positions", "orders", "bars", "total_return")
_COLUMNS_OF_STATE = ("state", "needs_attention", "trouble", "error")


def overview_table(statuses: Mapping[str, AccountStatus | WalkfoldError]) -> pd.DataFrame:
    """Return a row for each account's status, or for the error that reading it gave."""
    rows = [_row(status) for status in statuses.values()]
    return pd.DataFrame(rows, pd.Index(list(statuses), name="account"), [*_COLUMNS, *_COLUMNS_OF_STATE])


def _row(status: AccountStatus | WalkfoldError) -> dict[str, Any]:
    if isinstance(status, WalkfoldError):
        return {"state": "unreadable", "needs_attention": True, "trouble": [], "error": describe(status)}
    record = status.record
    states = list(dict.fromkeys(trouble.kind for trouble in status.trouble))
    if record and record.refuted_on:
        states.append("refuted")
    if any(position.is_closed for position in status.positions):
        states.append("closed")
    return {
        "title": status.title,
        "broker": status.broker,
        "last_bar": status.last_bar,
        "equity": status.equity,
        "pnl": status.pnl,
        "drawdown": status.drawdown,
        "positions": sum(position.size != 0 for position in status.positions),
        "orders": sum(len(position.orders) for position in status.positions),
        "bars": record.bars if record else 0,
        "total_return": record.total_return if record else None,
        "state": ", ".join(states) or "ok",
        "needs_attention": status.needs_attention,
        "trouble": [trouble.message for trouble in status.trouble],
    }


def show_overview(table: pd.DataFrame) -> str:
    """Lay the table out for a terminal, with each account's trouble under it."""
    rows: list[Row] = []
    notes = []
    for account, row in table.iterrows():
        last_bar = "n/a" if pd.isna(row["last_bar"]) else row["last_bar"]
        money = (show(row["equity"], ",.2f"), show(row["pnl"], ",.2f"), show(row["drawdown"], ".1%"))
        record = (show(row["bars"], ",.0f"), show(row["total_return"], ".1%"))
        rows.append((str(account), last_bar, *money, *record, row["state"]))
        notes += [f"{account}: {message}" for message in row["trouble"]]
    header = ("Account", "Last bar", "Equity", "P&L", "Drawdown", "Bars", "Return", "State")
    verdict = "Bars and Return count from each account's opening, and leave out replayed history."
    return render_text(Opening("Paper accounts", [], [verdict], notes), [Section(header, rows)])
