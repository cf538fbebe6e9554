"""Summaries of draws of a ratio, against the lognormal distribution."""

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import bayeslin as bl

LOG_RATIO = stats.norm(-2.1, 1.0)
DRAWS = xr.DataArray(LOG_RATIO.ppf((np.arange(4000) + 0.5) / 4000)[None], dims=("chain", "draw"))


def test_ref_val_gives_the_probability_above_it_and_the_median():
    result = bl.describe(np.exp(DRAWS), ref_val=1)
    assert result["p_positive"].item() == pytest.approx(LOG_RATIO.sf(0), abs=1 / 4000)
    assert result["estimate"].item() == pytest.approx(np.exp(-2.1))
    assert "median" in result.columns.name and "P(> 1)" in result.columns.name
    assert bl.plot_forest(result).axes[0].get_lines()[1].get_xdata()[0] == 1
    with pytest.raises(bl.BayeslinError, match="ref_val"):
        bl.describe(DRAWS, ref_val="1")


def test_positive_draws_are_also_summarised_as_a_ratio():
    result = bl.describe(np.exp(DRAWS))
    assert result["p_above_1"].item() == pytest.approx(LOG_RATIO.sf(0), abs=1 / 4000)
    assert result["median"].item() == pytest.approx(np.exp(-2.1))
    assert list(bl.describe(DRAWS)) == ["estimate", "sd", "lower", "upper", "p_positive"]
