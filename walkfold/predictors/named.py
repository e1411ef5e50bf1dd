"""The estimators that have short names, each with the grid that cross-validation chooses from, simplest first."""

from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeRegressor

from walkfold.utils.arrays import Floats


class _Trees(RegressorMixin, BaseEstimator):
    """A weighted sum of scikit-learn's trees, each grown on a random half of the rows.

    A run makes thousands of small fits, most of whose time scikit-learn's own ensembles spend on checking arguments.
    """

    n_estimators: int
    max_depth: int
    min_samples_leaf: int
    random_state: int | None

    def _grow(self, X: Any, y: Floats, weights: Floats | None, learning_rate: float | None, max_features: Any) -> Self:
        """With a `learning_rate`, boost: fit each tree to the residuals so far. Without one, average the trees."""
        X = np.asarray(X, dtype=np.float32)
        random = np.random.RandomState(self.random_state)
        self.start_ = float(np.average(y, weights=weights))
        self.weight_ = learning_rate or 1 / self.n_estimators
        self.trees_ = []
        residuals = y - self.start_
        half = (len(y) + 1) // 2
        limits = {"max_depth": self.max_depth, "min_samples_leaf": self.min_samples_leaf, "max_features": max_features}
        for number in range(self.n_estimators):
            rows = random.permutation(len(y))[:half]
            # Every tree has the same parameters, so checking the first one's is enough.
            with config_context(skip_parameter_validation=number > 0):
                tree = DecisionTreeRegressor(**limits, random_state=random)
                tree.fit(X[rows], residuals[rows], None if weights is None else weights[rows], check_input=False)
            self.trees_.append(tree.tree_)
            if learning_rate:
                residuals = residuals - learning_rate * tree.tree_.predict(X)[:, 0]
        return self

    def predict(self, X: Any) -> Floats:
        X = np.asarray(X, dtype=np.float32)
        return np.asarray(self.start_ + self.weight_ * sum(tree.predict(X)[:, 0] for tree in self.trees_))


class _Forest(_Trees):
    """Breiman's random forest: the mean of trees whose every split sees a random share of the features."""

    def __init__(
        self,
        n_estimators: int = 30,
        max_depth: int = 4,
        min_samples_leaf: int = 20,
        max_features: Any = 0.34,
        random_state: int | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.random_state = random_state

    def fit(self, X: Any, y: Floats, sample_weight: Floats | None = None) -> Self:
        return self._grow(X, y, sample_weight, learning_rate=None, max_features=self.max_features)


class _Boosting(_Trees):
    """Friedman's stochastic gradient boosting: each tree is grown on what the earlier ones leave of the target."""

    def __init__(
        self,
        n_estimators: int = 20,
        max_depth: int = 2,
        min_samples_leaf: int = 20,
        learning_rate: float = 0.1,
        random_state: int | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.learning_rate = learning_rate
        self.random_state = random_state

    def fit(self, X: Any, y: Floats, sample_weight: Floats | None = None) -> Self:
        return self._grow(X, y, sample_weight, learning_rate=self.learning_rate, max_features=None)


class _Logistic(LogisticRegression):
    """Takes `C` in every version of scikit-learn. From 1.10 on it wants the inverse, as `alpha`."""

    def set_params(self, **params: Any) -> Any:
        if hasattr(self, "alpha") and isinstance(params.get("C"), Real) and params["C"] > 0:
            params["alpha"] = 1 / params.pop("C")
        return super().set_params(**params)


NAMED: dict[str, tuple[Any, dict[str, list[Any]]]] = {
    "ridge": (Ridge, {"alpha": [10_000, 1000, 100, 1]}),
    "logistic": (_Logistic, {"C": [0.001, 0.01, 1]}),
    "forest": (_Forest, {"max_depth": [1, 2, 4]}),
    "boosting": (_Boosting, {"n_estimators": [3, 10, 30]}),
}
