"""A whole evaluation in one call."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

from walkfold.config import ConfigSource, OutputOptions, takes
from walkfold.evaluation.comparing import check_alike, contest, date_findings
from walkfold.evaluation.measuring import measure
from walkfold.evaluation.options import EvaluationOptions, ReturnsOptions, YardstickOptions
from walkfold.evaluation.outcome import Evaluation
from walkfold.evaluation.reading import benchmark_findings, read_benchmark, read_tracks
from walkfold.feeds.rates import load_rate

if TYPE_CHECKING:
    from walkfold.config import keywords


@takes(ReturnsOptions, YardstickOptions, OutputOptions)
def evaluate(data: Any = None, *, config: ConfigSource = None, **options: Unpack["keywords.Evaluate"]) -> Evaluation:
    """Judge returns that were made elsewhere, as ``walkfold evaluate`` does. Files are written only if `out` is set.

    Several series are each measured over their own dates, and count as trials of each other.

    Parameters
    ----------
    data : Series, DataFrame, Result or path
        Simple returns as fractions, each stamped with the end of its bar or with its calendar period. A DataFrame has
        a column for each series. A path is a file, a folder of files or a result folder. A list, or a dict by name,
        gives several.
    config : path or mapping, optional
        A TOML file of options, or an earlier ``summary.config``. Those given as arguments override it.

    Returns
    -------
    Evaluation
        It has a `summary` as a `Result` does. With several series, `series` has a row for each and `luck` the tests.

    Raises
    ------
    WalkfoldError
        For a bad option, numbers that cannot be returns, or a benchmark that does not cover them.

    Examples
    --------
    >>> evaluate("demo", benchmark="cash").summary.period.bars
    5030
    """
    settings = EvaluationOptions.gather(config, {"data": data, **options})
    Evaluation.check_out(settings, settings.data)
    tracks, findings = read_tracks(settings)
    check_alike(tracks)
    benchmark = read_benchmark(settings)
    rate = None if settings.risk_free is None else load_rate(settings.risk_free, settings)
    record = settings.record()
    outcome = contest(tracks, [measure(track, benchmark, rate, settings, record) for track in tracks])

    findings += date_findings(tracks)
    findings += benchmark_findings(benchmark)
    results = {track.name: result for track, result in zip(tracks, outcome.results, strict=True)}
    for name, result in results.items():
        prefix = f"{name}: " if len(results) > 1 else ""
        findings += [prefix + finding for finding in result.summary.findings]
    leader = tracks[outcome.leader].name
    results[leader] = replace(results[leader], summary=replace(results[leader].summary, findings=findings))
    return Evaluation(results, tracks[outcome.winner].name, leader, outcome.luck, outcome.ranks).saved_as(settings)
