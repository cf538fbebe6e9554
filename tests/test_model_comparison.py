"""Which models compare() takes, and R² where an offset or ordered classes need a definition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import bayeslin as bl
from tests.helpers import table


def test_a_hurdles_zeros_are_not_compared_with_densities():
    data = table().assign(y=lambda d: d["amount"] * (d["count"] > 0))
    fits = {
        family: bl.GLM("y ~ x", data, family, zeros=zeros).sample(500, 2, "laplace", random_seed=0)
        for family, zeros in {"gamma": "hurdle", "gaussian": None}.items()
    }
    zero_count = (data["y"] == 0).sum()
    for order in (fits, dict(reversed(fits.items()))):
        with pytest.raises(bl.BayeslinError, match=f"{zero_count} of the 120 rows.*densities"):
            bl.compare(order)
    intercept_only = bl.GLM("y ~ 1", data, "gamma", zeros="hurdle")
    hurdles = {"x": fits["gamma"], "1": intercept_only.sample(500, 2, "laplace", random_seed=0)}
    assert bl.compare(hurdles).index[0] == "x"


@pytest.mark.parametrize(
    ("response", "family"), [("count", "poisson"), ("real", "gaussian"), ("binary", "bernoulli")]
)
def test_an_offset_explains_no_variance(response, family):
    post = bl.GLM(f"{response} ~ 1", table(), family, offset="x").sample(200, random_seed=0)
    assert post.r2()["upper"].item() == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("unit", [1, 365])
def test_r2_takes_rows_at_the_mean_exposure(unit):
    data = table().assign(exposure=lambda d: unit * d["m"])
    post = bl.GLM("count ~ x", data, "poisson", offset="log(exposure)").sample(200, random_seed=0)
    intercept, slope = post.values["w"].T
    mu = data["exposure"].mean() * np.exp(intercept + np.outer(data["x"], slope))
    explained = mu.var(axis=0, ddof=1)
    assert_allclose(post.r2()["estimate"], np.mean(explained / (explained + mu.mean(axis=0))))


def test_r2_of_ordered_classes_is_that_of_their_index():
    data = table().assign(y=lambda d: np.digitize(d["real"], [-0.2, 0.5, 1.2]))
    post = bl.GLM("y ~ x", data, "ordinal").sample(200, method="laplace", random_seed=0)
    eta = np.outer(data["x"], post["x"].values.ravel())
    above = expit(eta[..., None] - post.values["cutpoints"])  # P(y > k)
    mean, mean_square = above.sum(axis=-1), above @ [1, 3, 5]
    explained, noise = mean.var(axis=0, ddof=1), np.mean(mean_square - mean**2, axis=0)
    assert_allclose(post.r2()["estimate"], np.mean(explained / (explained + noise)))
