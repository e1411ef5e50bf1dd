"""Outside splitters: anything with scikit-learn's `split` method.

walkfold run --cv validators/recent_folds.py:RecentFolds
walkfold run --cv validators/recent_folds.py:with_gap
"""

from sklearn.model_selection import TimeSeriesSplit

with_gap = TimeSeriesSplit(n_splits=4, gap=10)


class RecentFolds:
    """Test only on the latest quarter of the window, in `n_splits` blocks. --folds sets `n_splits`."""

    def __init__(self, n_splits=5):
        self.n_splits = n_splits

    def split(self, X):
        quarter = len(X) // 4
        test_size = quarter // self.n_splits
        first_start = len(X) - test_size * self.n_splits
        for start in range(first_start, len(X), test_size):
            train = range(start)
            test = range(start, start + test_size)
            yield train, test
