"""Set several track records side by side, and put the best to a sweep's tests of luck."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from walkfold.errors import DataError, Option
from walkfold.evaluation.track import Track
from walkfold.feeds.times import LAPSE, are_dates, show_time
from walkfold.metrics import Judgement, Summary
from walkfold.metrics.conclusion import standing
from walkfold.metrics.luck import BLOCKS, independent_trials
from walkfold.metrics.relative import ExcessReturns
from walkfold.metrics.significance import FEWEST
from walkfold.result import Result
from walkfold.sweep.luck import Luck, blocks_with_bars, judge
from walkfold.sweep.scores import GROUPS, Scores, block_edges
from walkfold.trials import Tally
from walkfold.utils.arrays import Floats, grouped


@dataclass(frozen=True)
class Contest:
    """Series as trials of each other.

    Attributes
    ----------
    results : list of Result
        Each with a conclusion that allows for all.
    winner, leader : int
        The one with the highest Sharpe ratio, and the one that the conclusion is about.
    luck : Luck or None
        None for a single series.
    ranks : numpy.ndarray
        Where the best of each half of the bars ranks on the other.
    """

    results: list[Result]
    winner: int
    leader: int
    luck: Luck | None
    ranks: Floats


def check_alike(tracks: Sequence[Track]) -> None:
    """Refuse series whose bars cannot be put on one clock."""
    shortest = min(tracks, key=lambda track: track.step)
    longest = max(tracks, key=lambda track: track.step)
    if longest.step > 1.5 * shortest.step:
        raise DataError(
            f"{longest.name} has longer bars than {shortest.name}, so they cannot be compared.\n"
            f"Give them one length, as with {Option('resample', '1mo')}, or evaluate each by itself."
        )
    zoned = [track.name for track in tracks if track.times.tz]
    unzoned = [track.name for track in tracks if not track.times.tz and not are_dates(track.times)]
    if zoned and unzoned:
        raise DataError(f"{zoned[0]} has a time zone and {unzoned[0]} has none. Give it with {Option('tz')}.")


def contest(tracks: Sequence[Track], results: list[Result]) -> Contest:
    """Count the series as trials, and test the best for luck.

    The tests take every date that any series has. Outside its own, a series earns nothing over cash or its benchmark.
    """
    if len(tracks) == 1:
        tally = _tally(tracks, 1)
        if tally.trials > 1:
            results = [replace(results[0], summary=results[0].summary.among(*tally))]
        return Contest(results, 0, 0, None, np.zeros(0))

    scores, benchmark_sums, alphas, n_bars = _block_sums(tracks, results)
    tally = _tally(tracks, independent_trials(alphas))
    results = [replace(result, summary=result.summary.among(*tally)) for result in results]
    summaries = [result.summary for result in results]
    winner, leader = _winner_and_leader(summaries)
    best = summaries[winner]
    tested = None if best.performance.sharpe is None else results[winner]
    earlier_trials = tally.trials - len(tracks)
    luck, ranks = judge(tested, scores, benchmark_sums, alphas, tally, earlier_trials, n_bars, best.period.bars)
    return Contest(results, winner, leader, replace(luck, found=summaries[leader].conclusion == "edge"), ranks)


def _block_sums(tracks: Sequence[Track], results: Sequence[Result]) -> tuple[Scores, Floats, Floats, int]:
    """Return what `judge` takes: the series' scores, their benchmarks' sums, their alphas and the count of bars."""
    ends = [track.bounds(track.times)[1] for track in tracks]
    clock = np.unique(np.concatenate(ends))
    edges = block_edges(len(clock))
    scores = Scores.blank(len(tracks))
    benchmark_sums = np.zeros((len(tracks), BLOCKS))
    alphas = np.zeros((len(tracks), BLOCKS))
    for row, result in enumerate(results):
        blocks = edges.searchsorted(clock.searchsorted(ends[row]), "right") - 1
        per_year = result.summary.period.bars_per_year
        rates = result.equity["risk_free"].to_numpy()[:-1] / per_year
        excess = ExcessReturns.of(result.growth, result.equity["benchmark"].to_numpy(), rates, per_year, ahead=1)
        _, alpha_terms = excess.regression
        scores.sums[row] = np.bincount(blocks, excess.strategy, BLOCKS)
        scores.squares[row] = np.bincount(blocks // (BLOCKS // GROUPS), excess.strategy**2, GROUPS)
        benchmark_sums[row] = np.bincount(blocks, excess.benchmark, BLOCKS)
        alphas[row] = np.bincount(blocks, alpha_terms, BLOCKS)
    return scores, benchmark_sums, alphas[:, blocks_with_bars(len(clock))], len(clock)


def _tally(tracks: Sequence[Track], effective: int) -> Tally:
    """Count the series, and add the other trials that runs among them were picked from.

    Runs on the same prices have counted each other, so of those only the largest count is taken.
    """
    trials = len(tracks)
    effective = max(effective, 1)
    summaries = [track.run.summary for track in tracks if track.run]
    for judgements in grouped((summary.fingerprint, Judgement(summary)) for summary in summaries).values():
        latest = max(judgements, key=lambda judgement: judgement.trials)
        if latest.trials > len(judgements):
            trials += latest.trials - len(judgements)
            effective += latest.effective_trials - 1
    return Tally(trials, min(effective, trials))


def _winner_and_leader(summaries: Sequence[Summary]) -> tuple[int, int]:
    """Pick the highest Sharpe ratio, and the series that earns a better conclusion than that one, if any does.

    Series that are too short to test, or never vary, take part only if all are so.
    """
    rows = [row for row, summary in enumerate(summaries) if _is_testable(summary)] or list(range(len(summaries)))

    def sharpe(row: int) -> float:
        ratio = summaries[row].performance.sharpe
        return -np.inf if ratio is None or summaries[row].ruin else ratio

    winner = max(rows, key=sharpe)
    strongest = max(rows, key=lambda row: standing(summaries[row]))
    if summaries[strongest].conclusion == summaries[winner].conclusion:
        return winner, winner
    return winner, strongest


def _is_testable(summary: Summary) -> bool:
    return summary.period.bars >= FEWEST and summary.performance.sharpe is not None


def date_findings(tracks: Sequence[Track]) -> Iterator[str]:
    """Say when the series cover different dates, and how to compare them on those that they share."""
    ends = [track.bounds(track.times)[1] for track in tracks]
    firsts = [instants[0] for instants in ends]
    lasts = [instants[-1] for instants in ends]
    # Holidays may move a first or last bar by a few days.
    slack = min(4 * tracks[0].step, LAPSE // 3)
    if np.ptp(firsts) <= slack and np.ptp(lasts) <= slack:
        return
    finding = "The series start or end on different dates, and each is measured over its own."
    if max(firsts) < min(lasts):
        since = show_time(tracks[firsts.index(max(firsts))].times[0]).replace(" ", "T")
        until = show_time(tracks[lasts.index(min(lasts))].times[-1]).replace(" ", "T")
        if tracks[0].unit in ("M", "Q", "Y"):
            # A month stands for whichever of its days a series is stamped with.
            since = since[: len("2000-01")]
            until = until[: len("2000-01")]
        finding += f" To compare like with like, pass --since {since} --until {until}."
    yield finding
