"""What the benchmark and cash earned over the time that each return of a track record covers."""

import numpy as np

from walkfold.errors import DataError, Option
from walkfold.evaluation.track import Track, compound
from walkfold.feeds.rates import Rate
from walkfold.feeds.times import DAY, LAPSE, are_dates, show_time, wall_times
from walkfold.utils.arrays import Bools, Floats, Ints

# Two calendars may differ by this much at either end, or at the turn of a month.
_LONG_WEEKEND = 4 * DAY
_WEEK = 7 * DAY


def benchmark_curve(track: Track, benchmark: Track) -> Floats:
    """Return the value of the benchmark, held over the same stretches as a track's returns, shape (n_returns + 1,).

    Its latest value stands over its holidays, and what it earned over the track's goes into the next return.
    """
    if benchmark.step > 1.5 * track.step:
        raise DataError(
            f"The benchmark {benchmark.name} has longer bars than {track.name}, so their returns cannot be compared.\n"
            f"Give it bars as short, or lengthen the data's, as with {Option('resample', '1mo')}."
        )
    starts, ends = track.bounds(benchmark.times)
    is_stamped_at_ends = np.median(ends - wall_times(track.times)) <= _LONG_WEEKEND
    if track.unit and is_stamped_at_ends and not benchmark.unit:
        # The last period may be unfinished, as its stamp then shows.
        ends = np.r_[ends[:-1], track.times[-1].value]
    benchmark_starts, benchmark_ends = benchmark.bounds(track.times)
    opening = benchmark_starts[0]
    if benchmark.is_compounded and starts[0] < opening < min(ends[0], starts[0] + _slack(track)):
        # When its first return began was only inferred.
        opening = starts[0]
    instants = np.r_[opening, benchmark_ends]

    is_covered = _is_known(starts, instants, benchmark, track) & _is_known(ends, instants, benchmark, track)
    start_rows = instants.searchsorted(starts, "right") - 1
    end_rows = instants.searchsorted(ends, "right") - 1
    gaps_so_far = np.r_[0, benchmark.follows_gap.cumsum()]
    is_covered &= (gaps_so_far[end_rows] == gaps_so_far[start_rows]) & (benchmark.curve[end_rows] > 0)
    if not is_covered.all():
        raise _not_covered(track, benchmark, is_covered)
    return compound(benchmark.curve[end_rows] / benchmark.curve[start_rows] - 1)


def _slack(track: Track) -> int:
    return _LONG_WEEKEND + 1 if are_dates(track.times) else track.step


def _is_known(wanted: Ints, instants: Ints, benchmark: Track, track: Track) -> Bools:
    """Mark the times at which the benchmark has a value that is no older than its holidays would explain."""
    ages = wanted - instants[instants.searchsorted(wanted, "right") - 1]
    oldest = _WEEK - DAY if benchmark.step >= _WEEK else LAPSE
    return np.asarray((wanted >= instants[0]) & (ages <= oldest) & (wanted < instants[-1] + _slack(track)))


def _not_covered(track: Track, benchmark: Track, is_covered: Bools) -> DataError:
    """Show the dates of both, and those of the longest stretch that they share."""
    missing = track.times[~is_covered]
    message = (
        f"The benchmark {benchmark.name} has returns from {benchmark.span}, and {track.name} from {track.span}. "
        f"It has none for {len(missing):,} of those, the first on {show_time(missing[0])}.\n"
        "Give a benchmark that covers them"
    )
    crossings = np.flatnonzero(np.diff(is_covered, prepend=False, append=False))
    if not len(crossings):
        return DataError(f"{message}.")
    firsts = crossings[0::2]
    stops = crossings[1::2]
    longest = np.argmax(stops - firsts)
    # Prices need the one before their first return.
    times = track.times if track.is_compounded or track.run else track.all_times
    cuts = []
    if firsts[longest] > 0:
        cuts.append(Option("since", show_time(times[firsts[longest]]).replace(" ", "T")))
    if stops[longest] < len(is_covered):
        cuts.append(Option("until", show_time(track.times[stops[longest] - 1]).replace(" ", "T")))
    return DataError(f"{message}, or pass {' and '.join(map(str, cuts))}.")


def yearly_rates(track: Track, rate: Rate, is_runs_own: bool) -> Floats:
    """Return the risk-free rate from each value of a track's curve on, shape (n_returns + 1,).

    A calendar period gets the rate of its own first day, so that a month's return meets that month's bill. A run's
    own rates stay on the bars that it had them on.
    """
    instants = np.array(track.all_times.as_unit("ns").asi8)
    if track.unit and not is_runs_own:
        instants[:-1] = wall_times(track.times.to_period(track.unit).start_time)
    # The first return may have begun just before the first rate.
    if instants[0] < rate.instants[0] <= instants[1]:
        instants[0] = rate.instants[0]
    if instants[0] < rate.instants[0]:
        begins = show_time(int(rate.instants[0]))
        raise DataError(
            f"The rate {rate.name} begins on {begins}, and {track.name} has returns from {track.span}.\n"
            f"Give a longer series, or a later {Option('since')}."
        )
    return np.asarray(rate.at(instants))


def cash_curve(rates: Floats, bars_per_year: float) -> Floats:
    """Return the value of cash that earns the rates from `yearly_rates`."""
    return compound(rates[:-1] / bars_per_year)
