"""An allocation of your own: long and short the same amount within each sector.

The data, or one of the inputs, needs a column called `sector`. Run it with
`walkfold run feeds/simulated.py:stocks --allocation strategies/sector_neutral.py:sector_neutral --rebalance monthly`.
"""


def sector_neutral(view):
    """Weight each symbol by how far its forecast is from its sector's mean. The positions add up to the account."""
    forecasts = view.forecasts.dropna()
    relative = forecasts - forecasts.groupby(view.columns["sector"]).transform("mean")
    return relative / relative.abs().sum()
