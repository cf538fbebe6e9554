"""Limits on a model's size are checked before its design matrix is built."""

import numpy as np
import pytest

import bayeslin as bl
from bayeslin.design.design import Design

INDEX = np.arange(20_400)
DATA = {
    "g": INDEX % 5100,
    "h": INDEX % 2600,
    "k": INDEX % 500,
    "x": np.sin(INDEX),
    "binary": INDEX % 7 > 3,
    "kind": INDEX % 3,
}


class EncodingStarted(Exception):
    pass


@pytest.fixture(autouse=True)
def stop_at_encoding(monkeypatch):
    def encode(*_arguments):
        raise EncodingStarted

    monkeypatch.setattr(Design, "encode", encode)


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("binary ~ C(g):x", "bernoulli", "5,101 weights; the limit is 5,000"),
        ("kind ~ C(h):x", "categorical", "5,202 weights; the limit is 5,000"),
        ("kind ~ C(g):x + (1 | k)", "gaussian", "5,101 weights; the limit is 5,000"),
        ("kind ~ x; sigma ~ C(g)", "gaussian", "5,102 weights; the limit is 5,000"),
        ("kind ~ s(x, by=C(k))", "gaussian", "500 smooths"),
        ("kind ~ x + (C(k) | h)", "gaussian", "500 coefficients that vary"),
    ],
)
def test_an_oversized_model_is_refused_before_encoding(formula, family, message):
    with pytest.raises(bl.BayeslinError, match=message):
        bl.GLM(formula, DATA, family)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("kind ~ C(g):x", {}),
        ("binary ~ C(g):x", {"family": "bernoulli", "prior": bl.Horseshoe()}),
        ("binary ~ x + C(g)", {"family": "bernoulli"}),
    ],
)
def test_a_wide_model_that_some_method_fits_is_accepted(formula, options):
    with pytest.raises(EncodingStarted):
        bl.GLM(formula, DATA, **options)
