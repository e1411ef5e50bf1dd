"""A symbol that is too young for a feature waits, and the others trade."""

import numpy as np
import pandas as pd
import pytest

import walkfold

from helpers import close_to, prices

OLD = {name: prices(260, [0.3], seed).assign(score=np.sin(np.arange(260) + seed)) for seed, name in enumerate("AB")}
YOUNG = prices(260, seed=9)[215:]
MODEL = {"lags": 1, "window": 30, "start": "2015-08-03"}


def needs_sixty_bars(bars):
    if len(bars) < 60:
        raise ValueError("too few bars")
    return bars["close"].pct_change(60)


def reads_a_column(bars):
    return bars["score"] * 2


FEATURES = ["close:return:60", "close:return:60:rank", "score", needs_sixty_bars, reads_a_column]


@pytest.mark.parametrize("pool", [None, True])
@pytest.mark.parametrize("features", FEATURES)
def test_a_symbol_without_the_feature_leaves_the_others_trading_as_before(features, pool):
    alone = walkfold.backtest(OLD, features=features, pool=pool, **MODEL)
    result = walkfold.backtest(OLD | {"new": YOUNG}, features=features, pool=pool, **MODEL)
    assert list(result.equity["equity"]) == close_to(alone.equity["equity"])
    assert "has no value for new" in " ".join(result.summary.findings)


def test_a_young_symbol_trades_once_it_has_the_feature():
    late = prices(260, [0.3], 9)[150:]
    result = walkfold.backtest(OLD | {"new": late}, features=needs_sixty_bars, pool=True, threshold_bps=0, **MODEL)
    assert result.fills.query("symbol == 'new'")["time"].iloc[0] == late.index[61]


def test_a_symbol_that_ended_before_an_input_began_leaves_the_others_trading():
    series = pd.Series(np.cos(np.arange(200)), OLD["A"].index[60:], name="macro")
    result = walkfold.backtest(OLD | {"gone": prices(50, seed=9)}, inputs=series, **MODEL)
    assert set(result.fills["symbol"]) == {"A", "B"}


def test_a_paper_account_goes_on_when_a_new_symbol_lists():
    options = MODEL | {"features": "close:return:60:rank,gap", "pool": True}
    account = walkfold.PaperAccount("account")
    account.step({name: frame[:215] for name, frame in OLD.items()}, **options)
    for last in YOUNG.index[[0, 1, 20, -1]]:
        status = account.step({name: frame[:last] for name, frame in (OLD | {"new": YOUNG}).items()}, **options)
    assert status.equity == pytest.approx(walkfold.backtest(OLD, **options).equity["equity"].iloc[-1], abs=0.005)


def test_a_function_that_fails_on_one_symbols_data_still_stops_the_run():
    def fussy(bars):
        assert bars["close"].iloc[0] != YOUNG["close"].iloc[0]
        return bars["close"].diff()

    with pytest.raises(walkfold.ModelError, match="fussy failed"):
        walkfold.backtest(OLD | {"new": YOUNG}, features=fussy, **MODEL)


@pytest.mark.parametrize(
    ("features", "message"), [("close:return:300", "no value on any bar"), ("scor", "has no scor")]
)
def test_a_feature_that_no_symbol_has_is_still_refused(features, message):
    with pytest.raises(walkfold.WalkfoldError, match=message):
        walkfold.backtest(OLD | {"new": YOUNG}, features=features, **MODEL)
