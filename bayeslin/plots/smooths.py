"""Each smooth's own term: a curve with its band, or a surface."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.spatial import KDTree
from scipy.special import ndtri

from bayeslin.design.smooths import Smooth
from bayeslin.errors import BayeslinError, listed, unused
from bayeslin.formulas.evaluate import as_numbers
from bayeslin.numerics.rows import Array
from bayeslin.plots import style
from bayeslin.plots.shown import require_fit, some_draws
from bayeslin.results.columns import names_in
from bayeslin.results.fit import Fit
from bayeslin.results.intervals import Interval
from bayeslin.results.point import PointFit
from bayeslin.results.smooths import curve, degrees_of_freedom, smooths_in

_MOST_PANELS, _MOST_MARKS, _POINTS, _SIDE = 24, 1000, 201, 70


def plot_smooths(
    fit: Fit,
    terms: str | Sequence[str] | None = None,
    *,
    ci_prob: float | None = None,
    ci_kind: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw what each smooth adds to its linear predictor, with its line and without the rest.

    A curve is centred over the training rows, whose inputs are marked. ``terms`` picks smooths as
    the formula writes them, or by their labels in ``fit.smooths()``.

    Examples
    --------
    >>> post = bl.LinearRegression("body_mass_g ~ s(bill_length_mm) + sex", penguins).sample()
    >>> bl.plot_smooths(post).axes[0].get_xlabel()
    'bill_length_mm'
    """
    every, interval = smooths_in(require_fit(fit).model), Interval.of(ci_prob, ci_kind)
    wanted = {name.replace(" ", "") for name in names_in(terms)}
    names = [{own.label.replace(" ", ""), own.term.replace(" ", "")} for own in every]
    if wanted - set().union(*names):
        raise BayeslinError(
            f"terms has {terms!r}; the smooths are {listed(s.label for s in every)}."
        )
    chosen = [j for j, own in enumerate(names) if not wanted or own & wanted]
    if len(chosen) > _MOST_PANELS:
        raise BayeslinError(f"{len(chosen)} panels are too many. Choose some with terms=.")
    if all(len(every[j].inputs) == 2 for j in chosen):
        unused("a surface has no band.", ci_prob=ci_prob, ci_kind=ci_kind)
    edf = None if fit.method == "prior" else degrees_of_freedom(fit)
    axes, entries = style.facets(len(chosen), ax), dict[str, Any]()
    for panel, j in zip(axes, chosen, strict=True):
        smooth, seen = every[j], _seen(fit, every[j])
        if len(smooth.inputs) == 2:
            _surface(panel, fit, smooth, seen)
        else:
            entries |= _curve(panel, fit, smooth, seen, interval)
        title = smooth.label + ("" if edf is None else f", edf {edf[j]:.1f}")
        panel.set_title(style.wrapped(title, 34 if len(axes) > 1 else 80), fontsize=9)
        panel.set_xlabel(style.wrapped(smooth.inputs[0].text))
    return style.finish(axes[0], [(handle, label) for label, handle in entries.items()], ax is None)


def _seen(fit: Fit, smooth: Smooth) -> Array:
    """Return the inputs of its rows; where those are not at hand, its knots."""
    data, state = fit.model.data, smooth.state
    if data.lazy or not data.parts:
        return np.array(state["knots"]) * state["unit"] + state["origin"]
    evaluate = data.design.evaluator(data.whole().table)
    x = np.column_stack([as_numbers(own.text, evaluate(own)) for own in smooth.inputs])
    if (
        smooth.level is not None
        and (own := data.design.factor(smooth.by[0], evaluate) == smooth.level).any()
    ):
        x = x[own]
    return x % state["unit"] if state["periodic"] else x


def _axis_name(fit: Fit, smooth: Smooth) -> str:
    design = fit.model.data.design
    if smooth.base:
        return f"slope of {smooth.by[0].text}"
    if parameter := design.formula.parameters[smooth.predictor]:
        return f"change in {'logit' if parameter == 'zero_prob' else 'log'} {parameter}"
    plain = getattr(fit.outcomes, "is_linear", False)
    return f"change in {design.formula.response.text if plain else 'the linear predictor'}"


def _curve(
    panel: Axes, fit: Fit, smooth: Smooth, seen: Array, interval: Interval
) -> dict[str, Any]:
    x, entries = np.linspace(seen.min(), seen.max(), _POINTS), {}
    if smooth.state["periodic"]:
        x = np.linspace(0, smooth.state["unit"][0], _POINTS)
    values = curve(fit.model, fit.values, smooth, x[:, None])
    middle, bounds = values.mean(axis=-1), interval.bounds(values)
    if isinstance(fit, PointFit) and fit.axes:
        sd = np.linalg.norm(curve(fit.model, fit.axes, smooth, x[:, None]), axis=-1)
        bounds = middle + np.multiply.outer(ndtri(interval.tails), sd)
    what = fit.estimator if isinstance(fit, PointFit) else "mean"
    labels = fit.model.labels if middle.ndim == 2 else [None]
    panel.axhline(0, color=style.FAINT, lw=0.8)
    for k, label in enumerate(labels):
        colour, band = style.colour(k), bounds.reshape(2, len(x), -1)[..., k]
        fill = panel.fill_between(x, *band, color=colour, alpha=0.25, lw=0)
        (line,) = panel.plot(x, middle.reshape(len(x), -1)[:, k], color=colour, lw=1.8)
        entries[f"{what if label is None else label}, {interval}"] = fill, line
    marks = seen[:: len(seen) // _MOST_MARKS + 1, 0]
    foot = panel.get_xaxis_transform()
    panel.vlines(marks, 0, 0.025, transform=foot, color=style.INK, alpha=0.4, lw=0.6)
    panel.set_ylabel(style.wrapped(_axis_name(fit, smooth), 32))
    return entries


def _surface(panel: Axes, fit: Fit, smooth: Smooth, seen: Array) -> None:
    """Draw the contours near the rows. Far from them a surface is a guess."""
    if "label" in fit.model.dims["w"]:
        raise BayeslinError(
            f"{smooth.label} has a surface for each class. Use bl.plot_decision_boundary."
        )
    low, span = seen.min(axis=0), np.ptp(seen, axis=0)
    unit = np.stack(np.meshgrid(*[np.linspace(0, 1, _SIDE)] * 2), axis=-1)
    grid, values = low + span * unit, some_draws(fit, 500).values
    height = curve(fit.model, values, smooth, grid.reshape(-1, 2)).mean(axis=-1)
    far = KDTree((seen - low) / np.where(span > 0, span, 1)).query(unit)[0] > 0.12
    height = np.ma.masked_array(height.reshape(far.shape), far)
    reach = np.abs(height).max()
    filled = panel.contourf(
        *grid.T.swapaxes(1, 2), height, 14, cmap="RdBu_r", vmin=-reach, vmax=reach
    )
    a, b = seen[:: len(seen) // _MOST_MARKS + 1].T
    panel.scatter(a, b, s=2, color=style.INK, alpha=0.4, lw=0)
    panel.figure.colorbar(filled, ax=panel, label=style.wrapped(_axis_name(fit, smooth), 32))
    panel.set_ylabel(style.wrapped(smooth.inputs[1].text))
