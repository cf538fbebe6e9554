"""What a fit needs from its model. Models implement this, so results never import them."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np

from bayeslin.design.coding import Coefficient
from bayeslin.design.data import Data
from bayeslin.errors import BayeslinError
from bayeslin.numerics.rows import Array, Rows
from bayeslin.results.intervals import Range
from bayeslin.tables.table import Level

type Values = dict[str, Array]
"""Parameter values by name, each with the draws along its first axis."""


def draws_in(values: Values) -> int:
    """Count the draws."""
    return len(next(iter(values.values())))


class Outcomes(ABC):
    """A model's outcomes under some draws of its parameters.

    Methods return (rows, draws), or (rows, labels, draws) where each label has a value.
    """

    is_linear = False
    """Whether the mean is the linear predictor."""

    range: Range | None = None
    """Where the mean lies, if it does not follow from the linear predictor alone."""

    def find_range(self, rows: Rows) -> Range | None:
        """Return `range`, or where the mean lies if these rows integrate over groups."""
        return self.range

    def only_shifts(self, numbers: bool) -> bool:
        """Whether a term of factors, or of ``numbers``, just adds to what `mean_at` takes."""
        return False

    def parameter(self, name: str, rows: Rows) -> Array:
        """Return one of the family's parameters."""
        raise NotImplementedError

    def survival(self, time: float, rows: Rows) -> Array:
        """Return P(y > time)."""
        raise NotImplementedError

    @abstractmethod
    def linear(self, rows: Rows) -> Array:
        """Return the linear predictor."""

    def mean(self, rows: Rows) -> Array:
        """Return the mean, or the probability of the event or of each label."""
        return self.mean_at(self.linear(rows))

    def mean_at(self, eta: Array) -> Array:
        """Return the mean at values of the linear predictor."""
        raise _no_probabilities()

    def on_columns(self, columns: Array) -> Outcomes:
        """Return the outcomes for rows that hold only these columns; itself, if it needs all."""
        return self

    def apart(self, rng: np.random.Generator) -> Outcomes:
        """Return outcomes in which each new group draws its own weights, for use across rows."""
        return self

    def quantile(self, rows: Rows, u: Array) -> Array:
        """Return outcomes at the quantiles ``u``, (rows or 1, draws). A label is its position."""
        raise _no_probabilities()

    def variance(self, rows: Rows) -> Array:
        """Return the variance of an outcome."""
        raise _no_probabilities()

    def log_likelihood(self, rows: Rows) -> Array:
        """Return log p(y | x) for one copy of each row."""
        raise _no_probabilities()


def _no_probabilities() -> BayeslinError:
    return BayeslinError(
        'A discriminant has no probabilities. Use predict(kind="linear") or predict_label(), or '
        "fit LogisticRegression or SoftmaxRegression."
    )


class Predictive(ABC):
    """The side of a model that its fits use."""

    data: Data
    probabilistic = True

    @property
    def labels(self) -> list[Level] | None:
        """The classes, in order. Of two, the event is the last."""
        labels = self.data.design.labels
        return None if labels is None else list(labels)

    @property
    def event(self) -> Level | None:
        """The label that a model of two classes counts as 1."""
        labels = self.labels
        return labels[1] if labels and len(labels) == 2 else None

    @property
    @abstractmethod
    def n_rows(self) -> int:
        """The number of training rows."""

    @property
    @abstractmethod
    def n_copies(self) -> float:
        """The number of training rows, each counted as often as its weight says."""

    @property
    @abstractmethod
    def dims(self) -> dict[str, tuple[str, ...]]:
        """The dimensions of each variable that has any."""

    @property
    def coords(self) -> dict[str, list[Any]]:
        """The labels along each dimension."""
        names = {f"coef{name[1:]}": [c.name for c in own] for name, own in self.weights.items()}
        return {"coef": list(self.data.design.names)} | names | {"label": self.labels or []}

    @property
    def weight_variables(self) -> list[str]:
        """``w``, unless the formula has no fixed columns, and each grouping's weights."""
        return [name for name in ("w", *self.group_variables.values()) if name in self.dims]

    @property
    def has_class_weights(self) -> bool:
        """Whether each class has its own weights."""
        return any("label" in self.dims[name] for name in self.weight_variables)

    @property
    def weights(self) -> dict[str, list[Coefficient]]:
        """The columns that each variable of weights is for."""
        return {"w": self.data.design.coefficients} if "w" in self.dims else {}

    @property
    def parameters(self) -> dict[str, Range]:
        """The family's parameters that ``predict`` takes as ``kind``, and where each lies."""
        return {}

    @property
    def has_survival(self) -> bool:
        """Whether it gives P(y > t)."""
        return False

    @property
    def group_variables(self) -> dict[str, str]:
        """For each grouping, the variable of its levels' weights, shown only on request."""
        return {}

    @abstractmethod
    def outcomes(self, values: Values) -> Outcomes:
        """Bind parameter values."""

    @property
    def ratio(self) -> str | None:
        """What ``exp(ratio_sign * w)`` is, if it means anything."""
        return None

    @property
    def ratio_sign(self) -> int:
        """-1 if a positive weight lowers `ratio`, and else 1."""
        return 1

    @property
    def has_mass_at_zero(self) -> bool:
        """Whether y = 0 has a probability of its own, even if other outcomes have a density."""
        return False

    @property
    def residual_dof(self) -> float:
        """N - p if the MLE is least squares with an unknown ``sigma``, and else infinite."""
        return np.inf

    @property
    @abstractmethod
    def facts(self) -> dict[str, str]:
        """What is modelled, and on which rows, for display."""

    @abstractmethod
    def record(self, rows: bool) -> tuple[dict[str, Any], dict[str, Array]]:
        """Describe the model as JSON and arrays, with or without its rows."""

    @property
    def has_exposure(self) -> bool:
        """Whether the mean is proportional to the exponential of an offset."""
        return False

    @property
    def is_probability(self) -> bool:
        """Whether the mean is a probability."""
        return bool(self.labels or self.data.design.support.up_to_trials)

    @property
    def is_positive(self) -> bool:
        """Whether the mean is the exponential of the linear predictor."""
        return False

    @property
    def mean_name(self) -> str:
        """What the mean is, for an axis."""
        response = self.data.design.formula.response.text
        if self.labels:
            return (
                f"probability of {response}" if self.by_label else f"P({response} = {self.event})"
            )
        return f"{response} / trials" if self.is_probability else response

    def empty_cells(self) -> Array | None:
        """Return a direction of the weights that only combinations of levels with no rows see."""
        return None

    def deviations(self, fit: Any, count: int) -> Values:
        """Draw values about a point fit, less their mean, where Laplace's axes are not at hand."""
        raise NotImplementedError

    def refit(self, frequency: Array, draws: int, rng: np.random.Generator) -> Any:
        """Sample with other frequencies of the rows, from which default priors are set anew."""
        raise NotImplementedError

    @property
    def default_slopes_per_case(self) -> float:
        """The slopes that have the default prior, over the number of single outcomes."""
        return 0.0

    def borrow_defaults(self, other: Any) -> Self:
        """Return this model with the default priors of ``other``, which its refits keep."""
        raise NotImplementedError

    def pymc_variables(self, draws: Any) -> dict[str, Any]:
        """Return the PyMC model's random variables that these draws hold only by other names."""
        return {}

    def log_prior(self, fit: Any) -> Any:
        """Return a Dataset of each variable's log prior density at a fit's draws."""
        raise NotImplementedError

    @property
    def by_label(self) -> bool:
        """Whether the mean is a probability for each label."""
        return any("label" in dims for dims in self.dims.values())


class Projecting(Predictive):
    """A model whose mode can be a least-squares projection."""

    @abstractmethod
    def ridge_penalty(self, fit: Any) -> float | None:
        """Return λ = alpha / beta at a point fit, for ridge regression."""

    @abstractmethod
    def leverage(self, fit: Any) -> Array:
        """Return the diagonal of the hat matrix at a point fit, for one copy of each row."""


class Grouped(Predictive):
    """A model that may have group effects."""

    @abstractmethod
    def under(self, groups: str) -> Predictive:
        """Return the model with its rows, old and new, read as ``groups=`` says."""

    @abstractmethod
    def unpooled(self, values: Values, group: str) -> Array | None:
        """Fit each level's weights by its own rows alone, given one value of the rest."""


class Generative(Predictive):
    """A model of the features as well as the response."""

    @abstractmethod
    def exact_predictive(self) -> Outcomes:
        """Return the posterior predictive distribution, in closed form."""

    @abstractmethod
    def outliers(self, rows: Rows) -> Array:
        """Mark the training rows whose features largely set a covariance."""

    @abstractmethod
    def simulate(self, values: Values, label: Any, size: int, random_seed: Any) -> Any:
        """Draw whole new rows."""
