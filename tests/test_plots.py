"""Every plot draws, names its axes, states its interval and keeps users' text as text."""

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose

import bayeslin as bl
from tests.helpers import MODELS, allowing, best, build, point, table

ODD = r"<b>$\frac$a/b"
DATA = table().rename(columns={"x": ODD}).replace({"yes": r"$\nope$", "u": "_u", "a": "$a^$"})
TERMS = f"`{ODD}` + z + g"


def texts(figure):
    figure.canvas.draw()
    return [text.get_text() for text in figure.findobj(Text)]


@pytest.mark.parametrize("name", MODELS)
def test_every_plot_that_applies(name):
    before, model = dict(matplotlib.rcParams), build(name, DATA, TERMS)
    fit = best(model, 100)
    plots = [bl.plot_fit, bl.plot_forest, lambda fit: bl.plot_fit(fit, "g")]
    if model.probabilistic:
        plots += [bl.plot_ppc, bl.plot_residuals, bl.plot_calibration]
    if model.labels:
        plots.append(bl.plot_decision_boundary)
    figures = [plot(fit) for plot in plots]
    if model.probabilistic:
        figures += [
            bl.plot_compare_map(fit),
            bl.plot_pair(fit),
            bl.plot_posterior(fit, prior=True, laplace=True),
        ]
        figures += [plot(point(model)) for plot in (bl.plot_fit, bl.plot_ppc)]
    for figure in figures:
        assert any(texts(figure))
        assert figure.axes[-1].get_xlabel() and figure.axes[0].get_ylabel()
    assert any(ODD in text for text in texts(figures[0]))
    assert dict(matplotlib.rcParams) == before
    for shown in (model, fit):
        assert "<b>" not in shown._repr_html_() and "&lt;b&gt;" in shown._repr_html_()


def test_plot_fit_draws_the_predictions_over_each_groups_range():
    data = table()
    post, ax = build("linear", data).sample(random_seed=0), plt.subplots()[1]
    figure = bl.plot_fit(post, "x", by="g", at={"z": 2.5}, ci_prob=0.8, ax=ax)
    assert figure is ax.figure and "z = 2.5" in ax.get_title("left")
    assert "mean, 80% ETI" in texts(figure)
    for line, (level, rows) in zip(ax.lines, data.groupby("g"), strict=True):
        x, y = line.get_data()
        assert_allclose([x.min(), x.max()], [rows["x"].min(), rows["x"].max()])
        assert_allclose(y, post.map.predict({"x": x, "z": 2.5, "g": level})["estimate"])
    grid = {"x": ax.lines[0].get_xdata(), "z": 2.5, "g": "a"}
    for band, kind in zip(ax.collections, ("observation", "mean"), strict=False):
        expected = post.predict(grid, kind, ci_prob=0.8)["upper"].max()
        assert band.get_paths()[0].vertices[:, 1].max() == pytest.approx(expected)


def test_shared_axes_still_grow():
    axes, data = plt.subplots(1, 2, sharey=True)[1], table()
    for ax, shift in zip(axes, (0, 50), strict=True):
        bl.plot_fit(build("linear", data.assign(real=data["real"] + shift)).find_MAP(), ax=ax)
    assert axes[0].get_ylim()[1] > 50


def test_the_drawn_boundary_is_where_the_classes_tie():
    fit = build("logistic", terms="x + I(z**2)").find_MAP()
    x, z = bl.plot_decision_boundary(fit).axes[0].collections[-1].get_paths()[0].vertices.T
    assert_allclose(fit.predict({"x": x, "z": z})["estimate"], 0.5, atol=1e-3)


def test_selection_plots():
    model = build("linear", DATA, TERMS)
    assert "log evidence" in texts(bl.plot_ridge_path(model, np.logspace(-2, 2, 5)))
    fits = {
        ODD: model.sample(random_seed=0),
        "less": build("linear", DATA, "z").sample(random_seed=0),
    }
    assert ODD in texts(bl.plot_compare(fits))


def test_sixty_long_names_do_not_overlap():
    rng = np.random.default_rng(0)
    X = {f"a long name for the column with the number {j}": rng.normal(size=200) for j in range(60)}
    figure = bl.plot_forest(bl.LinearRegression.from_arrays(X, rng.normal(size=200)).sample(100))
    figure.canvas.draw()
    boxes = [label.get_window_extent() for label in figure.axes[0].get_yticklabels()]
    assert len(boxes) == 60 and all(box.count_overlaps(boxes) == 1 and box.x0 >= 0 for box in boxes)


def test_checks_rest_on_all_rows():
    data = table(10_000)
    fit, event = build("logistic", data).find_MAP(), (data["binary"] == "yes").to_numpy()
    chance = fit.predict()["estimate"].values
    stated, observed = bl.plot_calibration(fit).axes[0].lines[1].get_data()
    own = (chance >= 0.6) & (chance < 0.7)
    assert observed[np.abs(stated - 0.65).argmin()] == pytest.approx(event[own].mean())
    assert [bar.get_height() for bar in bl.plot_ppc(fit).axes[0].patches] == list(
        np.bincount(event)
    )
    binned = bl.plot_residuals(fit).axes[0].containers[0][0].get_ydata()
    assert_allclose(binned, (event - chance)[np.argsort(chance)].reshape(20, -1).mean(axis=1))
    points = bl.plot_residuals(build("linear", data).find_MAP()).axes[0].collections[0]
    assert len(points.get_offsets()) == 5000


def test_plot_fit_takes_parts_a_range_and_sampled_curves():
    model = build("linear", terms="x")
    for fit in (model.sample(random_seed=0), model.sample_prior(random_seed=0)):
        ax = bl.plot_fit(fit, points=False, bands=False, curves=5, x_range=(-9, 9)).axes[0]
        assert not ax.collections and len(ax.lines) == 6
        assert_allclose(ax.lines[0].get_ydata()[[0, -1]], [[1, -9], [1, 9]] @ fit.values["w"][0])
        assert len(bl.plot_fit(fit, bands="mean").axes[0].collections) == 2
    for options, pattern in [
        ({"curves": 3}, "needs as many draws"),
        ({"x_range": (2, 1)}, "x_range"),
        ({"bands": "noise"}, "a band must be one of"),
        ({"points": "shares"}, "probabilities"),
        ({"bands": False, "ci_prob": 0.5}, "no interval is drawn"),
    ]:
        with pytest.raises(bl.BayeslinError, match=pattern):
            bl.plot_fit(model.find_MAP(), **options)


@pytest.mark.parametrize("name", ["logistic", "negative_binomial"])
def test_an_averaged_curve_is_the_marginal_mean(name):
    data = table(400).assign(state=np.array(list("ABCDEFGHIJ"))[np.arange(400) % 10])
    with allowing():
        post = build(name, data, "x + z + g + state").sample(250, random_seed=0)
    axes = bl.plot_fit(post, "x", facet="g", average=True).axes
    x, y = axes[1].lines[0].get_data()
    assert [ax.get_title() for ax in axes] == ["g = a", "g = b", "g = c"]
    assert_allclose(y, bl.means(post, at={"x": x, "g": "b"})["estimate"])
    ax = bl.plot_fit(post, "x", at={"z": 2, "g": "a"}).axes[0]  # no one state stands for all
    x, y = ax.lines[0].get_data()
    assert_allclose(y, bl.means(post, at={"x": x, "z": 2, "g": "a"})["estimate"])
    assert "Averaged over state" in ax.get_title("left")


def test_an_averaged_band_holds_the_rows_of_all_levels():
    data = table(1000).assign(state=np.arange(1000) % 20)
    data["real"] += data["state"]
    post = build("linear", data, "x + C(state)").sample(250, random_seed=0)
    x, y = bl.plot_fit(post, ci_prob=0.8).axes[0].collections[0].get_paths()[0].vertices.T
    expected = np.quantile(data["real"] + 0.7 * (x.min() - data["x"]), [0.1, 0.9])
    assert_allclose([y[x == x.min()].min(), y[x == x.min()].max()], expected, atol=0.4)


def test_a_rare_event_is_drawn_as_shares():
    rng = np.random.default_rng(0)
    x, treated = rng.normal(size=6000), rng.integers(2, size=6000)
    y = rng.random(6000) < 0.01 * np.exp(0.5 * x)
    post = bl.LogisticRegression("y ~ x + t", {"y": y, "x": x, "t": treated}).sample(random_seed=0)
    ax = bl.plot_fit(post, "x").axes[0]
    shares = ax.collections[-1].get_offsets()[:, 1]
    assert_allclose(shares, y[np.argsort(x)].reshape(12, -1).mean(axis=1), atol=1e-4)
    assert 0 <= ax.get_ylim()[0] < ax.get_ylim()[1] < 0.2
    assert len(bl.plot_fit(post, "t").axes[0].lines[0].get_xdata()) == 2
    ax = bl.plot_fit(build("softmax").find_MAP(), "x").axes[0]
    assert ax.get_ylim()[0] >= 0 and ax.collections[-1].get_offsets()[:, 1].min() >= 0


def test_a_curve_is_averaged_where_a_typical_row_is_far_from_the_average():
    data = table(3000).assign(binary=lambda d: d["x"] + 0.5 * d["real"] > 2.5)
    fit = build("logistic", data, "x + z").find_MAP()
    held, averaged = (
        bl.plot_fit(fit, "z", average=own).axes[0].lines[0].get_ydata().mean()
        for own in (False, None)
    )
    assert held < 0.01 and averaged == pytest.approx(data["binary"].mean(), rel=0.1)


def test_a_forest_of_several_fits_or_of_a_table():
    data, factor = table(), "C(g, contr.treatment('b'))"
    fits = {
        "less": build("logistic", data, "x").find_MLE(),
        "more": build("logistic", data, f"x + {factor}").sample(random_seed=0),
    }
    figure = bl.plot_forest(fits, exp=True, labels={"g": "Group", "x": ODD})
    ax = figure.axes[0]
    assert [t.get_text() for t in ax.get_yticklabels()] == [ODD, "Group: b", "Group: a", "Group: c"]
    assert {"less (MLE)", "more (posterior median)", "reference", "1"} < {*texts(figure)}
    assert_allclose(ax.lines[0].get_xdata(), np.exp(fits["less"]["x"]))
    found = bl.effects(fits["more"], scale="ratio")
    ax = bl.plot_forest(found).axes[0]
    assert ax.get_xscale() == "log" and ax.get_yticklabels()[1].get_text() == "g: a / b"
    assert_allclose(ax.lines[0].get_xdata(), found["estimate"])
    with pytest.raises(bl.BayeslinError, match="drawn as it is"):
        bl.plot_forest(found, exp=True)


def test_a_statistic_shows_what_the_model_misses():
    data = table(600)
    data["real"] *= np.where(data["g"] == "c", 3, 1)
    post = build("linear", data, weights="f").sample(random_seed=0)
    copies = data.loc[data.index.repeat(data["f"])]
    ax = bl.plot_ppc(post, stat="sd", by="g").axes[0]
    seen, spans = ax.lines[0].get_xdata(), np.array(ax.collections[0].get_segments())[..., 0]
    assert_allclose(seen, copies.groupby("g")["real"].std(ddof=0))
    assert seen[0] < spans[0, 0] and seen[2] > spans[2, 1]
    ax = bl.plot_ppc(post, stat=np.mean).axes[0]
    assert ax.lines[0].get_xdata()[0] == pytest.approx(copies["real"].mean())
    bars = bl.plot_ppc(build("logistic", data).find_MAP(), by="g").axes[2].patches
    assert [bar.get_height() for bar in bars] == list(
        data.query("g == 'c'").groupby("binary").size()
    )
