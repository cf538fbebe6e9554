"""Models side by side, as a paper reports them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from bayeslin.errors import BayeslinError, listed, suggestion, whole_number
from bayeslin.results.columns import names_in
from bayeslin.results.fit import Fit
from bayeslin.results.intervals import Interval
from bayeslin.results.labels import Label, Labeller
from bayeslin.results.point import PointFit


def named_fits(fits: Any, reference: Any) -> dict[str, Fit]:
    """Read one fit or a dict of them. Those with weights for each class take the ``reference``."""
    fits = {"estimate": fits} if isinstance(fits, Fit) else fits
    if not (isinstance(fits, Mapping) and fits and all(isinstance(f, Fit) for f in fits.values())):
        raise BayeslinError("This needs a fit, or a dict of fits: {'name': fit, ...}.")
    return {name: fit.against(reference) for name, fit in fits.items()}


def selected(fits: Mapping[str, Fit], wanted: Sequence[str], option: str) -> dict[str, list[str]]:
    """Look up variables, terms or coefficients in each fit. Some fit must have each of them."""
    known = {name: fit.known(wanted) for name, fit in fits.items()}
    for name in wanted:
        if not any(str(name).removeprefix("~") in own for own in known.values()):
            valid = dict.fromkeys(chain(*(fit.weights_by_name() for fit in fits.values())))
            raise BayeslinError(
                f"{option} has {name!r}; the models have {listed(sorted(valid), 20)}."
                + suggestion(name, valid)
            )
    found, adds = {}, any(not name.startswith("~") for name in wanted)
    for name, fit in fits.items():
        own = [n for n in wanted if n.removeprefix("~") in known[name]]
        found[name] = [] if adds and all(n.startswith("~") for n in own) else fit.chosen(own)
    return found


def estimates(fit: Fit, names: list[str], exp: bool, interval: Interval) -> pd.DataFrame:
    """Return the ``estimate``, ``lower`` and ``upper`` that ``summary`` gives.

    ``exp`` applies to the weights, whose estimate is then the median.
    """
    if not names:
        return pd.DataFrame(columns=["estimate", "lower", "upper"], dtype=float)
    weights = np.isin(names, fit.ratios(None)) if exp and fit.ratio else np.zeros(len(names), bool)
    if isinstance(fit, PointFit):
        table = fit.summary(names, *(interval.prob, interval.kind) * fit.model.probabilistic)
        table = table.reindex(columns=["estimate", "lower", "upper"])
        table[weights] = fit.exponentiate(table[weights])
        table[["lower", "upper"]] = np.sort(table[["lower", "upper"]])
        return table
    draws = fit.flat(names).to_numpy(copy=True).T
    draws[weights] = fit.exponentiate(draws[weights])
    table = interval.table(draws, pd.Index(names)).drop(columns="sd")
    table.loc[weights, "estimate"] = np.median(draws[weights], axis=1)
    return table


def estimator(fit: Fit, exp: bool) -> str:
    """Name what `estimates` gives."""
    if isinstance(fit, PointFit):
        return fit.estimator
    return f"{'prior' if fit.method == 'prior' else 'posterior'} {'median' if exp else 'mean'}"


def as_text(estimate: float, lower: float, upper: float, *, digits: int | None = None) -> str:
    """Write an estimate and interval; by default to three digits, or two of its width."""
    sizes = [size for size in (upper - lower, abs(estimate) / 10) if 0 < size < np.inf][:1]
    sizes += [size / 10 for size in [max(abs(lower), abs(upper))] if 0 < size < np.inf]
    sizes += [10 * lower] * bool(0 < lower < upper / 100)  # a ratio's small bound must still show
    places = 1 - int(np.floor(np.log10(min(sizes, default=1)))) if digits is None else digits
    form = (
        "z.3g" if digits is None and (places > 6 or abs(estimate) > 1e9) else f"z.{max(places, 0)}f"
    )
    return f"{estimate:{form}}" + f" [{lower:{form}}, {upper:{form}}]" * bool(lower <= upper)


def rows_of(
    fits: Mapping[str, Fit], chosen: Mapping[str, list[str]], labeller: Labeller
) -> tuple[list[Label], dict[str, list[int]]]:
    """Return the rows' labels, and the row of each fit's parameters.

    Parameters share a row if they read alike. The weights come first, and a term's together.
    """
    rows, keys, terms = dict[Any, tuple[Label, Any]](), dict[str, list[Any]](), dict[Any, int]()
    for name, fit in fits.items():
        labels, keys[name] = labeller.of(fit), []
        for own in chosen[name]:
            label = labels.get(own) or Label(labeller.renamed(own))
            key = frozenset(label.text.split(" × ")), label.baseline, not label.term
            key += (own,) * (key in keys[name])  # type: ignore[assignment]
            keys[name].append(key)
            rows.setdefault(
                key, (label, (not label.term, terms.setdefault(label.term, len(terms))))
            )
    labeller.require_used()
    order = sorted(rows, key=lambda key: rows[key][1])
    found, place = [rows[key][0] for key in order], {key: i for i, key in enumerate(order)}
    counts = Counter(label.text for label in found)
    for i, label in enumerate(found):
        if counts[label.text] > 1 and (label.baseline or not label.term):
            note = f"against {label.baseline}" if label.baseline else "parameter"
            found[i] = label._replace(text=f"{label.text} ({note})")
    return found, {name: [place[key] for key in own] for name, own in keys.items()}


def table(
    fits: Mapping[str, Fit] | Fit,
    coefs: str | Sequence[str] | None = None,
    exp: bool = False,
    labels: Mapping[str, str] | None = None,
    *,
    reference: Any = None,
    digits: int | None = None,
    ci_prob: float | None = None,
    ci_kind: str | None = None,
) -> pd.DataFrame:
    """Set models side by side as text, for ``to_latex``, ``to_html`` or ``to_excel``.

    Parameters
    ----------
    fits : dict or fit
        Posteriors or point fits, by the names of their columns.
    coefs : str or list, optional
        The terms, coefficients or variables to show; by default all. ``"~name"`` leaves one out.
    exp : bool
        Show the weights as ratios. The row ``Weights as`` names the kind of ratio. Their estimate
        is the posterior median, and that of the other parameters stays the mean.
    labels : dict, optional
        New names for rows, or for the table's columns within them.
    reference : label, optional
        For several classes, the one that the others' weights are measured against.
    digits : int, optional
        Decimal places. By default each cell has as many as its interval needs.

    Returns
    -------
    pandas.DataFrame
        A cell is ``estimate [lower, upper]``, as ``summary`` gives them. The last rows say which
        estimate that is, and count the rows and groups. The corner states the interval, or the
        row ``Interval`` does if there are both credible and confidence intervals.

    Examples
    --------
    >>> terms = {"Crude": "sex", "Adjusted": "sex + species"}
    >>> fits = {k: bl.GLM(f"body_mass_g ~ {v}", penguins).find_MLE() for k, v in terms.items()}
    >>> bl.table(fits, "sex", ci_prob=0.95).loc["sex: male"].tolist()
    ['683 [526, 841]', '668 [599, 736]']
    """
    fits, interval = named_fits(fits, reference), Interval.of(ci_prob, ci_kind)
    digits = None if digits is None else whole_number("digits", digits, least=0)
    chosen = selected(fits, names_in(coefs), "coefs")
    repeats = {"beta", "slab_precision"} - {*names_in(coefs)}  # of sigma and slab
    chosen = {name: [n for n in own if n not in repeats] for name, own in chosen.items()}
    (rows, places), columns, notes = rows_of(fits, chosen, Labeller(labels)), {}, {}
    intervals = {name: fit.adapt_interval(interval) for name, fit in fits.items()}
    is_mixed = len({*map(str, intervals.values())}) > 1
    for name, fit in fits.items():
        found = estimates(fit, chosen[name], exp, interval)
        cells = {
            i: as_text(*row, digits=digits)
            for i, row in zip(places[name], found.values, strict=True)
        }
        columns[name], model = [cells.get(row, "") for row in range(len(rows))], fit.model
        notes[name] = {"Estimate": estimator(fit, exp)} | ({"Weights as": fit.ratio} if exp else {})
        notes[name] |= {"Interval": str(intervals[name])} if is_mixed else {}
        notes[name]["Rows"] = f"{model.n_copies:,.10g}"
        notes[name] |= {f"Groups: {g}": f"{len(v):,}" for g, v in model.data.design.groups.items()}
    body = pd.DataFrame(columns, [label.text for label in rows])
    corner = interval._replace(name="interval") if is_mixed else next(iter(intervals.values()))
    return corner.stated(pd.concat([body, pd.DataFrame(notes).fillna("")]))
