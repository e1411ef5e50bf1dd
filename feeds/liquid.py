"""A universe of your own.

Run it with `walkfold run feeds/simulated.py:stocks --pool --universe feeds/liquid.py:most_traded`.
"""


def most_traded(bars, count=6):
    """Choose the symbols with the most value traded over each month, for the month that follows."""
    value = (bars["close"] * bars["volume"]).resample("ME").sum(min_count=1)
    return value.rank(axis=1, ascending=False) <= count
