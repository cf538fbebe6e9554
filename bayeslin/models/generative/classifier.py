"""Class-conditional Gaussians with Bayes' theorem: LDA, QDA and naive Bayes."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from itertools import compress
from typing import Any, Unpack

import numpy as np
import pandas as pd
import xarray as xr

from bayeslin import limits
from bayeslin.core.answers import Evidence
from bayeslin.design.data import Data, RowOptions
from bayeslin.design.response import CLASSES, Support, no_rows_in
from bayeslin.errors import BayeslinError, listed, one_of, unused, warn, whole_number
from bayeslin.models.generative.belief import Belief
from bayeslin.models.generative.features import Features
from bayeslin.models.generative.outcomes import ExactPredictive, PlugIn
from bayeslin.models.generative.priors import LEVEL_CONCENTRATION, default_prior
from bayeslin.models.model import Model
from bayeslin.models.settings import Sampling, Settings
from bayeslin.numerics.moments import Moments, dependent_columns
from bayeslin.numerics.parallel import working
from bayeslin.numerics.rows import Array, Rows
from bayeslin.numerics.seeds import derive_generator, hash_moments, hash_values
from bayeslin.priors.scales import Line
from bayeslin.priors.values import Dirichlet, NormalWishart
from bayeslin.results.interface import Generative, Outcomes, Values
from bayeslin.results.passes import plain_index
from bayeslin.results.point import PointFit, Spread
from bayeslin.results.posterior import PosteriorFit
from bayeslin.samplers.hamiltonian import checked
from bayeslin.storage.records import to_json
from bayeslin.storage.schema import GENERATIVE, class_moments, pack, unpack
from bayeslin.tables.table import plain_level


def _class_moments(classes: int, rows: Rows) -> list[Moments]:
    own = [np.flatnonzero(rows.y == k) for k in range(classes)]
    return [
        Moments.of(rows.X.T.take(i, axis=1).T, np.empty((len(i), 0)), rows.frequency[i])
        for i in own
    ]


def _spread(belief: Belief) -> Spread:
    return Spread(belief.laplace_sd())


class GaussianClassifier(Model, Generative):
    """A generative classifier: ``y ~ Categorical(class_prob)``, ``x | y ~ Normal(mu[y], cov[y])``.

    A categorical or boolean feature is a Dirichlet-categorical factor, ``level_prob``. A feature
    that is missing at prediction is marginalised out. With a shared covariance the fit also has
    the implied ``w`` of ``p(event | x) = sigmoid(wᵀφ(x))``, or of the softmax.

    Parameters
    ----------
    formula, data, weights, missing, functions
        See `Model`.
    covariance : {"shared", "full", "diagonal"}
        Linear discriminant analysis, quadratic discriminant analysis, or naive Bayes.
    class_prob : Dirichlet, dict or list, optional
        A prior on the class shares, or the shares themselves. The default is ``Dirichlet(1)``.
    prior : NormalWishart, optional
        The prior on each mean and precision.

    Examples
    --------
    >>> post = bl.GaussianClassifier("species ~ bill_length_mm + bill_depth_mm", penguins).sample()
    >>> post.predict_label({"bill_length_mm": [48.0], "bill_depth_mm": [14.5]}).item()
    'Gentoo'
    """

    statistics: list[Moments]

    def __init__(
        self,
        formula: str,
        data: Any,
        covariance: str = "shared",
        *,
        class_prob: Dirichlet | Mapping[Any, float] | Sequence[float] | None = None,
        prior: NormalWishart | None = None,
        **rows: Unpack[RowOptions],
    ) -> None:
        self._build(formula, data, rows, covariance=covariance, class_prob=class_prob, prior=prior)

    @property
    def _support(self) -> Support:
        return CLASSES

    @property
    def _classes(self) -> list[Any]:
        return self.labels or []

    @cached_property
    def features(self) -> Features:
        """The layout of the features."""
        return Features.of(self.data.design)

    def _summariser(self, data: Data) -> Callable[[Rows], list[Moments]]:
        classes, p = len(data.design.labels or ()), len(data.design.names)
        limits.ARRAY_CELLS.check(classes * p**2, "The classes' covariance matrices")
        return partial(_class_moments, classes)

    def _merge(self, summaries: list[list[Moments]]) -> list[Moments]:
        return [Moments.merge(parts) for parts in zip(*summaries, strict=True)]

    def _measure(self) -> dict[str, Array]:
        return default_prior(self.statistics, self.features.gaussian)

    def _check_options(self) -> None:
        one_of("covariance", self.options["covariance"], ["shared", "full", "diagonal"])
        _ = self._posterior

    def _check_used(self) -> None:
        if not self.features.names:
            unused("the model has no Gaussian features.", prior=self.options["prior"])

    @cached_property
    def _prior(self) -> Belief:
        return Belief.prior(self.features, self._classes, self.defaults, self.options)

    @cached_property
    def _posterior(self) -> Belief:
        return self._prior.updated(self.statistics)

    def _arrays(self) -> dict[str, Array]:
        arrays = {key: self.defaults[name] for key, name in GENERATIVE.items()}
        for k, moments in enumerate(self.statistics):
            arrays |= pack(class_moments(k), moments)
        return arrays

    def _restore(self, arrays: Mapping[str, Array]) -> None:
        moments = [Moments(**unpack(class_moments(k), arrays)) for k in range(len(self._classes))]
        self._set(defaults=unpack(GENERATIVE, arrays), statistics=moments)

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        covariance, pair = self.options["covariance"], ("feature", "feature_2")
        dims: dict[str, tuple[str, ...]] = {"class_prob": ("label",)}
        if self.features.names:
            cov = {"shared": pair, "full": ("label", *pair), "diagonal": ("label", "feature")}
            dims |= {"mu": ("label", "feature"), "cov": cov[covariance]}
        if self.features.factors:
            dims["level_prob"] = ("label", "level")
        if covariance == "shared":
            dims["w"] = ("coef", "label") if self.event is None else ("coef",)
        return dims

    @property
    def coords(self) -> dict[str, list[Any]]:
        names = list(self.features.names)
        return super().coords | {
            "feature": names,
            "feature_2": names,
            "level": self.features.level_names,
        }

    @property
    def ratio(self) -> str | None:
        if "w" not in self.dims:
            return None
        return "odds ratio" + " against the classes' geometric mean" * (self.event is None)

    def outcomes(self, values: Values) -> Outcomes:
        return PlugIn(self._prior, values)

    def exact_predictive(self) -> Outcomes:
        return ExactPredictive(self._posterior)

    def outliers(self, rows: Rows) -> Array:
        state, leverage = self._posterior.gaussians, np.zeros(len(rows))
        for k, mean in enumerate(state.mean if self.features.names else ()):
            own, inverse = rows.y == k, np.linalg.inv(state.psi[0 if state.shared else k])
            gap = rows.X[own][:, self.features.gaussian].reshape(-1, *mean.shape) - mean
            leverage[own] = np.einsum("ibj,bjk,ibk->ib", gap, inverse, gap, optimize=True).max(
                axis=1
            )
        return leverage > 0.5

    def _story(self) -> list[Line]:
        prior, state, y = self._prior, self._prior.gaussians, self.data.design.formula.response.text

        def shown(array: Array) -> str:
            return np.array2string(
                np.ravel(array), threshold=8, separator=", ", formatter={"all": "{:.4g}".format}
            )

        def origin(option: str) -> str:
            return "default" if self.options[option] is None else ""

        shares = (
            ("=", shown(prior.classes))
            if prior.fixed
            else ("~", f"Dirichlet({shown(prior.classes)})")
        )
        lines = [
            (y, "~", "Categorical(class_prob)", ""),
            ("class_prob", *shares, origin("class_prob")),
        ]
        if self.features.names:
            variances = np.diagonal(state.psi[0], 0, 1, 2)
            centre = np.where(
                state.mean[0] ** 2 > 1e-20 * variances, state.mean[0], 0
            )  # hide rounding
            cov = "cov" if state.shared else "cov[y]"
            wishart = f"Wishart(nu={state.nu[0]:g}, V), with diag(inv(V)) = {shown(variances)}"
            lines += [
                (
                    "x | y",
                    "~",
                    f"Normal(mu[y], {cov})",
                    f"{self.options['covariance']} covariance of {listed(self.features.names)}",
                ),
                (
                    "mu[y]",
                    "~",
                    f"Normal({shown(centre)}, {cov} / {state.kappa[0]:.3g})",
                    origin("prior"),
                ),
                (
                    f"inv({cov})",
                    "~",
                    wishart,
                    origin("prior") + ", each feature alone" * prior.diagonal,
                ),
            ]
        lines += [
            (f"{f.name} | y", "~", "Categorical(level_prob[y])", "") for f in self.features.factors
        ]
        if self.features.factors:
            lines.append(("level_prob[y]", "~", f"Dirichlet({LEVEL_CONCENTRATION:g})", "default"))
        return lines

    def _advise(self) -> None:
        features, state = self.features, self._prior.gaussians
        roots = [moments.root[:, features.gaussian] for moments in self.statistics]
        pooled = np.vstack(roots)
        tied = ~pooled.any(axis=0) if self._prior.diagonal else dependent_columns(pooled)
        counts = np.array([moments.count for moments in self.statistics])
        if not counts.all():
            warn(no_rows_in(self._classes, counts))
        elif tied.any() and counts.sum() >= len(roots) + len(tied):
            warn(
                f"Within the classes, the features {listed(compress(features.names, tied))} are "
                "constant, duplicated or linearly dependent, so the prior rather than the data "
                "sets their covariance. Drop the redundant ones, or write C(x) for a category."
            )
        elif self.options["prior"] is None:
            needed = 2 if self._prior.diagonal else len(tied) + 1
            if len(tied) and (few := state.pooled(counts) < needed).any():
                who = "the data" if state.shared else listed(np.array(self._classes, object)[few])
                warn(
                    f"There are too few rows in {who} for a covariance of {len(tied)} features, so "
                    'the prior rather than the data sets it. Consider covariance="shared", or '
                    "fewer features."
                )

    def _standardised(self) -> Any:
        from bayeslin.models.generative.graph import Standardised  # imports PyMC

        return Standardised(self._prior, self._posterior, *self._for_pymc())

    def _for_pymc(self) -> tuple[Rows, dict[str, Any], dict[str, tuple[str, ...]]]:
        table, rows, _ = self.data.whole()
        return rows, self.coords | {"obs": plain_index(table.index)}, self.dims

    def _mode(self, belief: Belief, estimator: str) -> PointFit:
        return PointFit(self, "closed_form", belief.mode(), estimator, partial(_spread, belief))

    def deviations(self, fit: PointFit, count: int) -> Values:
        belief = self._posterior
        if fit.estimator == "MLE":
            belief = self._prior.likelihood(self.statistics, self._classes)
        drawn = belief.draw(np.random.default_rng(0), count)
        return {name: own - own.mean(axis=0) for name, own in drawn.items()}

    def quiet_mode(self) -> PointFit:
        return self._mode(self._posterior, "MAP")

    def find_MAP(
        self, method: str = "auto", *, tol: float | None = None, max_iter: int | None = None
    ) -> PointFit:
        """Find the joint mode in the shares, the means and the precisions.

        ``method`` is ``"auto"`` or ``"closed_form"``, or ``"pymc"`` with ``tol`` and ``max_iter``.
        """
        settings = Settings(tol, max_iter)
        one_of("For a generative classifier, method", method, ["auto", "closed_form", "pymc"])
        self._advise()
        if method != "pymc":
            settings.check_used(method, "closed_form")
            return self.quiet_mode()
        values = self._standardised().find_map(settings.tol or 1e-9, settings.max_iter or 5000)
        return PointFit(self, method, values, "MAP", partial(_spread, self._posterior))

    def find_MLE(self, method: str = "auto") -> PointFit:
        """Return the class shares, the class means and the covariance with divisor N."""
        one_of("For this estimate, method", method, ["auto", "closed_form"])
        return self._mode(self._prior.likelihood(self.statistics, self._classes), "MLE")

    def _make_generator(self, random_seed: Any, purpose: str) -> np.random.Generator:
        """Mix the options and the classes' moments into ``random_seed``."""
        options = {name: to_json(value) for name, value in self.options.items() if name != "event"}
        return derive_generator(random_seed, purpose, options, *map(hash_moments, self.statistics))

    def _require_room(self, how: Sampling) -> None:
        state = self._prior.gaussians
        how.require_room(
            state.mean.size + state.psi.size + self._prior.levels.size + len(state.kappa)
        )

    def sample(
        self,
        draws: int = 1000,
        chains: int = 4,
        method: str = "auto",
        random_seed: Any = None,
        progressbar: bool = True,
        *,
        tune: int | None = None,
        target_accept: float | None = None,
        cores: int | None = None,
    ) -> PosteriorFit:
        """Draw from the posterior: exactly, or by ``"nuts"`` or ``"pymc"`` on the PyMC model.

        The options are those of `GLM.sample`.
        """
        rng = self._make_generator(random_seed, "posterior")
        how = Sampling(draws, chains, rng, tune, target_accept, cores, progressbar)
        one_of("For a generative classifier, method", method, ["auto", "exact", "nuts", "pymc"])
        self._require_room(how)
        self._advise()
        with working(how.cores, progressbar):
            if method in ("auto", "exact"):
                how.check_used(method, "exact")
                return PosteriorFit(
                    self, "exact", self._posterior.draw(how.rng, chains * draws), how.shape
                )
            values, stats = self._standardised().sample(how)
        x = np.concatenate([array.reshape(*how.shape, -1) for array in values.values()], axis=2)
        result = checked(method, x[..., np.ptp(x, axis=(0, 1)) > 0], stats)
        for problem in result.problems:
            warn(problem)
        return PosteriorFit(
            self, method, values, how.shape, stats, result.diagnostics, result.problems
        )

    def refit(self, frequency: Array, draws: int, rng: np.random.Generator) -> PosteriorFit:
        model = self._reweighted(frequency)
        return PosteriorFit(model, "exact", model._posterior.draw(rng, 4 * draws), (4, draws))

    def log_prior(self, fit: PosteriorFit) -> xr.Dataset:
        from bayeslin.models.pymc_tools import log_prior  # imports PyMC

        return log_prior(self.to_pymc(), fit.for_pymc())

    def sample_prior(
        self, draws: int = 1000, chains: int = 4, random_seed: Any = None
    ) -> PosteriorFit:
        """Draw from the prior."""
        how = Sampling(draws, chains, self._make_generator(random_seed, "prior"))
        self._require_room(how)
        return PosteriorFit(self, "prior", self._prior.draw(how.rng, chains * draws), how.shape)

    def log_evidence(self) -> Evidence:
        """Return log p(x, y), exactly. It does not compare with a regression's log p(y | x)."""
        counts, prior = np.array([moments.count for moments in self.statistics]), self._prior
        value = self._posterior.log_normaliser() - prior.log_normaliser()
        value -= counts.sum() * len(self.features.names) / 2 * np.log(2 * np.pi)
        value += counts @ np.log(prior.classes) if prior.fixed else 0.0
        return Evidence(float(value), 0.0, "exact", "x, y")

    def to_pymc(self) -> Any:
        """Return a plain ``pm.Model``, in which both the labels and the features are observed."""
        from bayeslin.models.generative.graph import to_pymc  # imports PyMC

        return to_pymc(self._prior, *self._for_pymc())

    def pymc_variables(self, draws: xr.Dataset) -> dict[str, Any]:
        found: dict[str, Any] = {}
        if "cov" in draws:
            cov = draws["cov"]
            inverse = 1 / cov.values if self._prior.diagonal else np.linalg.inv(cov.values)
            found["precision"] = cov.dims, inverse
        for j, factor in enumerate(self.features.factors):
            own = draws["level_prob"][..., factor.span]
            found[f"level_prob_{j}"] = own.rename(level=f"level_{j}")
        return found

    def simulate(self, values: Values, label: Any, size: int, random_seed: Any) -> pd.DataFrame:
        """Draw new rows, each under a draw of the parameters. See `Fit.simulate`."""
        rng = derive_generator(random_seed, "simulate", hash_values(values), to_json(label))
        features, state = self.features, self._prior.gaussians
        limits.ARRAY_CELLS.check(
            whole_number("size", size) * (1 + state.psi[0].size), "The simulation"
        )
        draw = rng.integers(len(values["class_prob"]), size=size)

        def pick(shares: Array) -> Array:
            return np.sum(np.cumsum(shares[:, :-1], axis=1) < rng.random((size, 1)), axis=1)

        if label is not None and plain_level(label) not in self._classes:
            raise BayeslinError(f"{label!r} is not a label; they are {listed(self._classes, 20)}.")
        k = (
            pick(values["class_prob"][draw])
            if label is None
            else np.full(size, self._classes.index(label))
        )
        columns = {self.data.design.formula.response.text: pd.Index(self._classes)[k]}
        if features.names:
            cov = values["cov"].reshape(-1, *state.psi.shape)[draw, 0 if state.shared else k]
            noise = np.linalg.cholesky(cov) @ rng.standard_normal((*cov.shape[:-1], 1))
            x = values["mu"][draw, k] + noise.reshape(size, -1)
            columns |= dict(zip(features.names, x.T, strict=True))
        for factor in features.factors:
            columns[factor.name] = pd.Index(factor.levels)[
                pick(values["level_prob"][draw, k, factor.span])
            ]
        return pd.DataFrame(columns)
