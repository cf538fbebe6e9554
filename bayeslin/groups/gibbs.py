"""Gaussian noise with large crossed groups, where one factorisation of all levels would be dense.

A sweep takes each nest of groupings in turn, given the levels of the others. It updates that
nest's scales with its levels and the common weights integrated out, and then draws those exactly.
Drawing the common weights with every nest keeps the mixing from slowing as the data grow
(Papaspiliopoulos, Roberts and Zanella 2020). The chains are the lanes of one factorisation.
"""

from functools import partial

import numpy as np
from scipy import sparse

from bayeslin.core.answers import Chains
from bayeslin.groups.cholesky import factorise, substitute
from bayeslin.groups.collapsed import Copula
from bayeslin.groups.multilevel import Multilevel
from bayeslin.groups.quadratic import Quadratic, room_for
from bayeslin.groups.search import climb
from bayeslin.groups.sums import Sums
from bayeslin.numerics.parallel import Progress
from bayeslin.numerics.rows import Array, Rows
from bayeslin.samplers.diagnostics import check_chains

_MANY_CROSSED = 120  # weights outside the largest nest
_MUCH_WORK = 1.5e6  # multiplications in a factorisation, from which the sweeps are faster
_CLIMBS, _PILOT, _BURN = 5, 100, 20
_MOST_THINNING = 30


def suits_gibbs(model: Multilevel) -> bool:
    """Whether sweeps would be faster than integrating all weights out at once."""
    crossed = sum(model.counts[k] * model.widths[k] for nest in model.nests[1:] for k in nest)
    if not (model.conjugate and crossed):
        return False
    return bool(
        crossed > _MANY_CROSSED or (crossed > model.target.size and model.pattern.work > _MUCH_WORK)
    )


def _level_products(sums: Sums) -> tuple[sparse.csr_array, Array]:
    """Return Zᵀ W Z, and Zᵀ W times the columns and the response, for all levels' columns Z."""
    model, rows = sums.model, sums.rows
    columns = np.vstack(
        [
            own.start + codes * len(Z) + np.arange(len(Z))[:, None]
            for own, (codes, _), Z in zip(model.rows_of, rows.groups, sums.Z, strict=True)
        ]
    )
    root, starts = np.sqrt(sums.frequency), len(columns) * np.arange(len(rows) + 1)
    Z = sparse.csr_array(
        ((np.vstack(sums.Z) * root).T.ravel(), columns.T.ravel(), starts),
        (len(rows), model.n_levels),
    )
    return (Z.T @ Z).tocsr(), Z.T @ (np.vstack([sums.X, sums.y - sums.offset]) * root).T


def _companions(model: Multilevel, nest: list[int]) -> list[int]:
    """List the small groupings in which a nest nearly nests, as pupils do in schools.

    Given either one's levels the other's could hardly move, so they are drawn together.
    """
    found, room, finest = list[int](), _MANY_CROSSED, nest[0]
    for k in sorted(set(range(len(model.blocks))) - set(nest), key=model.counts.__getitem__):
        pairs = model.meetings[min(k, finest), max(k, finest)].shape[1]
        if pairs < 1.5 * model.counts[finest] and model.counts[k] * model.widths[k] <= room:
            found, room = [*found, k], room - model.counts[k] * model.widths[k]
    return found


class _Nest:
    """One nest's step. It moves the entries ``own`` of ``t``: the target's, and its blocks'."""

    def __init__(self, model: Multilevel, nest: list[int], ZZ: sparse.csr_array, ZX: Array) -> None:
        pattern = model.pattern_of([nest, _companions(model, nest)])
        self.model, self.quadratic = model, Quadratic.gaussian(model, pattern)
        self.levels = np.r_[*(model.rows_of[k] for k in pattern.order)]
        places = np.concatenate(
            [model.by_block(model.entries[0])[k].ravel() for k in pattern.order]
        )
        self.own = np.r_[: (shared := len(model.target.free)), places[places >= shared]]
        self.others = np.delete(np.arange(model.n_levels), self.levels)
        self.ZZ, self.ZX = ZZ[:, self.others], ZX[self.others]
        self.proposal: Copula | None = None

    def shift(self, b: Array) -> Array:
        """Return what the other nests' levels ``b`` add to the sums' last row, in each chain."""
        b = b.take(self.others, axis=0)
        with_levels, with_columns = self.ZZ @ b, self.ZX.T @ b
        squares = (
            np.einsum("jc,jc->c", b, with_levels.take(self.others, axis=0)) - 2 * with_columns[-1]
        )
        return np.vstack([-with_levels.take(self.levels, axis=0), -with_columns[:-1], squares])

    def score(self, t: Array, shift: Array) -> tuple[Array, Array]:
        """Return the factors, and the log density of each ``t`` given the other nests."""
        (V, constant), pattern = self.quadratic.matrix(t, shift), self.quadratic.pattern
        values = constant - factorise(pattern, V).sum(axis=0) - V[-1] / 2 + self.model.log_prior(t)
        return V, np.fmax(values, -np.inf)

    def density(self, t: Array, shift: Array, points: Array) -> Array:
        """Score values of the own entries, in one chain."""
        t = np.tile(t, (len(points), 1))
        t[:, self.own] = points
        return self.score(t, np.repeat(shift, len(t), axis=1))[1]

    def draw(self, V: Array, b: Array, rng: np.random.Generator) -> Array:
        """Draw the nest's levels into ``b``, and return the common weights."""
        pattern = self.quadratic.pattern
        x = rng.standard_normal((pattern.size + 1, V.shape[1]))
        x[-1] = -1.0
        b[self.levels] = substitute(pattern, V, x, pattern.size)[: pattern.common]
        return x[pattern.common : -1].T

    def step(self, t: Array, b: Array, rng: np.random.Generator) -> Array:
        """Advance ``t`` (chains, t) and ``b`` in place, and return the common weights."""
        both, chains, gain = np.vstack([t, t]), len(t), np.zeros(len(t))
        if self.proposal:
            both[chains:, self.own], log_offers = self.proposal.draw(rng, chains)
            gain = self.proposal.log_density(t[:, self.own]) - log_offers
        V, values = self.score(both, np.hstack([shift := self.shift(b), shift]))
        accepted = gain + values[chains:] - values[:chains] > -rng.standard_exponential(chains)
        t[:] = both[chosen := np.arange(chains) + chains * accepted]
        return self.draw(V.take(chosen, axis=1), b, rng)


def _start(nests: list[_Nest], chains: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Alternate between each nest's best scales, where it proposes, and a draw of its levels."""
    model = nests[0].model
    t, b = model.start.copy(), np.zeros((model.n_levels, 1))
    for nest in nests * _CLIMBS:
        shift = nest.shift(b)
        peak = climb(partial(nest.density, t, shift), t[nest.own], 0.3)
        t[nest.own], nest.proposal = peak.point, Copula.about(peak) if len(nest.own) else None
        nest.draw(nest.score(t[None], shift)[0], b, rng)
    return np.tile(t, (chains, 1)), np.tile(b, chains)


def _sweeps(
    nests: list[_Nest], t: Array, b: Array, draws: int, thin: int, rng: np.random.Generator
) -> Chains:
    """Keep every ``thin``-th sweep. Afterwards, fit the proposals to those draws."""
    model, chains = nests[0].model, len(t)
    x = np.empty((chains, draws, model.target.size + model.size))
    levels = room_for(model.n_levels, chains * draws)
    with Progress(draws, "Gibbs sweeps") as bar:
        for draw in range(draws):
            for nest in nests * thin:
                common = nest.step(t, b, rng)
            x[:, draw], levels[:, draw::draws] = np.hstack([common, t]), b
            bar.show(draw)
    common, scales = np.split(x, [model.target.size], axis=2)
    flat = scales.reshape(chains * draws, -1)
    for nest in (nest for nest in nests if nest.proposal and len(flat) >= 400):
        nest.proposal = Copula.fitted(
            flat[:, nest.own], np.full(len(flat), 1 / len(flat))
        ).widened()
    x = model.parameters(common, scales)
    return Chains("gibbs", x, {}, *check_chains(model.watched(x, levels)), levels)


@np.errstate(all="ignore")
def gibbs(model: Multilevel, chains: int, draws: int, rng: np.random.Generator) -> Chains:
    """Sample. If the chains mix slowly, but not hopelessly, thin a longer run."""
    products = _level_products(Sums(model, Rows.stack(model.target.data.scan(lambda rows: rows))))
    nests = [_Nest(model, nest, *products) for nest in model.nests]
    t, b = _start(nests, chains, rng)
    for nest in nests * _BURN:
        nest.step(t, b, rng)
    _sweeps(nests, t, b, max(_PILOT, -(-400 // chains)), 1, rng)
    result = _sweeps(nests, t, b, draws, 1, rng)
    if not result.problems or "ess_bulk" not in result.diagnostics:
        return result
    thin = max(int(0.3 * chains * draws / result.diagnostics["ess_bulk"]), 2)
    return _sweeps(nests, t, b, draws, thin, rng) if thin <= _MOST_THINNING else result
