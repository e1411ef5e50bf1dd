"""Returns made elsewhere: their figures, their verdict, their dates and their folder."""

import json
import re
from pathlib import Path

import empyrical
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import walkfold
from walkfold import ConfigError, DataError, evaluate

from helpers import prices

approx = pytest.approx

DAYS = pd.bdate_range("2010-01-04", periods=1500)
MONTHS = pd.date_range("2000-01-31", periods=180, freq="ME")
TRADING_WORDS = re.compile(r"(?i)\b(fill(s|ed)?|costs?|orders?|trade[sd]|round trips?|slippage|commission|exposure)\b")


def noise(index=DAYS, seed=0, mean=0.0, sigma=0.01, name="fund"):
    return pd.Series(np.random.default_rng(seed).normal(mean, sigma, len(index)), index, name=name)


def market(index=DAYS):
    return noise(index, 100, 0.0008, name="market")


def skilled(index=DAYS):
    return (0.5 * market(index) + noise(index, 1, 0.0007, 0.005)).rename("fund")


def monthly(returns):
    return (1 + returns).resample("ME").prod() - 1


def page_text(folder):
    """Return the words of a page, without the line that says that its costs are unknown."""
    page = Path(folder, "report.html").read_text("utf-8")
    words = re.sub(r"(?s)<style>.*?</style>|<script.*?</script>|<[^>]*>", " ", page)
    return re.sub(r"Costs\s+whatever the returns already allow for", "", words)


@pytest.mark.parametrize(("index", "per_year"), [(DAYS, 252), (MONTHS, 12)])
def test_figures_match_empyrical_from_the_first_return_on(index, per_year):
    returns = skilled(index)
    returns.iloc[0] = -0.3
    evaluation = evaluate(returns, risk_free=0.02)
    figures = evaluation.summary.performance
    rate = 0.02 / per_year
    assert evaluation.summary.period.bars_per_year == per_year
    assert evaluation.returns.index.equals(index)
    assert evaluation.returns.to_numpy() == approx(returns.to_numpy())
    assert figures.total_return == approx(empyrical.cum_returns_final(returns))
    assert figures.max_drawdown == approx(empyrical.max_drawdown(returns))
    assert figures.volatility == approx(empyrical.annual_volatility(returns, annualization=per_year))
    assert figures.sharpe == approx(empyrical.sharpe_ratio(returns, rate, annualization=per_year))
    assert figures.sortino == approx(empyrical.sortino_ratio(returns, rate, annualization=per_year))


def test_the_cagr_of_months_counts_the_first_month():
    returns = skilled(MONTHS)
    assert evaluate(returns).summary.performance.cagr == approx(empyrical.cagr(returns, "monthly"), rel=1e-3)


def test_alpha_beta_and_their_error_match_statsmodels():
    rate = 0.03 / 250
    fit = sm.OLS(skilled() - rate, sm.add_constant(market() - rate)).fit(cov_type="HAC", cov_kwds={"maxlags": 12})
    relative = evaluate(skilled(), benchmark=market(), risk_free=0.03, bars_per_year=250).summary.relative
    assert relative.alpha == approx(250 * fit.params.iloc[0])
    assert relative.beta == approx(fit.params.iloc[1])
    assert relative.alpha_t == approx(fit.tvalues.iloc[0])


def test_the_volatility_managed_market_of_moreira_and_muir_is_reproduced(shared):
    def factor(name, digits, form):
        rows = [line.split(",") for line in (shared / "reference" / name).read_text().splitlines()]
        values = {row[0].strip(): float(row[1]) for row in rows if re.fullmatch(rf"\s*\d{{{digits}}}\s*", row[0])}
        return pd.Series(list(values.values()), pd.to_datetime(list(values), format=form)) / 100

    daily = factor("french_factors_daily.csv", 8, "%Y%m%d")
    variance = daily.resample("MS").apply(lambda month: ((month - month.mean()) ** 2).sum())
    managed = 100 * factor("french_factors_monthly.csv", 6, "%Y%m") * 0.00092937 / variance.shift()
    benchmark = f"{shared}/reference/french_factors_monthly.csv --symbols Mkt-RF"
    summary = evaluate(managed, values="percent", until="2015-12", benchmark=benchmark).summary
    assert summary.period.bars == 1073
    assert summary.relative.alpha == approx(0.04898, abs=1e-5)
    assert summary.relative.beta == approx(0.6010, abs=1e-4)
    assert summary.relative.appraisal_ratio == approx(0.328, abs=1e-3)
    assert "less the risk-free rate" in summary.findings[0]


def test_holding_the_market_is_an_edge_only_if_cash_is_named_as_the_yardstick():
    returns = market() + 0.001
    alone = evaluate(returns)
    assert alone.conclusion == "inconclusive"
    assert "holding the market would pass" in " ".join(alone.verdict)
    assert evaluate(returns, benchmark="cash").conclusion == "edge"
    assert evaluate(returns, benchmark=returns).conclusion == "no-edge"


def test_alpha_against_a_benchmark_is_an_edge():
    evaluation = evaluate(skilled(), benchmark=market())
    assert evaluation.conclusion == "edge"
    assert evaluation.luck is None


def test_smoothed_returns_are_suspect():
    smoothed = skilled().rolling(2).mean()
    assert evaluate(smoothed, benchmark="cash").summary.causes == ["smoothed-prices"]


def test_cash_earns_the_risk_free_rate():
    evaluation = evaluate(noise(MONTHS), benchmark="cash", risk_free=0.06)
    assert evaluation.benchmark_returns.to_numpy() == approx(0.005)
    assert evaluation.summary.relative.beta is None


@pytest.mark.parametrize("stamps", [MONTHS, MONTHS.to_period("M").to_timestamp()], ids=["ends", "starts"])
def test_a_months_return_meets_that_months_bill(stamps):
    bills = pd.Series(np.linspace(0.1, 0.5, len(MONTHS)), MONTHS, name="RF")
    evaluation = evaluate(noise(stamps), risk_free=bills, rate_units="percent-per-period")
    assert evaluation.benchmark_returns.to_numpy() == approx(bills.to_numpy() / 100)


@pytest.mark.parametrize("returns", [pd.Series(0.004, MONTHS), pd.Series(0.0, MONTHS), noise(MONTHS[:5])])
@pytest.mark.parametrize("benchmark", [None, "cash", market(MONTHS)], ids=["none", "cash", "market"])
def test_constant_or_few_returns_are_no_edge_and_still_make_a_page(returns, benchmark, no_pictures):
    evaluation = evaluate(returns, benchmark=benchmark, out="out")
    assert evaluation.conclusion in ("inconclusive", "no-edge")
    assert not TRADING_WORDS.findall(page_text("out"))


def test_a_total_loss_is_ruin_and_ends_the_record():
    returns = skilled(MONTHS)
    returns.iloc[99] = -1
    evaluation = evaluate(returns, benchmark=market(MONTHS))
    assert evaluation.summary.performance.total_return == -1
    assert evaluation.summary.ruin == "2008-04-30"
    assert evaluation.conclusion == "no-edge"
    assert "80 returns after the total loss" in " ".join(evaluation.summary.findings)


@pytest.mark.parametrize("row", [0, 1, 2])
def test_a_total_loss_at_the_start_is_ruin(row):
    returns = skilled(MONTHS)
    returns.iloc[row] = -1
    evaluation = evaluate(returns.to_frame().assign(other=noise(MONTHS)), benchmark=market(MONTHS), out="out")
    assert evaluation.series.loc["fund", "total_return"] == -1
    assert evaluate(returns, benchmark=market(MONTHS), out="out").conclusion == "no-edge"


@pytest.mark.parametrize(
    ("number", "message"), [(-1.5, "more than everything"), (np.inf, "inf"), ("oops", "not a number")]
)
def test_a_number_that_is_no_return_is_refused(number, message):
    returns = noise().astype(type(number) if number != "oops" else object)
    returns.iloc[700] = number
    with pytest.raises(DataError, match=message):
        evaluate(returns)


def test_fractions_percent_and_prices_give_the_same_figures(cli):
    returns = pd.concat([skilled(), market()], axis=1).rename_axis("Date")
    returns.to_csv("returns.csv")
    (100 * returns).to_csv("percent.csv", sep=";", decimal=",", date_format="%d.%m.%Y")
    returns.loc[pd.Timestamp("2010-01-01")] = 0.0
    (50 * (1 + returns.sort_index()).cumprod()).to_csv("prices.csv")
    expected = evaluate(skilled(), benchmark=market()).summary
    for values in ("returns", "percent", "prices"):
        figures = cli("evaluate", f"{values}.csv", "--values", values, "--benchmark", "market", "--json", "--no-report")
        assert figures.json["findings"] == []
        assert figures.json["period"]["bars"] == len(DAYS)
        assert figures.json["performance"]["cagr"] == approx(expected.performance.cagr)
        assert figures.json["relative"]["alpha"] == approx(expected.relative.alpha)


def test_prices_given_as_returns_are_refused_with_the_way_out(cli):
    prices(300).to_csv("spy.csv")
    noise(prices(300).index[1:]).to_csv("fund.csv")
    cli("evaluate", "spy.csv").refused("--values prices")
    cli("evaluate", "fund.csv", "--benchmark", "spy.csv").refused('"spy.csv --values')
    assert cli("evaluate", "fund.csv", "--benchmark", "spy.csv --values prices", "--no-report").status == 0
    cli("evaluate", "fund.csv", "--benchmark", "spi.csv").refused("neither a file", "fund")
    cli("evaluate").refused("nothing to evaluate")


def test_an_array_is_refused_for_want_of_dates():
    with pytest.raises(ConfigError, match="no dates"):
        evaluate(noise().to_numpy())


@pytest.mark.parametrize("stamp", ["ends", "starts", "periods", "business"])
@pytest.mark.parametrize("benchmark", [market(), monthly(market())], ids=["daily", "monthly"])
def test_monthly_returns_meet_the_benchmarks_months_however_they_are_stamped(stamp, benchmark):
    returns = monthly(skilled())[:-1]
    periods = returns.index.to_period("M")
    stamps = {
        "ends": returns.index,
        "starts": periods.to_timestamp(),
        "periods": periods,
        "business": periods.to_timestamp() + pd.offsets.BMonthEnd(),
    }
    evaluation = evaluate(returns.set_axis(stamps[stamp]), benchmark=benchmark)
    assert evaluation.benchmark_returns.to_numpy() == approx(monthly(market())[:-1].to_numpy())


def test_a_benchmark_with_other_holidays_loses_none_of_its_return():
    returns = skilled()[100:900].drop(DAYS[[200, 201]])
    benchmark = market().drop(DAYS[300])
    held = evaluate(returns, benchmark=benchmark).benchmark_returns
    assert held[DAYS[300]] == 0
    assert held[DAYS[202]] == approx((1 + benchmark[DAYS[200:203]]).prod() - 1)
    assert (1 + held).prod() == approx((1 + benchmark[DAYS[100] : DAYS[899]]).prod())


def test_a_benchmark_that_is_too_short_is_refused_with_dates_that_work():
    benchmark = market()[200:1200]
    with pytest.raises(DataError, match=r"from 2010-10-11 .* fund from 2010-01-04") as refusal:
        evaluate(skilled(), benchmark=benchmark)
    cuts = {option.name: option.value for option in refusal.value.options}
    assert evaluate(skilled(), benchmark=benchmark, **cuts).returns.index[0] == DAYS[200]


def test_a_benchmark_that_lacks_a_month_is_refused():
    with pytest.raises(DataError, match="the first on 2004-03-31"):
        evaluate(skilled(MONTHS), benchmark=market(MONTHS).drop(MONTHS[50]))


def test_a_missing_month_is_left_out_of_the_benchmark_too():
    evaluation = evaluate(skilled(MONTHS).drop(MONTHS[50:70]), benchmark=market(MONTHS))
    assert evaluation.benchmark_returns.to_numpy() == approx(market(MONTHS).drop(MONTHS[50:70]).to_numpy())
    assert evaluation.summary.period.bars_per_year == 12
    assert "missing before 2005-11-30" in evaluation.summary.findings[0]


def test_a_monthly_benchmark_needs_daily_returns_to_be_resampled():
    with pytest.raises(DataError, match="longer bars"):
        evaluate(skilled(), benchmark=monthly(market()))
    evaluation = evaluate(skilled(), benchmark=monthly(market()), resample="1mo")
    assert evaluation.returns.to_numpy() == approx(monthly(skilled())[:-1].to_numpy())
    assert evaluation.benchmark_returns.to_numpy() == approx(monthly(market())[:-1].to_numpy())


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2024-01-01", periods=400, freq="h", tz="UTC"),
        pd.date_range("2020-01-01", periods=400, freq="D", tz="Asia/Tokyo"),
        pd.date_range("2010-01-01", periods=400, freq="W-FRI"),
        pd.date_range("2010-01-01", periods=400, freq="W-WED"),
        pd.date_range("1950-01-01", periods=60, freq="QE"),
        pd.date_range("1950-01-01", periods=60, freq="YS"),
    ],
    ids=lambda index: index.freqstr,
)
def test_a_benchmark_on_the_same_bars_is_matched_return_for_return(index):
    evaluation = evaluate(skilled(index), benchmark=market(index))
    assert evaluation.benchmark_returns.to_numpy() == approx(market(index).to_numpy())


def test_columns_are_tested_for_luck_and_the_skilled_one_is_found():
    table = pd.DataFrame({seed: noise(seed=seed + 10) for seed in range(8)}).assign(fund=skilled())
    evaluation = evaluate(table, benchmark=market())
    assert list(evaluation.series.index) == [*"01234567", "fund"]
    assert evaluation.series["sharpe"].to_numpy() == approx(empyrical.sharpe_ratio(table.to_numpy()))
    assert evaluation.leader == "fund"
    assert evaluation.luck.found
    assert evaluation.luck.trials == 9
    assert evaluation.luck.spa_pvalue < 0.01
    assert evaluation.luck.pbo < 0.1


def test_the_best_of_many_worthless_columns_passes_alone_but_not_among_them():
    table = pd.DataFrame({f"s{seed}": noise(MONTHS, seed) for seed in range(60, 110)})
    evaluation = evaluate(table, benchmark="cash")
    assert evaluate(table[evaluation.winner], benchmark="cash").conclusion == "edge"
    assert evaluation.conclusion == "inconclusive"
    assert not evaluation.luck.found


def test_copies_count_as_one_trial():
    assert evaluate(pd.DataFrame({"a": noise(), "b": 2 * noise(), "c": noise(seed=5)})).luck.effective_trials == 2


def test_series_on_different_dates_keep_the_figures_that_each_has_alone():
    table = pd.DataFrame({"early": noise(seed=3)[:900], "late": skilled()[500:], "empty": np.nan})
    evaluation = evaluate(table, benchmark=market())
    for name in ("early", "late"):
        alone = evaluate(table[name].dropna(), benchmark=market()).summary
        assert evaluation.results[name].summary.performance == alone.performance
        assert evaluation.results[name].summary.relative == alone.relative
    findings = " ".join(evaluation.summary.findings)
    assert f"--since {DAYS[500]:%F} --until {DAYS[899]:%F}" in findings
    assert "empty" in findings


def test_daily_and_monthly_series_are_not_compared():
    with pytest.raises(DataError, match="longer bars"):
        evaluate({"a": noise(), "b": noise(MONTHS)})


def test_files_whose_columns_have_one_name_stay_apart():
    noise(seed=1).to_csv("a.csv")
    noise(seed=2).to_csv("b.csv")
    assert list(evaluate(["a.csv", "b.csv"]).results) == ["a fund", "b fund"]


def test_columns_that_are_not_read_are_named():
    evaluation = evaluate(pd.DataFrame({"Absolute Return": noise(), "Macro": noise(seed=1)}))
    assert "not read: Macro" in evaluation.summary.findings[0]


def test_equity_that_falls_to_zero_is_refused_with_a_way_to_keep_the_ruin():
    equity = (1 + noise()).cumprod()
    equity.iloc[-1] = 0
    with pytest.raises(DataError, match="give returns instead"):
        evaluate(equity, values="prices")


def test_the_levels_of_a_column_index_make_its_name():
    table = pd.DataFrame({(10, 50): noise(seed=1), (10, 100): noise(seed=2)})
    assert list(evaluate(table).results) == ["10 50", "10 100"]


def test_result_folders_keep_their_figures_benchmark_and_trials(cli):
    data = prices(500, [0.3])
    runs = {
        f"lags{lags}": walkfold.backtest(data, lags=lags, risk_free=0.02, out=f"runs/lags{lags}", no_report=True)
        for lags in (1, 2, 3)
    }
    figures = cli("evaluate", "runs", "--json", "--no-report").json["series"]
    for name, run in runs.items():
        assert figures[name]["sharpe"] == approx(run.summary.performance.sharpe)
        assert figures[name]["alpha"] == approx(run.summary.relative.alpha)
    assert evaluate("runs/lags3").summary.confidence.selection.trials == 3


def test_a_suspect_run_is_not_cleared_by_evaluating_its_returns():
    run = walkfold.backtest(prices(1500, [0.18]), lags=1, fill="close", commission_bps=0, slippage_bps=0)
    assert run.summary.conclusion == "suspect"
    assert evaluate(run).summary.causes == ["suspect-run"]


@pytest.mark.parametrize("benchmark", [None, "cash", "market"])
@pytest.mark.parametrize("symbols", ["fund", "fund,smooth,<b>"])
def test_the_folder_repeats_and_never_speaks_of_trading(cli, no_pictures, benchmark, symbols):
    columns = {"fund": skilled(), "smooth": skilled().rolling(9).mean(), "<b>": noise(), "market": market()}
    pd.DataFrame(columns).to_csv("funds.csv")
    flags = ["--benchmark", benchmark] if benchmark else []
    printed = cli("evaluate", "funds.csv", "--symbols", symbols, *flags, "--out", "out").out
    assert "Sharpe" in printed
    assert not TRADING_WORDS.findall(printed + page_text("out"))
    assert "<b>" not in Path("out/report.html").read_text("utf-8")
    stored = json.loads(Path("out/summary.json").read_text())
    assert cli("evaluate", "--config", "out/config.toml", "--json", "--no-report").json == stored
    assert walkfold.Result.load("out").summary.performance.sharpe == stored["performance"]["sharpe"]


def test_an_evaluation_repeats_from_its_own_config():
    first = walkfold.evaluate("demo", benchmark="cash", risk_free=0.02)
    assert walkfold.evaluate(config=first.summary.config).summary == first.summary
