"""Named features: a series and a transform of it. Each value depends on the past alone."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from walkfold.errors import ConfigError, DataError, Option, suggestion
from walkfold.feeds import Bars
from walkfold.feeds.checking.splits import split_volume
from walkfold.feeds.times import show_time
from walkfold.utils.arrays import Floats

LONGEST = 10_000
"""The most bars that a transform may reach back."""


def _zscore(values: pd.Series, bars: int) -> pd.Series:
    window = values.rolling(bars)
    scores = (values - window.mean()) / window.std()
    is_constant = window.max() == window.min()
    return scores.mask(is_constant, 0.0)


_TRANSFORMS: dict[str, Callable[[pd.Series, int], pd.Series]] = {
    "level": lambda values, _: values,
    "change": lambda values, bars: values.diff(bars),
    "return": lambda values, bars: np.log(values).diff(bars),
    "mean": lambda values, bars: values.rolling(bars).mean(),
    "volatility": lambda values, bars: np.log(values).diff().rolling(bars).std(),
    "zscore": _zscore,
}
_IN_OWN_UNITS = ("level", "change", "mean")
_OVER_A_WINDOW = ("mean", "volatility", "zscore")


@dataclass(frozen=True, eq=False)
class Series:
    """The series that a feature is computed from.

    Attributes
    ----------
    values : numpy.ndarray
        Adjusted, so that no split shows as a move.
    factor : numpy.ndarray, float or None
        The adjustment factor: adjusted over raw value. None where only adjusted values are known.
    """

    values: Floats
    factor: Floats | float | None = 1.0

    def from_first(self) -> Floats:
        """Return the values in the units of the first one, in which no later split shows."""
        if self.factor is None:
            return self.values
        first_factor = np.ravel(self.factor)[0]
        return np.asarray(self.values / first_factor)


@dataclass(frozen=True)
class Feature:
    """One entry of the `features` option, ``NAME[:TRANSFORM[:N]][:rank]``.

    Attributes
    ----------
    bars : int
        The transform's window or lag, in the series' own bars.
    ranked : bool
        Whether the value is then ranked among the symbols.
    """

    name: str
    transform: str = "level"
    bars: int = 1
    ranked: bool = False

    @classmethod
    def parse(cls, text: str) -> "Feature":
        """Read an entry."""
        name, *parts = (part.strip() for part in text.split(":"))
        parts = [part.lower() for part in parts]
        ranked = parts[-1:] == ["rank"]
        if ranked:
            parts.pop()
        transform, *arguments = parts or ["level"]
        if transform not in _TRANSFORMS:
            raise ConfigError(
                f"{Option('features', text)}: there is no transform {transform}.{suggestion(transform, _TRANSFORMS)} "
                f"Choose from {', '.join(_TRANSFORMS)}."
            )
        if transform == "level" and arguments:
            raise ConfigError(f"{Option('features', text)}: level takes no bars.")
        count, *surplus = arguments or ["1"]
        fewest = 2 if transform in _OVER_A_WINDOW else 1
        if surplus or not count.isdecimal() or not fewest <= int(count) <= LONGEST:
            advice = f"from {fewest} to {LONGEST:,} bars, as in {name}:{transform}:20"
            raise ConfigError(f"{Option('features', text)}: {transform} takes {advice}.")
        return cls(name, transform, int(count), ranked)

    def of(self, series: Series, times: pd.DatetimeIndex) -> Floats:
        """Compute the feature over the values that are not missing.

        A feature in the units of a price comes out in those that were quoted on each bar, so no later split shows.
        """
        values = pd.Series(series.values).dropna()
        if self.transform in _IN_OWN_UNITS and series.factor is None:
            raise DataError(
                f"{Option('features', f'{self.name}:{self.transform}')}: the data has only adjusted prices, whose "
                "level gives away later splits.\n"
                f"Use {self.name}:return or {self.name}:zscore:20, or data with the prices as traded."
            )
        if self.transform in ("return", "volatility"):
            if (values < 0).any():
                when = show_time(times[values.index[values < 0][0]])
                raise DataError(
                    f"{Option('features', f'{self.name}:{self.transform}')}: {self.name} is negative on {when}, so it "
                    "has no log return.\n"
                    f"Use {self.name}:change."
                )
            values = values.where(values > 0)
        transformed = _TRANSFORMS[self.transform](values, self.bars)
        column = transformed.reindex(range(len(series.values))).to_numpy()
        if self.transform in _IN_OWN_UNITS:
            column = column / series.factor
        return np.asarray(column)


def own_series(bars: Bars) -> dict[str, Series]:
    """Return the series that a symbol's own rows give, by name."""
    factor = bars.factor if bars.has_raw_prices else None
    clock = bars.local_times
    series = {name: Series(getattr(bars, name), factor) for name in ("open", "high", "low", "close")}
    series |= {
        "volume": Series(*split_volume(bars)),
        "range": Series(np.log(bars.high / bars.low)),
        "gap": Series(np.log(bars.open / np.r_[np.nan, bars.close[:-1]])),
        "weekday": Series(clock.day_of_week.to_numpy(dtype=np.float64)),
        "month": Series(clock.month.to_numpy(dtype=np.float64)),
        "hour": Series(clock.hour.to_numpy(dtype=np.float64)),
    }
    # A lone bar cannot show that a series will stay empty.
    if len(bars) != 1:
        series = {name: column for name, column in series.items() if np.isfinite(column.values).any()}
    return series | {name: Series(column) for name, column in bars.extra.items()}
