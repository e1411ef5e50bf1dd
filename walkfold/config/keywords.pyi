"""The keyword arguments of the public functions, for editors. It is written by ``make docs``."""

from typing import Any, TypedDict

class _DataOptions(TypedDict, total=False):
    symbols: Any
    """The symbols to take from data that holds several."""
    sheet: Any
    """The one sheet to read from a workbook."""
    since: Any
    """Drop bars before this date or time."""
    until: Any
    """Drop bars after this date or time."""
    columns: Any
    """Name or number the date, time, symbol, open, high, low, close, adj_close, volume, dividend or split column, as
    in date=Tag,close=5. It may be a list."""
    values: Any
    """What the numbers are: prices (default), or simple returns as fractions (returns) or in percent."""
    date_format: Any
    """day-first, month-first, year-first, republic (of China), or a pattern such as %d/%m/%Y."""
    decimal: Any
    """The decimal mark: a point or a comma."""
    encoding: Any
    """The text files' encoding, such as cp1252 or shift-jis. Default: detected."""
    tz: Any
    """The market's time zone, such as Asia/Tokyo. Times with an offset are converted to it."""
    splits: Any
    """Adjust for a split, as in 2024-10-28=2:1 or SYMBOL@2024-10-28=1:10. A ratio of 1 says that the day's prices
    are real. It may be a list."""
    drop: Any
    """Leave out the bars of a date or time, as in 2024-10-28 or SYMBOL@2024-10-28T14:30. It may be a list."""
    adjusted: Any
    """The prices are already adjusted, so no jump in them is a split."""
    resample: Any
    """Merge into coarser bars, such as 5min, 1h, 1d, 1w or 3mo."""
    interval: Any
    """The bars to fetch by ticker: 1m to 90m, 1h, 4h, 1d (default), 5d, 1wk, 1mo or 3mo."""

class _AuditOptions(TypedDict, total=False):
    cuts: Any
    """How many bars to cut and perturb the future at. Default: 4."""
    prepare: Any
    """Audit a function of your own that turns a DataFrame of bars into the one to trade."""

class _OwnStrategyOption(TypedDict, total=False):
    strategy: Any
    """A backtrader strategy to run in place of the model, as path.py, path.py:Name or module:Name."""
    sizer: Any
    """Sizes its orders that name no size: fixed:N shares, percent:P of the cash, or path.py:Name."""
    setup: Any
    """A function that gets the Cerebro before the run, to resample or add observers, as path.py:name."""

class _SourceOptions(TypedDict, total=False):
    weights: Any
    """Target weights: a mix such as SPY=0.6,TLT=0.4, a table of times by symbols, or a function of the bars or a
    portfolio estimator as path.py:name."""
    forecasts: Any
    """Expected log returns over --ahead bars: a table, or a function of the bars as path.py:name."""

class _ForecastOptions(TypedDict, total=False):
    model: Any
    """ar, arima, poly, trend, naive, mean, ridge, logistic, forest, boosting, ensemble, pairs, or a predictor or
    scikit-learn estimator as module:Name or path.py:Name. Default: ar."""
    on: Any
    """What models see: log returns or price. Default: returns."""
    lags: Any
    """A value fixes it; a range lists candidates. 0 is none. Default: ar 1-10; others 5."""
    inputs: Any
    """Series that models see and that are never traded, from any source of data. It may be a list."""
    features: Any
    """What else a model sees, as NAME[:TRANSFORM[:N]] or path.py:name, as in vix:change,volume:zscore:20. Default:
    each input's change. It may be a list."""
    ahead: Any
    """Forecast the log return over this many bars. Default: 1."""
    target: Any
    """What a model learns: return (default), relative to the mean of its date, its rank on that date, or a function
    that labels one symbol's bars, as path.py:name."""
    sample_weight: Any
    """How much each row counts in fitting and selection: inverse-variance, or a function as path.py:name."""
    universe: Any
    """Which symbols may be traded when: a table of symbol, start and end, a table of booleans, or a function of the
    bars as path.py:name."""
    pool: Any
    """Fit one model to the rows of all symbols. The window and the folds count dates."""
    cross_lags: Any
    """Lags of the other symbols' returns for ar, poly and regressors; 0-1 lets selection decide."""
    delay: Any
    """How many of its own periods late an input or another symbol is seen; 0 says that they close together. Default:
    1 with plain dates, else as the times say. It may be a list."""
    degree: Any
    """Degree of poly or trend: a value or a range. Default: 1-3."""
    order: Any
    """ARIMA orders; d may be auto. Default: 0-2,0,0-2 on returns, 0-2,auto,0-2 on price."""
    seasonal: Any
    """ARIMA's seasonal orders, and the bars in a season."""
    search: Any
    """How ARIMA orders are searched: grid (default) or stepwise."""
    params: Any
    """A regressor's grid, simplest first, or the arguments of your predictor, function, estimator or --strategy. It
    may be a list."""
    members: Any
    """An ensemble's models, as in "ar lags=1-4; mean". Default: ar,poly,mean. It may be a list."""
    weighting: Any
    """An ensemble's weights: equal (default), or inverse to each member's out-of-sample error."""
    hedge: Any
    """The hedges that pairs chooses from. Default: static,rolling,random-walk."""
    entry: Any
    """The spread, in standard deviations, at which pairs enters. Default: 2."""
    exit: Any
    """The spread at which it takes its profit. Default: 0.5."""
    stop: Any
    """The spread at which it gives up. Default: 4."""
    select: Any
    """How a candidate is chosen: cv, cv-1se, aic or bic. Default: cv."""
    cv: Any
    """forward, kfold, purged, combinatorial, loo, holdout, random, or a splitter's import path. Default: forward."""
    folds: Any
    """Number of folds, or of random halves. Default: 5."""
    embargo: Any
    """Extra rows that purged folds drop after a test block. Default: 1% of the rows."""
    held_out: Any
    """How many of the --folds each combinatorial split tests on. Default: 2."""
    window: Any
    """Training rows. Default: 1000, or fewer: those before --start, or without it half."""
    expanding: Any
    """Train on all rows so far; --window then only sets the warm-up."""
    refit: Any
    """A number of bars, weekly, monthly, quarterly, never, drift, auto, or a schedule's import path. Default: 21, or
    monthly on bars longer than a day."""
    refit_shift: Any
    """Move the refits after the first by this many bars, or calendar days. Default: 0."""
    start: Any
    """The first bar to be forecast and traded."""
    bars_per_year: Any
    """What volatility and the Sharpe ratio are scaled by. Default: as many as the data has."""
    volatility: Any
    """The forecast of volatility that sizes positions: ewma (default), or garch, which is refitted with the model.
    It may be a list."""
    seed: Any
    """Seeds random splits and randomised models. Default: 0."""
    jobs: Any
    """Cores to use; results never depend on it. Default: all."""

class _SignalOptions(TypedDict, total=False):
    signal: Any
    """sign, proportional, vol-target, or a function's import path. Default: sign."""
    threshold_bps: Any
    """The forecast needed to act. Default: what a fill costs. It may be a list."""
    full_weight_bps: Any
    """The forecast at which proportional holds a weight of 1. Default: 20."""
    target_vol: Any
    """The yearly volatility that vol-target aims at. Default: 0.1, or 10%."""
    target_vol_of: Any
    """Whose volatility that is: the portfolio's (default), or each symbol's before it gets its share."""
    fill: Any
    """next-open, next-close, or close: the one that decided the order. Default: next-open where opens are real, else
    next-close."""
    rebalance: Any
    """Set and restore weights only every so many bars, weekly or monthly. Default: on every bar."""
    no_trade_band: Any
    """Trade a position back to its target once it is off by this fraction of it; none waits for the target to
    change. Default: 0.1, or 0 with --rebalance or --weights."""
    patience: Any
    """Close a position once the forecast has been against it, or missing, for this many bars running; or never.
    Default: 10."""
    long_only: Any
    """Stay flat instead of going short."""
    allocation: Any
    """How symbols share the account: equal, inverse-vol, rank (long the best, short the worst), or a function as
    path.py:name. Default: equal."""
    top: Any
    """How many symbols rank holds on each side. Default: a quarter."""
    max_exposure: Any
    """Cap on the value of all positions, long and short, over equity. --weights have none unless it is given.
    Default: 1."""
    max_weight: Any
    """Cap on one symbol's position value over equity."""
    max_order: Any
    """Cap on one order's value. What is left is ordered on later bars."""
    drawdown_stop: Any
    """Close everything and halt once equity is this far below its peak; 0.2 is 20%."""
    lot: Any
    """Trade multiples of this. Default: whole shares, or fractions where a share is over 1% of equity. It may be a
    list."""
    stop_loss: Any
    """Close a position that has lost this much of its entry price. It may be a list."""
    take_profit: Any
    """Close a position that has gained this much of its entry price. It may be a list."""
    trailing_stop: Any
    """Close a position this far from its best close. It may be a list."""
    max_hold: Any
    """Close a position of this age. It may be a list."""
    cooldown: Any
    """After an exit by stop, profit or age, do not enter that side at this many closes; signal waits until the
    signal has left it. Default: 1."""

class _AccountOptions(TypedDict, total=False):
    cash: Any
    """Starting equity. Default: 100000."""
    commission_bps: Any
    """Commission on the value of each fill. It may be a list. Default: 1."""
    slippage_bps: Any
    """How far each fill's price moves against it: a number, or the name of a column or an input. With bids and asks
    it is half their spread. It may be a list. Default: 2."""
    borrow_bps: Any
    """Yearly cost of holding a short, likewise a number or a name. It may be a list. Default: 0."""
    fee_per_unit: Any
    """A further commission for each share or contract. It may be a list."""
    min_fee: Any
    """The least that this further commission comes to on one fill. It may be a list."""
    impact: Any
    """Further slippage of K x daily volatility x sqrt(size / mean daily volume). It may be a list."""
    max_volume: Any
    """The most of a bar's volume that an order takes. The rest is ordered on later bars. It may be a list."""
    multiplier: Any
    """Trade a future, whose contract gains this much for each point. It may be a list."""
    margin: Any
    """The equity that each contract of a future ties up. It may be a list."""
    risk_free: Any
    """What Sharpe ratios are net of: a yearly fraction such as 0.02, or a file such as FRED's or Kenneth French's.
    Default: 0."""
    cash_rate: Any
    """What cash earns, likewise. Each of the two rates defaults to the other."""
    rate_units: Any
    """What a series of rates holds: yearly-percent, yearly-fraction, percent-per-period or fraction-per-period. It
    may be a list."""
    loan_bps: Any
    """What borrowed cash costs a year above that. Default: 100."""

class _OutputOptions(TypedDict, total=False):
    out: Any
    """The result folder. Default: a new one under results/."""
    no_report: Any
    """Skip report.html and the chart."""

class _ShiftOptions(TypedDict, total=False):
    shifts: Any
    """Also run with this many different refit days, to show how much of the result is luck."""

class _EngineOption(TypedDict, total=False):
    engine: Any
    """backtrader, the compiled ledger, or auto (default): the ledger, compiled for a big job. Results are equal."""

class _BenchmarkOption(TypedDict, total=False):
    benchmark: Any
    """Prices to compare with, from any source of data. Default: buy and hold of the symbols."""

class _StoreOption(TypedDict, total=False):
    store: Any
    """Count trials, and keep a sweep's cells, in this file alone. Default: results/sweep.sqlite."""

class _ForecastOptionsButModel(TypedDict, total=False):
    on: Any
    """What models see: log returns or price. Default: returns."""
    lags: Any
    """A value fixes it; a range lists candidates. 0 is none. Default: ar 1-10; others 5."""
    inputs: Any
    """Series that models see and that are never traded, from any source of data. It may be a list."""
    features: Any
    """What else a model sees, as NAME[:TRANSFORM[:N]] or path.py:name, as in vix:change,volume:zscore:20. Default:
    each input's change. It may be a list."""
    ahead: Any
    """Forecast the log return over this many bars. Default: 1."""
    target: Any
    """What a model learns: return (default), relative to the mean of its date, its rank on that date, or a function
    that labels one symbol's bars, as path.py:name."""
    sample_weight: Any
    """How much each row counts in fitting and selection: inverse-variance, or a function as path.py:name."""
    universe: Any
    """Which symbols may be traded when: a table of symbol, start and end, a table of booleans, or a function of the
    bars as path.py:name."""
    pool: Any
    """Fit one model to the rows of all symbols. The window and the folds count dates."""
    cross_lags: Any
    """Lags of the other symbols' returns for ar, poly and regressors; 0-1 lets selection decide."""
    delay: Any
    """How many of its own periods late an input or another symbol is seen; 0 says that they close together. Default:
    1 with plain dates, else as the times say. It may be a list."""
    degree: Any
    """Degree of poly or trend: a value or a range. Default: 1-3."""
    order: Any
    """ARIMA orders; d may be auto. Default: 0-2,0,0-2 on returns, 0-2,auto,0-2 on price."""
    seasonal: Any
    """ARIMA's seasonal orders, and the bars in a season."""
    search: Any
    """How ARIMA orders are searched: grid (default) or stepwise."""
    params: Any
    """A regressor's grid, simplest first, or the arguments of your predictor, function, estimator or --strategy. It
    may be a list."""
    members: Any
    """An ensemble's models, as in "ar lags=1-4; mean". Default: ar,poly,mean. It may be a list."""
    weighting: Any
    """An ensemble's weights: equal (default), or inverse to each member's out-of-sample error."""
    hedge: Any
    """The hedges that pairs chooses from. Default: static,rolling,random-walk."""
    entry: Any
    """The spread, in standard deviations, at which pairs enters. Default: 2."""
    exit: Any
    """The spread at which it takes its profit. Default: 0.5."""
    stop: Any
    """The spread at which it gives up. Default: 4."""
    select: Any
    """How a candidate is chosen: cv, cv-1se, aic or bic. Default: cv."""
    cv: Any
    """forward, kfold, purged, combinatorial, loo, holdout, random, or a splitter's import path. Default: forward."""
    folds: Any
    """Number of folds, or of random halves. Default: 5."""
    embargo: Any
    """Extra rows that purged folds drop after a test block. Default: 1% of the rows."""
    held_out: Any
    """How many of the --folds each combinatorial split tests on. Default: 2."""
    window: Any
    """Training rows. Default: 1000, or fewer: those before --start, or without it half."""
    expanding: Any
    """Train on all rows so far; --window then only sets the warm-up."""
    refit: Any
    """A number of bars, weekly, monthly, quarterly, never, drift, auto, or a schedule's import path. Default: 21, or
    monthly on bars longer than a day."""
    refit_shift: Any
    """Move the refits after the first by this many bars, or calendar days. Default: 0."""
    start: Any
    """The first bar to be forecast and traded."""
    bars_per_year: Any
    """What volatility and the Sharpe ratio are scaled by. Default: as many as the data has."""
    volatility: Any
    """The forecast of volatility that sizes positions: ewma (default), or garch, which is refitted with the model.
    It may be a list."""
    seed: Any
    """Seeds random splits and randomised models. Default: 0."""
    jobs: Any
    """Cores to use; results never depend on it. Default: all."""

class _CompareOptions(TypedDict, total=False):
    models: Any
    """Names with commas, or with options of their own: "ar lags=1-4; arima order=3,1,1". Default: ar, arima, poly,
    trend and, on returns, mean. naive is always added. It may be a list."""
    horizon: Any
    """Also forecast this far ahead from the first decision alone, with intervals."""

class _CurveOptions(TypedDict, total=False):
    returns: Any
    """log returns, or percent: 100 x the simple return. Default: log."""

class _DiagnoseOptions(TypedDict, total=False):
    on: Any
    """What to study: returns (default) or price; for a pair, price (default), log-price or returns."""
    decomposition: Any
    """How trend, season and remainder combine: additive or multiplicative (default)."""
    period: Any
    """The length of a season. Default: a day of intraday bars, else a year, else a week."""
    max_lag: Any
    """The longest lag of the autocorrelations. Default: 30."""
    bin: Any
    """A pair's coefficients are shared by this many bars. Default: 1."""
    alpha_step: Any
    """The prior mean of alpha's step size. Default: 0.02."""
    beta_step: Any
    """The prior mean of beta's step size. Default: 0.02."""
    max_noise: Any
    """The top of the noise's uniform prior. Default: 20."""
    seed: Any
    """Seeds a pair's sampled paths. Default: 0."""

class _ReturnsOptions(TypedDict, total=False):
    symbols: Any
    """The symbols to take from data that holds several."""
    sheet: Any
    """The one sheet to read from a workbook."""
    since: Any
    """Drop bars before this date or time."""
    until: Any
    """Drop bars after this date or time."""
    columns: Any
    """Name or number the date, time, symbol, open, high, low, close, adj_close, volume, dividend or split column, as
    in date=Tag,close=5. It may be a list."""
    values: Any
    """What the numbers are: simple returns as fractions (returns) or in percent, or prices. Default: returns."""
    date_format: Any
    """day-first, month-first, year-first, republic (of China), or a pattern such as %d/%m/%Y."""
    decimal: Any
    """The decimal mark: a point or a comma."""
    encoding: Any
    """The text files' encoding, such as cp1252 or shift-jis. Default: detected."""
    tz: Any
    """The market's time zone, such as Asia/Tokyo. Times with an offset are converted to it."""
    splits: Any
    """Adjust for a split, as in 2024-10-28=2:1 or SYMBOL@2024-10-28=1:10. A ratio of 1 says that the day's prices
    are real. It may be a list."""
    drop: Any
    """Leave out the bars of a date or time, as in 2024-10-28 or SYMBOL@2024-10-28T14:30. It may be a list."""
    adjusted: Any
    """The prices are already adjusted, so no jump in them is a split."""
    resample: Any
    """Merge into coarser bars, such as 5min, 1h, 1d, 1w or 3mo."""
    interval: Any
    """The bars to fetch by ticker: 1m to 90m, 1h, 4h, 1d (default), 5d, 1wk, 1mo or 3mo."""

class _YardstickOptions(TypedDict, total=False):
    benchmark: Any
    """What to compare with: a source that is read as the data is, a column of the data, or cash. Without one,
    nothing is called an edge. Default: a result folder's own."""
    risk_free: Any
    """What Sharpe ratios and alpha are net of: a yearly fraction such as 0.02, or a file such as FRED's or Kenneth
    French's. Default: 0, or a result folder's own."""
    rate_units: Any
    """What a series of rates holds: yearly-percent, yearly-fraction, percent-per-period or fraction-per-period. It
    may be a list."""
    bars_per_year: Any
    """What volatility, alpha and their ratios are scaled by. Default: as many as the data has."""

class _SweepOptions(TypedDict, total=False):
    grid: Any
    """Vary an option, or params.NAME, over a,b,c or from:to:step. Use ; between values that hold commas, and default
    for an option left unset. It may be a list."""
    samples: Any
    """Run this many cells, drawn from the grid by --seed, instead of all."""
    scheduler: Any
    """A Dask scheduler, as tcp://host:8786. In Python, also a Client."""

class _PaperOptions(TypedDict, total=False):
    broker: Any
    """simulated, or Alpaca's paper API: alpaca. Default: simulated."""
    calendar: Any
    """The exchange, such as XNYS, XLON or 24/7. Default: XNYS for Alpaca and US tickers, 24/7 for ccxt."""
    max_stale: Any
    """How many bars may be overdue before Alpaca is sent no orders. Default: 0."""
    accept_changes: Any
    """Carry on with changed options, code or symbols. Recorded decisions stand."""
    on_event: Any
    """Run this, without a shell, after a step that had orders, fills or trouble. It gets the events as JSON on its
    standard input. The account remembers it."""

class _PollOptions(TypedDict, total=False):
    poll: Any
    """The pause between looks at the data while a bar is due. Downloads back off from it. Default: 60."""
    replay: Any
    """Feed the data at this many bars a second, from --start or for its last 250, and stop."""

class _ForecastOptionsButStop(TypedDict, total=False):
    model: Any
    """ar, arima, poly, trend, naive, mean, ridge, logistic, forest, boosting, ensemble, pairs, or a predictor or
    scikit-learn estimator as module:Name or path.py:Name. Default: ar."""
    on: Any
    """What models see: log returns or price. Default: returns."""
    lags: Any
    """A value fixes it; a range lists candidates. 0 is none. Default: ar 1-10; others 5."""
    inputs: Any
    """Series that models see and that are never traded, from any source of data. It may be a list."""
    features: Any
    """What else a model sees, as NAME[:TRANSFORM[:N]] or path.py:name, as in vix:change,volume:zscore:20. Default:
    each input's change. It may be a list."""
    ahead: Any
    """Forecast the log return over this many bars. Default: 1."""
    target: Any
    """What a model learns: return (default), relative to the mean of its date, its rank on that date, or a function
    that labels one symbol's bars, as path.py:name."""
    sample_weight: Any
    """How much each row counts in fitting and selection: inverse-variance, or a function as path.py:name."""
    universe: Any
    """Which symbols may be traded when: a table of symbol, start and end, a table of booleans, or a function of the
    bars as path.py:name."""
    pool: Any
    """Fit one model to the rows of all symbols. The window and the folds count dates."""
    cross_lags: Any
    """Lags of the other symbols' returns for ar, poly and regressors; 0-1 lets selection decide."""
    delay: Any
    """How many of its own periods late an input or another symbol is seen; 0 says that they close together. Default:
    1 with plain dates, else as the times say. It may be a list."""
    degree: Any
    """Degree of poly or trend: a value or a range. Default: 1-3."""
    order: Any
    """ARIMA orders; d may be auto. Default: 0-2,0,0-2 on returns, 0-2,auto,0-2 on price."""
    seasonal: Any
    """ARIMA's seasonal orders, and the bars in a season."""
    search: Any
    """How ARIMA orders are searched: grid (default) or stepwise."""
    params: Any
    """A regressor's grid, simplest first, or the arguments of your predictor, function, estimator or --strategy. It
    may be a list."""
    members: Any
    """An ensemble's models, as in "ar lags=1-4; mean". Default: ar,poly,mean. It may be a list."""
    weighting: Any
    """An ensemble's weights: equal (default), or inverse to each member's out-of-sample error."""
    hedge: Any
    """The hedges that pairs chooses from. Default: static,rolling,random-walk."""
    entry: Any
    """The spread, in standard deviations, at which pairs enters. Default: 2."""
    exit: Any
    """The spread at which it takes its profit. Default: 0.5."""
    select: Any
    """How a candidate is chosen: cv, cv-1se, aic or bic. Default: cv."""
    cv: Any
    """forward, kfold, purged, combinatorial, loo, holdout, random, or a splitter's import path. Default: forward."""
    folds: Any
    """Number of folds, or of random halves. Default: 5."""
    embargo: Any
    """Extra rows that purged folds drop after a test block. Default: 1% of the rows."""
    held_out: Any
    """How many of the --folds each combinatorial split tests on. Default: 2."""
    window: Any
    """Training rows. Default: 1000, or fewer: those before --start, or without it half."""
    expanding: Any
    """Train on all rows so far; --window then only sets the warm-up."""
    refit: Any
    """A number of bars, weekly, monthly, quarterly, never, drift, auto, or a schedule's import path. Default: 21, or
    monthly on bars longer than a day."""
    refit_shift: Any
    """Move the refits after the first by this many bars, or calendar days. Default: 0."""
    start: Any
    """The first bar to be forecast and traded."""
    bars_per_year: Any
    """What volatility and the Sharpe ratio are scaled by. Default: as many as the data has."""
    volatility: Any
    """The forecast of volatility that sizes positions: ewma (default), or garch, which is refitted with the model.
    It may be a list."""
    seed: Any
    """Seeds random splits and randomised models. Default: 0."""
    jobs: Any
    """Cores to use; results never depend on it. Default: all."""

class Audit(
    _DataOptions,
    _AuditOptions,
    _OwnStrategyOption,
    _SourceOptions,
    _ForecastOptions,
    _SignalOptions,
    _AccountOptions,
    _OutputOptions,
): ...

class Backtest(
    _DataOptions,
    _OwnStrategyOption,
    _SourceOptions,
    _ForecastOptions,
    _SignalOptions,
    _AccountOptions,
    _ShiftOptions,
    _EngineOption,
    _BenchmarkOption,
    _OutputOptions,
    _StoreOption,
): ...

class CheckPredictor(
    _ForecastOptionsButModel,
): ...

class Compare(
    _DataOptions,
    _CompareOptions,
    _ForecastOptions,
    _SignalOptions,
    _AccountOptions,
    _OutputOptions,
    _StoreOption,
): ...

class CrossValidate(
    _DataOptions,
    _ForecastOptions,
    _CurveOptions,
    _OutputOptions,
): ...

class Diagnose(
    _DataOptions,
    _DiagnoseOptions,
    _OutputOptions,
): ...

class Evaluate(
    _ReturnsOptions,
    _YardstickOptions,
    _OutputOptions,
): ...

class ForecastAhead(
    _DataOptions,
    _ForecastOptions,
): ...

class Inspect(
    _DataOptions,
): ...

class LoadBars(
    _DataOptions,
): ...

class Sweep(
    _DataOptions,
    _SweepOptions,
    _OwnStrategyOption,
    _SourceOptions,
    _ForecastOptions,
    _SignalOptions,
    _AccountOptions,
    _BenchmarkOption,
    _OutputOptions,
    _StoreOption,
): ...

class Step(
    _DataOptions,
    _PaperOptions,
    _OwnStrategyOption,
    _SourceOptions,
    _ForecastOptions,
    _SignalOptions,
    _AccountOptions,
): ...

class Run(
    _DataOptions,
    _PaperOptions,
    _PollOptions,
    _OwnStrategyOption,
    _SourceOptions,
    _ForecastOptionsButStop,
    _SignalOptions,
    _AccountOptions,
): ...

class Diff(
    _DataOptions,
    _PaperOptions,
    _OwnStrategyOption,
    _SourceOptions,
    _ForecastOptions,
    _SignalOptions,
    _AccountOptions,
): ...
