"""The scikit-learn estimators."""

import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import bayeslin as bl
from bayeslin.sklearn import BayesianClassifier, BayesianRegressor
from tests.helpers import table

pytestmark = pytest.mark.filterwarnings("ignore::bayeslin.BayeslinWarning")


@parametrize_with_checks([BayesianRegressor(), BayesianClassifier()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("estimator", "response"), [(BayesianRegressor, "real"), (BayesianClassifier, "kind")]
)
def test_grid_search_in_a_pipeline(estimator, response):
    data, name = table(), f"{estimator.__name__.lower()}__alpha"
    search = GridSearchCV(
        make_pipeline(StandardScaler(), estimator(random_state=0)), {name: [1e6, 1.0]}, cv=3
    )
    assert search.fit(data[["x", "z"]], data[response]).best_params_ == {name: 1.0}


def test_the_posterior_is_the_models():
    data = table()
    fitted = BayesianRegressor(method="auto", random_state=1).fit(data[["x", "z"]], data["real"])
    draws = (
        bl.LinearRegression("real ~ x + z", data)
        .sample(random_seed=1)
        .predict_draws(kind="observation")
    )
    mean, sd = fitted.predict(data[["x", "z"]], return_std=True)
    assert_allclose(mean, draws.mean(("chain", "draw")), atol=0.05)
    assert_allclose(sd, draws.std(("chain", "draw")), rtol=0.06)


@pytest.mark.parametrize("method", ["auto", "map"])
def test_a_frame_keeps_its_names_and_its_order(method):
    data = table().set_axis(range(500, 380, -1))
    X, y = data[["x", "z"]], data["real"]
    fitted = BayesianRegressor(prior={"z": bl.Normal(-0.4, 0.5)}, method=method).fit(X, y)
    residuals = fitted.fit_.residuals()
    assert_allclose(residuals, y - fitted.predict(X), atol=1e-9)
    assert list(residuals["obs"].values) == list(data.index) and "w[z]" in fitted.fit_.flat()
