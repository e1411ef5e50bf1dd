"""Write random bars in random dialects, and read them back."""

import csv
import gzip
import io
from pathlib import Path

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

import walkfold

from helpers import prices

# Date, open, high, low, close and volume, with the Windows code page of the language.
LANGUAGES = [
    ("Date,Open,High,Low,Close,Volume", "cp1252"),
    ("Datum,Eröffnung,Höchstkurs,Tief,Schluss,Volumen", "cp1252"),
    ("Date,Ouverture,Plus Haut,Plus Bas,Clôture,Volume", "cp1252"),
    ("Fecha,Apertura,Máximo,Mínimo,Último,Volumen", "cp1252"),
    ("Data,Abertura,Máxima,Mínima,Fechamento,Vol.", "cp1252"),
    ("Data,Otwarcie,Najwyższy,Najniższy,Zamknięcie,Wolumen", "cp1250"),
    ("日期,开盘,最高,最低,收盘,成交量", "gbk"),
]
DAYS = [
    "%Y-%m-%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%Y.%m.%d",
    "%Y%m%d",
    "%d-%b-%Y",
    "%b %d, %Y",
    "%m/%d/%y",
    "%d.%m.%y",
]
CLOCKS = [" %H:%M", " %H:%M:%S", " %I:%M:%S %p", " %H:%M:%S.000"]
NUMBERS = [(".", ""), (".", ","), (",", ""), (",", "."), (",", " "), (".", "'")]


@st.composite
def dialects(draw):
    names, code_page = draw(st.sampled_from(LANGUAGES))
    # None writes no header.
    change_case = draw(st.sampled_from([str, str.upper, str.lower, None]))
    return {
        "names": change_case(names).split(",") if change_case else None,
        "encoding": draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", code_page])),
        "order": draw(st.permutations(range(6))) if change_case else range(6),
        "separator": draw(st.sampled_from(",;\t|")),
        "quoting": draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
        "newline": draw(st.sampled_from(["\n", "\r\n", "\r"])),
        "time": draw(st.sampled_from([*DAYS, "s", "ms", "us"])),
        "clock": draw(st.sampled_from(["", "", *CLOCKS])),
        "number": draw(st.sampled_from(NUMBERS)),
        "currency": draw(st.sampled_from(["{}", "{}", "${}", "{} EUR"])),
        "title": draw(
            st.sampled_from([[], [["Price history"], []], [["Exported", "2024-05-06"], ["Currency", "USD"]]])
        ),
        "footer": draw(st.sampled_from([[], [[], ["Source: an exchange, delayed 15 minutes"]], [[""] * 6]])),
        "newest_first": draw(st.booleans()),
        "gzip": draw(st.booleans()),
    }


def write(frame, dialect):
    mark, group = dialect["number"]

    def number(value, digits):
        return f"{value:,.{digits}f}".translate(str.maketrans({",": group, ".": mark}))

    def when(time):
        if dialect["time"] in DAYS:
            return time.strftime(dialect["time"] + dialect["clock"])
        return str(time.value // pd.Timedelta(1, dialect["time"]).value)

    rows = []
    for time, *bar, volume in frame.itertuples():
        cells = [dialect["currency"].format(number(price, 2)) for price in bar]
        rows.append([when(time), *cells, number(volume, 0)])
    if dialect["newest_first"]:
        rows.reverse()
    if dialect["names"]:
        rows.insert(0, dialect["names"])
    rows = [[row[i] for i in dialect["order"]] for row in rows]
    text = io.StringIO()
    writer = csv.writer(
        text, delimiter=dialect["separator"], quoting=dialect["quoting"], lineterminator=dialect["newline"]
    )
    writer.writerows([*dialect["title"], *rows, *dialect["footer"]])
    content = text.getvalue().encode(dialect["encoding"])
    return gzip.compress(content) if dialect["gzip"] else content


@settings(max_examples=150)
@given(dialect=dialects(), seed=st.integers(0, 999), first=st.sampled_from([9.0, 995.0, 60_000.0]))
def test_random_bars_in_a_random_dialect_read_back_exactly(dialect, seed, first):
    if dialect["clock"]:
        index = pd.date_range("2021-03-08 09:30", periods=40, freq="7h")
    else:
        index = pd.date_range("2021-03-08", periods=40, freq="B")
    frame = prices(40, seed=seed, first=first, index=index).round(2)
    Path("prices.csv").write_bytes(write(frame, dialect))
    bars = walkfold.load_bars("prices.csv")
    assert list(bars.times.tz_localize(None)) == list(index)
    np.testing.assert_array_equal(bars.to_frame(), frame)
