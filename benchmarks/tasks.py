"""The benchmark's rows other than sampling: point fits, predictions, start-up and memory."""

import itertools
import logging
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import bayeslin as bl
from benchmarks.contenders import bambi_model, bayeslin_model
from benchmarks.workloads import simulated


def seconds(work, repeats=5, warm=True):
    time.sleep(0.3)  # until the BLAS threads of whatever ran before have stopped spinning
    if warm:
        work()
    times = []
    while len(times) < repeats and sum(times) < 5:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return np.array(times)


def in_turns(contenders, repeats):
    """Time each contender in three rounds, so that all meet the machine's changes of pace."""
    rounds = [{name: seconds(work, repeats) for name, work in contenders.items()} for _ in range(3)]
    return {name: np.concatenate([times[name] for times in rounds]) for name in contenders}


def shown(times):
    unit, scale = ("s", 1) if np.median(times) > 1 else ("ms", 1e3)
    low, middle, high = (f"{float(f'{t:.3g}'):g}" for t in np.quantile(times, [0, 0.5, 1]) * scale)
    return f"{middle} {unit}" + f" ({low}–{high})" * (len(times) > 1)


def verdict(ratio, target):
    text = f"{ratio:,.0f}×" if ratio > 20 else f"{ratio:.{1 + (ratio < 1.1)}f}×"
    return text if not target or ratio >= target else f"**{text}, short**"


def race(work, ours, peers, target):
    name = min(peers, key=lambda name: np.median(peers[name]))
    row = {
        "Work": work,
        "bayeslin": shown(ours),
        "Fastest peer": f"{name}: {shown(peers[name])}",
        "Ratio": verdict(np.median(peers[name]) / np.median(ours), target),
        "Target": f"{target}×" if target else "",
    }
    print(*row.values(), sep=" | ", flush=True)
    return row


def arrays(family, rows, columns):
    data = simulated(family, rows, columns).data
    return np.ascontiguousarray(data.drop(columns="y")), data["y"].to_numpy()


def ridge_model(family, X, y):
    noise = {"sigma": 1} if family == "gaussian" else None
    return bl.GLM.from_arrays(
        X, y, family=family, alpha=1, intercept_prior=bl.Flat(), family_priors=noise
    )


def point_fit(family, rows, columns):
    """Each peer runs at the loosest tolerance that brings its weights within 1e-6 of the mode."""
    from glum import GeneralizedLinearRegressor
    from sklearn import linear_model as lm

    X, y = arrays(family, rows, columns)
    makers = {
        "glum": lambda tol: GeneralizedLinearRegressor(
            family=family.replace("bernoulli", "binomial"), alpha=1 / rows, gradient_tol=tol
        )
    }
    if family == "gaussian":
        makers["scikit-learn"] = lambda _tol: lm.Ridge()
    else:
        cls = (
            lm.LogisticRegression
            if family == "bernoulli"
            else partial(lm.PoissonRegressor, alpha=1 / rows)
        )
        for solver in ("lbfgs", "newton-cholesky"):
            makers[f"scikit-learn {solver}"] = lambda tol, solver=solver: cls(
                solver=solver, tol=tol
            )
    mode, peers = ridge_model(family, X, y).find_MAP().params["w"].values[1:], {}
    for name, make in makers.items():
        for tol in (1e-4, 1e-6, 1e-8):
            if np.abs(make(tol).fit(X, y).coef_ - mode).max() < 1e-6:
                peers[name] = partial(make(tol).fit, X, y)
                break
    peers["ours"] = lambda: ridge_model(family, X, y).find_MAP()
    peers = in_turns(peers, 7 if rows < 1e6 else 1)
    ours = peers.pop("ours")
    label = {"gaussian": "ridge", "bernoulli": "logistic", "poisson": "Poisson"}[family]
    return race(
        f"`find_MAP`, {label}, {rows:,} × {columns}", ours, peers, 1 if label == "ridge" else 2
    )


def many_rows():
    """Set the posterior's cost against the mode's, which it may exceed three times."""
    X, y = arrays("bernoulli", 1_000_000, 50)
    model = partial(bl.GLM.from_arrays, X, y, family="bernoulli")
    times = in_turns({"sample": lambda: model().sample(), "mode": lambda: model().find_MAP()}, 2)
    thrice = {"three times `find_MAP`": 3 * times["mode"]}
    return race("`sample`, logistic, 1,000,000 × 50", times["sample"], thrice, 1)


def small_fits():
    import statsmodels.formula.api as smf
    from statsmodels.api import families

    formula = "y ~ x0 + x1 + x2 + x3 + g"
    anew = (formula + " " * i for i in itertools.count())  # so that it is parsed each time
    peers = {
        "gaussian": smf.ols,
        "bernoulli": smf.logit,
        "poisson": smf.poisson,
        "negative_binomial": smf.negativebinomial,
        "gamma": partial(smf.glm, family=families.Gamma(families.links.Log())),
        "categorical": smf.mnlogit,
    }
    for family, peer in peers.items():
        data = simulated(family, 500, 4).data.assign(g=list("abcd") * 125)
        contenders = {
            "ours": lambda d=data, f=family: bl.GLM(next(anew), d, f).find_MAP(),
            "statsmodels": lambda d=data, p=peer: p(formula, d).fit(disp=0),
        }
        times = in_turns(contenders, 11)
        yield race(f"`find_MAP`, {family}, formula, 500 rows", times.pop("ours"), times, 1)


def other_point_fits():
    import statsmodels.api as sm
    from sklearn import discriminant_analysis as da
    from sklearn import linear_model as lm
    from sklearn import naive_bayes, svm
    from statsmodels.miscmodels.tmodel import TLinearModel

    X, y = arrays("categorical", 20_000, 10)
    side, (_, heavy), ones = (
        X[:, 0] + X[:, 1] > 0,
        arrays("student_t", 20_000, 10),
        sm.add_constant(X),
    )
    counts = np.column_stack([y, 2 - y])

    def generative(covariance):
        return lambda: bl.GaussianClassifier.from_arrays(X, y, covariance=covariance).find_MLE()

    cases = {
        "LDA": (generative("shared"), partial(da.LinearDiscriminantAnalysis("lsqr").fit, X, y)),
        "QDA": (generative("full"), partial(da.QuadraticDiscriminantAnalysis().fit, X, y)),
        "naive Bayes": (generative("diagonal"), partial(naive_bayes.GaussianNB().fit, X, y)),
        "least-squares classifier": (
            lambda: bl.LeastSquaresClassifier.from_arrays(X, y).fit(),
            partial(lm.RidgeClassifier(0).fit, X, y),
        ),
        "perceptron, 2,000 rows (the peer stops with mistakes left)": (
            lambda: bl.Perceptron.from_arrays(X[:2000], side[:2000]).fit(),
            partial(lm.Perceptron().fit, X[:2000], side[:2000]),
        ),
        "SVM, 2,000 rows": (
            lambda: bl.SupportVectorClassifier.from_arrays(X[:2000], y[:2000] > 0).fit(),
            partial(svm.SVC(kernel="linear", tol=1e-6).fit, X[:2000], y[:2000] > 0),
        ),
        "binomial": (
            lambda: bl.GLM.from_arrays(X, y, family="binomial", trials=2).find_MLE(),
            lambda: sm.GLM(counts, ones, sm.families.Binomial()).fit(),
        ),
        "Student-t": (
            lambda: bl.GLM.from_arrays(X, heavy, family="student_t").find_MLE(),
            lambda: TLinearModel(heavy, ones).fit(method="bfgs", disp=0),
        ),
    }
    for name, (ours, theirs) in cases.items():
        peer = "scikit-learn" if isinstance(theirs, partial) else "statsmodels"
        yield race(f"Point fit, {name}", seconds(ours), {peer: seconds(theirs, 3)}, None)


def predictions():
    import arviz as az

    work = simulated("bernoulli", 10_000, 10)
    post, model = bayeslin_model(work).sample(), bambi_model(work)
    trace = model.fit(chains=4, cores=2, inference_method="nutpie", progressbar=False)

    def predict():
        tree = model.predict(trace, data=work.data, inplace=False)
        draws = next(node["p"] for node in tree.children.values() if "p" in node.data_vars)
        return draws.mean(("chain", "draw")), az.eti(draws)

    def loo():
        return az.loo(model.compute_log_likelihood(trace, inplace=False))

    size = "10,000 rows × 4,000 draws"
    yield race(
        f"`predict` with intervals, {size}",
        seconds(lambda: post.predict(work.data)),
        {"Bambi": seconds(predict, 2)},
        10,
    )
    yield race(f"`loo`, {size}", seconds(post.loo), {"Bambi": seconds(loo, 2)}, 3)


def timings():
    logging.disable(logging.WARNING)
    with warnings.catch_warnings(action="ignore"):
        sizes = ((100_000, 20), (1_000_000, 50))
        rows = [
            point_fit(family, *size)
            for size in sizes
            for family in ("bernoulli", "poisson", "gaussian")
        ]
        return [*rows, many_rows(), *small_fits(), *other_point_fits(), *predictions()]


def resident():
    """Return the current and the peak resident memory in MB, and reset the peak (Linux)."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    Path("/proc/self/clear_refs").write_text("5")
    return [int(status[key].split()[0]) / 1024 for key in ("VmRSS", "VmHWM")]


def footprint(family, rows, columns):
    """Return each step's seconds and the MB that it adds at its peak. Run in a fresh process."""
    warnings.simplefilter("ignore")
    small = bl.GLM.from_arrays(*arrays(family, 300, 3), family=family).sample()
    small.loo(), small.predict()
    (X, y), found, post = arrays(family, rows, columns), {}, None
    steps = {
        "`sample`": lambda: bl.GLM.from_arrays(X, y, family=family).sample(progressbar=False),
        "`predict`": lambda: post.predict(X),
        "`loo`": lambda: post.loo(),
    }
    for name, step in list(steps.items())[: 3 if rows > columns and family == "gaussian" else 1]:
        before, start = resident()[0], time.perf_counter()
        result = step()
        found[name] = time.perf_counter() - start, resident()[1] - before
        post = post or result
    return X.nbytes / 2**20, found


def growth():
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    rows = []
    for family, small, large in (
        ("gaussian", (100_000, 50), (1_000_000, 50)),
        ("bernoulli", (100_000, 50), (1_000_000, 50)),
        ("gaussian", (200, 500), (200, 5000)),
    ):
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
            (_, before), (size, after) = (
                pool.submit(footprint, family, *shape).result() for shape in (small, large)
            )
        rows += [
            {
                "Work": f"{name}, {family}, {large[0]:,} × {large[1]:,} ({size:.0f} MB)",
                "Time": f"{spent:.3g} s",
                "Added at peak": f"{peak:.0f} MB",
                "At a tenth of the size": f"{before[name][0]:.3g} s, {before[name][1]:.0f} MB",
                "Time grows": f"{spent / before[name][0]:.1f}×",
            }
            for name, (spent, peak) in after.items()
        ]
    return rows


def rates():
    """Set the two heavy passes against the rate of a large matrix product on all cores."""
    from bayeslin.modes.newton import centres
    from bayeslin.numerics.moments import Moments
    from bayeslin.numerics.parallel import working

    rng, peaks = np.random.default_rng(0), {}
    for precision in (np.float32, np.float64):
        A, B = rng.standard_normal((2, 2500, 2500), precision)
        peaks[precision] = 2 * 2500**3 / seconds(partial(np.matmul, A, B)).min()
    centre = centres(bayeslin_model(simulated("bernoulli", 100_000, 20)).target)[0]
    score = partial(centre.target.log_likelihood, centre.theta + rng.normal(size=(4000, 21)))
    X, y = arrays("gaussian", 1_000_000, 50)
    reduce = partial(Moments.of, np.asfortranarray(X), y[:, None], np.ones(len(y)))
    metropolis, products = "Metropolis pass, logistic, 100,000 × 21 × 4,000 (2NpS)", 2e5 * 21 * 4000
    passes = [
        (metropolis, np.float32, products, partial(score, np.float32)),
        (metropolis, np.float64, products, partial(score, np.float64)),
        ("Gaussian reduction, 1,000,000 × 52 (Np²)", np.float64, 1e6 * 52**2, reduce),
    ]
    for name, precision, operations, work in passes:
        with working(progressbar=False):
            rate, peak = operations / np.median(seconds(work)), peaks[precision]
        yield {
            "Pass (operations counted)": name,
            "Precision": precision.__name__,
            "GFLOP/s": f"{rate / 1e9:.0f}",
            "Share of the matrix-product rate": f"{rate / peak:.0%} of {peak / 1e9:.0f}",
        }
