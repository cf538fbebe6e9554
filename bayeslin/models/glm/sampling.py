"""The routes to posterior draws and to the evidence, and the choice among them."""

from collections.abc import Callable
from functools import partial

import numpy as np

from bayeslin.core.answers import Chains, Evidence
from bayeslin.core.target import Target
from bayeslin.design.data import Data
from bayeslin.errors import BayeslinError, choose, listed, warn
from bayeslin.exact.marginal import exact_form, improper
from bayeslin.models.glm.optimising import find_mode
from bayeslin.models.glm.refusals import explaining
from bayeslin.models.settings import Sampling, Settings
from bayeslin.modes.newton import centres
from bayeslin.numerics.rows import Array, Rows
from bayeslin.priors.scales import draw_logs
from bayeslin.results.interface import Values
from bayeslin.samplers.hamiltonian import hamiltonian
from bayeslin.samplers.importance import importance_evidence
from bayeslin.samplers.metropolis import metropolis

_LOOSE = 0.25  # the posterior sd of a log scale

type Hamiltonian = Callable[[str, Target[Data], Sampling], Chains]


def _exact(target: Target[Data], how: Sampling) -> Chains:
    if not target.conjugate:
        raise BayeslinError(
            "Exact draws need Gaussian noise, and Normal or flat priors on the weights with at "
            'most one Student-t prior or learned alpha. Use method="auto".'
        )
    return exact_form(target).sample(how.chains, how.draws, how.rng)


def _metropolis(target: Target[Data], how: Sampling) -> Chains:
    result = metropolis(centres(target)[0], how.chains, how.draws, how.rng, insist=True)
    assert result is not None
    if len(centres(target)) > 1:
        result.problems.append(
            'The posterior has several modes, and the proposal covers one. Use method="nuts".'
        )
    return result


def refuse_nuts_on_dask(target: Target[Data], how: Sampling) -> None:
    """Refuse if each gradient would take a scan."""
    if target.source.lazy:
        scans = 7 * how.chains * (how.draws + (how.tune or 150))
        raise BayeslinError(
            f"This posterior needs NUTS, which would scan the Dask table about {scans:,} times. "
            "Fit a sample that fits in memory, merge rare levels, or use Normal priors and a "
            'log-concave family. method="metropolis" takes a few scans and warns if it fails.'
        )


def _hamiltonian(method: str, target: Target[Data], how: Sampling) -> Chains:
    refuse_nuts_on_dask(target, how)
    rows = Rows.stack(target.source.scan(lambda rows: rows))
    return hamiltonian(
        method, centres(target), rows, *how.shape, how.rng, how.tune, how.target_accept
    )


def hmc_or_nuts(run: Hamiltonian, target: Target[Data], how: Sampling, root: Array) -> Chains:
    """Return HMC's draws, if it suits the posterior and passes its checks, and else NUTS's.

    ``root`` is that of the log scales' covariance. HMC's short paths would be slow to cross the
    long tail of a loose scale, of a Student-t prior, or of a family with far modes and several
    predictors.
    """
    long_tails = target.prior.heavy.any() or (np.linalg.norm(root, axis=1) > _LOOSE).any()
    long_tails |= target.family.far_modes and len(target.layout.reads) > 1
    if not (long_tails or how.tune or how.target_accept or how.draws < 20):
        result = run("hmc", target, how)
        if not result.problems:
            return result
    return run("nuts", target, how)


def _pymc(target: Target[Data], how: Sampling) -> Chains:
    from bayeslin.models.glm.graph import sample  # imports PyMC

    return sample(target, how)[0]


def _laplace(target: Target[Data], how: Sampling) -> Chains:
    optimum = find_mode(target, "auto", Settings())[1]
    root = optimum.covariance_root()
    return Chains("laplace", optimum.x + how.rng.standard_normal((*how.shape, len(root))) @ root)


def sound_metropolis(target: Target[Data], how: Sampling) -> Chains | None:
    """Return the independence sampler's draws, if it suits the posterior and passes its checks."""
    # Chains that share a proposal cannot see a mode that it misses, so there must be only one.
    if not (target.family.far_modes or target.prior.heavy.any()) and len(centres(target)) == 1:
        result = metropolis(centres(target)[0], how.chains, how.draws, how.rng, insist=False)
        if result is not None and (not result.problems or how.draws < 20):
            return result
    return None


def _auto(target: Target[Data], how: Sampling) -> Chains:
    if target.conjugate:
        return _exact(target, how)
    if len(centres(target)) > 1:
        return _hamiltonian("nuts", target, how)
    root = centres(target)[0].scale_root
    return sound_metropolis(target, how) or hmc_or_nuts(_hamiltonian, target, how, root)


type Methods = dict[str, Callable[[Target[Data], Sampling], Chains]]

METHODS: Methods = {
    "auto": _auto,
    "exact": _exact,
    "metropolis": _metropolis,
    "hmc": partial(_hamiltonian, "hmc"),
    "nuts": partial(_hamiltonian, "nuts"),
    "pymc": _pymc,
    "laplace": _laplace,
}


def _named(target: Target[Data], chains: Chains) -> tuple[Chains, Values]:
    return chains, target.layout.values(chains.pooled)


def sample(
    target: Target[Data], method: str, how: Sampling, methods: Methods = METHODS
) -> tuple[Chains, Values]:
    """Draw from the posterior. Also return the draws by name."""
    run = choose("method", method, methods)
    how.require_room(target.layout.size)
    searches = method in ("metropolis", "hmc", "nuts") or (
        method == "auto" and not target.conjugate
    )
    with explaining(target, dense=searches):
        # A sampler would wander in an improper posterior, which the grid or a count refuses.
        if vague := [scale for scale in target.free if not scale.prior.proper]:
            if target.conjugate:
                _ = exact_form(target).grid
            elif target.cases <= target.prior.flat.sum() + 1:
                raise improper(vague[0])
        if method != "auto":
            how.check_used(method, method)
        result = run(target, how)
    how.check_used(method, result.method)
    return _named(target, result)


def require_proper(target: Target[Data], what: str) -> None:
    """Refuse flat priors."""
    flat = np.array(target.data.design.names)[target.prior.flat].tolist()
    if flat := flat + [scale.declared for scale in target.free if not scale.prior.proper]:
        raise BayeslinError(
            f"{what} is undefined under a flat prior, which {listed(flat)} has. Give every "
            "parameter a proper prior."
        )


def sample_prior(target: Target[Data], how: Sampling) -> tuple[Chains, Values]:
    """Draw from the prior."""
    require_proper(target, "A draw from the prior")
    size, layout = how.chains * how.draws, target.layout
    how.require_room(layout.size)
    t = draw_logs(layout.free, how.rng, size)
    w = target.prior.draw(how.rng, (size, layout.contrasts.shape[1]), list(t[layout.of_blocks]))
    x = layout.join(layout.by_predictor(w), t.T)
    return _named(target, Chains("prior", x.reshape(*how.shape, -1)))


def evidence(target: Target[Data], draws: int, rng: np.random.Generator) -> Evidence:
    """Return the log evidence: exact if possible, else by importance sampling."""
    require_proper(target, "The evidence")
    with explaining(target, dense=not target.conjugate):
        if target.conjugate:
            return exact_form(target).evidence()
        result, largest = importance_evidence(centres(target)[0], rng, draws)
    if len(centres(target)) > 1 or not largest < 0.02:
        warn(
            "The evidence may be too low by more than its standard error: the posterior is far "
            f"from Gaussian (modes found: {len(centres(target))}; one draw has {largest:.0%} of "
            "the weight). Compare models with bl.compare instead."
        )
    return result
