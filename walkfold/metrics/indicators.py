"""The lines of a backtrader strategy's indicators, and the two tables in which a folder keeps them."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from walkfold.utils.arrays import Floats

PRICE_PANEL = "price"


class IndicatorLine(NamedTuple):
    """One line of an indicator, with what its ``plotinfo`` says about drawing it.

    Attributes
    ----------
    symbol : str
        The symbol beside whose price it is drawn.
    name : str
        Unique among that symbol's lines.
    panel : str
        `PRICE_PANEL`, or the title of the panel that it is drawn in.
    style : str
        ``line``, ``bars`` or ``dots``.
    levels : tuple of float
        Where that panel has horizontal lines, such as an RSI's 30 and 70.
    times : pandas.DatetimeIndex
        The symbol's bars.
    values : numpy.ndarray
        One for each of those, or NaN.
    """

    symbol: str
    name: str
    panel: str
    style: str
    levels: tuple[float, ...]
    times: pd.DatetimeIndex
    values: Floats


def values_table(lines: Sequence[IndicatorLine]) -> pd.DataFrame:
    """Return indicators.csv, which has a row for each value of each line."""
    if not lines:
        return pd.DataFrame()
    tables = [
        pd.DataFrame({"time": line.times, "symbol": line.symbol, "line": line.name, "value": line.values})
        for line in lines
    ]
    return pd.concat(tables, ignore_index=True)


def styles_table(lines: Sequence[IndicatorLine]) -> pd.DataFrame:
    """Return indicator_styles.csv, which has a row for each line."""
    rows = [
        {
            "symbol": line.symbol,
            "line": line.name,
            "panel": line.panel,
            "style": line.style,
            "levels": " ".join(map(repr, line.levels)),
        }
        for line in lines
    ]
    return pd.DataFrame(rows)


def lines_from_tables(values: pd.DataFrame, styles: pd.DataFrame) -> tuple[IndicatorLine, ...]:
    """Rebuild the lines from the two tables, as read from their files."""
    rows_by_line = values.groupby(["symbol", "line"]).indices
    # A column of single levels, or of none, has been read as numbers.
    all_levels = styles["levels"].astype(object).where(styles["levels"].notna(), "")
    lines = []
    for style, levels in zip(styles.itertuples(), all_levels, strict=True):
        rows = values.iloc[rows_by_line[style.symbol, style.line]]
        line = IndicatorLine(
            symbol=str(style.symbol),
            name=str(style.line),
            panel=str(style.panel),
            style=str(style.style),
            levels=tuple(map(float, str(levels).split())),
            times=pd.DatetimeIndex(rows["time"]),
            values=rows["value"].to_numpy(float),
        )
        lines.append(line)
    return tuple(lines)
