from pathlib import Path

import numpy as np

from helpers import prices


def test_inspect_json_has_the_documented_fields(cli):
    facts = cli("inspect", "demo", "--until", "2018-12-28", "--json").json["symbols"]["NASDAQ"]
    assert (facts["bars"], facts["first"], facts["last"], facts["last_close"]) == (
        5030,
        "1999-01-04",
        "2018-12-28",
        6584.52002,
    )


def test_every_oddity_is_listed_and_a_run_carries_those_that_affect_it(cli):
    frame = prices(200).astype(float).rename_axis("Date")
    days = frame.index
    ohlc = ["open", "high", "low", "close"]
    frame.loc[days[100:], "open"] = frame["close"].shift()
    frame = frame.assign(high=frame[ohlc].max(axis=1), low=frame[ohlc].min(axis=1))
    frame.loc[days[:50], ohlc] *= 3
    frame.loc[days[10], "close"] = np.nan
    frame.loc[days[11], "open"] = np.nan
    frame.loc[days[12], "open"] = 0
    with_repeat_and_gap = frame.iloc[[*range(20), 19, *range(30, 200)]]
    Path("p.csv").write_text("A title\n" + with_repeat_and_gap.to_csv() + "The end\n")
    report = cli("inspect", "p.csv", "--json").json
    kinds = {finding["kind"]: finding["count"] for finding in report["findings"]}
    assert kinds == {
        "undated_rows": 1,
        "missing_close": 1,
        "duplicates": 1,
        "missing_open": 1,
        "zero_open": 1,
        "suspected_split": 1,
        "stale_opens": 100,
        "gaps": 1,
    }
    text = cli("inspect", "p.csv").out
    assert all(words in text for words in ("line 2", "close=close", "year-first", "p.csv, line 13", "3:1"))
    carried = cli("run", "p.csv", "--splits", "2015-03-16=3", "--json", "--no-report").json["findings"]
    affecting = [
        finding["message"]
        for finding in report["findings"]
        if finding["affects_run"] and finding["kind"] != "suspected_split"
    ]
    assert carried == affecting
    assert len(carried) == 5


def test_the_config_of_a_run_serves_inspect_too(cli):
    assert cli("run", "--since", "2018", "--resample", "1w", "--lags", 1, "--out", "out", "--no-report").status == 0
    assert cli("inspect", "--config", "out/config.toml", "--json").json["symbols"]["NASDAQ"]["bars"] == 52
