"""The observed variable of the PyMC model, with any extra zeros, censoring and weights."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeslin.core.target import Target
from bayeslin.design.data import Data
from bayeslin.numerics.rows import Rows


def _draw_positive_count(size: Any, mu: Any, alpha: Any = None) -> Any:
    """Draw a Poisson count above 0, or with ``alpha`` a negative binomial one.

    ``pm.Truncated`` draws by rejection, which fails where ``mu`` is small. The count is that of a
    (gamma-mixed) Poisson process on [0, mu]: draw its first event by inversion, then the others.
    """
    log_zero = -mu if alpha is None else -alpha * pt.log1p(mu / alpha)
    hazard = -pt.log1p(pm.Uniform.dist(0, 1, size=size) * pt.expm1(log_zero))
    first = hazard if alpha is None else alpha * pt.expm1(hazard / alpha)
    rate = 1.0 if alpha is None else pm.Gamma.dist(alpha + 1, alpha + first, size=size)
    return 1 + pm.Poisson.dist(rate * pt.maximum(mu - first, 0), size=size)


def observe(target: Target[Data], rows: Rows, mu: Any, scales: list[Any]) -> None:
    """Declare ``y``. The last of the ``scales`` is ``zero_prob``, if the family has it."""
    design, family, trials = target.data.design, target.family, 1
    if "trials" in design.vectors:
        trials = pm.Data("trials", rows.trials.astype(int), dims="obs")
    scales, extra = (scales[:-1], [scales[-1]]) if family.zeros else (scales, [])
    name, arguments = family.pymc(mu, trials, *scales)
    distribution, whole = getattr(pm, name), bool(design.labels or design.support.whole)
    y = rows.y.astype(int if whole else float)
    if not (family.zeros or {"weights", "censored"} & design.vectors.keys()):
        distribution("y", **arguments, observed=y, dims="obs")
        return

    def plain(values: tuple[Any, ...], size: Any = None) -> Any:
        return distribution.dist(**dict(zip(arguments, values, strict=False)), size=size)

    def dist(*values: Any) -> Any:
        """Draw outcomes, which are not censored."""
        own, size = plain(values, values[-1]), values[-1]
        if family.zeros == "hurdle" and whole:
            own = _draw_positive_count(size, **dict(zip(arguments, values, strict=False)))
        return own * pm.Bernoulli.dist(1 - values[-2], size=size) if family.zeros else own

    def logp(value: Any, *values: Any) -> Any:
        own, zero = plain(values), pt.eq(value, 0)
        found = pm.logp(
            own, pt.switch(zero, 1 if whole else 0.5, value) if family.zeros == "hurdle" else value
        )
        if family.zeros == "hurdle":
            found -= pt.log1mexp(pm.logp(own, 0)) if whole else 0.0
            found = pt.switch(zero, pt.log(values[-1]), found + pt.log1p(-values[-1]))
        elif family.zeros:
            found += pt.log1p(-values[-1])
            found = pt.switch(zero, pt.logaddexp(pt.log(values[-1]), found), found)
        for side, tail in ((1, pm.logccdf), (-1, pm.logcdf)) if rows.censored is not None else ():
            if len(which := np.flatnonzero(rows.censored == side)):
                theirs = tuple(pt.broadcast_to(v, value.shape)[which] for v in values)
                found = found[which].set(tail(plain(theirs), value[which]))
        return rows.frequency * found

    signature = "(k)->()" if name == "Categorical" else None
    options = {"dist": dist, "logp": logp, "signature": signature, "observed": y, "dims": "obs"}
    pm.CustomDist("y", *arguments.values(), *extra, **options)
