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
    """Which column is the date, time, symbol, open, high, low, close, adj_close, volume, dividend or split, by name
    or number, as in date=Tag,close=5. It may be a list."""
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
    """Adjust for a split, as in 2024-10-28=2:1 or SYMBOL@2024-10-28=1:10. A ratio of 1 confirms that the day's jump
    is real. It may be a list."""
    drop: Any
    """Leave out the bars of a date or time, as in 2024-10-28 or SYMBOL@2024-10-28T14:30. It may be a list."""
    adjusted: Any
    """The prices are already adjusted for splits, so do not stop at a jump that looks like one."""
    resample: Any
    """Merge into coarser bars, such as 5min, 1h, 1d, 1w or 3mo."""
    interval: Any
    """The length of downloaded bars: 1m to 90m, 1h, 4h, 1d (default), 5d, 1wk, 1mo or 3mo."""

class _AuditOptions(TypedDict, total=False):
    cuts: Any
    """The number of dates at which the future is cut off and altered. Default: 4."""
    prepare: Any
    """Also audit this preprocessing function, which takes and returns a DataFrame of bars, as path.py:name."""

class _OwnStrategyOption(TypedDict, total=False):
    strategy: Any
    """A backtrader strategy to run in place of the model, as path.py, path.py:Name or module:Name."""
    sizer: Any
    """The size of a strategy's orders that name none: fixed:N shares, percent:P of the cash, or path.py:Name."""
    setup: Any
    """A function that gets the Cerebro before the run, to resample or add observers, as path.py:name."""

class _SourceOptions(TypedDict, total=False):
    weights: Any
    """Trade these target weights: a fixed mix such as SPY=0.6,TLT=0.4, a table of dates by symbols, or a function or
    portfolio estimator as path.py:name."""
    forecasts: Any
    """Trade these expected log returns over --ahead bars: a table, or a function as path.py:name."""

class _ForecastOptions(TypedDict, total=False):
    model: Any
    """The forecasting model: ar, arima, poly, trend, naive, mean, ridge, logistic, forest, boosting, ensemble,
    pairs, or a predictor or scikit-learn estimator as module:Name or path.py:Name. Default: ar."""
    on: Any
    """The series to model: returns (log returns) or price. Default: returns."""
    lags: Any
    """How many past values a model sees. Give a range to let selection choose, or 0 for none. Default: 1-10 for ar,
    else 5."""
    inputs: Any
    """Exogenous series, such as the VIX or fundamentals, from any source of data. They are point-in-time, and never
    traded. It may be a list."""
    features: Any
    """What a model sees besides its lags, as NAME[:TRANSFORM[:N]] or path.py:name, such as
    vix:change,volume:zscore:20. Default: each input's change. It may be a list."""
    ahead: Any
    """The forecast horizon: predict the log return over this many bars. Default: 1."""
    target: Any
    """What a model learns: return (default), relative (less the cross-sectional mean), rank (cross-sectional), or
    the labels of a function, as path.py:name."""
    sample_weight: Any
    """Weights for the training rows: inverse-variance, or a function as path.py:name."""
    universe: Any
    """Point-in-time membership, such as an index's: a table of symbol, start and end, a table of booleans, or a
    function as path.py:name."""
    pool: Any
    """Fit one panel model to all symbols. The window and the folds then count dates."""
    cross_lags: Any
    """Add this many lags of the other symbols' returns to ar, poly or a regressor. 0-1 lets selection choose."""
    delay: Any
    """The publication lag of an input or another symbol, in its own periods. Use 0 if they close together. Default:
    1 with plain dates, else as the timestamps show. It may be a list."""
    degree: Any
    """The polynomial degree of poly or trend: a value or a range. Default: 1-3."""
    order: Any
    """ARIMA orders; d may be auto. Default: 0-2,0,0-2 on returns, 0-2,auto,0-2 on price."""
    seasonal: Any
    """ARIMA's seasonal orders, and the bars in a season."""
    search: Any
    """How ARIMA orders are searched: grid (default) or stepwise."""
    params: Any
    """An estimator's hyperparameter grid, simplest first, or the arguments of your own predictor, function or
    --strategy. It may be a list."""
    members: Any
    """An ensemble's models, as in "ar lags=1-4; mean". Default: ar,poly,mean. It may be a list."""
    weighting: Any
    """An ensemble's weights: equal (default), or inverse to each member's out-of-sample error."""
    hedge: Any
    """The estimators of the hedge ratio that pairs chooses from. Default: static,rolling,random-walk."""
    entry: Any
    """The spread's z-score at which a pair is opened. Default: 2."""
    exit: Any
    """The z-score at which a pair takes its profit. Default: 0.5."""
    stop: Any
    """The z-score at which a pair is stopped out. Default: 4."""
    select: Any
    """How hyperparameters are chosen: cv, cv-1se (the one-standard-error rule), aic or bic. Default: cv."""
    cv: Any
    """The cross-validation splitter: forward, kfold, purged, combinatorial, loo, holdout, random, or module:Name.
    Default: forward."""
    folds: Any
    """The number of cross-validation folds, or of random halves. Default: 5."""
    embargo: Any
    """The embargo: extra rows that purged folds drop after each test block. Default: 1% of the rows."""
    held_out: Any
    """How many of the --folds each combinatorial split tests on. Default: 2."""
    window: Any
    """The length of the rolling training window. Default: 1000, but at most the rows before --start or else half of
    them."""
    expanding: Any
    """Use an expanding window of all rows so far. --window then only sets the warm-up."""
    refit: Any
    """When to refit: a number of bars, weekly, monthly, quarterly, never, drift, auto, or a schedule as
    path.py:Name. Default: 21, or monthly on bars longer than a day."""
    refit_shift: Any
    """Shift every refit after the first by this many bars, or by days on a calendar schedule. Default: 0."""
    start: Any
    """The first bar to trade. Earlier bars are for training and warm-up."""
    bars_per_year: Any
    """The annualisation factor for volatility and the Sharpe ratio. Default: inferred from the dates."""
    volatility: Any
    """The volatility forecast that sizes positions: ewma (default), or garch, which is refitted with the model. It
    may be a list."""
    seed: Any
    """The random seed for splits and models. Default: 0."""
    jobs: Any
    """Cores to use; results never depend on it. Default: all."""

class _SignalOptions(TypedDict, total=False):
    signal: Any
    """How a forecast becomes a position: sign, proportional, vol-target, or a function as path.py:name. Default:
    sign."""
    threshold_bps: Any
    """How large a forecast must be to change a position, in basis points. Default: the cost of one fill. It may be a
    list."""
    full_weight_bps: Any
    """The forecast at which the proportional signal is fully invested. Default: 20."""
    target_vol: Any
    """The annual volatility target of the vol-target signal. Default: 0.1, or 10%."""
    target_vol_of: Any
    """Apply the volatility target to the portfolio (default), or to each symbol before it gets its share."""
    fill: Any
    """The price at which orders fill: next-open, next-close, or close, which is the deciding bar's own. Default:
    next-open where opens are real, else next-close."""
    rebalance: Any
    """When to rebalance: a number of bars, weekly or monthly. Default: on every bar."""
    no_trade_band: Any
    """Rebalance a position only once it has drifted by this fraction of its target; none waits for a new target.
    Default: 0.1, or 0 with --rebalance or --weights."""
    patience: Any
    """Close a position after this many bars running with an opposite or missing forecast, or never. Default: 10."""
    long_only: Any
    """Stay flat instead of going short."""
    allocation: Any
    """How symbols share the account: equal, inverse-vol, rank (long the best, short the worst), or a function as
    path.py:name. Default: equal."""
    top: Any
    """How many symbols rank holds on each side. Default: a quarter."""
    max_exposure: Any
    """Cap on gross exposure: longs plus shorts, over equity. --weights are capped only if it is given. Default: 1."""
    max_weight: Any
    """Cap on one symbol's weight: its position's value over equity."""
    max_order: Any
    """Cap on one order's value. What is left is ordered on later bars."""
    drawdown_stop: Any
    """Close everything and halt at this drawdown; 0.2 is 20%."""
    lot: Any
    """The lot size. Default: whole shares, or fractions where a share is over 1% of equity. It may be a list."""
    stop_loss: Any
    """Close a position that has lost this much of its entry price. It may be a list."""
    take_profit: Any
    """Close a position that has gained this much of its entry price. It may be a list."""
    trailing_stop: Any
    """Close a position that has given back this much of its best close. It may be a list."""
    max_hold: Any
    """Close a position after this many bars. It may be a list."""
    cooldown: Any
    """After a stop, profit target or --max-hold, wait this many closes to re-enter that side; signal waits until the
    signal has left it. Default: 1."""

class _AccountOptions(TypedDict, total=False):
    cash: Any
    """Starting equity. Default: 100000."""
    commission_bps: Any
    """Commission, in basis points (0.01%) of each fill's value. It may be a list. Default: 1."""
    slippage_bps: Any
    """Slippage on each fill's price: a number, or the name of a column or an input. With bid and ask prices it is
    half the spread. It may be a list. Default: 2."""
    borrow_bps: Any
    """The annual borrow fee on shorts: a number, or the name of a column or an input. It may be a list. Default: 0."""
    fee_per_unit: Any
    """A fee for each share or contract, on top of the commission. It may be a list."""
    min_fee: Any
    """The minimum of that fee on one fill. It may be a list."""
    impact: Any
    """Square-root market impact: extra slippage of K x daily volatility x sqrt(size / mean daily volume). It may be
    a list."""
    max_volume: Any
    """Cap on an order's share of a bar's volume. The rest is ordered on later bars. It may be a list."""
    multiplier: Any
    """Trade a future with this contract multiplier: the gain for each point. It may be a list."""
    margin: Any
    """The margin for each contract of a future. It may be a list."""
    risk_free: Any
    """The risk-free rate for Sharpe ratios and alpha: an annual fraction such as 0.02, or a file such as FRED's or
    Kenneth French's. Default: 0."""
    cash_rate: Any
    """The interest on cash, given as --risk-free is. Each of the two defaults to the other."""
    rate_units: Any
    """The units of a series of rates: yearly-percent, yearly-fraction, percent-per-period or fraction-per-period. It
    may be a list."""
    loan_bps: Any
    """The annual spread over the cash rate on borrowed cash. Default: 100."""

class _OutputOptions(TypedDict, total=False):
    out: Any
    """The result folder. Default: a new one under results/."""
    no_report: Any
    """Skip report.html and the chart."""

class _ShiftOptions(TypedDict, total=False):
    shifts: Any
    """Also run with this many other refit days, to measure timing luck."""

class _EngineOption(TypedDict, total=False):
    engine: Any
    """What simulates the trading: backtrader, ledger, or auto (default), which compiles the ledger for a big job.
    Results are equal."""

class _BenchmarkOption(TypedDict, total=False):
    benchmark: Any
    """Prices to compare with, from any source of data. Default: buy and hold of the symbols."""

class _StoreOption(TypedDict, total=False):
    store: Any
    """The file that counts trials and caches a sweep's cells. Default: results/sweep.sqlite."""

class _ForecastOptionsButModel(TypedDict, total=False):
    on: Any
    """The series to model: returns (log returns) or price. Default: returns."""
    lags: Any
    """How many past values a model sees. Give a range to let selection choose, or 0 for none. Default: 1-10 for ar,
    else 5."""
    inputs: Any
    """Exogenous series, such as the VIX or fundamentals, from any source of data. They are point-in-time, and never
    traded. It may be a list."""
    features: Any
    """What a model sees besides its lags, as NAME[:TRANSFORM[:N]] or path.py:name, such as
    vix:change,volume:zscore:20. Default: each input's change. It may be a list."""
    ahead: Any
    """The forecast horizon: predict the log return over this many bars. Default: 1."""
    target: Any
    """What a model learns: return (default), relative (less the cross-sectional mean), rank (cross-sectional), or
    the labels of a function, as path.py:name."""
    sample_weight: Any
    """Weights for the training rows: inverse-variance, or a function as path.py:name."""
    universe: Any
    """Point-in-time membership, such as an index's: a table of symbol, start and end, a table of booleans, or a
    function as path.py:name."""
    pool: Any
    """Fit one panel model to all symbols. The window and the folds then count dates."""
    cross_lags: Any
    """Add this many lags of the other symbols' returns to ar, poly or a regressor. 0-1 lets selection choose."""
    delay: Any
    """The publication lag of an input or another symbol, in its own periods. Use 0 if they close together. Default:
    1 with plain dates, else as the timestamps show. It may be a list."""
    degree: Any
    """The polynomial degree of poly or trend: a value or a range. Default: 1-3."""
    order: Any
    """ARIMA orders; d may be auto. Default: 0-2,0,0-2 on returns, 0-2,auto,0-2 on price."""
    seasonal: Any
    """ARIMA's seasonal orders, and the bars in a season."""
    search: Any
    """How ARIMA orders are searched: grid (default) or stepwise."""
    params: Any
    """An estimator's hyperparameter grid, simplest first, or the arguments of your own predictor, function or
    --strategy. It may be a list."""
    members: Any
    """An ensemble's models, as in "ar lags=1-4; mean". Default: ar,poly,mean. It may be a list."""
    weighting: Any
    """An ensemble's weights: equal (default), or inverse to each member's out-of-sample error."""
    hedge: Any
    """The estimators of the hedge ratio that pairs chooses from. Default: static,rolling,random-walk."""
    entry: Any
    """The spread's z-score at which a pair is opened. Default: 2."""
    exit: Any
    """The z-score at which a pair takes its profit. Default: 0.5."""
    stop: Any
    """The z-score at which a pair is stopped out. Default: 4."""
    select: Any
    """How hyperparameters are chosen: cv, cv-1se (the one-standard-error rule), aic or bic. Default: cv."""
    cv: Any
    """The cross-validation splitter: forward, kfold, purged, combinatorial, loo, holdout, random, or module:Name.
    Default: forward."""
    folds: Any
    """The number of cross-validation folds, or of random halves. Default: 5."""
    embargo: Any
    """The embargo: extra rows that purged folds drop after each test block. Default: 1% of the rows."""
    held_out: Any
    """How many of the --folds each combinatorial split tests on. Default: 2."""
    window: Any
    """The length of the rolling training window. Default: 1000, but at most the rows before --start or else half of
    them."""
    expanding: Any
    """Use an expanding window of all rows so far. --window then only sets the warm-up."""
    refit: Any
    """When to refit: a number of bars, weekly, monthly, quarterly, never, drift, auto, or a schedule as
    path.py:Name. Default: 21, or monthly on bars longer than a day."""
    refit_shift: Any
    """Shift every refit after the first by this many bars, or by days on a calendar schedule. Default: 0."""
    start: Any
    """The first bar to trade. Earlier bars are for training and warm-up."""
    bars_per_year: Any
    """The annualisation factor for volatility and the Sharpe ratio. Default: inferred from the dates."""
    volatility: Any
    """The volatility forecast that sizes positions: ewma (default), or garch, which is refitted with the model. It
    may be a list."""
    seed: Any
    """The random seed for splits and models. Default: 0."""
    jobs: Any
    """Cores to use; results never depend on it. Default: all."""

class _CompareOptions(TypedDict, total=False):
    models: Any
    """The models to compare: names with commas, or with options, as in "ar lags=1-4; arima order=3,1,1". Default:
    ar, arima, poly, trend and, on returns, mean. naive is always added. It may be a list."""
    horizon: Any
    """Also make one forecast of this many bars from the first decision, with intervals."""

class _CurveOptions(TypedDict, total=False):
    returns: Any
    """The units of returns: log, or percent (100 x the simple return). Default: log."""

class _DiagnoseOptions(TypedDict, total=False):
    on: Any
    """What to study: returns (default) or price; for a pair, price (default), log-price or returns."""
    decomposition: Any
    """The seasonal decomposition: additive or multiplicative (default)."""
    period: Any
    """The length of a season. Default: a day of intraday bars, else a year, else a week."""
    max_lag: Any
    """The longest lag of the autocorrelations. Default: 30."""
    bin: Any
    """The number of bars over which a pair's coefficients are constant. Default: 1."""
    alpha_step: Any
    """The prior mean of alpha's step size. Default: 0.02."""
    beta_step: Any
    """The prior mean of beta's step size. Default: 0.02."""
    max_noise: Any
    """The upper bound of the uniform prior on the noise. Default: 20."""
    seed: Any
    """The random seed for a pair's posterior draws. Default: 0."""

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
    """Which column is the date, time, symbol, open, high, low, close, adj_close, volume, dividend or split, by name
    or number, as in date=Tag,close=5. It may be a list."""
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
    """Adjust for a split, as in 2024-10-28=2:1 or SYMBOL@2024-10-28=1:10. A ratio of 1 confirms that the day's jump
    is real. It may be a list."""
    drop: Any
    """Leave out the bars of a date or time, as in 2024-10-28 or SYMBOL@2024-10-28T14:30. It may be a list."""
    adjusted: Any
    """The prices are already adjusted for splits, so do not stop at a jump that looks like one."""
    resample: Any
    """Merge into coarser bars, such as 5min, 1h, 1d, 1w or 3mo."""
    interval: Any
    """The length of downloaded bars: 1m to 90m, 1h, 4h, 1d (default), 5d, 1wk, 1mo or 3mo."""

class _YardstickOptions(TypedDict, total=False):
    benchmark: Any
    """What to compare with: a source that is read as the data is, a column of the data, or cash. Without one,
    nothing is called an edge. Default: a result folder's own."""
    risk_free: Any
    """What Sharpe ratios and alpha are net of: a yearly fraction such as 0.02, or a file such as FRED's or Kenneth
    French's. Default: 0, or a result folder's own."""
    rate_units: Any
    """The units of a series of rates: yearly-percent, yearly-fraction, percent-per-period or fraction-per-period. It
    may be a list."""
    bars_per_year: Any
    """What volatility, alpha and their ratios are scaled by. Default: as many as the data has."""

class _SweepOptions(TypedDict, total=False):
    grid: Any
    """Vary an option, or params.NAME, over a,b,c or from:to:step. Use ; between values that hold commas, and default
    for an option left unset. It may be a list."""
    samples: Any
    """Random search: run this many cells, drawn from the grid by --seed."""
    scheduler: Any
    """A Dask scheduler, as tcp://host:8786. In Python, also a Client."""

class _PaperOptions(TypedDict, total=False):
    broker: Any
    """Who fills the orders: simulated, or alpaca for Alpaca's paper API. Default: simulated."""
    calendar: Any
    """The exchange calendar, such as XNYS, XLON or 24/7. Default: XNYS for Alpaca and US tickers, 24/7 for ccxt."""
    max_stale: Any
    """Send no orders to Alpaca while more than this many bars are overdue. Default: 0."""
    accept_changes: Any
    """Continue the account with changed options, code or symbols. Past decisions are kept."""
    on_event: Any
    """Run this, without a shell, after a step that had orders, fills or trouble. It gets the events as JSON on its
    standard input. The account remembers it."""

class _PollOptions(TypedDict, total=False):
    poll: Any
    """The polling interval while a bar is due. Downloads back off from it. Default: 60."""
    replay: Any
    """Replay the data at this many bars a second, from --start or for its last 250 bars."""

class _ForecastOptionsButStop(TypedDict, total=False):
    model: Any
    """The forecasting model: ar, arima, poly, trend, naive, mean, ridge, logistic, forest, boosting, ensemble,
    pairs, or a predictor or scikit-learn estimator as module:Name or path.py:Name. Default: ar."""
    on: Any
    """The series to model: returns (log returns) or price. Default: returns."""
    lags: Any
    """How many past values a model sees. Give a range to let selection choose, or 0 for none. Default: 1-10 for ar,
    else 5."""
    inputs: Any
    """Exogenous series, such as the VIX or fundamentals, from any source of data. They are point-in-time, and never
    traded. It may be a list."""
    features: Any
    """What a model sees besides its lags, as NAME[:TRANSFORM[:N]] or path.py:name, such as
    vix:change,volume:zscore:20. Default: each input's change. It may be a list."""
    ahead: Any
    """The forecast horizon: predict the log return over this many bars. Default: 1."""
    target: Any
    """What a model learns: return (default), relative (less the cross-sectional mean), rank (cross-sectional), or
    the labels of a function, as path.py:name."""
    sample_weight: Any
    """Weights for the training rows: inverse-variance, or a function as path.py:name."""
    universe: Any
    """Point-in-time membership, such as an index's: a table of symbol, start and end, a table of booleans, or a
    function as path.py:name."""
    pool: Any
    """Fit one panel model to all symbols. The window and the folds then count dates."""
    cross_lags: Any
    """Add this many lags of the other symbols' returns to ar, poly or a regressor. 0-1 lets selection choose."""
    delay: Any
    """The publication lag of an input or another symbol, in its own periods. Use 0 if they close together. Default:
    1 with plain dates, else as the timestamps show. It may be a list."""
    degree: Any
    """The polynomial degree of poly or trend: a value or a range. Default: 1-3."""
    order: Any
    """ARIMA orders; d may be auto. Default: 0-2,0,0-2 on returns, 0-2,auto,0-2 on price."""
    seasonal: Any
    """ARIMA's seasonal orders, and the bars in a season."""
    search: Any
    """How ARIMA orders are searched: grid (default) or stepwise."""
    params: Any
    """An estimator's hyperparameter grid, simplest first, or the arguments of your own predictor, function or
    --strategy. It may be a list."""
    members: Any
    """An ensemble's models, as in "ar lags=1-4; mean". Default: ar,poly,mean. It may be a list."""
    weighting: Any
    """An ensemble's weights: equal (default), or inverse to each member's out-of-sample error."""
    hedge: Any
    """The estimators of the hedge ratio that pairs chooses from. Default: static,rolling,random-walk."""
    entry: Any
    """The spread's z-score at which a pair is opened. Default: 2."""
    exit: Any
    """The z-score at which a pair takes its profit. Default: 0.5."""
    select: Any
    """How hyperparameters are chosen: cv, cv-1se (the one-standard-error rule), aic or bic. Default: cv."""
    cv: Any
    """The cross-validation splitter: forward, kfold, purged, combinatorial, loo, holdout, random, or module:Name.
    Default: forward."""
    folds: Any
    """The number of cross-validation folds, or of random halves. Default: 5."""
    embargo: Any
    """The embargo: extra rows that purged folds drop after each test block. Default: 1% of the rows."""
    held_out: Any
    """How many of the --folds each combinatorial split tests on. Default: 2."""
    window: Any
    """The length of the rolling training window. Default: 1000, but at most the rows before --start or else half of
    them."""
    expanding: Any
    """Use an expanding window of all rows so far. --window then only sets the warm-up."""
    refit: Any
    """When to refit: a number of bars, weekly, monthly, quarterly, never, drift, auto, or a schedule as
    path.py:Name. Default: 21, or monthly on bars longer than a day."""
    refit_shift: Any
    """Shift every refit after the first by this many bars, or by days on a calendar schedule. Default: 0."""
    start: Any
    """The first bar to trade. Earlier bars are for training and warm-up."""
    bars_per_year: Any
    """The annualisation factor for volatility and the Sharpe ratio. Default: inferred from the dates."""
    volatility: Any
    """The volatility forecast that sizes positions: ewma (default), or garch, which is refitted with the model. It
    may be a list."""
    seed: Any
    """The random seed for splits and models. Default: 0."""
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
