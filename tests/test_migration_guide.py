"""The differences from other packages that docs/migrating.md lists are real, and are listed."""

import pytest

import bayeslin as bl
from tests.helpers import ROOT, grouped


@pytest.mark.parametrize(
    ("call", "difference"),
    [
        ("allow.new.levels", "zero"),
        ("sample_new_groups", "resample"),
        ("`pairs`", "Tukey"),
        ("kfold(group=", "each level"),
        ("brms and Bambi", "centring"),
    ],
)
def test_the_guide_states_the_difference(call, difference):
    lines = (ROOT / "docs/migrating.md").read_text("utf-8").splitlines()
    assert any(call in line and difference in line for line in lines)


def test_contrasts_subtract_the_earlier_level_and_folds_hold_several_levels():
    data = grouped().assign(site=lambda d: d.index % 12)
    model, means = bl.LinearRegression("real ~ g", data), data.groupby("g")["real"].mean()
    contrasts = bl.effects(model.find_MLE(), "g", pairs="all")["estimate"]
    assert contrasts["c - b"] == pytest.approx(means["c"] - means["b"])
    post = model.sample(100, random_seed=0)
    assert (post.kfold(by=data["site"]).n_folds, post.kfold(12, data["site"]).n_folds) == (10, 12)
