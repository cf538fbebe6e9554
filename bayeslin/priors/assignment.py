"""From ``prior=``, ``alpha=`` and ``intercept_prior=`` to the prior of each coefficient."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayeslin.errors import BayeslinError, listed, suggestion
from bayeslin.priors.blocks import Block
from bayeslin.priors.scales import Scale
from bayeslin.priors.values import CoefficientPrior, Horseshoe, Normal, Ridge

type SlopePrior = CoefficientPrior | Horseshoe | Ridge
type Assigned = SlopePrior | str


def coefficient_prior(option: str, prior: Any) -> CoefficientPrior:
    """Refuse anything but a prior on the real line."""
    if not isinstance(prior, CoefficientPrior):
        raise BayeslinError(
            f"{option} must be bl.Normal, bl.StudentT, bl.Cauchy, bl.Laplace or bl.Flat"
            f", or in prior= bl.Horseshoe or bl.Ridge; got {prior!r}."
        )
    return prior


def _slope_prior(option: str, prior: Any) -> SlopePrior:
    return prior if isinstance(prior, Horseshoe | Ridge) else coefficient_prior(option, prior)


def assign_priors(
    names: Sequence[str],
    terms: Sequence[str],
    intercept: bool,
    prior: Any,
    alpha: Scale | None,
    intercept_prior: Any,
) -> list[Assigned]:
    """Give each coefficient the user's prior, or the word ``"default"`` or ``"alpha"``."""
    if prior is not None and alpha is not None:
        raise BayeslinError("Give prior= or alpha=, not both: each sets the slopes' prior.")
    common: Assigned = "default"
    if alpha is not None:
        common = "alpha"
    elif prior is not None and not isinstance(prior, Mapping):
        common = _slope_prior("prior", prior)
    assigned = [common] * len(names)
    if isinstance(prior, Mapping):
        valid = dict.fromkeys([*terms[intercept:], *names[intercept:]])
        written = {str(key).replace(" ", "").replace("`", ""): key for key in valid}
        chosen = {}
        for key, value in prior.items():
            found = key if key in valid else written.get(str(key).replace(" ", "").replace("`", ""))
            if found is None:
                hint = " Use intercept_prior=." if key == "Intercept" else suggestion(key, valid)
                hint = " For a smooth, use smooth_sd=." if str(key).startswith("s(") else hint
                raise BayeslinError(
                    f"prior has the key {key!r}, but the valid names are {listed(valid, 30)}.{hint}"
                )
            chosen[found] = _slope_prior(f"prior[{key!r}]", value)
        assigned = [chosen.get(n, chosen.get(t, common)) for n, t in zip(names, terms, strict=True)]
    if intercept_prior == "shared":
        if common == "default" or isinstance(common, Horseshoe | Ridge):
            raise BayeslinError(
                'intercept_prior="shared" needs alpha=, or one prior= for all that is no horseshoe '
                "and not bl.Ridge, which are scaled to each column."
            )
    elif intercept_prior is not None:
        if not intercept:
            raise BayeslinError("intercept_prior= was given, but the model has no intercept.")
        assigned[0] = coefficient_prior('intercept_prior, unless "shared",', intercept_prior)
    elif intercept:
        assigned[0] = "default"
    return assigned


def written_blocks(assigned: Sequence[Assigned], alpha: Scale | None) -> list[Block]:
    """Return a block for each prior that the user wrote, other than `Ridge` and `Horseshoe`."""
    columns: dict[Assigned, list[int]] = {"alpha": []} if alpha else {}
    for j, kind in enumerate(assigned):
        columns.setdefault(kind, []).append(j)
    blocks = [
        Block(np.array(own), repr(kind), *kind.standard)
        for kind, own in columns.items()
        if isinstance(kind, CoefficientPrior)
    ]
    if alpha:
        width = 1.0 if alpha.free else alpha.typical**-0.5
        shown = "Normal(mu=0, precision=alpha)" if alpha.free else repr(Normal(0, width))
        blocks.append(Block(np.array(columns["alpha"], int), shown, width=width, scale=alpha))
    return blocks
