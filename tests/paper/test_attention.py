"""What a step tells its operator: its events, its trouble and its exit status."""

import json
import shlex
import sys
import threading
from pathlib import Path

import pandas as pd
import pytest

import walkfold
from walkfold import PaperAccount
from walkfold.utils.clock import using

from alpaca_server import FakeClock
from helpers import pair, path_of, prices
from paper_desk import DAYS, FREE, Desk, date, frames_of, sizes, text_of

AR = {"window": 60, "lags": 1, "threshold_bps": 0}
HALVES = {"weights": "A=0.5,B=0.5", "no_trade_band": 0.2}
RECEIVER = """
import json, pathlib, sys
if pathlib.Path("down").exists():
    sys.exit("no network")
print("delivered")
with open("received.jsonl", "a") as file:
    print(json.dumps(json.load(sys.stdin)), file=file)
"""


@pytest.fixture
def receiver():
    Path("my receiver.py").write_text(RECEIVER)
    Path("received.jsonl").touch()
    return shlex.join([sys.executable, "-S", "my receiver.py", "; touch shell"])


def received():
    return [json.loads(line) for line in Path("received.jsonl").read_text().splitlines()]


def step_by_cron(cli, desk, *words):
    with using(desk.clock):
        return cli("paper", "step", "--state", "account", *words)


def kinds(status):
    return [(trouble.kind, trouble.symbol, trouble.since) for trouble in status.trouble]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda file: None, "The others have had 1 bar more"),
        (Path.unlink, "no longer holds it"),
        (lambda file: file.write_text(""), "B.csv"),
        (lambda file: file.write_text("<html><body>Too many requests</body></html>\n"), "B.csv"),
        (lambda file: file.write_text("date,open,close\n"), "B.csv"),
    ],
    ids=["stale", "gone", "empty", "page", "header"],
)
def test_a_failed_download_in_a_folder_needs_attention_until_it_is_mended(cli, damage, cause):
    desk = Desk(frames_of("AB"), stop_loss=0.1, **HALVES)
    desk.days()
    assert step_by_cron(cli, desk).status == 0
    desk.failing.add("B")
    damage(desk.folder / "B.csv")
    for day in range(2):
        desk.open_market()
        desk.download()
        outcome = step_by_cron(cli, desk)
        assert outcome.status == 1
        assert f"B has been left behind since {date(80)}" in outcome.err
        assert "stop are frozen" in outcome.err
        assert day or cause in outcome.err
    desk.failing.clear()
    desk.download()
    outcome = step_by_cron(cli, desk)
    assert outcome.status == 0
    assert "Resolved: B has been left behind" in outcome.out


def test_one_stale_leg_of_a_pair_is_named():
    desk = Desk({name: frame.set_axis(DAYS[:140]) for name, frame in pair(140).items()}, model="pairs", hedge="static")
    desk.failing.add("X")
    assert kinds(desk.days())[0] == ("left-behind", "X", date(79))


def test_a_symbols_own_holidays_are_no_trouble():
    frames = frames_of("AB")
    frames["B"] = frames["B"].drop(DAYS[[20, 50, 81, 83, 84]])
    desk = Desk(frames, **HALVES)
    assert [desk.days().needs_attention for _ in range(6)] == [False, False, False, False, True, False]


def test_a_symbol_that_stopped_long_before_the_opening_is_no_trouble():
    desk = Desk(frames_of("AB") | {"old": prices(index=DAYS[:40], bars=40)}, window=30, lags=1)
    assert desk.days(2).trouble == []


def test_a_source_that_cannot_be_read_is_dated_from_its_first_failure(cli, receiver):
    desk = Desk(frames_of("A"), weights="A=1", no_trade_band=0.2, on_event=receiver)
    equity = desk.days().equity
    desk.remove("A")
    for _ in range(2):
        outcome = step_by_cron(cli, desk, "--json")
        assert (outcome.status, json.loads(outcome.out)["equity"]) == (1, equity)
        assert f"Steps have failed since {date(80)} 22:00 UTC" in outcome.err
        assert "account-prices" in outcome.err
        desk.clock.sleep(3600)
    with pytest.raises(walkfold.DataError):
        desk.account.step()
    assert desk.account.status().needs_attention
    desk.failing.clear()
    assert desk.days().trouble == []
    assert [[event["kind"] for event in call] for call in received()[2:]] == [["trouble"], ["resolved"]]


@pytest.mark.parametrize(
    ("calendar", "in_time", "since"),
    [("XNYS", "2021-05-03 20:19", "2021-05-03 20:20"), (None, "2021-05-05 11:59", "2021-05-05 12:00")],
)
def test_data_that_was_current_becomes_overdue_but_not_over_a_weekend(calendar, in_time, since):
    # Without a calendar, the holidays in these bars allow for one day more.
    frame = frames_of("A")["A"][:"2021-04-30"]
    clock = FakeClock("2021-05-01 06:00")
    account = PaperAccount("account", clock)
    account.step(frame, calendar=calendar, **AR)
    clock.time = pd.Timestamp(in_time, tz="UTC")
    assert account.step().trouble == []
    clock.sleep(120)
    assert kinds(account.status()) == kinds(account.step()) == [("overdue", None, f"{since} UTC")]


@pytest.mark.parametrize("calendar", ["XNYS", None])
def test_an_old_file_is_never_overdue(calendar):
    account = PaperAccount("account", FakeClock())
    assert account.step(prices(100), calendar=calendar, **AR).trouble == account.step(prices(101)).trouble == []


def test_each_fill_is_listed_once_and_sent_once(server, receiver):
    desk = Desk(frames_of("AB"), server, on_event=receiver, **AR)
    shown = list(desk.opening.new_events)
    for _ in range(4):
        desk.open_market()
        shown += desk.account.step().new_events
        shown += desk.evening().new_events
    calls = len(received())
    assert (desk.account.step().new_events, len(received())) == ([], calls)
    fills = desk.account.result().fills.sort_values("symbol", kind="stable")
    listed = sorted((event for event in shown if event.kind == "fill"), key=lambda event: event.symbol)
    assert len(listed) > 3
    assert [event.size for event in listed] == fills["size"].tolist()
    assert [event.price for event in listed] == pytest.approx(fills["price"].tolist())
    sent = [event for call in received() for event in call]
    assert [(event["id"], event["message"]) for event in sent] == [(event.id, event.message) for event in shown]
    assert {event["account"] for event in sent} == {str(Path("account").absolute())}
    assert not Path("shell").exists()


def test_a_step_prints_a_stop_that_filled_and_the_next_does_not(cli):
    desk = Desk(
        {"A": path_of([50] * 9 + [50.5, 51, 44]).set_axis(DAYS[:12])}, day=9, weights="A=1", stop_loss=0.1, **FREE
    )
    desk.days()
    desk.open_market()
    desk.download()
    assert f"A: sold 1,980 at 45.45005 on {date(11)} (stop-loss)." in step_by_cron(cli, desk).out
    again = " ".join(step_by_cron(cli, desk).out.split())
    assert "A: sold" not in again
    assert f"Nothing is held of A despite the target: its stop-loss closed it on {date(11)}" in again


def test_the_history_that_an_account_opens_on_is_no_news():
    status = PaperAccount("account").step(prices(200), start="2015-06-01", weights="data=1")
    assert {event.kind for event in status.new_events} <= {"order"}
    assert [event.size for event in status.new_events] == status.positions[0].orders


def test_events_are_sent_again_after_the_command_fails_and_the_step_stands(cli, receiver):
    desk = Desk(frames_of("AB"), on_event=receiver, **HALVES)
    Path("down").touch()
    desk.open_market()
    desk.download()
    failed = step_by_cron(cli, desk, "--json")
    assert failed.status == 1
    assert "exited with status 1 (no network)" in failed.err
    assert all(sizes(desk.account.status()).values())
    Path("down").unlink()
    mended = step_by_cron(cli, desk, "--json").json
    assert mended["new_events"] == []
    assert [event["id"] for event in received()[-1]] == [event["id"] for event in json.loads(failed.out)["new_events"]]


def test_a_command_that_is_missing_or_malformed_is_explained_and_can_be_removed(cli):
    desk = Desk(frames_of("AB"), on_event="./no-such-program", **HALVES)
    assert "could not be started" in desk.opening.trouble[0].message
    step_by_cron(cli, desk, "--on-event", "say 'oops").refused("--on-event", "No closing quotation")
    assert step_by_cron(cli, desk, "--on-event", "default").status == step_by_cron(cli, desk).status == 0


def test_run_sends_an_outage_once_however_often_it_polls(receiver):
    desk = Desk(frames_of("A"), weights="A=1", on_event=receiver)
    desk.remove("A")
    stop = threading.Event()
    desk.clock.on_sleep = lambda: len(desk.clock.slept) == 3 and stop.set()
    desk.account.run(stop=stop)
    assert [[event["kind"] for event in call] for call in received()] == [["order"], ["trouble"]]


def test_positions_that_differ_at_alpaca_are_trouble_until_they_are_taken_on(cli, alpaca):
    desk = Desk(frames_of("AB"), alpaca, **HALVES | FREE)
    desk.days()
    alpaca.positions["A"] -= 100
    outcome = step_by_cron(cli, desk)
    assert (outcome.status, outcome.err.count("Alpaca holds")) == (1, 1)
    desk.account.resume()
    assert desk.days(3).trouble == []
    difference = desk.account.diff()
    assert abs(difference.resumes) > 1
    assert difference.missed_orders == pytest.approx(0, abs=0.005)


def test_status_explains_a_target_that_waits_or_buys_no_lot():
    frames = frames_of("A")
    assert Desk(frames, weights="A=1").opening.positions[0].why_flat == "an order waits for the next fill"
    poor = Desk(frames, state="poor", weights="A=1", cash=20)
    assert f"one lot costs {poor.price('A', 'close'):.2f} and the target is worth 20.00" in text_of(poor.opening)


def test_status_explains_a_target_that_alpaca_refuses(alpaca):
    alpaca.assets["B"] = {"shortable": False}
    alpaca.rejecting = True
    status = Desk(frames_of("AB"), alpaca, weights="A=0.5,B=-0.5").opening
    assert "insufficient buying power" in status.positions[0].why_flat
    assert status.positions[1].why_flat == "it cannot be sold short at Alpaca"


def test_status_has_a_row_for_each_account_and_names_one_that_it_cannot_read(cli):
    calm = Desk(frames_of("AB"), state="calm", **HALVES)
    behind = Desk(frames_of("AB"), state="behind", **HALVES)
    behind.remove("B")
    equities = [calm.days().equity, behind.days().equity]
    with using(calm.clock):
        rows = cli("paper", "status", "calm", "behind", "--json").json
        assert cli("paper", "status", "calm", "--json").json["equity"] == equities[0]
        outcome = cli("paper", "status", "calm", "typo", "behind")
    assert [(row["account"], row["state"]) for row in rows] == [("calm", "ok"), ("behind", "left-behind")]
    assert [row["equity"] for row in rows] == pytest.approx(equities)
    assert (outcome.status, "no account in typo" in outcome.err) == (2, True)
    assert f"calm {date(80)} {equities[0]:,.2f}" in " ".join(outcome.out.split())
    assert "behind: B has been left behind" in outcome.out
    assert PaperAccount.overview(["calm", "behind"], calm.clock)["needs_attention"].tolist() == [False, True]
