"""The generalised linear model, of which linear, logistic and softmax regression are cases."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Unpack

import numpy as np
import xarray as xr

from bayeslin.core.answers import Chains, Evidence
from bayeslin.core.target import Target
from bayeslin.design.data import Data, RowOptions
from bayeslin.errors import warn, whole_number
from bayeslin.models.glm import (
    group_points,
    indexed,
    optimising,
    sparse,
)
from bayeslin.models.glm.advice import advise
from bayeslin.models.glm.factor_checks import check_factors
from bayeslin.models.glm.for_fits import ForFits
from bayeslin.models.glm.log_prior import log_prior
from bayeslin.models.glm.pymc_variables import compute_pymc_variables
from bayeslin.models.glm.smooth_checks import check_knots
from bayeslin.models.glm.statement import GroupCor, GroupSd, Positive, WeightPriors
from bayeslin.models.glm.twin import twin_of
from bayeslin.models.settings import Sampling, Settings
from bayeslin.numerics.parallel import working
from bayeslin.numerics.rows import Array
from bayeslin.numerics.seeds import derive_generator
from bayeslin.priors.values import CoefficientPrior
from bayeslin.results.interface import Values
from bayeslin.results.point import PointFit
from bayeslin.results.posterior import PosteriorFit
from bayeslin.storage.records import to_json


class GLM(ForFits):
    """A generalised linear model, ``y ~ family(link⁻¹(wᵀφ(x) + offset))``.

    Parameters
    ----------
    formula, data, weights, offset, censored, missing, functions
        See `Model`.
    family : str
        ``"gaussian"``, ``"student_t"``, ``"bernoulli"``, ``"binomial"``, ``"categorical"``,
        ``"ordinal"``, ``"poisson"``, ``"negative_binomial"``, ``"beta"``, ``"beta_binomial"``,
        ``"gamma"``, ``"lognormal"`` or ``"weibull"``. Its parameters may have formulas too, as in
        ``"y ~ x; sigma ~ z"``.
    link : str, optional
        For ``"bernoulli"``, ``"binomial"`` and ``"ordinal"``: ``"logit"``, ``"probit"`` or
        ``"cloglog"``.
    trials : str, array or int
        For ``"binomial"`` and ``"beta_binomial"``, whose response counts the successes.
    zeros : {"inflated", "hurdle"}, optional
        Add zeros to a count's own; or model all zeros apart, for a count or a positive family.
    prior : prior or dict, optional
        For the slopes: one for all, or a dict by term or coefficient name. It applies in the
        data's own units. `Ridge` is for prediction from few rows, and `Laplace` and `Horseshoe` for
        slopes of which only a few matter. The default is weak, so that intervals cover.
    alpha : float or prior, optional
        Instead of ``prior``: slopes ``~ Normal(0, 1/alpha)``. A prior learns ``alpha``.
    intercept_prior : prior or "shared", optional
        For the intercept as reported; ``"shared"`` gives it the slopes' prior.
    group_sd : float, prior or dict, optional
        For the standard deviations of group terms such as ``(1 + x | g)``: one for all, or a dict
        by group (``"g"``) or by label (``"x|g"``).
    group_cor : LKJ, float or dict, optional
        For their correlations.
    smooth_sd : float, prior or dict, optional
        For how far each ``s(x)`` strays from a line: one for all, or a dict by term or label.
    family_priors : dict, optional
        A prior or a known value for ``sigma`` (or ``beta``), ``nu``, ``dispersion``, ``shape``,
        ``concentration`` or ``zero_prob``; for one with a formula, the prior of its weights; or a
        Normal prior for each of the ``cutpoints``.
        The Gaussian's ``sigma`` may be a column or an expression, which is each row's known noise.
    event : label, optional
        For ``"bernoulli"``, the label modelled as 1.

    Examples
    --------
    >>> model = bl.GLM("body_mass_g ~ log(flipper_length_mm)", penguins, family="gamma")
    >>> list(model.find_MAP().params)
    ['w', 'shape']
    """

    def __init__(
        self,
        formula: str,
        data: Any,
        family: str = "gaussian",
        link: str | None = None,
        *,
        prior: WeightPriors = None,
        alpha: Positive = None,
        intercept_prior: CoefficientPrior | str | None = None,
        group_sd: GroupSd = None,
        group_cor: GroupCor = None,
        smooth_sd: GroupSd = None,
        family_priors: Mapping[str, Positive | CoefficientPrior | str] | None = None,
        zeros: str | None = None,
        event: Any = None,
        **rows: Unpack[RowOptions],
    ) -> None:
        priors = {"prior": prior, "alpha": alpha, "intercept_prior": intercept_prior}
        learned = {"group_sd": group_sd, "group_cor": group_cor, "smooth_sd": smooth_sd}
        own = {
            "family": family,
            "link": link,
            "family_priors": family_priors,
            "zeros": zeros,
            "event": event,
        }
        self._build(formula, data, rows, **priors, **own, **learned)

    def _point(
        self, target: Target[Data], method: str, settings: Settings, quiet: bool
    ) -> PointFit:
        if target.groups:
            with working():
                return group_points.point_fit(self, target, method, settings, quiet)
        with working():
            route = sparse if target.prior.sparse else indexed if twin_of(target) else optimising
            method, optimum = route.find_mode(target, method, settings)
            if not quiet:
                advise(target, optimum.x, optimum.covariance_root)
            elif target.likelihood_only:
                check_factors(target)
        x, value, distance = (np.array(column) for column in zip(*optimum.path, strict=True))
        path = {
            "log_posterior": value,
            "distance": distance,
            "parameters": target.layout.flattened(x),
        }
        values = target.layout.values(optimum.x[None])
        spread = partial(optimising.spread, target, optimum)
        estimator = "MLE" if target.likelihood_only else "MAP"
        return PointFit(self, method, values, estimator, spread, path, route.notes(target, optimum))

    def find_MAP(
        self,
        method: str = "auto",
        *,
        tol: float | None = None,
        max_iter: int | None = None,
        learning_rate: float | None = None,
    ) -> PointFit:
        """Find the joint posterior mode, in the parameters as declared and with no Jacobian.

        With group effects or smooths, their sds are at the mode of their marginal posterior, and
        the weights at their mode given those. Under `Laplace` it is the lasso. `Horseshoe` has no
        finite joint mode: each weight's prior sd is held at its posterior mean.

        Parameters
        ----------
        method : {"auto", "closed_form", "newton", "gradient_descent", "pymc"}
            All give the same point, or raise.
        tol : float, optional
            The distance from the mode at which to stop, in posterior standard deviations. The
            default is 1e-8; but 1e-4 with group effects and 1e-5 with a factor that is fitted by
            index, whose searches use finite differences. Those warn if they cannot reach ``tol``.
        max_iter : int, optional
        learning_rate : float, optional
            A fixed step for gradient descent on the mean loss over standardised columns.

        Examples
        --------
        >>> mode = bl.LinearRegression("body_mass_g ~ flipper_length_mm", penguins).find_MAP()
        >>> round(mode.params["w"].sel(coef="flipper_length_mm").item())
        50
        """
        fit = self._point(self.target, method, Settings(tol, max_iter, learning_rate), False)
        with working():
            check_knots(self.target, fit)
        return fit

    def quiet_mode(self) -> PointFit:
        return self._point(self.target, "auto", Settings(), True)

    def find_MLE(
        self,
        method: str = "auto",
        *,
        tol: float | None = None,
        max_iter: int | None = None,
        learning_rate: float | None = None,
    ) -> PointFit:
        """Maximise the likelihood, ignoring every prior. The options are those of `find_MAP`.

        Group effects are integrated out, as by lme4 with ``REML=FALSE``.
        """
        settings = Settings(tol, max_iter, learning_rate)
        return self._point(self._likelihood, method, settings, True)

    @property
    def _routes(self) -> Any:
        """The module that has this model's ``sample``, ``sample_prior`` and ``evidence``."""
        return indexed if twin_of(self.target) else indexed.dense_routes(self.target)

    def _make_generator(self, random_seed: Any, purpose: str) -> np.random.Generator:
        """Mix the model and its rows into ``random_seed``. No column name or label enters."""
        options = {
            name: to_json(value)
            for name, value in self.options.items()
            if value is not None and name not in ("family", "link", "event")
        }
        target = self._first
        structure = target.family.predictors, [len(block.pairs) for block in target.groups]
        rows = self.statistics.fingerprint if self.statistics else self._counts
        return derive_generator(
            random_seed, purpose, self.family, self.link, options, structure, rows
        )

    def _draws(self, chains: Chains, values: Values) -> PosteriorFit:
        found = (chains.stats, chains.diagnostics, chains.problems)
        return PosteriorFit(self, chains.method, values, chains.x.shape[:2], *found)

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
        """Draw from the posterior. Any method warns when its diagnostics fail.

        Parameters
        ----------
        draws, chains : int
        method : {"auto", "exact", "metropolis", "hmc", "nuts", "pymc", "laplace"}
            ``"auto"`` takes the fastest of the next four that passes its own diagnostics.
            ``"laplace"`` is an approximation. With group effects there is also ``"gibbs"``,
            which a Laplace or horseshoe prior takes in the place of all but ``"pymc"``.
        random_seed : int or numpy.random.Generator, optional
            The same seed gives the same draws, on any number of cores. The model and its rows
            are mixed into it, so that different fits with one seed are independent.
        progressbar : bool
            Show progress, if the work takes more than two seconds.
        tune, target_accept
            For HMC and NUTS, which by default try again with shorter steps if they diverge.
        cores : int, optional

        Examples
        --------
        >>> bl.LogisticRegression("sex ~ body_mass_g", penguins).sample(random_seed=1).method
        'metropolis'
        """
        rng = self._make_generator(random_seed, "posterior")
        how = Sampling(draws, chains, rng, tune, target_accept, cores, progressbar)
        with working(how.cores, progressbar):
            result, values = self._routes.sample(self.target, method, how)
            x = result.pooled
            if len(x) >= 200:
                some = x[:: len(x) // 1000 or 1]
                mean = some.mean(axis=0)
                advise(self.target, mean, lambda: (some - mean) / np.sqrt(len(some)))
            check_knots(self.target, fit := self._draws(result, values))
        for message in result.problems:
            warn(message)
        return fit

    def refit(self, frequency: Array, draws: int, rng: np.random.Generator) -> PosteriorFit:
        model = self._reweighted(frequency)
        with working(progressbar=False):
            return model._draws(
                *model._routes.sample(model.target, "auto", Sampling(draws, 4, rng))
            )

    def log_prior(self, fit: PosteriorFit) -> xr.Dataset:
        found = log_prior(self.target, fit.values).items()
        return xr.Dataset(
            {name: (("chain", "draw"), own.reshape(fit.shape)) for name, own in found},
            fit.labelled({}, fit.shape).coords,
        )

    def sample_prior(
        self, draws: int = 1000, chains: int = 4, random_seed: Any = None
    ) -> PosteriorFit:
        """Draw from the prior. The result's `predict` is the prior predictive."""
        how = Sampling(draws, chains, self._make_generator(random_seed, "prior"))
        return self._draws(*self._routes.sample_prior(self.target, how))

    def log_evidence(self, draws: int | None = None, random_seed: Any = None) -> Evidence:
        """Return log p(y | x), with the parameters integrated out.

        It is exact for Gaussian regression, and else importance-sampled with so many ``draws``,
        by default 20,000. A flat prior leaves it undefined.

        Examples
        --------
        >>> bl.LinearRegression("body_mass_g ~ species", penguins).log_evidence().method
        'exact'
        """
        if draws is not None and self.target.conjugate and not self.target.groups:
            warn("draws= had no effect: the evidence is exact.")
        count = 20_000 if draws is None else whole_number("draws", draws, least=100)
        how = Sampling(count, 1, self._make_generator(random_seed, "evidence"))
        how.require_room(self.target.layout.n_weights)
        with working():
            return self._routes.evidence(self.target, how.draws, how.rng)

    def pymc_variables(self, draws: xr.Dataset) -> dict[str, Any]:
        shape = draws.sizes["chain"], draws.sizes["draw"]
        values = {str(name): own.values.reshape(-1, *own.shape[2:]) for name, own in draws.items()}
        variables = compute_pymc_variables(self.target, values).items()
        return {name: (("chain", "draw"), own.reshape(shape)) for name, own in variables}

    def to_pymc(self) -> Any:
        """Return a plain ``pm.Model``, with the data as ``X`` and the observed variable ``y``."""
        from bayeslin.models.glm.graph import to_pymc  # imports PyMC

        return to_pymc(self.target)
