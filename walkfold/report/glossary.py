"""The terms that pages use, and what they mean. Each page ends with those that it uses."""

import re
from collections.abc import Mapping

# A term is used where one of the names in its key appears, in any case. A hyphen and a space count alike.
GLOSSARY = {
    "ACF": "The autocorrelation function: the correlation of a series with itself some bars earlier, by lag.",
    "ADF": "The augmented Dickey-Fuller test. A low p-value speaks against a unit root, and so for stationarity.",
    "Alpha": "The yearly return that is left after beta times the benchmark's, both less the risk-free rate.",
    "Appraisal ratio": "Alpha over the yearly volatility that beta leaves. 0.5 or more is an edge worth having.",
    "Autocorrelation": "The correlation of a series with its own earlier values. Market returns have almost none.",
    "Base rate": "A forecast that gives a rise the share that rises had in the training rows.",
    "Benchmark, buy and hold": "Unless another is named, the symbols held at equal weight, free of costs.",
    "Beta": "How far the return moves with the benchmark's: 1 is in step, 0 is unrelated and -1 is opposite.",
    "Borrow": "The fee for borrowing what is sold short.",
    "Bps": "Basis points: hundredths of a percent.",
    "Break-even": "The commission and slippage per fill that would leave no profit.",
    "CAGR": "The compound annual growth rate, by calendar years.",
    "Calmar": "CAGR over the size of the maximum drawdown.",
    "Candidate": "One setting of a model, such as a number of lags. Each refit chooses among them.",
    "Cell": "One combination of the values in a sweep's grid.",
    "Clark-West": "Tests whether the forecasts add anything to a simpler one. Skill needs both such tests, and timing.",
    "Cointegrated, Engle-Granger": "Two prices are cointegrated if a fixed mix of them is stationary. A low "
    "Engle-Granger p-value speaks for that.",
    "Confidence set, in set": "The models whose errors cannot be told from those of the most accurate, at 5%.",
    "Cross-validation": "Fitting on some rows and scoring on others. Each such division is a split, or fold.",
    "Deciding close": "The close on which an order was decided. A real order fills later, at another price.",
    "Deflated Sharpe": "The confidence that the best Sharpe ratio is above the best that luck gives as many trials.",
    "Diebold-Mariano, DM p": "Tests whether two forecasts differ in accuracy. It is biased against the larger model.",
    "Drawdown": "The fall from the highest equity so far. Its duration is the bars from that peak to the recovery.",
    "Edge": "A profit whose alpha is more than luck would give, allowing for every trial.",
    "Effective trials": "The number of independent trials that would give luck the same chance. Alike ones count less.",
    "Exposure": "The mean value of positions, long or short, over equity.",
    "Fill": "The execution of an order.",
    "Flexibility": "How much a model can adapt to its training rows: more lags, a higher degree, a weaker penalty.",
    "Forecast interval": "A range about each forecast, from the size and spread of the model's earlier errors.",
    "From fill to fill": "The return that a position really holds. Skill that misses it cannot be traded.",
    "Gross": "The profit at the prices really available, before any cost.",
    "Hedge": "The value of a pair's second symbol that is held against 1 of the first.",
    "Historical mean": "The mean return of the training window, as a forecast. Most models fail to beat it.",
    "Hit rate, hits": "The share of right signs, skipping zero forecasts and zero returns.",
    "Importance": "How much a model's loss on rows that it never saw rises when one term is shuffled.",
    "Information ratio": "The mean return over that of the benchmark, divided by how much it varies, for a year.",
    "KPSS": "The Kwiatkowski-Phillips-Schmidt-Shin test. A low p-value speaks against stationarity.",
    "Lag": "An earlier value of a series. Lag 1 is the one before the value that is forecast.",
    "Ljung-Box": "Tests whether the autocorrelations up to a lag are all zero. On squares, it tests volatility.",
    "Log loss": "A classifier's error: the mean of minus the log of the probability that it gave to what happened.",
    "Log return": "The natural logarithm of a close over an earlier one.",
    "Look-ahead, looks ahead": "A decision that depends on data from after it was made.",
    "MAE, RMSE": "The mean absolute error and the root mean squared error of the forecasts.",
    "Minimum track record": "The years that it would take to show that the best Sharpe ratio is above that of luck.",
    "Neighbours": "The cells next to the best in the grid. If they do far worse, the best is a lone peak.",
    "No change, naive": "The forecast that the price stays where it is.",
    "Non-determinism": "Two runs on the same data and options that give different results.",
    "Out-of-sample R2": "The share of squared error that the forecasts save, against the historical mean return.",
    "PACF": "The partial autocorrelation function: what each lag adds to the shorter ones.",
    "Pesaran-Timmermann": "Tests whether the signs are right more often than chance.",
    "Picking": "Tests whether the symbols with the higher forecasts on a date do better than the rest.",
    "Posterior": "What the data and the priors together say of a number. It lies in the credible band with 95%.",
    "Probabilistic Sharpe": "The confidence that the true Sharpe ratio is above zero, allowing for skew and fat tails.",
    "Probability of overfitting": "How often the best on half of the bars is below the median on the other half. "
    "50% is what pure luck gives.",
    "Profit factor": "The net gains of the closed round trips that won, over the net losses of those that lost.",
    "p-value, p": "How often chance alone would give evidence this strong. The lower, the stronger.",
    "Random-walk regression": "A regression whose intercept and slope may each take a small step on every bar.",
    "Rank IC": "The correlation, on a date, of the symbols' ranks by forecast and by outcome; the mean of all dates.",
    "Realised, unrealised": "The gross profit on what has been closed, and on what is still held.",
    "Refit": "Choosing and fitting the model again, on a window of the past alone.",
    "Round trip": "A position from flat, or a reversal, to the next. A pair's two legs count as one.",
    "Season, remainder": "The mean pattern that repeats in each period, and what is left after it and the trend.",
    "Sharpe": "The mean return per bar, less the risk-free rate, over its standard deviation, scaled to a year.",
    "Slippage": "How far a fill's price is moved against it, for the bid and ask.",
    "Sortino": "Like the Sharpe ratio, but only returns below the risk-free rate count as risk.",
    "SPA": "Hansen's test of superior predictive ability. A low p-value says that some trial beats a yardstick.",
    "Stationary, unit root": "A stationary series keeps returning to one mean. One with a unit root wanders as a "
    "random walk does, and needs differencing.",
    "Std": "The standard deviation. That of a mean is its standard error.",
    "Timing": "Tests whether the forecasts rise and fall with the outcomes, as a lucky constant does not.",
    "Trial": "A distinct setting that was tried on these prices. The more trials, the better luck alone looks.",
    "Turnover": "Value traded per year, over mean equity.",
    "Volatility": "The standard deviation of returns. As a figure, it is scaled to a year.",
    "Walk-forward": "Each choice is made on the bars before it, and scored on those after.",
    "Win rate": "The share of closed round trips that made money after costs.",
    "95% interval": "The range that holds the true value with 95% confidence. It does not allow for other trials.",
}


def definitions_for(text: str, meanings: Mapping[str, str]) -> dict[str, str]:
    """Define the terms that a text uses, in the glossary's order. `meanings` take the place of the glossary's own."""
    text = text.lower().replace("-", " ")
    glossary = {**GLOSSARY, **meanings}
    return {term: meaning for term, meaning in glossary.items() if re.search(_pattern(term), text)}


def _pattern(term: str) -> str:
    """Match any of a term's names as a whole word, with the usual endings."""
    names = term.lower().replace("-", " ").split(", ")
    return rf"\b(?:{'|'.join(map(re.escape, names))})(?:s|ed)?(?![a-z])"
