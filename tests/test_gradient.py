"""The gradient that NUTS gets, against finite differences of the density that it gets."""

import ctypes

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from bayeslin.modes.newton import centres
from bayeslin.numerics.foreign import address_table
from bayeslin.samplers import gradient
from tests.helpers import FAMILIES, glm, table

PRIORS = {
    "default": {},
    "learned": {"alpha": bl.Gamma(2, 1)},
    "heavy": {"prior": {"x": bl.StudentT(3, 0.2, 0.5), "z": bl.Flat()}},
}


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("name", FAMILIES)
def test_the_gradient_is_that_of_the_density(name, prior):
    if name == "categorical" and prior == "heavy":
        pytest.skip("softmax takes no Student-t priors")
    offset = {} if name == "categorical" else {"offset": "0.1 * z"}
    model = glm(name, table(300), "x + z + g", weights="f", **offset, **PRIORS[prior])
    target = centres(model.target)[0]
    arrays = gradient.arrays_for(target, model.data.whole().rows)
    addresses = address_table(arrays)
    function = gradient.log_density_callback().ctypes

    def density(z):
        slope, value = np.empty(len(z)), np.empty(1)
        pointers = (a.ctypes.data_as(ctypes.POINTER(ctypes.c_double)) for a in (z, slope, value))
        assert function(len(z), *pointers, addresses.ctypes.data) == 0
        return value[0], slope

    z = 1.5 * np.random.default_rng(0).normal(size=len(target.theta))
    steps = 1e-4 * np.eye(len(z))
    differences = [(density(z + step)[0] - density(z - step)[0]) / 2e-4 for step in steps]
    assert_allclose(density(z)[1], differences, rtol=1e-6, atol=1e-6)
