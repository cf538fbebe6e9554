"""What the methods return, and the failures that a model turns into messages with names."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from bayeslin.errors import BayeslinError
from bayeslin.numerics.rows import Array


class Step(NamedTuple):
    """One point on an optimiser's path."""

    x: Array
    objective: float
    gradient_norm: float


@dataclass(frozen=True, eq=False)
class Optimum:
    """A mode ``x``, the path to it, and a function that gives a root of its Laplace covariance.

    ``held`` marks the scales that stand at the mode of their marginal posterior, and
    ``holds_scale_weights`` says that the weights of formulas for scales are not at the joint mode.
    """

    x: Array
    covariance_root: Callable[[], Array]
    held: list[bool]
    path: list[Step] = field(default_factory=list)
    holds_scale_weights: bool = False


@dataclass(frozen=True, eq=False)
class Chains:
    """Draws ``x`` (chains, draws, parameters), ArviZ's sample statistics, and what went wrong.

    With group effects, ``levels`` has their weights (unknowns, chains · draws).
    """

    method: str
    x: Array
    stats: dict[str, Array] = field(default_factory=dict)
    diagnostics: dict[str, Any] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    levels: Array | None = None

    @property
    def pooled(self) -> Array:
        """``x`` as (chains · draws, parameters). There may be no parameters but the levels'."""
        chain_count, draw_count, size = self.x.shape
        return self.x.reshape(chain_count * draw_count, size)


class Evidence(NamedTuple):
    """A log marginal likelihood, its Monte Carlo standard error, and how it was found.

    ``of`` says what was modelled: ``"y | x"``, or ``"x, y"`` for a generative classifier.
    """

    value: float
    se: float
    method: str
    of: str = "y | x"


class NoModeError(BayeslinError):
    """The search for a mode failed."""


class UnboundedError(NoModeError):
    """The density keeps rising along ``direction``, a difference of parameter vectors."""

    def __init__(self, direction: Array) -> None:
        super().__init__("The density has no finite mode.")
        self.direction = direction
