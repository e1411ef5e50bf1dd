"""The features that have names: a series, and what is made of it. Each value depends on the past alone."""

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
    return ((values - window.mean()) / window.std()).mask(window.max() == window.min(), 0.0)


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
    """What a feature is made of.

    Attributes
    ----------
    values : numpy.ndarray
        Adjusted, so that no split shows as a move.
    factor : numpy.ndarray, float or None
        Each value over the one that was quoted then. None where only adjusted values are known.
    """

    values: Floats
    factor: Floats | float | None = 1.0

    def from_first(self) -> Floats:
        """Return the values in the units of the first one, in which no later split shows."""
        return self.values if self.factor is None else np.asarray(self.values / np.ravel(self.factor)[0])


@dataclass(frozen=True)
class Feature:
    """One entry of the `features` option, ``NAME[:TRANSFORM[:N]][:rank]``.

    Attributes
    ----------
    name, transform : str
        The series, and what is made of it.
    bars : int
        Over how many of the series' own bars.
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
        ranked = [part.lower() for part in parts[-1:]] == ["rank"]
        transform, *length = [part.lower() for part in parts[: len(parts) - ranked]] or ["level"]
        if transform not in _TRANSFORMS:
            raise ConfigError(
                f"{Option('features', text)}: there is no transform {transform}.{suggestion(transform, _TRANSFORMS)} "
                f"Choose from {', '.join(_TRANSFORMS)}."
            )
        fewest = 2 if transform in _OVER_A_WINDOW else 1
        bars = int(length[0]) if len(length) == 1 and length[0].isdecimal() else int(not length)
        if not fewest <= bars <= LONGEST or (transform == "level" and length):
            advice = f"from {fewest} to {LONGEST:,} bars, as in {name}:{transform}:20"
            raise ConfigError(
                f"{Option('features', text)}: {transform} takes {'no bars' if transform == 'level' else advice}."
            )
        return cls(name, transform, bars, ranked)

    def of(self, series: Series, times: pd.DatetimeIndex) -> Floats:
        """Work the feature out, over the values that are not missing.

        Parameters
        ----------
        series : Series
            What it is made of. A feature in the units of a price comes out in those that were quoted on each bar.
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
        made = _TRANSFORMS[self.transform](values, self.bars).reindex(range(len(series.values))).to_numpy()
        return np.asarray(made / series.factor if self.transform in _IN_OWN_UNITS else made)


def own_series(bars: Bars) -> dict[str, Series]:
    """Return the series that a symbol's own rows give, by name."""
    factor, clock = bars.factor if bars.has_raw_prices else None, bars.local_times
    series = {name: Series(getattr(bars, name), factor) for name in ("open", "high", "low", "close")}
    series |= {
        "volume": Series(*split_volume(bars)),
        "range": Series(np.log(bars.high / bars.low)),
        "gap": Series(np.log(bars.open / np.r_[np.nan, bars.close[:-1]])),
        "weekday": Series(clock.day_of_week.to_numpy(dtype=np.float64)),
        "month": Series(clock.month.to_numpy(dtype=np.float64)),
        "hour": Series(clock.hour.to_numpy(dtype=np.float64)),
    }
    known = {name: made for name, made in series.items() if np.isfinite(made.values).any() or len(bars) == 1}
    return known | {name: Series(column) for name, column in bars.extra.items()}
