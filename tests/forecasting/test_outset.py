import pytest

import walkfold

from helpers import prices


@pytest.mark.parametrize(
    ("bars", "options", "window", "first"),
    [
        (1012, {}, 1000, 1010),
        (1011, {}, 505, 515),
        (301, {"on": "price"}, 150, 159),
        (301, {"start": "2015-10-12"}, 199, 199),
        (301, {"start": "2015-10-10"}, 199, 199),
        (301, {"start": "2015-10-12", "window": 50}, 50, 199),
        (1400, {"start": "2020"}, 1000, 1301),
    ],
)
def test_the_window_and_the_first_decision(bars, options, window, first):
    frame = prices(bars)
    result = walkfold.backtest(frame, **options)
    assert result.summary.config["window"] == result.refits["rows"][0] == window
    assert result.forecasts["time"][0] == result.refits["time"][0] == frame.index[first]


@pytest.mark.parametrize(
    ("bars", "options", "message"),
    [
        (300, {"window": 400}, "300 bars.*needs 412"),
        (12, {}, "Too little history"),
        (1, {"model": "naive"}, "Too little history"),
        (300, {"start": "2015-03-02", "window": 100}, "39 rows come before"),
        (300, {"start": "2001-01-01"}, "0 rows come before"),
        (300, {"start": "2015-01-20"}, "usable rows"),
        (300, {"start": "2030-01-01"}, "after the last bar, 2016-02-26"),
        (300, {"window": 20, "folds": 25}, "fewer --folds"),
    ],
)
def test_too_little_history_is_explained(bars, options, message):
    with pytest.raises(walkfold.DataError, match=message):
        walkfold.backtest(prices(bars), **options)
