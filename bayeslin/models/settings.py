"""The user's settings for an optimiser or a sampler."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslin import limits
from bayeslin.errors import BayeslinError, number, unused, warn, whole_number


def _not_used(method: str, why: str, **options: Any) -> None:
    """Refuse the options, or only warn if the user left the choice of method open."""
    try:
        unused(why, **options)
    except BayeslinError as error:
        if method != "auto":
            raise
        warn(str(error).replace("would have", "had"))


@dataclass(frozen=True)
class Settings:
    """When an optimiser should stop, and the step of gradient descent."""

    tol: float | None = None
    max_iter: int | None = None
    learning_rate: float | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None:
                (whole_number if name == "max_iter" else number)(name, value)

    def check_used(self, asked: str, ran: str) -> None:
        """Refuse settings that the method does not have."""
        if ran != "gradient_descent":
            unused('it is for method="gradient_descent".', learning_rate=self.learning_rate)
        if ran == "closed_form":
            _not_used(asked, "the mode has a closed form.", tol=self.tol, max_iter=self.max_iter)

    def check_converged(self, distance: float) -> None:
        """Warn if a search stopped at a ``distance`` from the mode above the user's ``tol``."""
        if self.tol is not None and distance > self.tol:
            warn(
                f"The optimizer did not reach tol={self.tol:g}: rounding error in its finite "
                f"differences stopped it {distance:.1e} posterior standard deviations from the "
                "mode. Use a larger tol."
            )


@dataclass(frozen=True)
class Sampling:
    """How many draws, from which generator, and how HMC or NUTS should tune."""

    draws: int
    chains: int
    rng: np.random.Generator
    tune: int | None = None
    target_accept: float | None = None
    cores: int | None = None
    progressbar: bool = True

    def __post_init__(self) -> None:
        for name in ("draws", "chains", "tune", "cores"):
            if (value := getattr(self, name)) is not None or name in ("draws", "chains"):
                object.__setattr__(self, name, whole_number(name, value))
        if self.target_accept is not None:
            number("target_accept", self.target_accept, 0, 1)

    def check_used(self, asked: str, ran: str) -> None:
        """Refuse settings that the method does not have."""
        if ran not in ("hmc", "nuts", "pymc"):
            why = f'only HMC and NUTS are tuned, and the method is "{ran}".'
            _not_used(asked, why, tune=self.tune, target_accept=self.target_accept)

    @property
    def shape(self) -> tuple[int, int]:
        """(chains, draws)."""
        return self.chains, self.draws

    def require_room(self, parameters: int) -> None:
        """Refuse more draws than there is room for."""
        size = self.chains * (self.draws + (self.tune or 0))
        limits.ARRAY_CELLS.check(size * parameters, f"{size:,} draws of {parameters:,} parameters")
