"""Sum and polynomial contrasts, against formulaic's matrices and the treatment coding's fit."""

import formulaic
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from tests.helpers import build, glm, grouped

DATA = grouped()


@pytest.mark.parametrize(
    "terms",
    [
        "C(g, contr.sum)",
        "x * C(b, contr.poly)",
        "0 + C(g, contr.sum) * C(f, contr.sum)",
        "C(g, contr.poly, levels=['c', 'a', 'b']) + C(f, contr.sum):z",
    ],
)
def test_the_columns_are_formulaics(terms, tmp_path):
    expected, fit = formulaic.model_matrix(terms, DATA), glm("poisson", DATA, terms).find_MAP()
    assert fit.model.coords["coef"] == list(expected.columns)
    assert_allclose(fit.model.design_matrix, expected, atol=1e-12)
    fit.save(tmp_path / "fit.nc", data=False)
    gap = DATA[:3].assign(g=DATA["g"].where(DATA.index != 1), b=DATA["b"].where(DATA.index != 1))
    found = bl.load(tmp_path / "fit.nc").predict(gap)["estimate"]
    assert np.isnan(found[1])
    assert_allclose(found[0], fit.predict()["estimate"][0])


@pytest.mark.parametrize("scheme", ["contr.sum", "contr.poly()"])
def test_the_coding_changes_no_answer(scheme):
    data = DATA.assign(a=pd.Categorical(DATA["a"], ordered=True))
    plain, coded = (glm("logit", data, f"x * {a}").find_MLE() for a in ("a", f"C(a, {scheme})"))
    assert_allclose(bl.effects(coded, "a"), bl.effects(plain, "a"), rtol=1e-3)


def test_contrasts_that_cannot_apply():
    for name, terms, pattern in [
        ("linear", "C(g, contr.poly)", "needs the order"),
        ("linear", "C(x, contr.poly)", "degrees"),
        ("linear", "C(g, contr.helmert)", "contr.sum"),
        ("linear", "(1 | C(a, contr.sum))", "no baseline or contrasts"),
        ("lda", "x + C(g, contr.sum)", "takes no contrasts"),
    ]:
        with pytest.raises(bl.BayeslinError, match=pattern):
            build(name, DATA, terms)
