"""One model setting's forecasts beside the prices, as the tables that the ledger replays."""

import io
from typing import NamedTuple

import numpy as np

from walkfold.config import Config
from walkfold.feeds import MarketData
from walkfold.feeds.times import DAY
from walkfold.portfolio import FRESH, make_policy
from walkfold.portfolio.policy import SymbolPolicy
from walkfold.utils.arrays import Floats
from walkfold.validators import Forecasts, Playback
from walkfold.validators.warmup import Warmup


class Prices(NamedTuple):
    """A line for each time and a column for each symbol: the fill price, the close or NaN, and the days passed."""

    quotes: Floats
    closes: Floats
    days: Floats

    @classmethod
    def of(cls, market: MarketData) -> "Prices":
        opens, closes = market.column("open"), market.column("close")
        days = np.zeros_like(closes)
        for symbol, (bars, rows) in enumerate(zip(market.members, market.rows, strict=True)):
            days[rows[1:], symbol] = np.diff(bars.times.as_unit("ns").asi8) / DAY
        return cls(np.where(np.isnan(opens), closes, opens), closes, days)

    def last(self, count: int) -> "Prices":
        return Prices(*(table[len(table) - count :] for table in self))


class Tape(NamedTuple):
    """What each symbol's signal sees, from the first decision on. For a pair, `forecasts` are its weights."""

    status: Floats
    forecasts: Floats
    stds: Floats
    volatilities: Floats

    @classmethod
    def record(cls, config: Config, market: MarketData) -> "Tape":
        policy = make_policy(config.model_copy(update={"max_exposure": 1.0}), market.listings)
        tables, first = np.full((4, len(market), len(market.members)), np.nan), 0
        for time, bars in enumerate(market.closings()):
            if isinstance(policy, SymbolPolicy):
                policy.observe(bars)
                tables[1:, time] = policy.forecasts, policy.stds, policy.volatilities
            else:
                tables[1, time] = policy.step(bars)
            tables[0, time], first = policy.status, first + (not policy.started)
        policy.require_forecasts()
        return cls(*np.ascontiguousarray(tables[:, first:]))

    def to_bytes(self) -> bytes:
        np.save(buffer := io.BytesIO(), np.array(self), allow_pickle=False)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, packed: bytes) -> "Tape":
        return cls(*np.load(io.BytesIO(packed), allow_pickle=False))

    def recordings(self, config: Config, market: MarketData) -> list[Forecasts]:
        """Return as much of each symbol's recording as trading needs."""
        recordings = []
        for symbol, bars in enumerate(market.members):
            forecast, std, volatility = (table[self.status[:, symbol] == FRESH, symbol] for table in self[1:])
            lines = np.column_stack([forecast, forecast, std, forecast, np.zeros(len(std)), volatility])
            recordings.append(Forecasts(lines, len(bars) - len(lines), [], Warmup(config.window or 0, 0)))
        return recordings

    def weights(self, config: Config, market: MarketData) -> Floats:
        """Return the weights that these options would set, were they never halted."""
        if config.model == "pairs":
            return min(1.0, config.max_exposure) * self.forecasts
        playbacks = [Playback(config, recording) for recording in self.recordings(config, market)]
        policy = make_policy(config, market.listings, playbacks)
        return np.array([policy.step(bars) for bars in market.closings()])[-len(self.status) :]
