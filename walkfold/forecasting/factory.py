"""From options and symbols to a stepper."""

from collections.abc import Sequence

from walkfold.config import ForecastOptions, StrategyOptions
from walkfold.errors import ConfigError
from walkfold.forecasting.forecaster import Forecaster
from walkfold.forecasting.pair import PairStepper
from walkfold.forecasting.portfolio import PortfolioStepper
from walkfold.forecasting.stepper import Stepper
from walkfold.panel import Listing, check_alike
from walkfold.timing import moment_span, wall_times


def make_stepper(
    options: StrategyOptions, listings: Sequence[Listing], forecasters: Sequence[Forecaster] | None = None
) -> Stepper:
    """Build the stepper that the options describe. `forecasters` stand in for new ones."""
    check_alike(listings)
    if options.model == "pairs":
        return PairStepper(options, listings)
    if options.allocation == "rank" and len(listings) < 2:
        raise ConfigError("--allocation rank compares symbols, and the data has one. Give more, or leave it out.")
    return PortfolioStepper(options, listings, forecasters or make_forecasters(options, listings))


def make_forecasters(
    options: ForecastOptions, listings: Sequence[Listing], only: Sequence[int] = ()
) -> list[Forecaster]:
    """Let the symbol with the most history settle the window and schedule. The others join once they fill it."""
    symbols = [one.symbol for one in listings]

    def make(listing: Listing, own: ForecastOptions, patient: bool) -> Forecaster:
        peers = [symbol for symbol in symbols if symbol != listing.symbol] if options.crossed else []
        return Forecaster(own, listing.times, peers=tuple(peers), patient=patient)

    lead = max(listings, key=lambda one: _history(one, options.start))
    first = make(lead, options, len(listings) > 1 and lead.times is None)
    settled = (
        options.model_copy(update={"window": first.outset.window, "refit": first.refit}) if first.outset else options
    )
    return [first if one is lead else make(one, settled, True) for one in [listings[i] for i in only] or listings]


def _history(listing: Listing, start: str | None) -> tuple[bool, int]:
    if listing.times is None or start is None:
        return True, 0 if listing.times is None else len(listing.times)
    before = wall_times(listing.times) < moment_span(start, listing.times.tz, False)[0]
    return not before.all(), int(before.sum())
