"""The size of forecast errors in a backtest on the account's history, and lately."""

import pandas as pd

from walkfold.errors import WalkfoldError
from walkfold.forecasting import ForecastTables, make_stepper
from walkfold.panel import Panel
from walkfold.paper.settings import PaperConfig
from walkfold.timing import moment_span, wall_times

SPAN = 21
_BACKTEST_BARS = 1000


def rolling_errors(tables: ForecastTables) -> dict[str, pd.Series]:
    """Return each symbol's root mean squared error over every 21 forecasts in a row."""
    table = tables.scored()
    squares = ((table["actual"] - table["forecast"]) ** 2).groupby(table["symbol"])
    errors = {symbol: own.dropna().rolling(SPAN).mean().dropna().clip(lower=0) ** 0.5 for symbol, own in squares}
    return {symbol: own for symbol, own in errors.items() if len(own)}


def backtest_ranges(config: PaperConfig, history: Panel) -> dict[str, list[float]]:
    """Return the lowest and highest of those errors in the last 1,000 bars before the start, where there are enough."""
    members = []
    for bars in history.members:
        end = int(wall_times(bars.times).searchsorted(moment_span(config.start or "", bars.times.tz, False)[0]))
        members.append(bars.take(slice(max(end - _BACKTEST_BARS - (config.window or 0), 0), end)))
    panel = Panel(tuple(members))
    # Where the window takes up nearly all of the history, a shorter one has to stand in.
    options = config.changed(start=None, window=min(config.window or 0, max(2 * len(panel) // 3, 2)))
    try:
        stepper = make_stepper(options, panel.listings)
        for bars_now in panel.closings():
            stepper.step(bars_now, halted=True)
    except WalkfoldError:
        return {}
    errors = rolling_errors(stepper.tables([bars.times for bars in members]))
    return {symbol: [float(own.min()), float(own.max())] for symbol, own in errors.items() if len(own) > SPAN}
