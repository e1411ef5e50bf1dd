"""The tables of an account, and its migrations. A migrated one carries on under the rules that it was made with."""

import sqlite3
from typing import Any

from walkfold.config.parts import MEMBER_OPTIONS
from walkfold.execution.ledger import average_entry
from walkfold.paper.journal import WAITING, Journal
from walkfold.utils.database import Kind

_FEATURES = """
    CREATE TABLE IF NOT EXISTS features (
        symbol TEXT, name TEXT, time INTEGER, value REAL, PRIMARY KEY (symbol, name, time)
    ) WITHOUT ROWID;
"""
# A command's `time` is that of the bar after which it took effect. The outbox holds the events that have yet to be
# shown or sent. `backtest` holds the returns that the account's own are compared with. `actions` holds the orders,
# cancellations and fills of a strategy, on the account's scale.
_NEW_IN_FORMAT_3 = (
    "CREATE TABLE IF NOT EXISTS commands (time INTEGER, kind TEXT, symbol TEXT, amount REAL);",
    """
    CREATE TABLE IF NOT EXISTS outbox (
        id INTEGER PRIMARY KEY AUTOINCREMENT, time INTEGER, kind TEXT, message TEXT, symbol TEXT, size REAL, price REAL,
        is_shown INTEGER DEFAULT 0, is_sent INTEGER DEFAULT 0
    );
    """,
    "CREATE TABLE IF NOT EXISTS backtest (id INTEGER PRIMARY KEY, returns BLOB);",
    "CREATE TABLE IF NOT EXISTS actions (time INTEGER, kind TEXT, symbol TEXT, size REAL, price REAL);",
)
_NEW_COLUMNS = {
    "decisions": ("quote REAL", "probability REAL"),
    "bars": ("high REAL", "low REAL", "volume REAL", "raw_close REAL"),
    "marks": ("interest REAL DEFAULT 0.0", "risk_free REAL", "cash_rate REAL DEFAULT 0.0"),
    "fills": ("reason TEXT DEFAULT 'signal'", "level REAL"),
}


def _to_format_2(connection: sqlite3.Connection) -> None:
    """Add the new columns and state, and write out the options whose defaults have moved."""
    for table, columns in _NEW_COLUMNS.items():
        for column in columns:
            connection.execute(f"ALTER TABLE {table} ADD COLUMN {column}")
    connection.execute(_FEATURES)
    quotes = connection.execute(
        "SELECT coalesce(open, close), symbol, row_number() OVER (PARTITION BY symbol ORDER BY time) - 1 FROM bars"
    ).fetchall()
    connection.executemany("UPDATE decisions SET quote = ? WHERE symbol = ? AND bar = ?", quotes)
    journal = Journal(connection)
    if state := journal.state():
        options = state["facts"]["options"]
        policy = state["stepper"]
        options["fill"] = "next-open"
        if options.get("members"):
            # Format 1 let a member name options that are the whole ensemble's.
            options["members"] = [
                {name: value for name, value in member.items() if name in MEMBER_OPTIONS}
                for member in options["members"]
            ]
        _keep_bars_per_year(options, policy["forecasters"])
        _keep_account_rules(journal, state)
        if cross := policy.get("board"):
            options["delay"] = _delay_option(cross["sees"], state["instruments"])
        journal.put_state(state)


def _keep_account_rules(journal: Journal, state: dict[str, Any]) -> None:
    """Format 1 had no interest, patience or exits, and aimed each symbol at the target volatility."""
    options = state["facts"]["options"]
    policy = state["stepper"]
    options |= {"patience": "never", "cash_rate": 0.0, "loan_bps": 0.0, "target_vol_of": "symbol"}
    journal.change("UPDATE marks SET risk_free = ?", options["risk_free"])
    symbols = [member["symbol"] for member in state["instruments"]]
    # Exits are measured from each position's average entry price, which replaying the fills gives.
    held = dict.fromkeys(symbols, 0.0)
    entries = dict.fromkeys(symbols, 0.0)
    for symbol, size, price in journal.rows("SELECT symbol, size, price FROM fills ORDER BY rowid"):
        entries[symbol] = average_entry(held[symbol], entries[symbol], size, price)
        held[symbol] += size
    state["held"].append(list(entries.values()))
    zeros = [0.0] * len(symbols)
    state["planner"] |= dict.fromkeys(("sides", "bests", "ages", "barred", "reasons"), zeros) | {"squeezed": 0}
    if "book" in policy:
        policy["book"] += [zeros, zeros, zeros]
        policy["covariance"] = []
        policy["periods"] = [0, [0] * len(symbols)]


def _keep_bars_per_year(options: dict[str, Any], forecasters: list[Any]) -> None:
    """Write out the count that format 1 guessed, where it sized the positions through their volatility."""
    by_volatility = options["signal"] not in ("sign", "proportional") or options["allocation"] == "inverse-vol"
    counts = {forecaster["rhythm"]["bars_per_year"] for forecaster in forecasters if forecaster["market"]["bars"]}
    if by_volatility and len(counts) == 1:
        options["bars_per_year"] = float(counts.pop())


def _delay_option(sees: list[list[bool]], members: list[Any]) -> int | dict[str, int]:
    """Return the `delay` under which each symbol sees the same bars of the others as it did in format 1.

    ``sees[j][i]`` says whether symbol j saw symbol i's bar of the same date. Where both have a UTC offset, their times
    still decide that, so they need no delay.
    """
    has_offset = [member["utc_offset"] is not None for member in members]
    delays = {}
    for i, member in enumerate(members):
        viewers = [j for j in range(len(sees)) if not (has_offset[i] and has_offset[j])]
        is_seen_by_all = all(sees[j][i] for j in viewers)
        delays[member["symbol"]] = 0 if is_seen_by_all else 1
    return delays if any(delays.values()) else 0


def _to_format_3(connection: sqlite3.Connection) -> None:
    """Write the state in the shape of format 3, with the options that keep the rules of format 2."""
    for statement in _NEW_IN_FORMAT_3:
        connection.execute(statement)
    for column in ("deposit REAL DEFAULT 0.0", "is_paused INTEGER DEFAULT 0", "is_off_plan INTEGER DEFAULT 0"):
        connection.execute(f"ALTER TABLE marks ADD COLUMN {column}")
    journal = Journal(connection)
    old = journal.state()
    if not old:
        return
    facts = old["facts"]
    facts["options"] |= {"no_trade_band": "none", "cooldown": "signal"}
    # Journalled bars keep their dates whatever this said.
    facts["options"].pop("stamps", None)
    facts["suspect_bars"] = facts.pop("doubts", [])
    symbols = [member | dict.fromkeys(("unlisted_since", "asset_id", "new_ticker")) for member in old["instruments"]]
    # Earlier formats kept no date of opening, so any of their bars may have been replayed.
    facts["opened"] = None
    facts["replayed_until"] = max(member["last"] or 0 for member in symbols)
    zeros = [0.0] * len(symbols)
    positions = dict(zip(("sizes", "orders", "closes", "entries"), old["held"], strict=True))
    positions |= {"idle": zeros, "factors": [member["ratio"] for member in symbols]}
    rebalancer = old["planner"]
    barred = rebalancer.pop("barred")
    rebalancer["long_cooldown"] = [float(side > 0) for side in barred]
    rebalancer["short_cooldown"] = [float(side < 0) for side in barred]
    rebalancer["due"] = zeros
    journal.put_state(
        {
            "cash": old["cash"],
            "positions": positions,
            "symbols": symbols,
            "rebalancer": rebalancer,
            "policy": _policy_of(old["stepper"]),
            # The next step walks the models through the journal.
            "models": None,
            "facts": facts,
        }
    )


def _policy_of(stepper: dict[str, Any]) -> dict[str, Any]:
    """Return the policy's own state. Earlier formats kept the models' with it, and the latest bars among those."""
    if "stance" in stepper:
        return _pairs_policy_of(stepper)
    symbol_count = len(stepper["status"])
    latest = [forecaster["market"] for forecaster in stepper["forecasters"][:symbol_count]]
    signals, shares, weights, bars_without_forecast, bars_against, leverage = stepper["book"]
    closes_since_opening, periods = stepper["periods"]
    return {
        "started": stepper["started"],
        "closes_since_opening": closes_since_opening,
        "roster": {
            "status": stepper["status"],
            "bars": [bar["bars"] for bar in latest],
            "times": [bar["time"] for bar in latest],
            "shortest_gaps": stepper["gaps"],
            "periods": periods,
        },
        "allocation": {
            "signals": signals,
            "shares": shares,
            "weights": weights,
            "bars_without_forecast": bars_without_forecast,
            "bars_against": bars_against,
            "leverage": leverage[:1],
        },
        "outlooks": stepper["outlooks"],
        "covariance": stepper["covariance"],
        "prices": [bar["close"] for bar in latest],
    }


def _pairs_policy_of(stepper: dict[str, Any]) -> dict[str, Any]:
    """A pair decides on every close that it sees, so its position in the spread is all that it must remember."""
    latest = stepper["forecasters"][0]["market"]
    return {
        "started": stepper["started"],
        "closes_since_opening": 0,
        "roster": {"status": stepper["status"], "bars": [latest["bars"]] * 2, "times": [latest["time"]] * 2},
        "allocation": {"spread": list(map(float, stepper["stance"]))},
        "outlooks": [[None, None]] * 3,
        "covariance": [],
        "prices": [0.0, 0.0],
    }


# `time` is a bar's start in nanoseconds since 1970: in UTC if it has a zone, else as written. Prices are on the scale
# that the account opened with. `mark` is the price that positions were valued at. `volume` and `raw_close` are as
# traded. A bar `is_paused` if a halt or a close kept the whole account flat through it, and `is_off_plan` if an outside
# broker did not hold what the close before had called for. The state is deflated JSON.
ACCOUNT = Kind(
    "paper account",
    0x57465041,
    f"""
    CREATE TABLE IF NOT EXISTS state (id INTEGER PRIMARY KEY, body BLOB);
    CREATE TABLE IF NOT EXISTS bars (
        symbol TEXT, time INTEGER, open REAL, close REAL, mark REAL, borrow REAL, high REAL, low REAL, volume REAL,
        raw_close REAL, PRIMARY KEY (symbol, time)
    ) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS decisions (
        symbol TEXT, bar INTEGER, close REAL, weight REAL, change REAL, traded REAL, std REAL, level REAL,
        window_mean REAL, spread REAL, hedge REAL, quote REAL, probability REAL, PRIMARY KEY (symbol, bar)
    ) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS refits (symbol TEXT, bar INTEGER, body TEXT, PRIMARY KEY (symbol, bar));
    CREATE TABLE IF NOT EXISTS marks (
        time INTEGER PRIMARY KEY, cash REAL, equity REAL, invested REAL, net REAL, borrow REAL, interest REAL,
        risk_free REAL, cash_rate REAL, deposit REAL, is_paused INTEGER, is_off_plan INTEGER
    );
    CREATE TABLE IF NOT EXISTS orders (
        id TEXT PRIMARY KEY, time INTEGER, symbol TEXT, size REAL, status TEXT, filled REAL, value REAL, note TEXT
    );
    CREATE INDEX IF NOT EXISTS waiting ON orders (time) WHERE {WAITING};
    CREATE TABLE IF NOT EXISTS fills (
        time INTEGER, symbol TEXT, size REAL, price REAL, quote REAL, commission REAL, decided REAL, reason TEXT,
        level REAL
    );
    CREATE TABLE IF NOT EXISTS events (message TEXT PRIMARY KEY);
    """
    + _FEATURES
    + "".join(_NEW_IN_FORMAT_3),
    (_to_format_2, _to_format_3),
)
