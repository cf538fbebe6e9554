"""A plain factor with many levels is fitted by index, and gives what its dummies would."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import bayeslin as bl
from bayeslin.models.glm import sampling
from bayeslin.models.settings import Sampling
from tests.helpers import allowing, assert_same_posterior


def panel(levels=110, each=6, seed=0, tie=0.8):
    """The levels' effects go with their means of x, so that pooling them would bias its slope."""
    rng, n = np.random.default_rng(seed), levels * each
    g, effects = rng.permutation(n) % levels, rng.normal(0, 0.7, levels)
    x, z = tie * effects[g] + rng.normal(size=n), rng.normal(size=n)
    eta = effects[g] + 0.5 * x
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "g": g,
            "h": rng.integers(6, size=n),
            "f": rng.integers(1, 4, n),
            "real": eta + rng.normal(size=n),
            "binary": rng.binomial(1, expit(eta)),
            "count": rng.poisson(np.exp(eta) * rng.gamma(4, 0.25, n)),
            "kind": np.digitize(eta + rng.logistic(size=n), [-0.7, 0.7]),
        }
    )


MODELS = {
    "default": ("real ~ x + C(g) + z", {"weights": "f"}),
    "no intercept": ("real ~ 0 + C(g) + x", {}),
    "alpha": ("real ~ C(g)", {"alpha": bl.Gamma(2, 1)}),
    "written": ("real ~ x + C(g)", {"prior": {"C(g)": bl.Normal(0, 2)}}),
    "logit": ("binary ~ x + C(g)", {"family": "bernoulli"}),
    "logit, alpha": ("binary ~ x + C(g)", {"family": "bernoulli", "alpha": bl.Gamma(2, 1)}),
    "counts": ("count ~ x + C(g)", {"family": "negative_binomial", "offset": "z / 9"}),
    "softmax": ("kind ~ x + C(g)", {"family": "categorical"}),
    "ordinal": ("kind ~ x + C(g)", {"family": "ordinal"}),
    "sigma": ("real ~ C(g) + x; sigma ~ z", {}),
}


def model_of(name):
    formula, options = MODELS[name]
    return bl.GLM(formula, panel(), **options)


def held_densely(model):
    return any("X" in vars(part.rows) for part in model.data.parts)


@pytest.mark.parametrize("name", [name for name in MODELS if name not in ("sigma", "logit, alpha")])
def test_the_mode_and_its_spread_are_those_of_the_dummies(name):
    indexed = (model := model_of(name)).find_MAP().summary()
    assert not held_densely(model)
    with allowing():
        dense = model.find_MAP("newton").summary()
    close = 0.01 if name == "alpha" else 1e-4  # which the dummies find by quadrature over sigma
    assert ((indexed["estimate"] - dense["estimate"]).abs() / dense["sd"]).max() < close
    assert_allclose(
        indexed["sd"].filter(like="w["), dense["sd"].filter(like="w["), rtol=max(close, 0.002)
    )


def test_a_learned_alpha_is_held_at_its_posterior_mode():
    fit, post = (model := model_of("logit, alpha")).find_MAP(), model.sample(random_seed=0)
    alpha = fit.params["alpha"].item()
    assert post["alpha"].quantile(0.2) < alpha < post["alpha"].quantile(0.6)
    given = model.replace(alpha=alpha).find_MAP("newton")
    assert_allclose(fit.params["w"], given.params["w"], atol=1e-6)


@pytest.mark.parametrize("name", [name for name in MODELS if name not in ("softmax", "counts")])
def test_the_draws_are_those_of_the_dummies(name):
    post = (model := model_of(name)).sample(random_seed=0)
    post.predict()
    assert not held_densely(model)
    how = Sampling(1000, 4, np.random.default_rng(1))
    assert_same_posterior(post, model._draws(*sampling.sample(model.target, "auto", how)))


def test_predictions_are_the_design_matrix_times_the_weights():
    data = panel()
    fit = bl.LinearRegression("real ~ x + C(g) + z", data).find_MAP()
    dummies = pd.get_dummies(data["g"], drop_first=True)
    X = np.column_stack([np.ones(len(data)), data["x"], dummies, data["z"]])
    names = ["Intercept", "x", *(f"C(g)[T.{level}]" for level in dummies), "z"]
    assert_allclose(fit.model.design_matrix.sel(coef=names), X)
    expected = X @ fit.params["w"].sel(coef=names).values
    expected[3] = np.nan
    new = data.assign(g=data["g"].mask(data.index == 3))
    assert_allclose(fit.predict(new)["estimate"], expected)
    with pytest.raises(bl.BayeslinError, match="999"):
        fit.predict(data.assign(g=999))


def test_the_default_learns_slopes_within_the_levels():
    data = panel(400, 3, tie=2)
    within = data[["x", "real"]] - data.groupby("g")[["x", "real"]].transform("mean")
    slope = within["x"] @ within["real"] / (within["x"] @ within["x"])
    x = bl.LinearRegression("real ~ x + C(g)", data).find_MAP().summary().loc["w[x]"]
    assert abs(x["estimate"] - slope) < 0.05 * x["sd"]


def test_the_default_does_not_inflate_a_logistic_slope():
    model = bl.LogisticRegression("binary ~ x + C(g)", panel(1000, 5))
    x = model.sample(300, random_seed=0)["x"]
    assert abs(x.mean() - 0.5) < 3 * x.std()


def test_one_far_level_among_equal_ones_is_not_pooled_away():
    data = panel(150, 40)
    data["binary"] = np.random.default_rng(0).binomial(1, np.where(data["g"] == 7, 0.8, 0.1))
    fit = bl.LogisticRegression("binary ~ C(g)", data).find_MAP()
    seen = data.groupby("g")["binary"].mean()[7]
    assert abs(fit.predict({"g": [7]})["estimate"].item() - seen) < 0.05


@pytest.mark.parametrize(
    ("response", "family", "levels"),
    [("real", "gaussian", 110), ("binary", "bernoulli", 110)]
    + [("count", "poisson", levels) for levels in (110, 60, 20)],
)
def test_with_no_intercept_a_columns_origin_does_not_matter(response, family, levels):
    data = panel(levels, 2400 // levels)
    usual = bl.GLM(f"{response} ~ C(g) + x", data, family).find_MAP().summary().loc["w[x]"]
    far = bl.GLM(f"{response} ~ 0 + C(g) + x", data.assign(x=data["x"] + 2000), family).find_MAP()
    assert abs(far["x"].item() - usual["estimate"]) < 0.2 * usual["sd"]


@pytest.mark.parametrize("events", [0, 8])
def test_the_baseline_is_pooled_as_any_level_is(events):
    data = panel(each=8).sort_values("g")
    data["binary"] = np.random.default_rng(0).binomial(1, 0.3, len(data))
    data.loc[data["g"] < 2, "binary"] = np.tile(np.arange(8) < events, 2).astype(int)
    baseline, other = (
        bl.LogisticRegression("binary ~ C(g)", data).find_MAP().predict({"g": [0, 1]})["estimate"]
    )
    assert abs(baseline - other) < 0.01


def test_a_far_baseline_is_not_pooled_away():
    data = panel(150, 40)
    data["binary"] = np.random.default_rng(0).binomial(1, np.where(data["g"] == 0, 0.8, 0.1))
    fit = bl.LogisticRegression("binary ~ C(g)", data).find_MAP()
    seen = data.groupby("g")["binary"].mean()[0]
    assert abs(fit.predict({"g": [0]})["estimate"].item() - seen) < 0.05


def test_a_level_that_its_written_prior_rules_out_is_named():
    data = panel()
    data.loc[data["g"] == 50, "real"] += 12
    with pytest.warns(bl.BayeslinWarning, match=r"conflict over 'C\(g\)\[T.50\]'"):
        bl.LinearRegression("real ~ x + C(g)", data, prior=bl.Normal(0, 1)).find_MAP()


def test_tiny_noise_keeps_its_digits():
    data = panel().assign(real=lambda d: d["g"] % 5 + d["x"] + 1e-8 * d["z"])
    post = bl.LinearRegression("real ~ x + C(g)", data).sample(random_seed=0)
    assert_allclose(post["sigma"].mean(), 1e-8, rtol=0.1)


def test_groups_beside_the_factor_keep_their_own_names():
    model = bl.LinearRegression("real ~ x + C(g) + (1 | h)", panel(), alpha=bl.Gamma(2, 1))
    post = model.sample(random_seed=0)
    fit = model.find_MAP().summary()
    assert not held_densely(model)
    assert_same_posterior(post, model.sample(method="metropolis", random_seed=1))
    draws = post.flat("w").iloc[:, 1:]  # the intercept's spread rests on six groups
    assert ((fit["estimate"] - draws.mean()).abs() / draws.std()).max() < 0.2
    assert_allclose(fit["sd"][draws.columns], draws.std(), rtol=0.1)


def test_the_evidence_is_that_of_the_dummies():
    model = bl.LogisticRegression("binary ~ x + C(g)", panel(), prior=bl.Normal(0, 0.5))
    indexed = model.log_evidence(4000, random_seed=0)
    dense = sampling.evidence(model.target, 20_000, np.random.default_rng(0))
    assert abs(indexed.value - dense.value) < 4 * np.hypot(indexed.se, dense.se)


def test_a_column_that_is_constant_within_levels_is_named():
    with pytest.warns(bl.BayeslinWarning, match="'size' are constant, duplicated"):
        bl.LinearRegression("real ~ x + size + C(g)", panel().eval("size = g**2 / 7")).find_MAP()


def test_parts_files_and_dask_give_the_same_fit(tmp_path):
    import dask.dataframe as dd

    data, formula = panel(each=8).sort_values("z"), "real ~ x + C(g)"
    fit = bl.LinearRegression(formula, data).find_MAP()
    fit.save(tmp_path / "fit.nc")
    first = data.index.isin(data.groupby("g").head(3).index)
    for other in (
        bl.load(tmp_path / "fit.nc").model,
        bl.LinearRegression(formula, data[first]).update(data[~first]),
        bl.LinearRegression(formula, dd.from_pandas(data, 3)),
    ):
        assert_allclose(other.find_MAP().params["w"], fit.params["w"], atol=1e-4)
