"""Closing, depositing, resuming and changing symbols, on both brokers, and what each does to the difference."""

import threading

import numpy as np
import pandas as pd
import pytest

import walkfold
from walkfold import ConfigError, PaperAccount
from walkfold.paper.alpaca import AlpacaBroker

from helpers import pair, path_of
from paper_desk import DAYS, FREE, Desk, date, frames_of, sizes, text_of

HALVES = {"weights": "A=0.5,B=0.5", "no_trade_band": 0.1, **FREE}
AR = {"window": 60, "lags": 1, "threshold_bps": 0, **FREE}


def causes(account):
    """Return the causes that had an effect, having checked that they add up."""
    parts = account.diff().to_dict()
    del parts["title"]
    paper = parts.pop("paper")
    assert sum(parts.values()) == pytest.approx(paper)
    return {name: amount for name, amount in parts.items() if name != "backtest" and abs(amount) > 0.005}


def assert_balances(desk):
    assert abs(desk.account.result().summary.pnl.unexplained) < 0.005
    if desk.server:
        held = {name: size for name, size in sizes(desk.account.status()).items() if size}
        assert held == {name: size for name, size in desk.server.positions.items() if size}


def halves(bars):
    return bars["close"] * 0 + 0.5


@pytest.mark.parametrize("options", [AR, HALVES, {"forecasts": halves, **FREE}], ids=["model", "weights", "forecasts"])
def test_a_closed_symbol_is_sold_at_the_next_open_and_stays_out_until_resume(server, options):
    desk = Desk(frames_of("AB"), server, **options)
    held = sizes(desk.days(2))
    desk.account.close("a")
    desk.account.close("A")
    assert desk.account.status().positions[0].orders == [-held["A"]]
    desk.days()
    sale = desk.account.result().fills.query("symbol == 'A'").iloc[-1]
    assert (sale["time"], sale["size"], sale["reason"]) == (DAYS[desk.day], -held["A"], "manual")
    assert sale["price"] == pytest.approx(desk.price("A", "open"))
    status = desk.days(3)
    assert (sizes(status)["A"], status.positions[0].orders, status.needs_attention) == (0, [], False)
    assert sizes(status)["B"] != 0
    assert "Trading is closed in A" in text_of(status)
    desk.account.resume()
    assert sizes(desk.days(2))["A"] != 0
    assert_balances(desk)
    assert list(causes(desk.account)) == ["closes"]


def test_closing_everything_withdraws_the_orders_that_wait(server):
    desk = Desk(frames_of("AB"), server, **HALVES)
    assert all(position.orders for position in desk.opening.positions)
    desk.account.close()
    status = desk.days(2)
    assert (status.equity, len(desk.account.result().fills), status.record) == (100_000, 0, None)
    assert_balances(desk)


def test_a_close_can_follow_a_resume_within_one_bar(server):
    desk = Desk(frames_of("AB"), server, **HALVES)
    desk.days()
    for command in (desk.account.close, desk.account.resume, desk.account.close):
        command()
    assert sizes(desk.days()) == {"A": 0, "B": 0}
    assert_balances(desk)


def test_closing_one_leg_of_a_pair_closes_both(server):
    frames = {name: frame.set_axis(DAYS[:140]) for name, frame in pair(140).items()}
    desk = Desk(frames, server, model="pairs", hedge="static", entry=0.02, exit=0.01, stop=99)
    assert all(sizes(desk.days()).values())
    desk.account.close("X")
    assert sizes(desk.days(2)) == {"X": 0, "Y": 0}


def test_a_close_that_was_killed_before_it_reached_alpaca_is_sent_by_the_next_step(alpaca, monkeypatch):
    desk = Desk(frames_of("AB"), alpaca, **HALVES)
    desk.days()
    with monkeypatch.context() as patch:
        patch.setattr(AlpacaBroker, "send", lambda _: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            desk.account.close()
    desk.account.step()
    desk.open_market()
    assert alpaca.positions == {"A": 0, "B": 0}


@pytest.mark.parametrize("amount", [900_000, -45_000])
def test_a_deposit_is_neither_a_gain_nor_a_drawdown_and_is_invested(server, amount):
    desk = Desk(frames_of("AB"), server, drawdown_stop=0.2, **HALVES)
    before = desk.days(2)
    desk.account.deposit(amount)
    after = desk.account.status()
    assert (after.equity, after.pnl, after.drawdown) == pytest.approx(
        (before.equity + amount, before.pnl, before.drawdown)
    )
    status = desk.days()
    gain = sum(
        size * (desk.price(name, "close") - desk.price(name, "close", 1)) for name, size in sizes(before).items()
    )
    assert (status.equity, status.pnl) == pytest.approx((before.equity + gain + amount, before.pnl + gain))
    result = desk.account.result()
    total_return = (before.equity + gain) / 100_000 - 1
    assert result.summary.performance.total_return == pytest.approx(total_return)
    assert status.record.total_return == pytest.approx(total_return)
    assert result.equity["deposit"].tolist() == [0, 0, 0, amount]
    curve = result.equity["equity"] - result.equity["deposit"]
    assert status.drawdown == pytest.approx(curve.iloc[-1] / curve.max() - 1)
    status = desk.days(2)
    assert not status.halted
    assert sum(position.value for position in status.positions) == pytest.approx(status.equity, rel=0.03)
    assert_balances(desk)
    assert causes(desk.account) == {"deposits": pytest.approx(amount, rel=0.05)}


def test_bad_commands_name_the_way_out_and_change_nothing(cli):
    desk = Desk(frames_of("AB"), **HALVES)
    desk.days()
    before = desk.account.file.read_bytes()
    for words, message in (
        (["close", "C"], "It trades A, B"),
        (["deposit"], "plain number"),
        (["deposit", "5,000"], "plain number"),
        (["deposit", "0"], "A deposit cannot be"),
        (["deposit", "nan"], "A deposit cannot be"),
        (["deposit", "-200000"], "cannot pay out"),
        (["deposit", "-90000"], "close them first"),
    ):
        cli("paper", *words, "--state", "account").refused(message)
    assert desk.account.file.read_bytes() == before
    for words in (["close"], ["deposit", 5]):
        cli("paper", *words, "--state", "typo").refused("no account")


def test_the_command_line_deposits_twice_closes_and_withdraws(cli):
    desk = Desk(frames_of("AB"), **HALVES)
    desk.days()
    for total in (500, 1000):
        assert cli("paper", "deposit", 500, "--state", "account", "--json").json["deposits"] == total
    assert cli("paper", "close", "--state", "account", "--json").json["positions"][1]["is_closed"]
    assert [event.kind for event in desk.days().new_events].count("command") == 3
    assert cli("paper", "deposit", "--state", "account", "--json", -90_000).json["deposits"] == -89_000


def equal_weights(bars):
    return bars["close"] * 0 + 1 / len(bars["close"].columns)


@pytest.mark.parametrize(
    "options",
    [AR | {"cross_lags": 1}, AR | {"pool": True}, {"weights": equal_weights, **FREE}],
    ids=["model", "pool", "weights"],
)
def test_a_dropped_symbol_is_sold_gives_up_its_share_and_can_come_back(server, options):
    desk = Desk(frames_of("ABC"), server, **options)
    held = sizes(desk.days(2))["C"]
    desk.remove("C")
    status = desk.account.step(accept_changes=True)
    assert (status.trouble, "C dropped" in text_of(status)) == ([], True)
    status = desk.days(3)
    assert [(position.symbol, abs(position.weight)) for position in status.positions] == [("A", 0.5), ("B", 0.5)]
    assert not status.needs_attention
    sale = desk.account.result().fills.query("symbol == 'C'").iloc[-1]
    assert (sale["size"], sale["reason"]) == (-held, "manual")
    assert sale["price"] == pytest.approx(desk.price("C", "open", 2) if server else desk.price("C", "close", 3))
    assert_balances(desk)
    assert list(causes(desk.account)) == ["changed_symbols"]

    desk.failing.clear()
    with pytest.raises(walkfold.ConfigError, match="gained C"):
        desk.evening()
    desk.account.step(accept_changes=True)
    assert sizes(desk.days(2))["C"] != 0
    assert_balances(desk)


def test_a_table_of_weights_trades_on_without_a_symbol_that_is_lost_and_then_dropped(server):
    table = pd.DataFrame({"A": np.linspace(0.1, 0.5, 140), "B": 0.5}, DAYS[:140])
    table.to_csv("weights.csv")
    desk = Desk(frames_of("AB"), server, weights="weights.csv", **FREE)
    held = sizes(desk.days())
    desk.remove("B")
    status = desk.days(3)
    assert [trouble.kind for trouble in status.trouble] == ["left-behind"]
    assert sizes(status)["A"] > held["A"]
    desk.account.step(accept_changes=True)
    status = desk.days(2)
    assert (list(sizes(status)), status.trouble) == (["A"], [])
    assert_balances(desk)
    assert "changed_symbols" in causes(desk.account)


def test_symbols_picks_one_to_add_and_one_to_drop(server):
    desk = Desk(frames_of("ABC"), server, symbols="A,B", **AR)
    desk.days(2)
    status = desk.account.step(symbols="B,C", accept_changes=True)
    assert "C added; A dropped" in text_of(status)
    status = desk.days(3)
    assert list(sizes(status)) == ["B", "C"]
    assert all(sizes(status).values())
    assert_balances(desk)
    assert list(causes(desk.account)) == ["changed_symbols"]


def test_a_symbol_whose_file_is_unreadable_is_not_dropped_by_another_change():
    desk = Desk(frames_of("AB"), **AR)
    held = sizes(desk.days())["B"]
    (desk.folder / "B.csv").write_text("")
    status = desk.account.step(lags=2, accept_changes=True)
    assert sizes(status)["B"] == held != 0
    assert [trouble.symbol for trouble in status.trouble] == ["B"]


def test_changed_options_have_their_own_row(server):
    desk = Desk(frames_of("A"), server, **AR)
    desk.days(8)
    desk.account.step(long_only=True, accept_changes=True)
    status = desk.days(4)
    backtest = walkfold.backtest(desk.folder, long_only=True, start=date(80), lot=1, **AR)
    gap = status.equity - backtest.summary.performance.final_equity
    assert causes(desk.account) == {"changed_options": pytest.approx(gap)}
    assert "Changed options" in str(desk.account.diff())


def test_a_changed_commission_is_no_slippage():
    desk = Desk(frames_of("A"), **AR)
    desk.days(5)
    desk.days(2, commission_bps=30, accept_changes=True)
    assert list(causes(desk.account)) == ["changed_options"]


def test_a_resume_and_a_later_deposit_each_have_their_own_row(server):
    frame = path_of([*np.linspace(48, 50, 10), 50, 46, 43, 44, 45, 47, 50, 52]).set_axis(DAYS[:18])
    desk = Desk({"A": frame}, server, day=9, weights="A=1", drawdown_stop=0.1, **FREE)
    halted = desk.days(4)
    assert [(trouble.kind, trouble.since) for trouble in halted.trouble] == [("halted", date(12))]
    desk.account.resume()
    desk.days(2)
    desk.account.deposit(1000)
    status = desk.days(2)
    gain = status.equity - 1000 - halted.equity
    assert gain > 5000
    assert causes(desk.account) == pytest.approx({"resumes": gain, "deposits": 1000})


def test_an_order_that_alpaca_rejects_after_a_deposit_is_still_a_missed_order(alpaca):
    desk = Desk(frames_of("AB"), alpaca, **HALVES)
    desk.days(2)
    desk.account.deposit(100_000)
    alpaca.rejecting = True
    desk.days(3)
    alpaca.rejecting = False
    desk.days(2)
    assert set(causes(desk.account)) == {"deposits", "missed_orders"}


def test_the_borrow_that_alpaca_does_not_charge_has_its_own_row(alpaca):
    options = {"weights": "A=-0.5", "borrow_bps": 500, "no_trade_band": 0.5, **FREE}
    desk = Desk(frames_of("A"), alpaca, **options)
    desk.days(4)
    charged = walkfold.backtest(desk.folder, start=date(80), lot=1, **options).equity["borrow"].sum()
    assert causes(desk.account) == {"borrow": pytest.approx(charged)}


def test_commands_are_journalled_with_the_bar_after_which_they_took_effect():
    desk = Desk(frames_of("AB"), **HALVES)
    for command in (lambda: desk.account.deposit(5), lambda: desk.account.close("B"), desk.account.resume):
        desk.days()
        command()
    with desk.account._reading() as journal:
        rows = [(pd.Timestamp(time), *rest) for time, *rest in journal.rows("SELECT * FROM commands")]
    assert rows == [(DAYS[80], "deposit", None, 5), (DAYS[81], "close", "B", None), (DAYS[82], "reopen", None, None)]


def test_commands_are_taken_while_a_run_sleeps_and_a_second_step_is_not(server):
    desk = Desk(frames_of("AB"), server, weights={"A": 0.5, "B": 0.4})
    desk.days(2)
    stop = threading.Event()
    first_day = desk.day

    def operate():
        if desk.day > first_day:
            stop.set()
            return
        desk.clock.on_sleep = lambda: None
        operator = PaperAccount("account", desk.clock)
        operator.close("B")
        operator.deposit(1000)
        with pytest.raises(ConfigError, match="Another process"):
            operator.step()
        desk.open_market()
        if server:
            server.close_market()
        desk.download()
        desk.clock.on_sleep = operate

    desk.clock.on_sleep = operate
    desk.account.run(stop=stop)
    status = desk.account.status()
    assert (status.last_bar, status.deposits, status.pending_deposit) == (date(first_day + 1), 1000, 0)
    assert sizes(status)["B"] == 0


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["resume", "account"], "--state DIR"),
        (["deposit", "-1,000", "--state", "account"], "as in -1000"),
        (["step", "demo", "--state", "account", "--long-only", "false"], "takes no value"),
    ],
)
def test_a_stray_word_gets_advice_that_fits_its_command(cli, arguments, advice):
    cli("paper", *arguments).refused(advice)
