"""Everything that one run produced."""

from dataclasses import dataclass, fields

import pandas as pd

from walkfold.metrics import Summary


@dataclass(frozen=True, eq=False, repr=False)
class Record:
    summary: Summary
    equity: pd.DataFrame
    fills: pd.DataFrame
    trades: pd.DataFrame
    forecasts: pd.DataFrame
    refits: pd.DataFrame
    curves: pd.DataFrame
    coefficients: pd.DataFrame


TABLES = tuple(field.name for field in fields(Record) if field.name != "summary")
