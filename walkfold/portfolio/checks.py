"""Whether the account's options suit the data: what is refused, and what a reader must be told."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from walkfold.config import EVERY_SERIES, AccountOptions, Config, Options
from walkfold.config.parts import RANGES, VOLUME
from walkfold.errors import ConfigError, DataError, Option, suggestion
from walkfold.feeds import Bars, MarketData
from walkfold.feeds.rates import load_rate
from walkfold.feeds.times import DAY, show_time
from walkfold.portfolio.instrument import PER_SYMBOL, Instrument
from walkfold.utils.arrays import Floats

_OVERDUE_RATE = 62 * DAY


def check_account(config: Config, market: MarketData, instruments: Sequence[Instrument] = ()) -> list[str]:
    """Refuse options that the data or the cash cannot serve, and return findings on those served only in part.

    Parameters
    ----------
    instruments : sequence of Instrument, optional
        Stand in for those of the options.
    """
    findings = []
    if not config.symbols:
        check_symbols(config, market.symbols)
    elif unknown := dict.fromkeys(symbol for _, symbol in _unknown_symbols(config, market.symbols)):
        findings.append(f"The options name {', '.join(unknown)}, which is not among the symbols that are traded.")
    instruments = instruments or [Instrument.of(config, symbol) for symbol in market.symbols]
    for bars, instrument in zip(market.members, instruments, strict=True):
        require_margin(instrument, bars.symbol, config.cash)
        require_ranges(instrument, bars.symbol, bars.high, bars.low)
        require_volume(instrument, bars.symbol, bars.volume)
        findings += _shortfalls(instrument, bars)
    return findings + list(dict.fromkeys(_about_rates(config, market)))


def _unknown_symbols(options: Options, symbols: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yield the option and the symbol of each ``SYMBOL=VALUE`` whose symbol is not among these."""
    for name in PER_SYMBOL:
        if isinstance(values := getattr(options, name, None), dict):
            yield from ((name, symbol) for symbol in values if symbol not in (*symbols, EVERY_SERIES))


def check_symbols(options: Options, symbols: Collection[str]) -> None:
    """Refuse a ``SYMBOL=VALUE`` that would go unused."""
    for name, symbol in _unknown_symbols(options, symbols):
        near = suggestion(symbol, symbols) or f" The data has {', '.join(list(symbols)[:10])}."
        raise ConfigError(f"{Option(name)} names {symbol}, which is not among the symbols.{near}")


def require_margin(instrument: Instrument, symbol: str, cash: float) -> None:
    """Refuse a future of which not one contract could be held."""
    if instrument.margin > cash:
        raise ConfigError(
            f"{Option('margin')} is {instrument.margin:,g} for one contract of {symbol}, which the cash of {cash:,g} "
            f"cannot cover. Raise {Option('cash')}."
        )


def require_ranges(instrument: Instrument, symbol: str, highs: Floats, lows: Floats) -> None:
    """Refuse stops on bars that do not show whether they were touched."""
    if instrument.needing(RANGES) and not np.any(highs > lows):
        raise _lacking(instrument.needing(RANGES)[0], symbol, RANGES)


def require_volume(instrument: Instrument, symbol: str, volumes: Floats) -> None:
    """Refuse impact and a cap on volume for bars that have none."""
    if instrument.needing(VOLUME) and not np.any(volumes > 0):
        raise _lacking(instrument.needing(VOLUME)[0], symbol, VOLUME)


def _lacking(option: str, symbol: str, what: str) -> DataError:
    return DataError(
        f"{Option(option)} needs {what}, which {symbol} does not have.\n"
        "Give fuller data, leave the option out, or set it for other symbols alone with SYMBOL=VALUE."
    )


def _shortfalls(instrument: Instrument, bars: Bars) -> Iterator[str]:
    if instrument.needing(RANGES) and (count := int(np.isnan(bars.high + bars.low).sum())):
        yield f"{bars.symbol}: {count:,} bars have no high or low, so only their open and close can reach a stop."
    if instrument.max_volume and (count := int(np.sum(~(bars.volume > 0)))):
        yield f"{bars.symbol}: {count:,} bars have no volume, so no order fills on them."
    if instrument.fee_per_unit and not (instrument.is_future or bars.has_raw_prices):
        yield f"{bars.symbol} has only adjusted prices, so before a split the fee is charged on too many shares."
    if instrument.lot > 1 and not (instrument.is_future or bars.has_raw_prices):
        yield f"{bars.symbol} has only adjusted prices, so before a split its lots are smaller than they really were."


def _about_rates(options: AccountOptions, market: MarketData) -> Iterator[str]:
    """Yield findings on a rate that is overdue, units that go unused, and interest that would pass for an edge."""
    cash_rate = load_rate(options.rate_on_cash, options)
    risk_free = load_rate(options.risk_free, options)
    series = [rate for rate in (risk_free, cash_rate) if rate.name]
    for rate in series:
        if rate.due is not None and market.times[-1].value - rate.due > _OVERDUE_RATE:
            yield (
                f"The rate {rate.name} ends on {show_time(int(rate.instants[-1]))}, so its last value, "
                f"{rate.values[-1]:.2%}, stands from then on."
            )
    if options.rate_units and not any(options.for_symbol("rate_units", rate.name) for rate in series):
        names = " or ".join(dict.fromkeys(rate.name for rate in series))
        cause = f"it does not name {names}" if series else "a rate that is one number is always a yearly fraction"
        yield f"--rate-units has no effect, since {cause}."
    instants = market.times.as_unit("ns").asi8.clip(max(risk_free.instants[0], cash_rate.instants[0]))
    if np.mean(cash_rate.at(instants) - risk_free.at(instants)) > 1e-4:
        yield "Cash earns more than the risk-free rate, so the Sharpe ratio takes that interest for an edge."
