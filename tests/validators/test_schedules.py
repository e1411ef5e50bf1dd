import numpy as np
import pandas as pd
import pytest

import walkfold

from helpers import prices

FRAME = prices(400)


def refits(**options):
    return walkfold.backtest(FRAME, **{"lags": "1-3", "window": 100, **options}).refits


def test_bars_count_from_the_first_bar_with_a_full_window_and_lags():
    table = refits(refit=50)
    assert list(table["time"]) == list(table["train_end"]) == list(FRAME.index[103::50])
    assert list(table["train_start"]) == list(FRAME.index[4:301:50])
    assert list(table["reason"]) == ["start"] + ["scheduled"] * 5


def test_an_expanding_window_takes_every_row():
    table = refits(refit=100, expanding=True)
    assert set(table["train_start"]) == {FRAME.index[1]}
    assert list(table["rows"]) == [103, 203, 303]


@pytest.mark.parametrize(("name", "period"), [("weekly", "W"), ("monthly", "M"), ("quarterly", "Q")])
def test_calendar_refits_fall_on_the_first_bar_of_each_period(name, period):
    dates = FRAME.index[103:].to_series()
    assert list(refits(refit=name)["time"]) == list(dates.groupby(dates.dt.to_period(period)).first())


def test_refit_never_fits_only_once():
    assert len(refits(refit="never")) == 1


def test_an_own_schedule_sees_past_errors_and_may_shorten_the_window():
    seen = {}

    class Mondays(walkfold.Schedule):
        def due(self, status):
            seen[pd.Timestamp(status.today)] = status.errors[-1]
            return "monday" if status.today.weekday() == 0 else None

        def rows(self, status):
            return 60

    result = walkfold.backtest(FRAME, lags=1, window=100, refit=Mondays)
    assert set(result.refits["rows"]) == {60}
    assert set(result.refits["time"][1:].dt.day_of_week) == {0}
    errors = (result.forecasts["actual"] - result.forecasts["forecast"]).to_numpy()
    assert list(seen) == list(result.forecasts["time"][1:])
    np.testing.assert_allclose(list(seen.values()), errors[:-1], atol=1e-15)


def test_an_object_that_is_no_schedule_is_refused():
    with pytest.raises(walkfold.ConfigError, match="not a schedule"):
        refits(refit="collections:OrderedDict")
