"""The three everyday models: a `GLM` with its family chosen."""

from typing import Any, Unpack

from bayeslin.design.data import RowOptions
from bayeslin.models.glm.glm import GLM
from bayeslin.models.glm.statement import GroupCor, GroupSd, Positive, WeightPriors
from bayeslin.priors.values import CoefficientPrior


class LinearRegression(GLM):
    """Linear regression, ``y ~ Normal(wᵀφ(x), 1/beta)``.

    With ``alpha=`` it is ridge regression, with the penalty ``λ = alpha / beta``.

    Parameters
    ----------
    formula, data, weights, offset, missing, functions
        See `Model`.
    prior, alpha, intercept_prior, group_sd, group_cor, smooth_sd
        See `GLM`.
    sigma, beta : float or prior, optional
        The noise's standard deviation or its precision: a known value, or a prior. As a column or
        an expression, ``sigma`` is each row's known noise, as in a meta-analysis. With a
        formula, ``"y ~ x; sigma ~ z"``, it is the prior of that formula's weights.

    Examples
    --------
    >>> model = bl.LinearRegression("body_mass_g ~ flipper_length_mm + species", penguins)
    >>> model.sample().params["w"].shape
    (4, 1000, 4)
    """

    _family_name = "gaussian"

    def __init__(
        self,
        formula: str,
        data: Any,
        *,
        prior: WeightPriors = None,
        alpha: Positive = None,
        intercept_prior: CoefficientPrior | str | None = None,
        group_sd: GroupSd = None,
        group_cor: GroupCor = None,
        smooth_sd: GroupSd = None,
        sigma: Positive | CoefficientPrior | str = None,
        beta: Positive = None,
        **rows: Unpack[RowOptions],
    ) -> None:
        priors = {"prior": prior, "alpha": alpha, "intercept_prior": intercept_prior}
        learned = {"group_sd": group_sd, "group_cor": group_cor, "smooth_sd": smooth_sd}
        self._build(formula, data, rows, **priors, **learned, sigma=sigma, beta=beta)


class LogisticRegression(GLM):
    """Logistic regression, ``y ~ Bernoulli(sigmoid(wᵀφ(x)))``.

    Parameters
    ----------
    formula, data, weights, offset, missing, functions
        See `Model`.
    prior, alpha, intercept_prior, group_sd, group_cor, smooth_sd
        See `GLM`.
    event : label, optional
        The label modelled as 1. By default 1, True, or the last level.

    Examples
    --------
    >>> bl.LogisticRegression("sex ~ body_mass_g + species", penguins).event
    'male'
    """

    _family_name = "bernoulli"

    def __init__(
        self,
        formula: str,
        data: Any,
        *,
        prior: WeightPriors = None,
        alpha: Positive = None,
        intercept_prior: CoefficientPrior | str | None = None,
        group_sd: GroupSd = None,
        group_cor: GroupCor = None,
        smooth_sd: GroupSd = None,
        event: Any = None,
        **rows: Unpack[RowOptions],
    ) -> None:
        priors = {"prior": prior, "alpha": alpha, "intercept_prior": intercept_prior}
        learned = {"group_sd": group_sd, "group_cor": group_cor, "smooth_sd": smooth_sd}
        self._build(formula, data, rows, **priors, **learned, event=event)


class SoftmaxRegression(GLM):
    """Softmax regression, ``y ~ Categorical(softmax(Wᵀφ(x)))``.

    The weights sum to zero over the classes, so the fit ignores the order of the labels. A prior
    applies to each orthonormal contrast of the classes, as in PyMC's ``ZeroSumNormal``.

    Parameters
    ----------
    formula, data, weights, missing, functions
        See `Model`.
    prior, alpha, intercept_prior, group_sd, group_cor, smooth_sd
        See `GLM`. Only Normal priors with mean 0, or flat ones.

    Examples
    --------
    >>> mode = bl.SoftmaxRegression("species ~ bill_length_mm", penguins).find_MAP()
    >>> mode.predict_label({"bill_length_mm": [35.0]}).item()
    'Adelie'
    """

    _family_name = "categorical"

    def __init__(
        self,
        formula: str,
        data: Any,
        *,
        prior: WeightPriors = None,
        alpha: Positive = None,
        intercept_prior: CoefficientPrior | str | None = None,
        group_sd: GroupSd = None,
        group_cor: GroupCor = None,
        smooth_sd: GroupSd = None,
        **rows: Unpack[RowOptions],
    ) -> None:
        priors = {"prior": prior, "alpha": alpha, "intercept_prior": intercept_prior}
        learned = {"group_sd": group_sd, "group_cor": group_cor, "smooth_sd": smooth_sd}
        self._build(formula, data, rows, **priors, **learned)
