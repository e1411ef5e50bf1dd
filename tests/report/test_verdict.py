import numpy as np
import pytest

import walkfold

from helpers import ar_returns, prices


def claims_skill(result):
    return result.verdict[0].startswith("The model shows forecasting skill")


@pytest.mark.parametrize(
    ("options", "drift", "count"),
    [
        ({}, 0, 100),
        ({}, 0.002, 100),
        ({"model": "naive"}, 0, 5),
        ({"model": "mean"}, 0.002, 5),
        ({"on": "price"}, 0, 30),
    ],
    ids=str,
)
@pytest.mark.slow
def test_noise_is_called_skill_no_more_often_than_the_level(options, drift, count):
    frames = (prices(returns=ar_returns(360, seed=seed, drift=drift)) for seed in range(count))
    claims = sum(claims_skill(walkfold.backtest(frame, window=120, refit=40, **options)) for frame in frames)
    assert claims <= 0.05 * count + 2 * np.sqrt(0.05 * 0.95 * count)


def test_a_planted_signal_is_found_and_worth_a_further_test():
    results = [walkfold.backtest(prices(1200, [0.25], seed), window=400, refit=100) for seed in range(10)]
    assert all(map(claims_skill, results))
    assert sum("test on new data" in result.verdict[-1] for result in results) >= 8


def test_drift_is_not_skill():
    result = walkfold.backtest(prices(returns=ar_returns(1500, drift=0.003)), window=400, refit=100)
    assert not claims_skill(result)
    assert "unlikely to be luck" in result.verdict[3]
    assert "drift" in result.verdict[-1]


def test_skill_that_costs_eat_is_no_reason_to_trade():
    result = walkfold.backtest(prices(1200, [0.25]), window=400, commission_bps=60, threshold_bps=0)
    pnl = result.summary.pnl
    assert claims_skill(result)
    assert result.verdict[1].startswith(f"It lost {-pnl.net:,.0f} after costs of {pnl.gross - pnl.net:,.0f}")
    assert "trailed holding" in result.verdict[2]
    assert result.verdict[-1] == "This run is no reason to trade it."


def test_shifting_the_refit_day_changes_nothing_else():
    frame, options = prices(500, [0.1]), {"window": 100, "refit": 20}
    result, moved = walkfold.backtest(frame, shifts=4, **options), walkfold.backtest(frame, refit_shift=5, **options)
    assert list(moved.refits["time"]) == [frame.index[110], *frame.index[115::20]]
    assert [one.shift for one in result.summary.shifts] == [0, 5, 10, 15]
    assert [one.sharpe for one in result.summary.shifts[:2]] == [
        run.summary.performance.sharpe for run in (result, moved)
    ]
    assert "Moving only the refit day" in result.verdict[-2]
    assert "refit_shifts" in result.figures()


def test_a_calendar_schedule_shifts_by_days():
    times = walkfold.backtest(prices(500), window=100, refit="monthly", refit_shift=10).refits["time"][1:]
    assert set(times.dt.day) == {11, 12, 13}


@pytest.mark.parametrize("options", [{"refit": "never", "shifts": 3}, {"refit": "drift", "refit_shift": 3}])
def test_an_irregular_schedule_has_no_day_to_shift(options):
    with pytest.raises(walkfold.ConfigError, match="by the calendar"):
        walkfold.backtest(prices(), **options)
