"""Bayesian linear models: the MAP and the full posterior, side by side and fast."""

# ruff: noqa: F403, F405  (the plots are imported at first use)

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bayeslin.core.answers import Evidence
from bayeslin.errors import BayeslinError, BayeslinWarning
from bayeslin.models.discriminants import (
    LeastSquaresClassifier,
    Perceptron,
    SupportVectorClassifier,
)
from bayeslin.models.generative.classifier import GaussianClassifier
from bayeslin.models.glm.glm import GLM
from bayeslin.models.glm.regressions import LinearRegression, LogisticRegression, SoftmaxRegression
from bayeslin.models.glm.ridge import ridge_path
from bayeslin.models.loading import load
from bayeslin.priors.values import (
    LKJ,
    Beta,
    Cauchy,
    Dirichlet,
    Exponential,
    Flat,
    Gamma,
    HalfCauchy,
    HalfFlat,
    HalfNormal,
    HalfStudentT,
    Horseshoe,
    Laplace,
    LogNormal,
    Normal,
    NormalWishart,
    Ridge,
    StudentT,
)
from bayeslin.results.compare import compare, compare_map
from bayeslin.results.draws import describe
from bayeslin.results.effects import effects
from bayeslin.results.grid import grid
from bayeslin.results.means import means
from bayeslin.results.paper import table
from bayeslin.results.point import PointFit
from bayeslin.results.posterior import PosteriorFit

if TYPE_CHECKING:
    from bayeslin.plots import *

__version__ = "0.2.0"
__all__ = [
    "GLM",
    "LKJ",
    "BayeslinError",
    "BayeslinWarning",
    "Beta",
    "Cauchy",
    "Dirichlet",
    "Evidence",
    "Exponential",
    "Flat",
    "Gamma",
    "GaussianClassifier",
    "HalfCauchy",
    "HalfFlat",
    "HalfNormal",
    "HalfStudentT",
    "Horseshoe",
    "Laplace",
    "LeastSquaresClassifier",
    "LinearRegression",
    "LogNormal",
    "LogisticRegression",
    "Normal",
    "NormalWishart",
    "Perceptron",
    "PointFit",
    "PosteriorFit",
    "Ridge",
    "SoftmaxRegression",
    "StudentT",
    "SupportVectorClassifier",
    "compare",
    "compare_map",
    "describe",
    "effects",
    "grid",
    "load",
    "means",
    "plot_calibration",
    "plot_compare",
    "plot_compare_map",
    "plot_decision_boundary",
    "plot_fit",
    "plot_forest",
    "plot_groups",
    "plot_pair",
    "plot_posterior",
    "plot_ppc",
    "plot_residuals",
    "plot_ridge_path",
    "plot_smooths",
    "plot_survival",
    "ridge_path",
    "table",
]


def __getattr__(name: str) -> Any:
    """Import the plots, and with them Matplotlib, at first use."""
    if name in __all__:
        return getattr(import_module("bayeslin.plots"), name)
    raise AttributeError(f"module 'bayeslin' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
