"""The priors that users write: small frozen values with PyMC's names and parameters."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, fields
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import betaln

from bayeslin.errors import BayeslinError, choose, number
from bayeslin.numerics.rows import Array

PRIORS: dict[str, type[Prior]] = {}


@dataclass(frozen=True, repr=False)
class Prior:
    """A prior distribution. Every parameter is one number, and positive unless it is a location."""

    _locations = ("mu",)
    _optional: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        PRIORS[cls.__name__] = cls

    def __post_init__(self) -> None:
        for name, value in self.parameters.items():
            if value is None and name in self._optional:
                continue
            low = -1e100 if name in self._locations else 1e-100
            checked = number(f"{type(self).__name__}'s {name}", value, low, 1e100)
            object.__setattr__(self, name, checked)

    @property
    def parameters(self) -> dict[str, Any]:
        """The parameters by PyMC's names."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __repr__(self) -> str:
        shown = ", ".join(
            f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}"
            for name, value in self.parameters.items()
            if value is not None
        )
        return f"{type(self).__name__}({shown})"

    def __deepcopy__(self, _memo: Any) -> Self:
        return self

    def to_list(self) -> list[Any]:
        """Return the name followed by the parameters."""
        return [type(self).__name__, *astuple(self)]


def prior_from_list(items: Sequence[Any]) -> Prior:
    """Undo `Prior.to_list`."""
    return choose("A prior", items[0], PRIORS)(*items[1:])


class Standard(NamedTuple):
    """A prior as ``location + scale * t(nu)``. Infinite nu is Normal; infinite scale is flat.

    One that is ``kinked`` has Laplace's density in the place of the Student-t's.
    """

    location: float
    scale: float
    nu: float
    kinked: bool = False


class CoefficientPrior(Prior):
    """A prior on the real line."""

    @property
    def standard(self) -> Standard:
        """Its place in the Student-t family."""
        raise NotImplementedError


@dataclass(frozen=True, repr=False)
class Normal(CoefficientPrior):
    """Normal prior with mean ``mu`` and standard deviation ``sigma``.

    Examples
    --------
    >>> bl.Normal(0, 2.5)
    Normal(mu=0, sigma=2.5)
    """

    mu: float = 0.0
    sigma: float = 1.0

    @property
    def standard(self) -> Standard:
        return Standard(self.mu, self.sigma, math.inf)


@dataclass(frozen=True, repr=False)
class StudentT(CoefficientPrior):
    """Student-t prior with ``nu`` degrees of freedom, location ``mu`` and scale ``sigma``."""

    nu: float
    mu: float = 0.0
    sigma: float = 1.0

    @property
    def standard(self) -> Standard:
        return Standard(self.mu, self.sigma, self.nu)


@dataclass(frozen=True, repr=False)
class Cauchy(CoefficientPrior):
    """Cauchy prior with location ``alpha`` and scale ``beta``."""

    alpha: float = 0.0
    beta: float = 1.0
    _locations = ("alpha",)

    @property
    def standard(self) -> Standard:
        return Standard(self.alpha, self.beta, 1.0)


@dataclass(frozen=True, repr=False)
class Flat(CoefficientPrior):
    """Improper constant prior on the real line."""

    @property
    def standard(self) -> Standard:
        return Standard(0.0, math.inf, math.inf)


@dataclass(frozen=True, repr=False)
class Laplace(CoefficientPrior):
    """Laplace prior, with the density ``exp(-|w - mu| / b) / 2b``. Its MAP is the lasso.

    Examples
    --------
    >>> formula = "body_mass_g ~ flipper_length_mm + bill_depth_mm"
    >>> mode = bl.LinearRegression(formula, penguins, prior=bl.Laplace(0, 2)).find_MAP()
    >>> mode["bill_depth_mm"].item()
    0.0
    """

    mu: float = 0.0
    b: float = 1.0

    @property
    def standard(self) -> Standard:
        return Standard(self.mu, self.b, math.inf, kinked=True)


@dataclass(frozen=True, repr=False)
class Ridge(Prior):
    """One learned scale for the standardised slopes: the prior for prediction from few rows.

    ``wⱼ ~ Normal(0, (ridge_sd · s / sd(xⱼ))²)``, where s is sd(y) under an identity link and
    otherwise 1, so that no unit matters. It pulls a single large effect towards the other slopes,
    so use the default prior to estimate one.

    Examples
    --------
    >>> formula = "body_mass_g ~ flipper_length_mm + bill_depth_mm + bill_length_mm"
    >>> list(bl.LinearRegression(formula, penguins, prior=bl.Ridge()).find_MAP().params)
    ['w', 'sigma', 'beta', 'ridge_sd']
    """


@dataclass(frozen=True, repr=False)
class Horseshoe(Prior):
    """Piironen and Vehtari's regularised horseshoe, for slopes of which only a few matter.

    ``wⱼ ~ Normal(0, τ²c²λⱼ² / (c² + τ²λⱼ²))``, with ``λⱼ ~ HalfCauchy(1)``. A fit holds τ as
    ``tau``, c as ``slab`` and λ as ``local_scale``. What is left out is scaled to the data.

    Parameters
    ----------
    scale : float, optional
        ``τ ~ HalfCauchy(scale)``, in the slopes' own units.
    slab_sigma, slab_nu : float, optional
        ``c² ~ InverseGamma(slab_nu / 2, slab_nu · slab_sigma² / 2)``, so that a slope that escapes
        has a Student-t prior of this scale.
    expected : float, optional
        Instead of ``scale``: about how many slopes matter. By default 5, or half of under ten.

    Examples
    --------
    >>> formula = "body_mass_g ~ flipper_length_mm + bill_depth_mm + bill_length_mm"
    >>> bl.LinearRegression(formula, penguins, prior=bl.Horseshoe(expected=1)).sample().method
    'gibbs'
    """

    scale: float | None = None
    slab_sigma: float | None = None
    slab_nu: float = 4.0
    expected: float | None = None
    _optional = ("scale", "slab_sigma", "expected")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.scale and self.expected:
            raise BayeslinError(
                "Give Horseshoe scale or expected, not both: each sets tau's prior."
            )


class LogDensity(NamedTuple):
    """The coefficients of a log density of x > 0, with s = log x.

    It is ``constant + power s - linear x - square x² - tail log(1 + width x²) - bell s²``.
    ``joint`` is the precision of a further term that several share; see `bayeslin.priors.gaps`.
    """

    constant: float = 0.0
    power: float = 0.0
    linear: float = 0.0
    square: float = 0.0
    tail: float = 0.0
    width: float = 0.0
    bell: float = 0.0
    joint: float = 0.0


def student_t_log_constant(nu: float, dimension: int = 1) -> float:
    """Return the log of the standard Student-t density at zero."""
    if math.isinf(nu):
        return -0.5 * dimension * math.log(2 * math.pi)
    ratio = math.lgamma(dimension / 2) - float(betaln(nu / 2, dimension / 2))  # exact at a huge nu
    return ratio - 0.5 * dimension * math.log(nu * math.pi)


class PositivePrior(Prior):
    """A prior on the positive numbers."""

    proper = True

    @property
    def log_density(self) -> LogDensity:
        """The coefficients of its log density."""
        raise NotImplementedError

    @property
    def typical(self) -> float:
        """A value of its own order of size."""
        raise NotImplementedError

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        """Draw from it."""
        raise NotImplementedError


class _Folded(PositivePrior):
    """The absolute value of ``typical * t(degrees)``."""

    degrees = math.inf

    @property
    def log_density(self) -> LogDensity:
        nu, scale = self.degrees, self.typical
        constant = math.log(2 / scale) + student_t_log_constant(nu)
        if math.isinf(nu):
            return LogDensity(constant, square=0.5 / scale**2)
        return LogDensity(constant, tail=(nu + 1) / 2, width=1 / (nu * scale**2))

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        nu = self.degrees
        standard = rng.standard_normal(size) if math.isinf(nu) else rng.standard_t(nu, size)
        return self.typical * np.abs(standard)


@dataclass(frozen=True, repr=False)
class HalfNormal(_Folded):
    """Half-normal prior with scale ``sigma``."""

    sigma: float = 1.0
    typical = property(lambda self: self.sigma)


@dataclass(frozen=True, repr=False)
class HalfStudentT(_Folded):
    """Half-Student-t prior with ``nu`` degrees of freedom and scale ``sigma``."""

    nu: float
    sigma: float = 1.0
    typical = property(lambda self: self.sigma)
    degrees = property(lambda self: self.nu)


@dataclass(frozen=True, repr=False)
class HalfCauchy(_Folded):
    """Half-Cauchy prior with scale ``beta``."""

    beta: float = 1.0
    typical = property(lambda self: self.beta)
    degrees = 1.0


@dataclass(frozen=True, repr=False)
class HalfFlat(PositivePrior):
    """Improper constant prior on the positive numbers."""

    proper = False
    typical = 1.0
    log_density = LogDensity()


class _GammaFamily(PositivePrior):
    @property
    def shape_and_rate(self) -> tuple[float, float]:
        raise NotImplementedError

    @property
    def typical(self) -> float:
        shape, rate = self.shape_and_rate
        return shape / rate

    @property
    def log_density(self) -> LogDensity:
        shape, rate = self.shape_and_rate
        return LogDensity(shape * math.log(rate) - math.lgamma(shape), shape - 1, rate)

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        shape, rate = self.shape_and_rate
        return np.maximum(rng.gamma(shape, 1 / rate, size), 1e-150)  # tiny shapes underflow


@dataclass(frozen=True, repr=False)
class Exponential(_GammaFamily):
    """Exponential prior with rate ``lam``."""

    lam: float = 1.0
    shape_and_rate = property(lambda self: (1.0, self.lam))


@dataclass(frozen=True, repr=False)
class Gamma(_GammaFamily):
    """Gamma prior with shape ``alpha`` and rate ``beta``."""

    alpha: float
    beta: float
    shape_and_rate = property(lambda self: (self.alpha, self.beta))


@dataclass(frozen=True, repr=False)
class LogNormal(PositivePrior):
    """Prior whose log is Normal with mean ``mu`` and standard deviation ``sigma``."""

    mu: float = 0.0
    sigma: float = 1.0
    typical = property(lambda self: math.exp(self.mu))

    def __post_init__(self) -> None:
        super().__post_init__()
        number("LogNormal's mu, which is the log of its median,", self.mu, -200, 200)
        number("LogNormal's sigma", self.sigma, 1e-5 * abs(self.mu), 100)

    @property
    def log_density(self) -> LogDensity:
        bell = 0.5 / self.sigma**2
        constant = student_t_log_constant(math.inf) - math.log(self.sigma) - bell * self.mu**2
        return LogDensity(constant, 2 * bell * self.mu - 1, bell=bell)

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        return rng.lognormal(self.mu, self.sigma, size)


@dataclass(frozen=True, repr=False)
class Beta(PositivePrior):
    """Beta prior on a probability such as ``zero_prob``, with the shapes ``alpha`` and ``beta``."""

    alpha: float = 1.0
    beta: float = 1.0
    # Inference sees x = √odds, in which p = x² / (1 + x²).
    typical = property(lambda self: math.sqrt(self.alpha / self.beta))

    @property
    def log_density(self) -> LogDensity:
        a, b = self.alpha, self.beta
        return LogDensity(-float(betaln(a, b)), 2 * (a - 1), tail=a + b - 2, width=1.0)

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        a, b = (rng.gamma(shape, size=size) + 1e-150 for shape in (self.alpha, self.beta))
        return np.sqrt(a / b)


@dataclass(frozen=True, repr=False)
class LKJ(Prior):
    """Prior on a correlation matrix R, with a density proportional to ``det(R) ** (eta - 1)``.

    It is uniform at ``eta=1``, and a greater ``eta`` favours small correlations.
    """

    eta: float = 1.0


def _frozen_numbers(name: str, value: Any) -> Any:
    """Return finite numbers as a float or as nested tuples."""
    try:
        array = np.array(value, float)
    except TypeError, ValueError:
        array = np.array(np.nan)
    if not np.isfinite(array).all() or array.ndim > 2:
        raise BayeslinError(f"{name} must hold finite numbers; got {value!r}.")
    return tuple(_frozen_numbers(name, row) for row in array) if array.ndim else float(array)


@dataclass(frozen=True, repr=False)
class Dirichlet(Prior):
    """Dirichlet prior on class shares: one concentration ``a`` for all, or one for each class."""

    a: float | Sequence[float] = 1.0

    def __post_init__(self) -> None:
        if isinstance(self.a, Mapping):
            raise BayeslinError("Dirichlet's a is a number, or a list in the order of the labels.")
        object.__setattr__(self, "a", _frozen_numbers("Dirichlet's a", self.a))
        number("Dirichlet's a", np.min(self.a))


@dataclass(frozen=True, repr=False)
class NormalWishart(Prior):
    """Prior on a class's mean and precision. What is left out keeps its data-scaled default.

    ``precision ~ Wishart(nu, V)`` and ``mean ~ Normal(mu, (kappa * precision)⁻¹)``.

    Parameters
    ----------
    mu : float or (features,) array
    kappa : float
        How many rows the prior mean is worth.
    nu : int
        At least the number of features. A whole number, since PyMC's Wishart takes no other.
    V : float, (features,) array or (features, features) array
        The scale matrix, or its diagonal.
    """

    mu: Any = None
    kappa: float | None = None
    nu: int | None = None
    V: Any = None

    def __post_init__(self) -> None:
        for name, value in self.parameters.items():
            if value is not None:
                check = number if name in ("kappa", "nu") else _frozen_numbers
                object.__setattr__(self, name, check(f"NormalWishart's {name}", value))
        if self.nu is not None and self.nu % 1:
            raise BayeslinError(f"NormalWishart's nu must be a whole number; got {self.nu}.")


for _abstract in (CoefficientPrior, PositivePrior, _Folded, _GammaFamily):
    del PRIORS[_abstract.__name__]
