"""What is recorded of an account, and of the strategy that traded it."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from walkfold.arrays import Floats
from walkfold.forecasting import ForecastTables
from walkfold.signals import Planner
from walkfold.stats import Orders

MARKS = ("cash", "equity", "invested", "net", "borrow", "deposit")


@dataclass(frozen=True, eq=False)
class Account:
    """`marks` and `closes` have a row for each close from the first decision on. `settled` symbols ended while held."""

    symbols: list[str]
    opening: float
    marks: pd.DataFrame
    closes: Floats
    fills: pd.DataFrame
    trades: pd.DataFrame
    orders: Orders
    settled: tuple[str, ...] = ()

    def by_date(self) -> "Account":
        """Merge the rows that share a time, so that each date counts as one bar."""
        if len(self.symbols) == 1 and pd.Index(self.marks["time"]).is_unique:
            return self
        last = ~self.marks["time"].duplicated(keep="last").to_numpy()
        flows = self.marks.groupby("time")[["borrow", "deposit"]].transform("sum")
        return replace(self, marks=self.marks.assign(**flows)[last].reset_index(drop=True), closes=self.closes[last])


@dataclass(frozen=True, eq=False)
class Decisions:
    """What one of walkfold's strategies did. `times` holds each symbol's bar times, the warm-up included."""

    settings: dict[str, Any]
    tables: ForecastTables
    planner: Planner
    times: list[pd.DatetimeIndex]
    findings: tuple[str, ...] = ()
