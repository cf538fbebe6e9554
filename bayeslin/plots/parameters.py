"""The parameters: their densities and intervals, and where the MAP stands among them."""

from collections.abc import Sequence
from itertools import chain, combinations
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.special import ndtri

from bayeslin.errors import BayeslinError, listed, unused
from bayeslin.numerics.rows import Array
from bayeslin.plots import style
from bayeslin.plots.shown import mode_of
from bayeslin.results.compare import compare_map, require_posterior
from bayeslin.results.fit import Fit
from bayeslin.results.intervals import Interval
from bayeslin.results.posterior import PosteriorFit

type Names = str | Sequence[str] | None


def chosen_names(fit: Fit, var_names: Names, coefs: Names) -> list[str]:
    """Name the parameters to show."""
    return list(_chosen(fit, var_names, coefs))


def _chosen(fit: Fit, var_names: Names, coefs: Names) -> pd.DataFrame:
    """Return the draws to show. By default the precision and the covariances are left out."""
    if var_names is None:
        var_names = (
            list(fit.model.weights)
            if coefs is not None
            else [f"~{v}" for v in fit.variables() if v in ("beta", "cov", "slab_precision")]
        )
    chosen = fit.chosen(var_names)
    if coefs is not None:
        names, valid = [coefs] if isinstance(coefs, str) else list(coefs), fit.weights_by_name()
        if (unknown := [name for name in names if name not in valid]) or not names:
            raise BayeslinError(
                f"coefs has {listed(unknown)}; the model has {listed(sorted(valid), 20)}."
            )
        weights = set(fit.chosen(list(fit.model.weights)))
        chosen = [
            *(name for name in chain(*(valid[name] for name in names)) if name in weights),
            *(name for name in chosen if name not in weights),
        ]
    draws = fit.flat(chosen)
    return draws.loc[:, draws.nunique() > 1] if fit.size > 1 else draws


def density(draws: Array) -> tuple[Array, Array]:
    """Return ArviZ's kernel density estimate, without the farthest of the tails."""
    from arviz_stats.base import array_stats  # after `style.panels`, which imports ArviZ safely

    low, high = (
        np.quantile(draws, [0.001, 0.999]) if len(draws) >= 1000 else np.sort(draws)[[0, -1]]
    )
    if not low < high:
        return np.array([low, low]), np.array([0.0, 1.0])
    unit = (draws[(low <= draws) & (draws <= high)] - low) / (high - low)
    grid, height, _ = array_stats.kde(unit, bw="scott", bound_correction=False, extend=False)
    return low + grid * (high - low), height / (high - low)


def plot_posterior(
    fit: PosteriorFit,
    var_names: Names = None,
    *,
    coefs: Names = None,
    prior: bool = False,
    laplace: bool = False,
    ci_prob: float | None = None,
    ci_kind: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw each parameter's density and credible interval, with the MAP marked.

    ``var_names`` picks variables, terms or coefficients, and ``coefs`` only the last two.
    ``prior`` and ``laplace`` add those curves.
    """
    draws = _chosen(require_posterior(fit, "plot_posterior"), var_names, coefs)
    interval, mode, count = Interval.of(ci_prob, ci_kind), mode_of(fit), draws.shape[1]
    if mode is None:
        unused("prior draws have no mode.", laplace=laplace or None)
    if count > 120:
        raise BayeslinError(f"{count} panels are too many. Pass coefs=, or use bl.plot_forest.")
    columns = count if count <= 4 else 3 if count <= 9 else 4 if count <= 24 else 6
    rows = -(-count // columns)
    axes = style.panels(rows, columns, (max(2.7 * columns, 4.5), 1.9 * rows + 0.6), ax).ravel()
    point = mode.summary(list(draws)) if mode else None
    before = fit.model.sample_prior(random_seed=0).flat(list(draws)) if prior else None
    entries: dict[str, Any] = {}
    for panel, name in zip(axes, draws, strict=False):
        x, height = density(values := draws[name].to_numpy())
        lower, upper = interval.bounds(values)
        inside = np.linspace(lower, upper, 200)
        entries["prior" if fit.is_prior else "posterior"] = panel.plot(
            x, height, color=style.POSTERIOR
        )[0]
        entries[str(interval)] = panel.fill_between(
            inside, np.interp(inside, x, height), color=style.POSTERIOR, alpha=0.25, lw=0
        )
        if point is not None:
            estimate, sd = point.loc[name]
            entries["MAP"] = panel.axvline(estimate, color=style.MODE, ls="--", lw=1.4)
            if laplace:
                curve = np.exp(-0.5 * ((x - estimate) / sd) ** 2) / (sd * np.sqrt(2 * np.pi))
                entries["Laplace"] = panel.plot(x, curve, color=style.MODE, ls=":")[0]
        if before is not None:
            curve = np.interp(x, *density(before[name].to_numpy()), left=0, right=0)
            entries["prior"] = panel.plot(x, curve, color=style.PRIOR, ls="-.")[0]
        panel.set(xlabel=style.wrapped(name, 28), yticks=[], ylim=(0, None))
        panel.xaxis.set_major_locator(MaxNLocator(3))
    for panel in axes[::columns]:
        panel.set_ylabel("density")
    for panel in axes[count:]:
        panel.remove()
    return style.finish(axes[0], [(handle, label) for label, handle in entries.items()], ax is None)


def plot_compare_map(
    fit: PosteriorFit,
    var_names: Names = None,
    *,
    coefs: Names = None,
    ci_prob: float | None = None,
    ci_kind: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Set the MAP with its Laplace interval against the posterior, in posterior sds."""
    names = _chosen(require_posterior(fit, "plot_compare_map"), var_names, coefs).columns
    table = compare_map(fit, var_names=list(names), ci_prob=ci_prob, ci_kind=ci_kind)
    interval = Interval.of(ci_prob, ci_kind)
    panel, y = style.panel(ax, style.rows_size(names)), np.arange(len(names))
    reach = ndtri(interval.tails[1]) * table["laplace_sd"] / table["sd"]
    lower, upper = ((table[end] - table["mean"]) / table["sd"] for end in ("lower", "upper"))
    panel.axvline(0, color=style.FAINT, lw=0.8)
    full = panel.hlines(y - 0.16, lower, upper, color=style.POSTERIOR, lw=2)
    means = panel.plot(0 * y, y - 0.16, "o", color=style.POSTERIOR, ms=5)[0]
    rough = panel.hlines(
        y + 0.16, table["shift"] - reach, table["shift"] + reach, color=style.MODE, lw=1.2
    )
    modes = panel.plot(table["shift"], y + 0.16, "D", color=style.MODE, ms=4.5)[0]
    style.name_rows(panel, names)
    panel.set(xlabel="distance from the posterior mean, in posterior sds", ylabel="parameter")
    entries = [
        ((full, means), f"posterior mean, {interval}"),
        ((rough, modes), "MAP, Laplace interval"),
    ]
    return style.finish(panel, entries, ax is None)


def plot_pair(
    fit: PosteriorFit,
    var_names: Names = None,
    *,
    coefs: Names = None,
    ci_prob: float | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Scatter pairs of parameters, with the MAP and its Laplace ellipse. At most six are shown."""
    everything = _chosen(require_posterior(fit, "plot_pair").thinned(1500), var_names, coefs)
    draws, prob, mode = everything.iloc[:, :6], Interval.of(ci_prob, None).prob, mode_of(fit)
    if (side := draws.shape[1] - 1) < 1:
        raise BayeslinError("plot_pair needs two parameters. Use bl.plot_posterior.")
    if mode is None or mode.spread.root is None:
        unused("this fit has no Laplace ellipse.", ci_prob=ci_prob)
    size = max(1.9 * side + 1, 4.8)
    axes = style.panels(side, side, (size, size + 0.3), ax, sharex="col", sharey="row")
    entries: dict[str, Any] = {}
    for i, j in combinations(range(side + 1), 2):
        panel, pair = axes[j - 1, i], draws.iloc[:, [i, j]]
        entries["draws"] = panel.scatter(
            *pair.to_numpy().T, s=5, color=style.POSTERIOR, alpha=0.3, lw=0
        )
        if mode is not None:
            point, root = mode.flat(mode.variables(list(draws))), mode.spread.root
            at = point.columns.get_indexer(pair.columns)
            centre = point.to_numpy()[0, at]
            entries["MAP"] = panel.plot(*centre, "D", color=style.MODE, mec="white")[0]
            if root is not None and at.max() < root.shape[1]:  # which has no level's weights
                cov = root[:, at].T @ root[:, at]
                entries[f"{prob:.0%} Laplace ellipse"] = style.ellipse(
                    panel, centre, cov, prob, color=style.MODE, lw=1.3
                )
        panel.set(
            xlabel=style.wrapped(pair.columns[0], 20), ylabel=style.wrapped(pair.columns[1], 20)
        )
        panel.locator_params(nbins=3)
        if ax is None:
            panel.label_outer()
    for panel in axes[np.triu_indices(side, 1)]:
        panel.remove()
    if everything.shape[1] > 6:
        axes[0, 0].figure.suptitle(f"The first 6 of {everything.shape[1]} parameters", fontsize=9)
    return style.finish(
        axes[0, 0], [(handle, label) for label, handle in entries.items()], ax is None
    )
