"""Simulation-based calibration with groups: `python -m benchmarks.multilevel.calibration`."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import combinations

import numpy as np
from scipy import special, stats

import bayeslin as bl
from benchmarks.calibration import KEPT, row
from benchmarks.multilevel import simulations as sim
from benchmarks.report import markdown, show

ROWS, ETA = 40, 2
COEFS = ["Intercept", "x", "z"]
# Each grouping's numbers of levels and coefficients, and the shape and rate of the sds' prior.
DESIGNS = {
    "correlated slopes": ({"g": (8, 3)}, (2, 3)),
    "crossed": ({"g": (8, 1), "h": (5, 1)}, (2, 3)),
    "sds near zero": ({"g": (8, 2), "h": (5, 1)}, (1, 20)),
    "large sds": ({"g": (8, 2), "h": (5, 1)}, (16, 8)),
}
CASES = {
    f"{label}, {name}": (family, *design)
    for label, family in sim.FAMILIES.items()
    for name, design in DESIGNS.items()
}


def lkj(rng, size):
    """Draw by rejection: the density is the determinant to the power η − 1, so at most one."""
    while True:
        upper = np.triu(rng.uniform(-1, 1, (size, size)), 1)
        cor = np.eye(size) + upper + upper.T
        if np.linalg.eigvalsh(cor)[0] > 0 and rng.random() < np.linalg.det(cor) ** (ETA - 1):
            return cor


def log_likelihood(family, y, eta, sigma):
    if family == "gaussian":
        return stats.norm.logpdf(y, eta, sigma).sum(axis=-1)
    cumulant = np.exp(eta) if family == "poisson" else special.softplus(eta)
    return (y * eta - cumulant).sum(axis=-1)


def ranked(name, method, rng):
    """Simulate and fit one data set; return the fit and the true values' ranks."""
    family, groups, (shape, rate) = CASES[name]
    X = np.column_stack([np.ones(ROWS), rng.uniform(-1, 1.5, (ROWS, 2))])
    w, sigma = rng.normal(size=3), rng.gamma(3, 1 / 3)
    codes, weights, sds, cors = {}, {}, {}, {}
    for g, (levels, size) in groups.items():
        sd, cor = rng.gamma(shape, 1 / rate, size), lkj(rng, size)
        codes[g] = sim.memberships(rng, levels, ROWS)
        weights[g] = sim.level_weights(rng, levels, sd, cor)
        sds |= {f"{COEFS[j]}|{g}": sd[j] for j in range(size)}
        cors |= {f"{COEFS[i]},{COEFS[j]}|{g}": cor[i, j] for i, j in combinations(range(size), 2)}

    def predictor(w, weights):
        parts = (u[..., codes[g], :] * X[:, : u.shape[-1]] for g, u in weights.items())
        return w @ X.T + sum(part.sum(axis=-1) for part in parts)

    y = sim.outcomes(rng, family, predictor(w, weights), sigma)
    terms = " + ".join(sim.term(g, COEFS[:size]) for g, (_, size) in groups.items())
    post = bl.GLM(
        f"y ~ x + z + {terms}",
        {"y": y, "x": X[:, 1], "z": X[:, 2], **codes},
        family,
        prior=bl.Normal(0, 1),
        intercept_prior=bl.Normal(0, 1),
        group_sd=bl.Gamma(shape, rate),
        family_priors={"sigma": bl.Gamma(3, 3)} if family == "gaussian" else {},
        **{"group_cor": bl.LKJ(ETA)} if cors else {},
    ).sample(490, 2, method, rng, progressbar=False, cores=1)

    params, drawn = post.params, {g: sim.fitted_weights(post, g) for g in groups}
    pairs = [(sim.flat(params["w"]), w), *((drawn[g][:, 0], weights[g][0]) for g in groups)]
    for key, dim, truth in (("group_sd", "group_coef", sds), ("group_cor", "group_pair", cors)):
        pairs += [(sim.flat(params[key].sel({dim: label})), truth[label]) for label in truth]
    noise = None
    if family == "gaussian":
        pairs.append((noise := sim.flat(params["sigma"])[:, None], sigma))
    # The log likelihood depends on every level's weights at once, so it tests their dependence.
    fit = partial(log_likelihood, family, y)
    pairs.append((fit(predictor(pairs[0][0], drawn), noise), fit(predictor(w, weights), sigma)))
    below = [np.sum(draws[:: len(draws) // KEPT] < truth, axis=0) for draws, truth in pairs]
    return post, np.hstack(below)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=200)
    parser.add_argument("--method", default="auto")
    parser.add_argument(
        "--rows", nargs="+", default=[""], help="models whose name has one of these"
    )
    options = parser.parse_args()
    tasks = [(name, options.method) for name in CASES if any(part in name for part in options.rows)]
    with ProcessPoolExecutor() as pool:
        rows = list(pool.map(partial(row, options.repeats, ranked=ranked), tasks))
    text = f"{options.repeats:,} data sets a row.\n\n{markdown(rows)}"
    show(
        "benchmarks/checks.md",
        "group calibration",
        text,
        options.rows == [""] and options.method == "auto",
    )
    if any(r["Ranks"] != "uniform" for r in rows):
        raise SystemExit("Some ranks are not uniform.")


if __name__ == "__main__":
    main()
