"""The Gibbs chain under sparse priors: the MAP that rests on it, and its response to Ctrl-C."""

import signal
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import bayeslin as bl
from tests.helpers import allowing


def simulate(family, row_count, column_count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, column_count))
    eta = X[:, :3] @ [1.0, -1.0, 0.5]
    if family == "gaussian":
        return X, eta + rng.normal(size=row_count)
    return X, rng.random(row_count) < expit(eta)


@pytest.mark.parametrize("duplicate", [False, True])
@pytest.mark.parametrize(
    ("family", "shape", "prior"),
    [
        ("gaussian", (60, 8), bl.Horseshoe()),
        ("gaussian", (20, 30), bl.Horseshoe()),
        ("gaussian", (20, 30), bl.Laplace(0, 0.5)),
        ("bernoulli", (60, 8), bl.Horseshoe()),
        ("bernoulli", (20, 22), bl.Horseshoe()),
    ],
)
def test_the_map_ignores_the_order_of_the_rows(family, shape, prior, duplicate):
    X, y = simulate(family, *shape)
    if duplicate:  # a dependent column and equal rows, under which no triangular root is unique
        X[:, 4], X[1], y[1] = X[:, 3], X[0], y[0]
    predictors = []
    for order in (np.arange(len(y)), np.random.default_rng(1).permutation(len(y))):
        with allowing():
            fit = bl.GLM.from_arrays(X[order], y[order], family=family, prior=prior).find_MAP()
        w = fit.params["w"].values
        predictors.append(w[0] + X @ w[1:])
    assert_allclose(*predictors, atol=1e-5)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
def test_a_long_run_handles_signals_within_a_second():
    """Python runs a signal's handler only between calls of compiled code."""
    options = {"chains": 1, "progressbar": False}
    with allowing():  # compile first
        bl.LogisticRegression.from_arrays(
            *simulate("bernoulli", 60, 8), prior=bl.Horseshoe()
        ).sample(5, **options)
    model = bl.LogisticRegression.from_arrays(
        *simulate("bernoulli", 5000, 80), prior=bl.Horseshoe()
    )
    times = [time.thread_time()]

    def record_time(*_):
        times.append(time.thread_time())
        if times[-1] > times[0] + 3:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGVTALRM, record_time)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.02, 0.02)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.sample(100_000, **options)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    assert np.diff(times).max() < 1


@pytest.mark.parametrize("formula", ["", "; sigma ~ v"])
def test_student_t_noise_does_not_collapse_under_a_lasso(formula):
    """With two rows a level, the joint density rises as the noise vanishes on one of each."""
    rng, levels = np.random.default_rng(0), np.arange(60) % 30
    y = rng.normal(0, 2, 30)[levels] + rng.standard_t(4, 60)
    data = {"y": y, "m": levels, "v": rng.normal(size=60)}
    model = bl.GLM(f"y ~ C(m){formula}", data, "student_t", prior=bl.Laplace(0, 2))
    fit = model.find_MAP()
    # The reference is the engine for groups, with Normal levels of the sd that made the data.
    with allowing():
        reference = bl.GLM(f"y ~ (1 | m){formula}", data, "student_t", group_sd=2).sample(
            250, random_seed=0
        )
    name = "w_sigma" if formula else "sigma"
    lower, upper = reference[name].quantile([0.025, 0.975], ["chain", "draw"]).values
    assert np.all((lower < fit.params[name].values) & (fit.params[name].values < upper))
    assert any("nu is at its posterior median" in note for note in fit.notes)
