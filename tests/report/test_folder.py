import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

import walkfold
from walkfold.metrics.summary import TABLES
from walkfold.report.charts.style import thin

from helpers import prices

pytestmark = pytest.mark.usefixtures("no_pictures")


def without_blanks(table):
    """CSV cannot tell empty text from a missing value, nor the type of a column that has nothing else."""
    return table.replace("", np.nan).dropna(axis=1, how="all")


@pytest.mark.parametrize(
    "index",
    [
        None,
        pd.date_range("2021-03-12", periods=200, freq="37min", tz="America/New_York"),
        pd.date_range("2021-03-12T00:00+05:30", periods=200, freq="1500ms"),
    ],
)
@pytest.mark.parametrize("options", [{}, {"model": "arima", "order": "1,0,0", "on": "price"}, {"model": "naive"}])
def test_a_saved_result_loads_with_the_same_summary_and_tables(index, options):
    result = walkfold.backtest({"=1+1": prices(200, index=index)}, refit=60, **options)
    loaded = walkfold.Result.load(result.save("out", report=False))
    assert loaded.summary == result.summary
    for name in TABLES:
        one = without_blanks(getattr(loaded, name))
        other = without_blanks(getattr(result, name))
        pd.testing.assert_frame_equal(one, other, check_exact=True, check_dtype=False, check_column_type=False)


def test_a_newer_format_is_refused_by_name():
    path = walkfold.backtest(prices(60)).save("out", report=False) / "summary.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    with pytest.raises(walkfold.DataError, match="newer walkfold"):
        walkfold.Result.load("out")


@pytest.mark.parametrize("symbol", ["=1+1", "<script>alert(1)</script>", "../../$x^$", "A\r=1+1", 'A\r\n"B'])
def test_a_symbol_stays_text_everywhere(symbol):
    result = walkfold.backtest({symbol: prices(80)})
    path = result.save()
    assert path.parent == Path("results")
    assert "<script>alert" not in (path / "report.html").read_text() + result._repr_html_()
    escaped = "'=1+1" if symbol == "=1+1" else symbol
    assert set(pd.read_csv(path / "fills.csv")["symbol"]) == {escaped}

    assert set(walkfold.Result.load(path).fills["symbol"]) == {symbol}


def test_the_default_folder_never_replaces_an_earlier_run():
    result = walkfold.backtest(prices(60))
    assert [result.save(report=False).name for _ in range(2)] == ["data-ar", "data-ar-2"]


def test_the_chart_shows_equity_and_drawdown(demo):
    top, bottom = demo.plot().axes
    assert list(top.lines[1].get_ydata()) == list(demo.equity["equity"])
    assert bottom.lines[1].get_ydata().min() == demo.summary.performance.max_drawdown
    assert imread(demo.save("out") / "equity.png").std() > 0.05


def test_a_long_curve_is_thinned_without_losing_its_extremes():
    values = np.random.default_rng(0).normal(size=200_003).cumsum()
    kept = thin(values)
    assert len(kept) <= 5004
    assert {0, values.argmin(), values.argmax(), 200_002} <= set(kept)


def test_a_result_reads_as_one_screen(demo):
    lines = repr(demo).splitlines()
    assert len(lines) <= 40
    assert max(map(len, lines)) <= 80
    assert f"{demo.summary.pnl.net:,.2f}" in repr(demo)
    assert f"{demo.summary.pnl.net:,.2f}" in demo._repr_html_()
