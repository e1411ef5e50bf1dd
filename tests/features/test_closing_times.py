"""A market is never shown the close of one that shuts later on the same date."""

import numpy as np
import pandas as pd
import pytest

import walkfold

from helpers import TOLD, ar_returns, close_to, prices

ZONES = {"Tokyo": "Asia/Tokyo", "London": "Europe/London", "NewYork": "America/New_York"}
RANK = "close:return:1:rank"


def world(bars=160):
    return {name: prices(bars, seed=i).tz_localize(zone) for i, (name, zone) in enumerate(ZONES.items())}


def seen_ranks(frames, **options):
    result = walkfold.backtest(frames, **TOLD | {"features": RANK} | options)
    return result.forecasts.pivot(index="time", columns="symbol", values="forecast"), result.summary.findings


def test_each_symbol_is_ranked_among_the_closes_that_it_can_know():
    frames = world()
    frames["NewYork"] = frames["NewYork"].drop(frames["NewYork"].index[50])
    returns = pd.DataFrame({name: np.log(frame["close"].tz_localize(None)).diff() for name, frame in frames.items()})
    before = returns.ffill().shift()
    ranks, findings = seen_ranks(frames)
    for name, still_open in {"Tokyo": ["London", "NewYork"], "London": ["NewYork"], "NewYork": []}.items():
        visible = returns.assign(**before[still_open])
        expected = (visible.rank(axis=1)[name] - 1) / (visible.count(axis=1) - 1)
        assert list(ranks[name]) == close_to(expected[ranks.index])
    assert "join on the date" not in " ".join(findings)


def test_plain_dates_join_on_the_date_and_the_run_says_so_unless_it_is_told_that_is_right():
    frames = {name: frame.tz_localize(None) for name, frame in world().items()}
    returns = pd.DataFrame({name: frame["close"].pct_change() for name, frame in frames.items()})
    ranks, findings = seen_ranks(frames)
    expected = (returns.rank(axis=1)["Tokyo"] - 1) / 2
    assert list(ranks["Tokyo"]) == close_to(expected[ranks.index])
    assert "ranks compare the closes of one date" in " ".join(findings)
    _, findings = seen_ranks(frames, delay=0)
    assert "--delay" not in " ".join(findings)


def following_new_york(bars=400):
    """Each day Tokyo repeats New York's last move, which came after its own close."""
    moves = ar_returns(bars)
    tokyo = np.r_[0, moves[:-1]] + ar_returns(bars, seed=1, sigma=0.003)
    frames = {"Tokyo": prices(returns=tokyo), "NewYork": prices(returns=moves)}
    return {name: frame.tz_localize(ZONES[name]) for name, frame in frames.items()}


def test_tokyo_does_not_forecast_by_a_close_that_is_still_to_come():
    result = walkfold.backtest(following_new_york(), lags=0, features=RANK, window=100)
    tokyo = result.forecasts.query("symbol == 'Tokyo'")
    assert abs(tokyo["forecast"].corr(tokyo["actual"])) < 0.15


@pytest.mark.parametrize("pool", [None, True])
def test_an_audit_cuts_at_each_early_close(pool):
    audit = walkfold.audit(world(), lags=1, features=RANK, window=60, refit=1, pool=pool, cuts=1)
    assert audit.passed
    assert [check.name.split()[4] for check in audit.checks if "closes on" in check.name] == ["Tokyo", "London"]


def test_an_audit_fails_a_rank_that_sees_a_later_close(monkeypatch):
    monkeypatch.setattr("walkfold.features.ranks._previous_values", lambda market, columns: market.align(columns))
    audit = walkfold.audit(following_new_york(160), lags=0, features=RANK, window=60, cuts=4)
    failed = [check for check in audit.checks if not check.passed]
    assert failed
    assert all("after Tokyo closes" in check.name and "Tokyo's forecast" in check.detail for check in failed)


@pytest.mark.parametrize("way", ["run", "paper"])
def test_a_pool_is_not_fitted_on_a_close_that_is_still_to_come(way):
    def last_forecasts(shaken):
        frames = world(100)
        if shaken:
            frames[shaken].iloc[-1, :4] *= 1.03
        options = {"lags": 1, "pool": True, "window": 40, "refit": 1, "start": "2015-05-01"}
        if way == "run":
            return walkfold.backtest(frames, **options).forecasts.groupby("symbol")["forecast"].last()
        account = walkfold.PaperAccount(f"account-{shaken}")
        account.step({name: frame[:-1] for name, frame in frames.items()}, **options)
        account.step(frames, **options)
        return account.result().forecasts.groupby("symbol")["forecast"].last()

    calm = last_forecasts(None)
    assert last_forecasts("NewYork")["Tokyo"] == pytest.approx(calm["Tokyo"], rel=1e-9)
    assert last_forecasts("Tokyo")["NewYork"] != pytest.approx(calm["NewYork"], rel=1e-3)
