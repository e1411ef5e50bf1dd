"""A static forecast: many bars ahead from one origin, with nothing learned on the way."""

import math
from os import PathLike
from typing import TYPE_CHECKING, Any, Unpack, cast

import numpy as np
import pandas as pd

from walkfold.config import DataOptions, ForecastOptions, gather, takes
from walkfold.errors import ConfigError, DataError, ModelError, Option
from walkfold.features import History, NewBars
from walkfold.features.table import with_features
from walkfold.feeds import BarFrequency, Bars, MarketData, load_bars
from walkfold.feeds.times import DAY, wall_times
from walkfold.metrics.significance import NORMAL
from walkfold.predictors import Model, State
from walkfold.utils.arrays import Floats
from walkfold.validators import Forecaster
from walkfold.validators.refit import Refitter
from walkfold.validators.volatility import Volatility
from walkfold.validators.walk import SymbolWalk

if TYPE_CHECKING:
    from walkfold.config import keywords

_MOST_BARS = 10_000
_FAR_WORSE = 1.5


class _Config(ForecastOptions, DataOptions):
    pass


@takes(DataOptions, ForecastOptions)
def forecast_ahead(
    data: Any = None,
    horizon: int = 21,
    *,
    config: str | PathLike[str] | None = None,
    **options: Unpack["keywords.ForecastAhead"],
) -> pd.DataFrame:
    """Fit a model once, and forecast the price `horizon` bars ahead by feeding it its own forecasts.

    The origin is the bar before `start`, or else the last bar.

    Parameters
    ----------
    data : DataFrame, Series, Bars, path or str, optional
        One symbol's prices. By default, the demo series.
    horizon : int
        How many bars, up to 10,000.
    config : path, optional
        A TOML file of options. Those given as arguments override it.

    Returns
    -------
    pandas.DataFrame
        ``time``, ``forecast``, the 80% and 95% bounds ``low_80`` to ``high_95``, and ``actual`` where it is
        known. The bounds assume normal errors and known coefficients. They are exact for linear models,
        first-order for others, and NaN for a model without a standard deviation. Where a model of the price fits
        far worse than no change, as a trend does, they are wide enough for a random walk from the last close.
    """
    if not isinstance(horizon, int) or not 1 <= horizon <= _MOST_BARS:
        raise ConfigError(f"horizon cannot be {horizon!r}: give a whole number of bars from 1 to {_MOST_BARS:,}.")
    settings = gather(_Config, config, {"data": data, **options})
    return static_forecast(load_bars(**settings.pick(DataOptions)), settings, horizon)


def static_forecast(bars: Bars, options: ForecastOptions, horizon: int) -> pd.DataFrame:
    """Make the table of `forecast_ahead` from bars that are loaded already.

    Parameters
    ----------
    options : ForecastOptions
        The model. The origin is the bar before `start`, or else the last bar.
    """
    [bars] = with_features(options, MarketData.of(bars)).members
    reason = "A path feeds a model its own forecasts one bar at a time"
    if options.bars_ahead > 1:
        raise ConfigError(
            f"{reason}, so it cannot take {Option('ahead')}.\nRun a backtest of the longer forecast instead."
        )
    if horizon > 1 and not Refitter(options).iterates:
        raise ConfigError(
            f"{reason}, so it cannot take a classifier or features past the next bar.\n"
            f"Use {Option('horizon', 1)}, or run a backtest of the longer forecast."
        )
    walk = _at_origin(bars, options)
    if walk.tracker is None:
        raise ModelError(f"The model could not be fitted: {walk.refits[-1].error}")
    fit, history = walk.tracker.fit, walk.history
    frequency = history.frequency(len(history) - 1, walk.first_fit)
    known = slice(len(history), len(history) + horizon)
    days = _due(frequency, int(history.times[-1]), horizon)
    # Bars that have come are shown at their real times, though the model did not know those.
    wall = wall_times(bars.times)[known].tolist()
    wall += _due(frequency, wall[-1] if wall else int(history.times[-1]), horizon - len(wall))
    model, state = fit.model, fit.state
    features = history.dataset().exogenous_at(len(history.values))
    for name, value in zip(bars.features.names if bars.features else (), features, strict=False):
        if math.isnan(value):
            raise DataError(
                f"The feature {name} has no value at the origin. Give it one, or move that with {Option('start')}."
            )
    std = model.std(state + features)
    path, shocked = (_iterate(model, state, features, days, shock) for shock in (0.0, std or 0.0))
    # The response to a first shock of one standard deviation is that to every later one, delayed.
    response = shocked - path if options.on == "price" else (shocked - path).cumsum()
    spread = np.sqrt(np.cumsum(response**2)) * (math.nan if std is None else 1)
    centre = path if options.on == "price" else math.log(history.closes[-1]) + path.cumsum()
    steps = np.diff(fit.sample.target)
    strays = options.on == "price" and steps.any() and (std or 0) > _FAR_WORSE * math.sqrt(np.mean(steps**2))
    table = {"forecast": centre}
    for level in (80, 95):
        width = _walk_margin(centre, history, level / 100) if strays else NORMAL.inv_cdf(0.5 + level / 200) * spread
        table |= {f"low_{level}": centre - width, f"high_{level}": centre + width}
    prices = pd.DataFrame(table) if options.on == "price" else np.exp(pd.DataFrame(table).clip(-700, 700))
    prices.insert(0, "time", pd.to_datetime(wall))
    return prices.assign(actual=pd.Series(bars.close[known]))


def _walk_margin(path: Floats, history: History, share: float) -> Floats:
    """Return how far from a path a random walk from the last close stays with this probability.

    The errors of a model that the price strays from last for months, so its standard deviation says little of the next.
    """
    close = history.closes[-1]
    [volatility] = Volatility(history, False, 1.0).over(range(len(history) - 1, len(history)), None)
    spread = close * volatility * np.sqrt(np.arange(1, len(path) + 1))
    # A quantile of the folded normal. The further the path is from the close, the fewer misses fall on its far side.
    far_side = np.geomspace((1 - share) / 2, 1e-9, 200)
    far, near = (np.array([NORMAL.inv_cdf(1 - miss) for miss in side]) for side in (far_side, 1 - share - far_side))
    offset = np.abs(path - close)
    return np.asarray(offset + spread * np.interp(offset / spread, (far - near) / 2, near))


def _at_origin(bars: Bars, options: ForecastOptions) -> SymbolWalk:
    market = MarketData.of(bars)
    forecaster = Forecaster(options, market.listings, volatility=False, opens_at_end=options.start is None)
    forecaster.advance([NewBars.of(market, 0).take(slice((forecaster.opening or 0) + 1))])
    return cast(SymbolWalk, forecaster.walks[0])


def _due(frequency: BarFrequency, time: int, count: int) -> list[int]:
    times = [time]
    for _ in range(count):
        times.append(frequency.next_time(times[-1]))
    return times[1:]


def _iterate(model: Model, state: State, known: State, times: list[int], shock: float) -> Floats:
    """Feed a model its own forecasts, the first moved by `shock`. Stop if they run away, as a polynomial's can."""
    path = np.full(len(times), np.nan)
    for step, time in enumerate(times):
        value = model.forecast(state + known, time / DAY) + shock * (step == 0)
        if not abs(value) < 1e15:
            break
        path[step], state = value, model.advance(state, value, (), known)
    return path
