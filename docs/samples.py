"""Write the files that the examples in the docs read: `python docs/samples.py FOLDER`.

Real data, which comes with the arch package:

    nasdaq.csv, sp500.csv   daily bars of the two indexes, 2009 to 2018, without dividends
    prices.csv              the NASDAQ again, where an example stands for a file of your own
    vix.csv                 the VIX, 2014 to 2018
    cpi.csv                 US core consumer prices, monthly
    factors.csv             Fama and French's monthly factors, in percent, 1926 to 2018
    oil.csv                 the daily spot price of WTI crude, 2009 to 2018
    assets.csv              monthly values of US stocks and bonds, 1926 to 2018; the bonds are estimated from yields

Generated data, in which nothing can be forecast:

    stocks.csv              twelve stocks in three sectors, as one long table
    fundamentals.csv        their quarterly earnings per share, with the dates of publication
    members.csv             when each was in an index

It also copies crossover.py and trend_rule.py from the strategies folder.
"""

import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from arch.data import core_cpi, default, frenchdata, nasdaq, sp500, vix, wti

ROOT = Path(__file__).resolve().parent.parent
BOND_YEARS = 20


def write_samples(folder):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    stocks = runpy.run_path(str(ROOT / "feeds/simulated.py"))["stocks"]()
    symbols = list(stocks["symbol"].unique())
    tables = {
        "nasdaq": nasdaq.load().loc["2009":],
        "sp500": sp500.load().loc["2009":],
        "prices": nasdaq.load().loc["2009":],
        "vix": vix.load(),
        "cpi": core_cpi.load().set_axis(["cpi"], axis=1),
        "factors": factors(),
        "oil": wti.load().dropna().set_axis(["close"], axis=1).loc["2009":"2018"],
        "assets": assets(),
        "stocks": stocks.set_index("date").round(4),
        "fundamentals": fundamentals(symbols),
        "members": members(symbols),
    }
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv")
    for name in ("crossover.py", "trend_rule.py"):
        shutil.copy(ROOT / "strategies" / name, folder)


def factors():
    # Older releases of arch misread these dates, and newer ones give each month its first day.
    table = frenchdata.load()
    return table.set_axis(pd.date_range("1926-07", periods=len(table), freq="BME", name="date"))


def assets():
    """Total returns of the US stock market and of long corporate bonds, each from 100."""
    french = factors() / 100
    yields = default.load()["AAA"].resample("BME").last() / 100
    returns = {
        "stocks": french["Mkt-RF"] + french["RF"],
        "bonds": par_bond_returns(yields),
    }
    growth = (1 + pd.DataFrame(returns).dropna()).cumprod()
    return (100 * growth / growth.iloc[0]).round(4).rename_axis("date")


def par_bond_returns(yields):
    """Buy a bond at par each month, and sell it at the next month's yield."""
    coupon = yields.shift()
    discount = (1 + yields) ** -BOND_YEARS
    price = coupon / yields * (1 - discount) + discount
    return price - 1 + coupon / 12


def fundamentals(symbols):
    """Each quarter's figure is published 25 to 59 days after the quarter ends."""
    random = np.random.default_rng(1)
    quarters = pd.date_range("2017-09-30", "2023-06-30", freq="QE")
    table = pd.MultiIndex.from_product([symbols, quarters], names=["symbol", "date"]).to_frame(index=False)
    table["published"] = table["date"] + pd.to_timedelta(random.integers(25, 60, len(table)), unit="D")
    table["eps"] = random.normal(0.8, 0.3, len(table)).round(2)
    return table.set_index("date")


def members(symbols):
    """The last two symbols take the places of the first two in 2021."""
    table = pd.DataFrame({"start": "2018-01-01", "end": ""}, pd.Index(symbols, name="symbol"))
    table.loc[symbols[:2], "end"] = "2020-12-31"
    table.loc[symbols[-2:], "start"] = "2021-01-01"
    return table


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    write_samples(sys.argv[1])
