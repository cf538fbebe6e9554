"""No argument is accepted and then ignored, and names are taken as users write them."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import bayeslin as bl
from tests.helpers import build, glm, point, table, w


def linear():
    return build("linear")


def post(name="linear"):
    return build(name).sample(100, random_seed=0)


REFUSED = {
    "tune": lambda: linear().sample(method="exact", tune=10),
    "target_accept": lambda: build("logistic").sample(method="metropolis", target_accept=0.9),
    "tune= and target_accept": lambda: build("lda").sample(
        method="exact", tune=9, target_accept=0.9
    ),
    "learning_rate": lambda: build("logistic").find_MAP(learning_rate=0.1),
    "tol": lambda: linear().find_MLE("closed_form", tol=0.1),
    "max_iter": lambda: build("lda").find_MAP("closed_form", max_iter=3),
    "prior": lambda: bl.LinearRegression("real ~ 1", table(), prior=bl.Normal(5, 1)),
    "alpha": lambda: bl.LinearRegression("real ~ 1", table()).replace(alpha=3),
    "n": lambda: bl.LinearRegression("real ~ rbf(x, 9, centers=[0, 1])", table()),
    "offset": lambda: bl.compare_map(glm("poisson", offset="z").sample(100), offset=0),
    "var_names": lambda: bl.compare_map(post(), table(3), var_names="sigma"),
    "ci_kind": lambda: point(build("svm")).summary(ci_kind="hdi"),
    "ci_prob": lambda: bl.plot_decision_boundary(point(build("logistic")), ci_prob=0.5),
    "laplace": lambda: bl.plot_posterior(linear().sample_prior(50), laplace=True),
    "alphas": lambda: bl.plot_ridge_path(bl.ridge_path(linear(), [1, 2]), [3]),
}


@pytest.mark.parametrize("option", REFUSED)
def test_an_option_with_no_effect_is_refused(option):
    with pytest.raises(bl.BayeslinError, match=f"{option}= would have no effect"):
        REFUSED[option]()


@pytest.mark.parametrize(
    "call",
    [
        lambda: linear().sample(tune=500),
        lambda: build("lda").sample(target_accept=0.9),
        lambda: linear().find_MAP(tol=1e-3),
        lambda: linear().log_evidence(draws=500),
        lambda: point(build("binomial")).predict(table(3), trials=5),
    ],
)
def test_an_option_that_the_chosen_method_does_not_need_warns(call):
    with pytest.warns(bl.BayeslinWarning, match="no effect"):
        call()


def test_a_point_fit_has_the_intervals_that_are_asked_for():
    data, model = table(), glm("logit")
    peer = sm.Logit(1 * (data["binary"] == "yes"), model.design_matrix.values).fit(disp=0)
    fit, ends = model.find_MLE(), ["lower", "upper"]
    assert_allclose(fit.summary(ci_prob=0.95)[ends], peer.conf_int(0.05), atol=1e-4)
    assert_allclose(
        fit.summary("x", 0.8, exp=True)[ends], np.exp(peer.conf_int(0.2)[1:2]), atol=1e-4
    )
    expected = peer.get_prediction().conf_int(alpha=0.1)
    assert_allclose(fit.predict(ci_prob=0.9)[ends].to_dataarray().T, expected, atol=1e-4)
    slope = bl.effects(fit, "x", step=1e-4, ci_prob=0.95).iloc[0] / 1e-4
    assert_allclose(slope[ends], peer.get_margeff().conf_int()[0], rtol=1e-3)
    legend = bl.plot_fit(fit, ci_prob=0.7).legends[0]
    assert "mean, 70% confidence interval" in [text.get_text() for text in legend.texts]
    with pytest.raises(bl.BayeslinError, match="no effect"):
        point(build("svm")).predict(ci_prob=0.9)


def test_laplace_bounds_of_several_classes_are_near_the_posteriors():
    draws = build("softmax", table(3000)).sample(random_seed=0)
    found, expected = (fit.predict(table(9), ci_prob=0.9) for fit in (draws.map, draws))
    assert_allclose(found.to_dataarray(), expected.to_dataarray(), atol=0.004)


@pytest.mark.parametrize("offset", ["log(z)", "x", np.log(table()["z"].to_numpy())], ids=type)
def test_effects_for_one_unit_of_exposure(offset):
    data = table()
    fit = bl.GLM("count ~ x + g", data, "poisson", offset=offset).find_MLE()
    slope = w(fit)[1]
    rate = np.exp(fit.model.design_matrix.values @ w(fit)).mean()
    for rows in (None, data[["x", "g"]]):
        found = bl.effects(fit, "x", offset=0, data=rows)["estimate"].item()
        assert found == pytest.approx(rate * np.expm1(slope))


def test_score_takes_other_responses_and_weights_for_the_training_rows():
    data = table()
    fit = build("linear", data, weights="f").find_MAP()
    errors = data["heavy"] - fit.predict()["estimate"].values
    found = fit.score(y=data["heavy"], weights=data["m"])["rmse"]
    assert found == pytest.approx(np.average(errors**2, weights=data["m"]) ** 0.5)


def test_the_interval_of_a_predictive_check_of_amounts():
    def height(prob):
        band = bl.plot_ppc(post(), ci_prob=prob).axes[0].collections[0]
        return band.get_paths()[0].vertices[:, 1].max()

    assert height(0.99) > 1.1 * height(0.2)


def test_terms_and_coefficients_are_picked_by_name():
    fit = bl.LinearRegression(
        "real ~ beertax + g", table().rename(columns={"x": "beertax"})
    ).sample(100)
    for each in (fit, fit.map):
        assert list(each.summary("beertax").index) == ["w[beertax]"]
        assert list(each.summary(["g", "sigma"]).index) == ["w[g[T.b]]", "w[g[T.c]]", "sigma"]
        assert list(each.summary(["w", "~g[T.b]", "~w[Intercept]"]).index) == [
            "w[beertax]",
            "w[g[T.c]]",
        ]
    assert list(bl.compare_map(fit, var_names="beertax").index) == ["w[beertax]"]
    for options in ({"var_names": "g"}, {"coefs": "g"}):
        assert len(bl.plot_forest(fit, baselines=False, **options).axes[0].get_yticks()) == 2
        assert len(bl.plot_posterior(fit, **options).axes) == 2
    assert len(post("softmax").summary("g")) == 6
    with pytest.raises(bl.BayeslinError, match="Did you mean 'beertax'"):
        fit.summary("beertx")


def test_ratios_have_a_median_that_survives_recoding():
    data = table(60)
    yes, no = (build("logistic", data, event=e).sample(5000, random_seed=0) for e in ("yes", "no"))
    ratios = [fit.summary("g", exp=True) for fit in (yes, no)]
    assert list(ratios[0].index) == ["w[g[T.b]]", "w[g[T.c]]"]
    assert_allclose(ratios[0]["median"] * ratios[1]["median"], 1, rtol=0.04)
    assert (ratios[0]["mean"] * ratios[1]["mean"] > 1.3).all()
    for call in (bl.plot_forest, lambda fit, *names, exp: fit.summary(*names, exp=exp)):
        with pytest.raises(bl.BayeslinError, match="not for 'dispersion'"):
            call(post("negative_binomial"), "dispersion", exp=True)


def test_ratios_of_a_log_response():
    data = table().assign(b=lambda d: d["g"] == "b")
    found = bl.LinearRegression("log(amount) ~ b", data).find_MLE().summary("b", exp=True)
    means = data.groupby("b")["amount"].agg(stats.gmean)
    assert found["estimate"].item() == pytest.approx(means[True] / means[False])
    assert found.columns.name == "ratio of geometric means"


def test_laplace_bounds_of_a_raw_polynomial_in_years():
    rng = np.random.default_rng(0)
    data = {"t": rng.integers(2010, 2021, 400), "y": rng.normal(size=400)}
    raw, orthogonal = (
        bl.LinearRegression(f"y ~ poly(t, 3, raw={flag})", data).find_MLE()
        for flag in (True, False)
    )
    assert_allclose(
        *(fit.predict(ci_prob=0.9).to_dataarray() for fit in (raw, orthogonal)), atol=1e-4
    )
