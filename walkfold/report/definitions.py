"""What a report's terms mean, for a reader who has only the page."""

DEFINITIONS = {
    "Holding": "Owning the symbols at equal weight over the same bars, close to close, free of costs.",
    "CAGR": "Growth per year.",
    "Sharpe": "The mean return per bar, less the risk-free rate, over its standard deviation, scaled to a year.",
    "Sortino": "The same, counting only returns below the risk-free rate as risk.",
    "Max drawdown": "The deepest fall from a peak. Its length runs from that peak to the recovery, or to the end.",
    "Calmar": "CAGR over the size of that drawdown.",
    "Close-to-close edge": "The profit had every order filled, free of costs, at the close on which it was decided.",
    "Gross": "The profit at the prices really available, before any cost.",
    "Break-even": "The commission and slippage per fill, in hundredths of a percent, that would leave no profit.",
    "Round trip": "From flat, or a reversal, to the next. Win rate and profit factor count closed ones, after costs.",
    "Turnover": "Value traded per year, over mean equity.",
    "Exposure": "The mean value of positions, long or short, over equity.",
    "MAE, RMSE": "The mean absolute and the root mean squared error of the forecasts.",
    "Hit rate": "The share of right signs, skipping zero forecasts and zero returns.",
    "p-value": "How often chance alone would give evidence this strong. Below 0.05 counts as evidence here.",
    "Clark-West": "Tests whether the forecasts add anything to a simpler one. Skill needs both of these tests.",
    "Diebold-Mariano": "Tests whether two forecasts differ in accuracy. It is biased against the larger model.",
    "Pesaran-Timmermann": "Tests whether the signs are right more often than chance.",
    "95% interval": "From resampling blocks of the returns. It does not allow for having tried other settings.",
    "Probabilistic Sharpe": "The confidence that the true Sharpe ratio is above zero, allowing for skew and fat tails.",
}
