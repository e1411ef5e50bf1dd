"""A static forecast: many bars ahead from one origin, with nothing learned on the way."""

import math
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from walkfold.config import ConfigSource, DataOptions, ForecastOptions, gather, takes
from walkfold.errors import ConfigError, DataError, ModelError, Option
from walkfold.features import History, NewBars
from walkfold.features.market import with_features
from walkfold.feeds import BarFrequency, Bars, MarketData, load_market
from walkfold.feeds.times import DAY, has_lapsed, wall_times
from walkfold.metrics.significance import NORMAL
from walkfold.predictors import Model, State
from walkfold.utils.arrays import Floats
from walkfold.validators import Forecaster
from walkfold.validators.refit import Refitter
from walkfold.validators.volatility import Volatility
from walkfold.validators.walk import Walk

if TYPE_CHECKING:
    from walkfold.config import keywords

_MOST_BARS = 10_000
# A model of the price strays from it if its errors are this many times those of forecasting no change.
_FAR_WORSE = 1.5
_RUNAWAY = 1e15
# The exponential of much more than this overflows.
_LARGEST_LOG = 700


class _Config(ForecastOptions, DataOptions):
    pass


@takes(DataOptions, ForecastOptions)
def forecast_ahead(
    data: Any = None,
    horizon: int = 21,
    *,
    config: ConfigSource = None,
    **options: Unpack["keywords.ForecastAhead"],
) -> pd.DataFrame:
    """Fit a model once, and forecast the price `horizon` bars ahead by feeding it its own forecasts.

    The origin is the bar before `start`, or else the last bar.

    Parameters
    ----------
    data : DataFrame, Series, Bars, path or str, optional
        The prices; a list, or a dict by symbol, gives several. By default, the demo series.
    horizon : int
        How many bars, up to 10,000.
    config : path or dict, optional
        A TOML file of options, or a result's ``summary.config``. Those given as arguments override it.

    Returns
    -------
    pandas.DataFrame
        ``time``, ``forecast``, the 80% and 95% bounds ``low_80`` to ``high_95``, and ``actual`` where it is
        known. The bounds assume normal errors and known coefficients. They are exact for linear models,
        first-order for others, and NaN for a model without a standard deviation. Where a model of the price fits
        far worse than no change, as a trend does, they are wide enough for a random walk from the last close.
        Several symbols follow one another, in a column ``symbol``. One that has ended, or is too young, is left out.
    """
    if not isinstance(horizon, int) or not 1 <= horizon <= _MOST_BARS:
        raise ConfigError(f"horizon cannot be {horizon!r}: give a whole number of bars from 1 to {_MOST_BARS:,}.")
    settings = gather(_Config, config, {"data": data, **options})
    return static_forecast(load_market(settings).on_shared_periods(), settings, horizon)


def static_forecast(market: MarketData, options: ForecastOptions, horizon: int) -> pd.DataFrame:
    """Make the table of `forecast_ahead` from bars that are loaded already."""
    market = with_features(options, market)
    _check_can_iterate(options, horizon)
    by_symbol = {bars.symbol: bars for bars in market.members}
    walks = [walk for walk in _at_origin(market, options).walks if walk.has_begun]
    origin = max(walk.times[-1] for walk in walks)
    tables = {}
    for walk in walks:
        if walk.tracker is None:
            raise ModelError(f"The model of {walk.name} could not be fitted: {walk.refits[-1].error}")
        for member in walk.members:
            history = member.history
            if len(history) > member.forecasts.first_bar and _still_trades(history, origin):
                tables[history.symbol] = _path_of(by_symbol[history.symbol], history, walk, horizon)
    if len(market.members) == 1:
        return tables[market.symbols[0]]
    table = pd.concat(tables, names=["symbol", None]).reset_index("symbol").reset_index(drop=True)
    return table[["time", *table.columns.drop("time")]]


def _still_trades(history: History, now: int) -> bool:
    previous, latest = history.times[-2:]
    return not has_lapsed(now - latest, latest - previous)


def _path_of(bars: Bars, history: History, walk: Walk, horizon: int) -> pd.DataFrame:
    """Forecast one symbol's prices from the end of its history.

    The bounds come from the model's impulse response: the path is run again after a first shock of one standard
    deviation. Each later shock has the same response, delayed, so the variance is the running sum of its squares.
    """
    assert walk.tracker is not None
    fit = walk.tracker.fit
    last_bar = len(history) - 1
    features = _features_at_origin(bars, history)
    [whole_state, *_] = walk.tracker.stretch(history, range(last_bar, last_bar + 1), last_bar).states[0]
    state = tuple(whole_state)[: len(whole_state) - len(features)]
    frequency = history.frequency(last_bar, last_bar)
    origin = int(history.times[-1])
    expected_times = _next_times(frequency, origin, horizon)
    # Bars that have come are shown at their real times, though the model did not know those.
    future = slice(len(history), len(history) + horizon)
    shown_times = wall_times(bars.times)[future].tolist()
    last_real = shown_times[-1] if shown_times else origin
    shown_times += _next_times(frequency, last_real, horizon - len(shown_times))

    std = fit.model.std(state + features)
    path = _iterate(fit.model, state, features, expected_times, shock=0.0)
    response = _iterate(fit.model, state, features, expected_times, shock=std or 0.0) - path
    on_price = walk.options.on == "price"
    if not on_price:
        # Returns add up to a log price.
        path = math.log(history.closes[-1]) + path.cumsum()
        response = response.cumsum()
    path_std = np.full(horizon, np.nan) if std is None else np.sqrt(np.cumsum(response**2))

    strays = on_price and _fits_far_worse_than_no_change(fit.sample.target, std or 0)
    table = {"forecast": path}
    for level in (80, 95):
        if strays:
            margin = _random_walk_margin(path, history, level / 100)
        else:
            margin = NORMAL.inv_cdf(0.5 + level / 200) * path_std
        table[f"low_{level}"] = path - margin
        table[f"high_{level}"] = path + margin
    prices = pd.DataFrame(table)
    if not on_price:
        prices = np.exp(prices.clip(-_LARGEST_LOG, _LARGEST_LOG))
    prices.insert(0, "time", pd.to_datetime(shown_times))
    return prices.assign(actual=pd.Series(bars.close[future]))


def _check_can_iterate(options: ForecastOptions, horizon: int) -> None:
    reason = "A path feeds a model its own forecasts one bar at a time"
    if options.bars_ahead > 1:
        raise ConfigError(
            f"{reason}, so it cannot take {Option('ahead')}.\nRun a backtest of the longer forecast instead."
        )
    if options.has_other_target or options.trades_spread:
        what = Option("target") if options.has_other_target else Option("model", "pairs")
        raise ConfigError(
            f"A path is one of prices, so it cannot take {what}.\nRun a backtest, and see its next orders."
        )
    if horizon > 1 and not Refitter(options).iterates:
        raise ConfigError(
            f"{reason}, so it cannot take a classifier or features past the next bar.\n"
            f"Use {Option('horizon', 1)}, or run a backtest of the longer forecast."
        )


def _features_at_origin(bars: Bars, history: History) -> State:
    features = history.dataset().exogenous_at(len(history.values))
    if table := bars.features and bars.features.for_model():
        for name, value in zip(table.names, features, strict=False):
            if math.isnan(value):
                raise DataError(
                    f"The feature {name} has no value for {bars.symbol} at the origin. "
                    f"Give it one, or move that with {Option('start')}."
                )
    return features


def _fits_far_worse_than_no_change(prices: Floats, std: float) -> bool:
    changes = np.diff(prices)
    return bool(changes.any() and std > _FAR_WORSE * math.sqrt(np.mean(changes**2)))


def _random_walk_margin(path: Floats, history: History, probability: float) -> Floats:
    """Return how far from a path a random walk from the last close stays with this probability.

    The errors of a model that the price strays from last for months, so its standard deviation says little of the next.
    The distance from the walk to the path is a folded normal. Its quantile has no closed form, so it is interpolated
    from a table of the ways to share the misses between the band's two edges.
    """
    close = history.closes[-1]
    last_bar = range(len(history) - 1, len(history))
    [volatility] = Volatility(history, False, 1.0).over(last_bar, None)
    walk_std = close * volatility * np.sqrt(np.arange(1, len(path) + 1))
    # The further the path is from the close, the fewer misses fall on its far side.
    far_misses = np.geomspace((1 - probability) / 2, 1e-9, 200)
    near_misses = 1 - probability - far_misses
    far_z = np.array([NORMAL.inv_cdf(1 - misses) for misses in far_misses])
    near_z = np.array([NORMAL.inv_cdf(1 - misses) for misses in near_misses])
    offset = np.abs(path - close)
    return np.asarray(offset + walk_std * np.interp(offset / walk_std, (far_z - near_z) / 2, near_z))


def _at_origin(market: MarketData, options: ForecastOptions) -> Forecaster:
    """Feed a forecaster the bars up to the origin, where it makes its first fits."""
    forecaster = Forecaster(options, market.listings, volatility=False, opens_at_end=options.start is None)
    origin = forecaster.opening or 0
    everything = (NewBars.of(market, position) for position in range(len(market.members)))
    forecaster.advance([bars.take(bars.rows <= origin) for bars in everything])
    return forecaster


def _next_times(frequency: BarFrequency, time: int, count: int) -> list[int]:
    times = [time]
    for _ in range(count):
        times.append(frequency.next_time(times[-1]))
    return times[1:]


def _iterate(model: Model, state: State, features: State, times: list[int], shock: float) -> Floats:
    """Feed a model its own forecasts, the first moved by `shock`. Stop if they run away, as a polynomial's can."""
    path = np.full(len(times), np.nan)
    for step, time in enumerate(times):
        value = model.forecast(state + features, time / DAY) + shock
        if not abs(value) < _RUNAWAY:
            break
        path[step] = value
        state = model.advance(state, value, (), features)
        shock = 0.0
    return path
