"""The account's file: when one is made, and who may read it."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from walkfold import PaperAccount

from helpers import prices, unprivileged

FRAME = prices(200, [0.3])
OPTIONS = {"window": 60, "lags": 1, "start": "2015-06-01"}


@pytest.mark.parametrize("action", ["step", "run"])
def test_a_new_account_needs_its_data_named(cli, action):
    cli("paper", action, "--state", "typo").refused("no account", "data named")
    assert not Path("typo").exists()


def test_an_empty_file_is_no_account(cli):
    Path("account").mkdir()
    Path("account/account.sqlite").touch()
    for action in ("step", "status", "diff", "export", "resume"):
        cli("paper", action, "--state", "account").refused("no account")
    assert Path("account/account.sqlite").read_bytes() == b""
    FRAME.to_csv("A.csv")
    assert "is empty, so a new account" in cli("paper", "step", "A.csv", "--state", "account", "--window", 60).err


def test_a_slow_reader_does_not_hold_up_a_step_and_sees_the_journal_of_one_moment():
    account = PaperAccount("account")
    account.step(FRAME[:150], **OPTIONS)
    with closing(sqlite3.connect(account.file)) as reader:
        reader.execute("BEGIN")
        assert reader.execute("SELECT count(*) FROM bars").fetchone() == (150,)
        equity = account.step(FRAME).equity
        assert reader.execute("SELECT count(*) FROM bars").fetchone() == (150,)
    assert account.status().equity == equity


def test_the_file_alone_is_the_account_even_while_another_process_has_it_open():
    account = PaperAccount("odd ?#%41 name")
    account.step(FRAME[:150], **OPTIONS)
    with closing(sqlite3.connect(account.file)) as other:
        other.execute("SELECT count(*) FROM bars").fetchall()
        equity = account.step(FRAME).equity
        Path("copy").mkdir()
        shutil.copy(account.file, "copy")
    assert PaperAccount("copy").status().equity == equity


@pytest.mark.parametrize("locked", [["account/account.sqlite"], ["account/account.sqlite", "account"]])
def test_a_read_only_account_can_be_read_but_not_stepped(locked):
    FRAME.to_csv("A.csv")
    equity = PaperAccount("account").step("A.csv", **OPTIONS).equity
    for path in map(Path, locked):
        path.chmod(0o555)
    before = set(Path("account").iterdir())
    reading, stepping = unprivileged("paper status --state account", "paper step --state account")
    assert f"{equity:,.2f}" in reading.out
    stepping.refused("read-only")
    assert set(Path("account").iterdir()) == before
