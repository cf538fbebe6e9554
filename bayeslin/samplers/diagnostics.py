"""Checks on draws, as ArviZ defines them, but for all parameters or all rows at once.

They are R-hat and the effective sample size (Vehtari et al. 2021), and Pareto smoothing of
importance ratios (Vehtari et al. 2024). Every call to a sampler runs them, and ArviZ's loops would
take longer than the sampling. The tests hold them equal to ArviZ's.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy.special import ndtri

from bayeslin.numerics.jit import compiled_lean
from bayeslin.numerics.parallel import slices, thread_map
from bayeslin.numerics.quantiles import quantiles
from bayeslin.numerics.rows import Array

MAX_RHAT = 1.01
MIN_ESS_SHARE = 0.1  # 100 in each chain of 1,000 draws


@lru_cache(maxsize=8)
def _scores(size: int) -> Array:
    """Return the Normal score of each rank 1, 1.5, 2, …, size."""
    return ndtri((np.arange(2, 2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4))


@compiled_lean
def _fold(ordered: Array, orders: Array, distances: Array, outward: Array) -> None:
    """Sort the distances from the median, by merging the two sides from their ends."""
    n = ordered.shape[1]
    for row in range(len(ordered)):
        low, high, median = 0, n - 1, 0.5 * (ordered[row, n // 2 - 1] + ordered[row, n // 2])
        for i in range(n - 1, -1, -1):
            below, above = median - ordered[row, low], ordered[row, high] - median
            up = int(below > above)
            distances[row, i] = below if up else above
            outward[row, i] = orders[row, high + up * (low - high)]
            low, high = low + up, high + up - 1


@compiled_lean
def _assign(ordered: Array, orders: Array, scores: Array, out: Array) -> None:
    """Give sorted values the scores of their ranks, averaged over ties."""
    for row in range(len(ordered)):
        first, values, order = 0, ordered[row], orders[row]
        for last in range(len(order)):
            out[row, order[last]] = scores[first + last]
            if last + 1 == len(order) or values[last + 1] != values[last]:
                while first < last:
                    out[row, order[first]] = out[row, order[last]]
                    first += 1
                first += 1


@compiled_lean
def _autocorrelation_times(x: Array, within: Array, pooled: Array, times: Array) -> None:
    """Sum the autocorrelations in pairs for as long as they stay positive and falling (Geyer)."""
    _, chains, n = x.shape
    for j in range(len(x)):
        times[j], pair, even = -1.0, np.inf, 1.0
        for lag in range(1, n):
            products = 0.0
            for chain in range(chains):
                later = x[j, chain, lag:]
                for i in range(n - lag):
                    products += x[j, chain, i] * later[i]
            rho = 1 - (within[j] - products / (chains * n)) / pooled[j]
            if lag % 2 == 0:
                even = rho
                continue
            pair = even + rho if even + rho < pair else pair
            if not pair > 0 or lag + 3 >= n:
                times[j] += even if even > 0 else 0.0
                break
            times[j] += 2 * pair


def _centred_variances(x: Array) -> tuple[Array, Array]:
    """Centre each chain. Return each parameter's variance within chains, and pooled over them."""
    (_, chains, n), means = x.shape, x.mean(axis=2)
    x -= means[:, :, None]
    flat, apart = x.reshape(len(x), -1), means - means.mean(axis=1, keepdims=True)
    within = np.vecdot(flat, flat) / (chains * (n - 1))
    return within, within * (n - 1) / n + np.vecdot(apart, apart) / (chains - 1)


def _ess(x: Array, within: Array, pooled: Array) -> Array:
    """Return the effective sizes for centred chains; NaN for a constant."""
    times, size = np.empty(len(x)), x[0].size
    _autocorrelation_times(x, within, pooled, times)
    return np.where(pooled > 0, size / np.maximum(times, 1 / np.log10(size)), np.nan)


def _split_chains(x: Array) -> Array:
    """Rearrange (chains, draws, parameters) as (parameters, half chains, draws)."""
    (chains, draws, size), half = x.shape, x.shape[1] // 2
    halves = np.empty((size, 2 * chains, half))
    halves[:, :chains] = x[:, :half].transpose(2, 0, 1)
    halves[:, chains:] = x[:, draws - half :].transpose(2, 0, 1)
    return halves


def mean_ess(x: Array) -> Array:
    """Return each parameter's effective sample size for its mean. A constant counts in full."""
    halves = _split_chains(x - x[0, 0])
    with np.errstate(all="ignore"):
        return np.nan_to_num(_ess(halves, *_centred_variances(halves)), nan=halves[0].size)


def ess_and_rhat(x: Array) -> tuple[Array, Array]:
    """Return each parameter's bulk effective sample size and rank-normalised split R-hat."""

    def task(some: slice) -> tuple[Array, Array]:
        halves = _split_chains(x[:, :, some])
        flat = halves.reshape(len(halves), -1)
        orders, scores = np.argsort(flat, axis=1), _scores(flat.shape[1])
        ordered = np.array([own.take(order) for own, order in zip(flat, orders, strict=True)])
        distances, outward = np.empty_like(flat), orders.copy()
        _fold(ordered, orders, distances, outward)
        with np.errstate(all="ignore"):
            _assign(distances, outward, scores, flat)
            folded = _centred_variances(halves)
            _assign(ordered, orders, scores, flat)
            bulk = _centred_variances(halves)
            return _ess(halves, *bulk), np.sqrt(np.fmax(bulk[1] / bulk[0], folded[1] / folded[0]))

    size = min(max(-(-x.shape[2] // 2), 4), 16)
    ess, rhat = np.concatenate(thread_map(task, slices(x.shape[2], size)), axis=1)
    return ess, rhat


def convergence(x: Array, tail: float) -> dict[str, Array]:
    """Return the diagnostics of ArviZ's summary, with tails of this probability."""
    names, flat = (
        ("ess_bulk", "ess_tail", "r_hat", "mcse_mean", "mcse_sd"),
        x.reshape(-1, x.shape[2]),
    )
    if x.shape[1] < 4:
        return dict.fromkeys(names, np.full(x.shape[2], np.nan))
    (bulk, rhat), squares = ess_and_rhat(x), (x - flat.mean(axis=0)) ** 2
    tails = [mean_ess(1.0 * (x <= q)) for q in quantiles(flat.T, np.array([tail, 1 - tail]))]
    with np.errstate(all="ignore"):  # a fixed parameter has no error
        of_sd = squares.var(axis=(0, 1)) / mean_ess(squares) / squares.mean(axis=(0, 1)) / 4
    columns = (
        np.nan_to_num(bulk, nan=len(flat)),
        np.minimum(*tails),
        rhat if len(x) > 1 else np.nan * rhat,
        flat.std(axis=0, ddof=1) / np.sqrt(mean_ess(x)),
        np.sqrt(of_sd),
    )
    return dict(zip(names, columns, strict=True))


def check_chains(x: Array) -> tuple[dict[str, Any], list[str]]:
    """Return the worst diagnostics, and what they show to be wrong in plain words."""
    chains, draws, _ = x.shape
    if draws < 20:
        return {}, [f"{draws} draws in a chain are too few to check. Ask for more draws."]
    if not all((chain[0] != chain[-1]).any() or np.ptp(chain, axis=0).any() for chain in x):
        return {}, ["A chain never moved. Raise tune, or use more informative priors."]
    ess, rhat = ess_and_rhat(x)
    worst_ess, worst_rhat, problems = float(np.nanmin(ess)), float(np.nanmax(rhat)), []
    # By chance alone R-hat - 1 goes as 1 / draws, so a short run is allowed more.
    most = 1 + (MAX_RHAT - 1) * np.clip(4000 / (chains * draws), 1, 20)
    if not worst_rhat <= most:
        problems.append(
            f"The chains disagree (R-hat {worst_rhat:.3f}; it should be below {most:.3g}). The "
            "posterior may have several modes: look at az.plot_trace(post.idata), and run more "
            "draws or use more informative priors."
        )
    if not worst_ess >= min(100 * chains, MIN_ESS_SHARE * chains * draws):
        problems.append(
            f"The draws are worth only {worst_ess:.0f} independent ones, too few for reliable "
            "intervals. Ask for more draws."
        )
    return {"ess_bulk": worst_ess, "r_hat": worst_rhat}, problems


def _tail_size(draws: int, r_eff: float) -> int:
    return min(int(3 * np.sqrt(draws / r_eff)) if draws * r_eff > 225 else draws // 5, draws - 1)


def _fit_pareto(excess: Array) -> tuple[Array, Array]:
    """Estimate shape and scale from sorted rows (Zhang and Stephens 2009). NaN if tied."""
    n = excess.shape[1]
    points = 30 + int(np.sqrt(n))
    quartile = excess[:, [int(n / 4 - 0.5)]]
    quartile = np.where(quartile > excess[:, :1], quartile, np.nan)
    b = (1 - np.sqrt(points / (np.arange(points) + 0.5))) / (3 * quartile) + 1 / excess[:, -1:]
    terms = b[:, :, None] * -excess[:, None, :]
    k = np.log1p(terms, out=terms).mean(axis=2)
    profile = n * (np.log(-b / k) - k - 1)
    weights = np.exp(profile - profile.max(axis=1, keepdims=True))
    best = np.sum(b * weights, axis=1) / weights.sum(axis=1)
    shape = np.log1p(-best[:, None] * excess).mean(axis=1)
    return (n * shape + 5) / (n + 10), -shape / best


def _smoothed_tail(log_ratios: Array, size: int) -> tuple[Array, Array, Array, Array]:
    """Return the body and tail of the ratios, the smoothed tail, and k. The largest ratio is 1."""
    ratios = np.partition(log_ratios, -size - 1, axis=1)
    ratios[:, -size:].sort(axis=1)
    ratios -= ratios[:, -1:].copy()
    np.exp(ratios, out=ratios)
    body, tail = ratios[:, :-size], ratios[:, -size:]
    shape, scale = _fit_pareto(tail - body[:, -1:])
    hazard = -np.log1p(-(np.arange(size) + 0.5) / size)
    smooth = body[:, -1:] + (scale / shape)[:, None] * np.expm1(shape[:, None] * hazard)
    return body, tail, np.where(np.isfinite(smooth), np.minimum(smooth, 1), tail), shape


def pareto_k(log_ratios: Array) -> float:
    """Return the tail shape of independent ratios. Below 0.5 their variance is finite."""
    with np.errstate(all="ignore"):
        return float(_smoothed_tail(log_ratios[None], _tail_size(len(log_ratios), 1.0))[3][0])


def leave_one_out(log_likelihood: Array, r_eff: float) -> tuple[Array, Array, Array]:
    """Return each row's LOO score, in-sample score and k, from an array (rows, draws)."""
    draws = log_likelihood.shape[1]
    low, high = log_likelihood.min(axis=1), log_likelihood.max(axis=1)
    with np.errstate(all="ignore"):
        body, tail, smooth, shape = _smoothed_tail(-log_likelihood, _tail_size(draws, r_eff))
        # A raw ratio times its likelihood is the same for every draw, so only the tail differs.
        changed = np.where(tail > 0, smooth / tail, 1).sum(axis=1)
        elpd = low + np.log((body.shape[1] + changed) / (body.sum(axis=1) + smooth.sum(axis=1)))
        within = high + np.log(np.exp(log_likelihood - high[:, None]).mean(axis=1))
    # Equal ratios have no tail; ratios that underflow beside the largest have the worst one.
    return elpd, within, np.where(np.isnan(shape), np.where(high - low > 30, np.inf, 0.0), shape)
