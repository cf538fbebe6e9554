"""Thin scikit-learn estimators, for pipelines and grid searches."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from bayeslin.errors import BayeslinError
from bayeslin.models.glm.glm import GLM
from bayeslin.numerics.rows import Array
from bayeslin.priors.values import Ridge
from bayeslin.results.passes import map_rows


def _index(X: Any) -> pd.Index | None:
    return X.index if isinstance(X, pd.DataFrame) else None


class _Estimator(BaseEstimator):
    """Fits a `GLM` to arrays. The fit itself is ``fit_``."""

    def _fit(self, X: Array, y: Array, index: Any, sample_weight: Any, **options: Any) -> None:
        if len(X) < 2:
            raise BayeslinError("Default priors cannot be scaled to 1 sample.")
        weights = _check_sample_weight(sample_weight, X, ensure_non_negative=True)
        options |= {name: getattr(self, name) for name in ("prior", "alpha", "intercept_prior")}
        if self.prior is None and self.alpha is None:
            options["prior"] = Ridge()
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(X.shape[1])])

        def build(X: Array, y: Array, weights: Any, index: Any = None) -> GLM:
            table = pd.DataFrame(X, index, names, copy=False)
            return GLM.from_arrays(table, y, self.fit_intercept, weights=weights, **options)

        model = build(X, y, None if sample_weight is None else weights, index)
        if self.method == "map":
            self.fit_: Any = model.find_MAP()
        else:
            seed = self.random_state
            seed = seed.randint(2**31) if isinstance(seed, np.random.RandomState) else seed
            # Merged and sorted, repeated rows and their weights give the very same draws.
            rows, which = np.unique(np.c_[X, y][weights > 0], axis=0, return_inverse=True)
            merged = build(rows[:, :-1], rows[:, -1], np.bincount(which, weights[weights > 0]))
            self.fit_ = merged.sample(self.draws, self.chains, self.method, seed, progressbar=False)
            self.fit_.model = model  # the same posterior, with the rows as they were given
        w = self.fit_.values["w"].mean(axis=0).T
        self.coef_ = w[..., int(self.fit_intercept) :]
        self.intercept_ = w[..., 0] * self.fit_intercept

    def _rows(self, X: Any) -> Any:
        check_is_fitted(self)
        design = self.fit_.model.data.design
        X = validate_data(self, X, reset=False, dtype=float)
        return design.encode(design.read(X, design.predictors, {}), response=False)

    def _mean(self, X: Any) -> Array:
        rows = self._rows(X)
        return self.fit_.summariser("mean", None)(rows)[..., 0]


class BayesianRegressor(RegressorMixin, _Estimator):
    """Bayesian regression as a scikit-learn estimator.

    Parameters
    ----------
    family, prior, alpha, intercept_prior, family_priors
        See `GLM`. With neither ``prior`` nor ``alpha`` the prior is `Ridge`, which serves
        prediction; ``prior={}`` gives `GLM`'s default. ``alpha`` is a precision, not a penalty.
    fit_intercept : bool
    method : str
        ``"map"``, or a method of `GLM.sample`, in which case ``coef_`` is the posterior mean.
    draws, chains, random_state
        For sampling.

    Examples
    --------
    >>> from bayeslin.sklearn import BayesianRegressor
    >>> X, y = penguins[["flipper_length_mm"]], penguins["body_mass_g"]
    >>> round(BayesianRegressor().fit(X, y).score(X, y), 2)
    0.76
    """

    def __init__(
        self,
        family: str = "gaussian",
        *,
        prior: Any = None,
        alpha: Any = None,
        intercept_prior: Any = None,
        family_priors: Any = None,
        fit_intercept: bool = True,
        method: str = "auto",
        draws: int = 1000,
        chains: int = 4,
        random_state: Any = None,
    ) -> None:
        self.family, self.family_priors = family, family_priors
        self.prior, self.alpha, self.intercept_prior = prior, alpha, intercept_prior
        self.fit_intercept, self.method = fit_intercept, method
        self.draws, self.chains, self.random_state = draws, chains, random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit. ``sample_weight`` holds frequency weights."""
        index, (X, y) = _index(X), validate_data(self, X, y, y_numeric=True, dtype=float)
        self._fit(X, y, index, sample_weight, family=self.family, family_priors=self.family_priors)
        return self

    def predict(self, X: Any, return_std: bool = False) -> Array | tuple[Array, Array]:
        """Return the posterior mean and, on request, a new observation's standard deviation.

        Under ``method="map"`` that is the noise's alone.
        """
        if not return_std:
            return self._mean(X)
        rows, outcomes = self._rows(X), self.fit_.outcomes

        def variance(some: Any) -> Array:
            return outcomes.variance(some).mean(axis=1) + outcomes.mean(some).var(axis=1)

        return self._mean(X), np.sqrt(map_rows(variance, rows, self.fit_.width))


class BayesianClassifier(ClassifierMixin, _Estimator):
    """Bayesian logistic or, for more than two classes, softmax regression.

    The parameters are those of `BayesianRegressor`. With ``intercept_prior=bl.Flat()`` and
    ``method="map"``, it is scikit-learn's ``LogisticRegression(C=1 / alpha)``.
    """

    def __init__(
        self,
        *,
        prior: Any = None,
        alpha: Any = None,
        intercept_prior: Any = None,
        fit_intercept: bool = True,
        method: str = "auto",
        draws: int = 1000,
        chains: int = 4,
        random_state: Any = None,
    ) -> None:
        self.prior, self.alpha, self.intercept_prior = prior, alpha, intercept_prior
        self.fit_intercept, self.method = fit_intercept, method
        self.draws, self.chains, self.random_state = draws, chains, random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit. ``sample_weight`` holds frequency weights."""
        index, (X, y) = _index(X), validate_data(self, X, y, dtype=float)
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise BayeslinError("A classifier needs two classes, and y has one class.")
        self._fit(
            X,
            codes,
            index,
            sample_weight,
            family="bernoulli" if len(classes) == 2 else "categorical",
        )
        self.classes_ = classes[self.fit_.model.labels]
        self.coef_, self.intercept_ = np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_)
        return self

    def predict_proba(self, X: Any) -> Array:
        """Return each class's posterior predictive probability."""
        mean = self._mean(X)
        return mean if mean.ndim == 2 else np.column_stack([1 - mean, mean])

    def predict(self, X: Any) -> Array:
        """Return the most probable class."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]
