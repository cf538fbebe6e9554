"""A quick slice of the simulation-based calibration in benchmarks/calibration.py."""

import pytest

from benchmarks.calibration import CASES, LEVEL, calibrate
from benchmarks.families import calibration as of_families
from benchmarks.multilevel import calibration as with_groups

REPEATS = 300  # enough to reject the Laplace approximation, as the second test shows


@pytest.mark.parametrize("name", CASES)
def test_ranks_are_uniform(name):
    assert calibrate(name, "auto", REPEATS)[0] > LEVEL


def test_the_check_rejects_the_laplace_approximation():
    assert calibrate("Logit, near separation", "laplace", REPEATS)[0] < LEVEL


@pytest.mark.parametrize(
    "name", [name for name in with_groups.CASES if name.startswith("Gaussian")]
)
def test_ranks_are_uniform_with_groups(name):
    assert calibrate(name, "auto", REPEATS // 2, with_groups.ranked)[0] > LEVEL


def test_the_check_rejects_the_laplace_approximation_with_groups():
    assert (
        calibrate("Gaussian, sds near zero", "laplace", REPEATS // 2, with_groups.ranked)[0] < LEVEL
    )


@pytest.mark.parametrize(
    "name", ["ordinal", "hurdle gamma", "censored Weibull", "Gaussian, sigma ~ z"]
)
def test_ranks_are_uniform_in_further_families(name):
    assert calibrate(name, "auto", REPEATS // 2, of_families.ranked)[0] > LEVEL
