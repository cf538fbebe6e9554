"""Counterfactual rows keep each nested group in its own parent."""

from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from tests.helpers import allowing

FORMULAS = ["(1 | school/room)", "(1 | school) + (1 | room)", "school + (1 | room)"]


def simulate_rooms():
    """Return four schools of three rooms, with unique labels in ``room`` and not in ``number``."""
    rng, room = np.random.default_rng(0), np.arange(120) // 10
    x = np.tile(np.linspace(-1, 1, 10), 12)
    y = 10 * (room // 3 + 1) + rng.normal(size=12)[room] + x + 0.1 * rng.normal(size=120)
    return pd.DataFrame(
        {
            "y": y,
            "x": x,
            "school": np.array([*"ABCD"])[room // 3],
            "room": [f"r{index:02}" for index in room],
            "number": room % 3,
        }
    )


DATA = simulate_rooms()
ROOM_MEANS = DATA.groupby("room")["y"].mean()


@cache
def sample_rooms(terms=FORMULAS[0]):
    return bl.LinearRegression(f"y ~ x + {terms}", DATA).sample(random_seed=0)


@pytest.mark.parametrize("terms", FORMULAS)
@pytest.mark.parametrize("groups", ["population", "fitted"])
def test_each_room_stays_in_its_own_school(terms, groups):
    post = sample_rooms(terms)
    for fit, balanced in ((post, False), (post, True), (post.map, False)):
        actual = bl.means(fit, "room", groups=groups, balanced=balanced)
        assert_allclose(actual["estimate"], ROOM_MEANS, atol=0.02)
    actual = bl.effects(post, "room", groups=groups)["estimate"]
    assert_allclose(actual, ROOM_MEANS.iloc[1:] - ROOM_MEANS.iloc[0], atol=0.02)
    actual = bl.means(post, at={"room": ["r11", "(new)", "r00"]}, groups=groups)
    assert_allclose(actual["estimate"].iloc[[0, 2]], ROOM_MEANS.iloc[[11, 0]], atol=0.02)


@pytest.mark.parametrize("terms", FORMULAS)
def test_grids_and_plots_keep_each_room_in_its_own_school(terms):
    post = sample_rooms(terms)
    actual = post.predict(bl.grid(post, room=..., x=0))
    assert_allclose(actual["estimate"], ROOM_MEANS, atol=0.02)
    for average in (False, True):
        curve = bl.plot_fit(post, "room", at={"x": 0}, average=average).axes[0].lines[0]
        assert_allclose(curve.get_ydata(), ROOM_MEANS, atol=0.02)
        curve = bl.plot_fit(post, "x", at={"room": "r11"}, average=average).axes[0].lines[0]
        assert curve.get_ydata().mean() == pytest.approx(ROOM_MEANS["r11"], abs=0.02)
    plt.close("all")


def test_combinations_that_do_not_exist_are_left_out():
    post = sample_rooms()
    assert_allclose(bl.means(post, ["school", "room"])["estimate"], ROOM_MEANS, atol=0.02)
    assert len(bl.grid(post, school=..., room=...)) == 12
    actual = bl.effects(post, "room", by="school")["estimate"]
    assert list(actual.index[:3]) == [("r01 - r00", "A"), ("r02 - r00", "A"), ("r04 - r03", "B")]
    by_school = ROOM_MEANS.to_numpy().reshape(4, 3)
    assert_allclose(actual, (by_school[:, 1:] - by_school[:, :1]).ravel(), atol=0.02)
    with pytest.raises(bl.BayeslinError, match="'room' is nested in 'school'"):
        bl.means(post, at={"school": "B", "room": "r00"})
    with pytest.raises(bl.BayeslinError, match="No two levels of 'school'"):
        bl.effects(post, "school", by="room")


@pytest.mark.parametrize("terms", FORMULAS[:2])
def test_a_fitted_school_has_its_own_rooms(terms):
    actual = bl.means(sample_rooms(terms), "school", groups="fitted")
    assert_allclose(actual["estimate"], DATA.groupby("school")["y"].mean(), atol=0.02)
    assert (actual["sd"] < 0.03).all()


def test_a_changed_predictor_leaves_a_nested_group_its_weights():
    post = sample_rooms("school + (1 | school:room)")
    for options in ({"groups": "fitted"}, {"at": {"room": "r04"}}):
        actual = bl.effects(post, "school", draws=True, **options)
        assert_allclose(actual, post["school"])


def test_a_label_that_repeats_in_each_school_names_no_room():
    post = sample_rooms("(1 | school/number)")
    assert_allclose(bl.means(post, ["school", "number"])["estimate"], ROOM_MEANS, atol=0.02)
    with pytest.raises(bl.BayeslinError, match="'number' alone does not identify a group"):
        bl.means(post, "number")


def test_a_fit_without_rows_knows_the_nesting(tmp_path):
    sample_rooms().save(tmp_path / "fit.nc", data=False)
    for fit in (sample_rooms(), bl.load(tmp_path / "fit.nc")):
        actual = bl.means(fit, at={"room": "r11"}, data=DATA[:1].assign(x=0))["estimate"]
        assert actual.item() == pytest.approx(ROOM_MEANS["r11"], abs=0.02)


@pytest.mark.parametrize("terms", ["school + room", "0 + room + school"])
def test_means_across_nested_factors_are_flagged(terms):
    with allowing():
        fit = bl.LinearRegression(f"y ~ {terms}", DATA).find_MAP()
    with pytest.warns(bl.BayeslinWarning, match="No row has"):
        assert bl.means(fit, "school", balanced=True)["empty_cell"].all()
    assert "empty_cell" not in bl.means(fit, at={"school": "A", "room": "r01"})
