"""An account that is stepped every evening, in a time of its own."""

from pathlib import Path

import exchange_calendars
import pandas as pd

from walkfold import PaperAccount

from alpaca_server import FakeClock
from helpers import prices

DAYS = exchange_calendars.get_calendar("XNYS", start="2021-01-04", end="2024-12-31").sessions
FREE = {"commission_bps": 0, "slippage_bps": 0, "loan_bps": 0}


def date(day):
    return str(DAYS[day].date())


def frames_of(symbols, bars=140):
    return {name: prices(bars, [0.3], seed, index=DAYS[:bars]) for seed, name in enumerate(symbols)}


class Desk:
    """Keeps a folder of prices up to date. With a `server`, the account is at that stand-in for Alpaca."""

    def __init__(self, frames, server=None, day=79, state="account", **options):
        self.frames = dict(frames)
        self.server = server
        self.day = day
        self.clock = server.clock if server else FakeClock()
        self.account = PaperAccount(state, self.clock)
        self.folder = Path(f"{state}-prices")
        self.folder.mkdir()
        self.failing = set()
        self.download()
        broker = "alpaca" if server else "simulated"
        lots = {} if "strategy" in options else {"lot": 1}
        self.opening = self.account.step(self.folder, **{"broker": broker, "calendar": "XNYS"} | lots | options)

    def set_time(self, hour):
        self.clock.time = DAYS[self.day].tz_localize("UTC") + pd.Timedelta(hours=hour)

    def download(self):
        self.set_time(22)
        for name, frame in self.frames.items():
            if name not in self.failing:
                frame[: DAYS[self.day]].to_csv(self.folder / f"{name}.csv")

    def remove(self, name):
        self.failing.add(name)
        (self.folder / f"{name}.csv").unlink()

    def open_market(self):
        self.day += 1
        self.set_time(15)
        if self.server:
            self.server.open_market({name: frame["open"].iloc[self.day] for name, frame in self.frames.items()})

    def evening(self, **options):
        if self.server:
            self.server.close_market()
        self.download()
        return self.account.step(**options)

    def days(self, count=1, **options):
        for _ in range(count):
            self.open_market()
            if self.server:
                self.account.step()
            status = self.evening(**options)
        return status

    def price(self, name, column, days_ago=0):
        return self.frames[name][column].iloc[self.day - days_ago]


def sizes(status):
    return {position.symbol: position.size for position in status.positions}


def text_of(status):
    return " ".join(str(status).split())
