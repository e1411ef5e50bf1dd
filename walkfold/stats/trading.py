"""Profit and trading activity, summed from the tables of a run."""

from dataclasses import dataclass

import pandas as pd

from walkfold.stats.performance import ratio


@dataclass(frozen=True)
class Profit:
    """Where the money went, in the account's currency.

    ``gross = realised + unrealised`` and ``net = gross - commission - slippage - borrow``, all from the
    fills. `unexplained` is the broker's change in equity less `net`: zero, to the cent, if the books balance.

    `close_to_close` is the gross had each order filled at the previous close, and `delay` the part of that
    which was lost before the fill. `break_even_bps` is the cost of a fill that would leave no profit.
    """

    gross: float
    realised: float
    unrealised: float
    commission: float
    slippage: float
    borrow: float
    net: float
    unexplained: float
    close_to_close: float
    delay: float
    break_even_bps: float | None

    @classmethod
    def of(cls, trades: pd.DataFrame, fills: pd.DataFrame, change_in_equity: float) -> "Profit":
        names = ("realised", "unrealised", "commission", "slippage", "borrow", "net")
        sums = {name: float(trades[name].sum()) for name in names}
        gross = sums["realised"] + sums["unrealised"]
        delay = float(fills["delay"].sum())
        return cls(
            gross=gross,
            unexplained=change_in_equity - sums["net"],
            close_to_close=gross + delay,
            delay=delay,
            break_even_bps=ratio(1e4 * (gross - sums["borrow"]), fills["value"].sum()),
            **sums,
        )


@dataclass(frozen=True)
class Trading:
    """How much was traded, and how the closed round trips fared after costs.

    `turnover` is the value traded per year over mean equity. `exposure` is the mean of the positions'
    absolute value over equity, and `time_in_market` the share of closes with a position. `at_deciding_close` says that
    orders were filled at the close that decided them, which no real order is.
    """

    round_trips: int
    open_trades: int
    win_rate: float | None
    profit_factor: float | None
    turnover: float | None
    exposure: float | None
    time_in_market: float | None
    at_deciding_close: bool = False

    @classmethod
    def of(
        cls, trades: pd.DataFrame, fills: pd.DataFrame, equity: pd.DataFrame, years: float, at_deciding_close: bool
    ) -> "Trading":
        net = trades["net"][trades["exit_time"].notna()]
        solvent = equity[equity["equity"] > 0]
        exposure = solvent["exposure"].iloc[1:]
        return cls(
            round_trips=len(net),
            open_trades=len(trades) - len(net),
            win_rate=ratio((net > 0).sum(), len(net)),
            profit_factor=ratio(net[net > 0].sum(), -net[net < 0].sum()),
            turnover=ratio(fills["value"].sum(), solvent["equity"].mean() * years),
            exposure=ratio(exposure.sum(), len(exposure)),
            time_in_market=ratio((exposure > 0).sum(), len(exposure)),
            at_deciding_close=at_deciding_close,
        )


@dataclass(frozen=True)
class Attribution:
    """One symbol's part of the profit. Over all symbols, each figure sums to the account's."""

    symbol: str
    gross: float
    costs: float
    net: float
    round_trips: int

    @classmethod
    def of(cls, symbols: list[str], trades: pd.DataFrame) -> list["Attribution"]:
        amounts = {"gross": trades["realised"] + trades["unrealised"], "net": trades["net"]}
        sums = pd.DataFrame({**amounts, "closed": trades["exit_time"].notna()}).groupby(trades["symbol"]).sum()
        rows = sums.reindex(list(dict.fromkeys([*symbols, *sums.index])), fill_value=0).itertuples()
        return [
            cls(name, float(gross), float(gross - net), float(net), int(closed)) for name, gross, net, closed in rows
        ]
