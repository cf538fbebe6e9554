"""Plots. Each is a function of a fit that returns a Matplotlib Figure."""

from bayeslin.plots.boundary import plot_decision_boundary
from bayeslin.plots.checks import plot_calibration, plot_residuals
from bayeslin.plots.curves import plot_fit
from bayeslin.plots.forest import plot_forest
from bayeslin.plots.groups import plot_groups
from bayeslin.plots.parameters import plot_compare_map, plot_pair, plot_posterior
from bayeslin.plots.ppc import plot_ppc
from bayeslin.plots.selection import plot_compare, plot_ridge_path
from bayeslin.plots.smooths import plot_smooths
from bayeslin.plots.survival import plot_survival

__all__ = [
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
]
