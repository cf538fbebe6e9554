"""Gibbs sampling under sparse priors. It needs no mode, and cannot diverge."""

import math
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from bayeslin.core.answers import Chains
from bayeslin.numerics.parallel import Progress, slices, thread_map, working
from bayeslin.numerics.rows import Array
from bayeslin.samplers.diagnostics import check_chains
from bayeslin.sparse.mixture import Mixture
from bayeslin.sparse.rounds import rounds
from bayeslin.sparse.sampler import Sampler
from bayeslin.sparse.state import Metric, Model, Point

_STAGES = (
    1,
    2,
    4,
    8,
    12,
)  # times five rounds of tuning, after each of which the metric is set anew
_MOST_DOUBLINGS, _MOST_WORK = 6, 4e7  # for each draw: a minute or so for 4,000 of them
_CALL_WORK = 5e7  # for each call of compiled code, which Ctrl-C cannot interrupt


class _Chain:
    def __init__(self, sampler: Sampler, rng: np.random.Generator) -> None:
        self.model, self.rng, mixture, order = sampler.model, rng, sampler.mixture, sampler.order
        t = mixture.start + mixture.layout.of_blocks * rng.uniform(-1, 1, len(mixture.start))
        u, size, k = (sampler.start - sampler.shift)[order], len(mixture.offset), len(t)
        steps = np.full(2 * k + 2, 0.3)
        sizes: Any = (
            len(u),
            size,
            3 * size,
            1 + (own := len(mixture.layout.known)),
            own,
            k + 1,
            (3, k),
        )
        steps[k + 1] *= np.exp(t[0]) if self.model.noise == 0 else 1.0
        points = (Point(u.copy(), t.copy(), *map(np.zeros, sizes)) for _ in range(2))
        self.state = *points, sampler.local[order], steps

    def fill(self, metric: Metric, thin: int, rate: float, out: Array) -> None:
        rounds(self.model, metric, self.state, thin, rate, self.rng, out)


def _work(model: Model, metric: Metric) -> float:
    """Return about the nanoseconds that a round takes."""
    joint_move = metric.root.size * min(metric.root.shape) / 8
    return model.Z.size * (10 + metric.sweeps * metric.share) + joint_move + 20_000


def _advance(chains: list[_Chain], metric: Metric, thin: int, rate: float, out: Array) -> None:
    """Draw into ``out`` (chains, draws, ...), in calls short enough for Ctrl-C.

    A draw whose ``thin`` rounds exceed one call takes several, each of which overwrites it.
    """
    round_count = int(_CALL_WORK / _work(chains[0].model, metric))
    thins = [part.stop - part.start for part in slices(thin, round_count)]
    calls = list(product(slices(out.shape[1], round_count // thin), thins))

    def fill(draws: slice, call_thin: int, chain: int) -> None:
        chains[chain].fill(metric, call_thin, rate, out[chain, draws])

    with Progress(len(calls), "Gibbs sweeps") as bar, working(progressbar=False):
        for done, call in enumerate(calls, 1):
            thread_map(partial(fill, *call), range(len(chains)))
            bar.show(done)


def gibbs(
    mixture: Mixture, chains: int, draws: int, rng: np.random.Generator, patient: bool = True
) -> Chains:
    """Sample. The result's ``levels`` are the horseshoe's local scales.

    While the diagnostics fail, a ``patient`` run doubles its length and thins it.
    """
    sampler, layout, prior = Sampler(mixture), mixture.layout, mixture.prior
    running = [_Chain(sampler, own) for own in rng.spawn(chains)]
    u, local = (sampler.start - sampler.shift)[sampler.order], sampler.local[sampler.order]
    metric = sampler.metric(np.concatenate([u, local, mixture.start])[None])
    out, kept = np.empty((chains, max(draws, 5), 2 * prior.size + len(layout.free))), 0
    for thin in _STAGES:
        _advance(running, metric, thin, 0.5 / math.sqrt(thin * metric.sweeps), out[:, :5])
        metric = sampler.metric(np.concatenate(out[:8, :5]))
    out = out[:, :draws]
    for doubling in range(_MOST_DOUBLINGS + 1):
        _advance(running, metric, 2**doubling, 0.0, out[:, kept:])
        u, local, t = sampler.split(out)
        x = layout.join(layout.by_predictor(prior.to_w(u)[:, :, None]), t)
        watched = np.dstack([layout.as_prior_sees(layout.split(x)[0])[:, :, 0], t])
        result = Chains("gibbs", x, {}, *check_chains(watched))
        longer = 2 ** (doubling + 1)
        costly = longer * _work(sampler.model, metric) > _MOST_WORK or doubling == _MOST_DOUBLINGS
        if costly or not (patient and result.problems and draws >= 20):
            break
        out[:, : (kept := draws // 2)] = out[:, 1::2].copy()
    return replace(result, levels=np.sqrt(local[..., prior.slab > 0]).reshape(chains * draws, -1).T)
